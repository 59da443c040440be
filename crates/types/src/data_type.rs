//! Spark's data types, with the nullability of everything nested in them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, Field, Result, Schema};

/// The most digits that a decimal holds.
pub const MAX_DECIMAL_PRECISION: u8 = 38;

/// Cheap to clone. `Display` gives Spark's short form, such as `array<decimal(10,2)>`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataType {
    /// Spark's `void`, the type of a bare `NULL`.
    Null,
    Boolean,
    Byte,
    Short,
    Integer,
    Long,
    Float,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    String,
    Binary,
    Date,
    Timestamp,
    TimestampNtz,
    /// The first and last unit, of `Year` and `Month`. A value is a number of months.
    YearMonthInterval(IntervalUnit, IntervalUnit),
    /// The first and last unit, from `Day` to `Second`. A value is a number of microseconds.
    DayTimeInterval(IntervalUnit, IntervalUnit),
    CalendarInterval,
    Array {
        element: Arc<DataType>,
        contains_null: bool,
    },
    Map {
        key: Arc<DataType>,
        value: Arc<DataType>,
        value_contains_null: bool,
    },
    Struct(Schema),
}

/// Ordered from the longest unit to the shortest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum IntervalUnit {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

impl IntervalUnit {
    pub const ALL: [Self; 6] = [
        Self::Year,
        Self::Month,
        Self::Day,
        Self::Hour,
        Self::Minute,
        Self::Second,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Year => "year",
            Self::Month => "month",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Minute => "minute",
            Self::Second => "second",
        }
    }

    /// The unit's length: in months for `Year` and `Month`, in microseconds for the others.
    pub fn length(self) -> i64 {
        match self {
            Self::Year => 12,
            Self::Month => 1,
            Self::Day => 86_400_000_000,
            Self::Hour => 3_600_000_000,
            Self::Minute => 60_000_000,
            Self::Second => 1_000_000,
        }
    }
}

impl DataType {
    /// `interval year to month`.
    pub const YEAR_TO_MONTH: Self =
        Self::YearMonthInterval(IntervalUnit::Year, IntervalUnit::Month);
    /// `interval day to second`.
    pub const DAY_TO_SECOND: Self = Self::DayTimeInterval(IntervalUnit::Day, IntervalUnit::Second);

    /// A decimal type from a precision and a scale that a user gave.
    pub fn decimal(precision: i64, scale: i64) -> Result<Self> {
        if precision > i64::from(MAX_DECIMAL_PRECISION) {
            return Err(Error::new(
                crate::ErrorKind::Arithmetic,
                "DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION",
                format!("A decimal holds at most {MAX_DECIMAL_PRECISION} digits, not {precision}."),
            )
            .with_hint("Use a smaller precision, or a double."));
        }
        match (u8::try_from(precision), u8::try_from(scale)) {
            (Ok(precision @ 1..), Ok(scale)) if scale <= precision => {
                Ok(Self::Decimal(precision, scale))
            }
            _ => Err(Error::analysis(
                "UNSUPPORTED_DATATYPE",
                format!("decimal({precision},{scale}) is not a valid type."),
            )
            .with_hint("The precision is at least 1, and the scale is from 0 to the precision.")),
        }
    }

    /// The interval type from `first` to `last`, if there is one.
    pub fn interval(first: IntervalUnit, last: IntervalUnit) -> Option<Self> {
        if first > last {
            None
        } else if last <= IntervalUnit::Month {
            Some(Self::YearMonthInterval(first, last))
        } else {
            (first >= IntervalUnit::Day).then_some(Self::DayTimeInterval(first, last))
        }
    }

    pub fn array(element: Self, contains_null: bool) -> Self {
        Self::Array {
            element: element.into(),
            contains_null,
        }
    }

    pub fn map(key: Self, value: Self, value_contains_null: bool) -> Self {
        Self::Map {
            key: key.into(),
            value: value.into(),
            value_contains_null,
        }
    }

    pub fn structure(fields: impl IntoIterator<Item = Field>) -> Self {
        Self::Struct(Schema::new(fields))
    }

    pub fn is_integral(&self) -> bool {
        matches!(self, Self::Byte | Self::Short | Self::Integer | Self::Long)
    }

    pub fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integral() || self.is_floating() || matches!(self, Self::Decimal(..))
    }

    /// A date or either kind of timestamp.
    pub fn is_datetime(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampNtz)
    }

    pub fn is_nested(&self) -> bool {
        matches!(
            self,
            Self::Array { .. } | Self::Map { .. } | Self::Struct(_)
        )
    }

    /// Whether values can be compared and sorted.
    pub fn is_orderable(&self) -> bool {
        !self.contains(&|part| matches!(part, Self::Map { .. } | Self::CalendarInterval))
    }

    /// Whether this type, or any type nested in it, passes `test`.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array { element, .. } => element.contains(test),
                Self::Map { key, value, .. } => key.contains(test) || value.contains(test),
                Self::Struct(fields) => fields.iter().any(|field| field.data_type.contains(test)),
                _ => false,
            }
    }

    /// The same type with everything nested in it nullable.
    pub fn as_nullable(&self) -> Self {
        match self {
            Self::Array { element, .. } => Self::array(element.as_nullable(), true),
            Self::Map { key, value, .. } => Self::map(key.as_nullable(), value.as_nullable(), true),
            Self::Struct(fields) => Self::Struct(fields.as_nullable()),
            other => other.clone(),
        }
    }

    /// Equal but for nested nullability and metadata, and so the same in Arrow.
    pub fn same_type(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Array { element: a, .. }, Self::Array { element: b, .. }) => a.same_type(b),
            (
                Self::Map { key, value, .. },
                Self::Map {
                    key: other_key,
                    value: other_value,
                    ..
                },
            ) => key.same_type(other_key) && value.same_type(other_value),
            (Self::Struct(a), Self::Struct(b)) => {
                a.len() == b.len()
                    && std::iter::zip(a, b)
                        .all(|(a, b)| a.name == b.name && a.data_type.same_type(&b.data_type))
            }
            _ => self == other,
        }
    }
}
