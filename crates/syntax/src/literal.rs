//! Constants, each with its exact Spark type.

use std::hash::{Hash, Hasher};

use keyfold_types::{DataType, IntervalUnit, Schema};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    Null(DataType),
    Boolean(bool),
    Byte(i8),
    Short(i16),
    Integer(i32),
    Long(i64),
    /// Widened from 32 bits, so narrowing it again is exact.
    Float(Real),
    Double(Real),
    Decimal {
        unscaled: i128,
        precision: u8,
        scale: u8,
    },
    String(String),
    Binary(Vec<u8>),
    /// Days since 1970.
    Date(i32),
    /// Microseconds since 1970.
    Timestamp(i64),
    TimestampNtz(i64),
    YearMonthInterval {
        months: i32,
        first: IntervalUnit,
        last: IntervalUnit,
    },
    DayTimeInterval {
        microseconds: i64,
        first: IntervalUnit,
        last: IntervalUnit,
    },
    CalendarInterval {
        months: i32,
        days: i32,
        microseconds: i64,
    },
    Array {
        element: DataType,
        values: Vec<Literal>,
    },
    Map {
        key: DataType,
        value: DataType,
        entries: Vec<(Literal, Literal)>,
    },
    Struct {
        fields: Schema,
        values: Vec<Literal>,
    },
}

/// A double that is compared and hashed by its bits, so that a plan with a NaN equals itself.
#[derive(Clone, Copy, Debug)]
pub struct Real(pub f64);

impl Literal {
    pub fn data_type(&self) -> DataType {
        match self {
            Self::Null(data_type) => data_type.clone(),
            Self::Boolean(_) => DataType::Boolean,
            Self::Byte(_) => DataType::Byte,
            Self::Short(_) => DataType::Short,
            Self::Integer(_) => DataType::Integer,
            Self::Long(_) => DataType::Long,
            Self::Float(_) => DataType::Float,
            Self::Double(_) => DataType::Double,
            Self::Decimal {
                precision, scale, ..
            } => DataType::Decimal(*precision, *scale),
            Self::String(_) => DataType::String,
            Self::Binary(_) => DataType::Binary,
            Self::Date(_) => DataType::Date,
            Self::Timestamp(_) => DataType::Timestamp,
            Self::TimestampNtz(_) => DataType::TimestampNtz,
            Self::YearMonthInterval { first, last, .. } => {
                DataType::YearMonthInterval(*first, *last)
            }
            Self::DayTimeInterval { first, last, .. } => DataType::DayTimeInterval(*first, *last),
            Self::CalendarInterval { .. } => DataType::CalendarInterval,
            Self::Array { element, .. } => DataType::array(element.clone(), true),
            Self::Map { key, value, .. } => DataType::map(key.clone(), value.clone(), true),
            Self::Struct { fields, .. } => DataType::Struct(fields.clone()),
        }
    }
}

impl From<bool> for Literal {
    fn from(value: bool) -> Self {
        Self::Boolean(value)
    }
}

impl From<i32> for Literal {
    fn from(value: i32) -> Self {
        Self::Integer(value)
    }
}

impl From<i64> for Literal {
    fn from(value: i64) -> Self {
        Self::Long(value)
    }
}

impl From<f64> for Literal {
    fn from(value: f64) -> Self {
        Self::Double(Real(value))
    }
}

impl From<&str> for Literal {
    fn from(value: &str) -> Self {
        Self::String(value.to_owned())
    }
}

impl From<String> for Literal {
    fn from(value: String) -> Self {
        Self::String(value)
    }
}

impl PartialEq for Real {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Real {}

impl Hash for Real {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.to_bits());
    }
}
