//! The parameters that a function declares.

use keyfold_types::DataType;

/// What a parameter accepts. An argument is cast to it where Spark would.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Param {
    Any,
    Bool,
    Tiny,
    Int,
    Long,
    Double,
    Text,
    Bytes,
    Date,
    Timestamp,
    TimestampNtz,
    /// Seconds with a fraction of six digits.
    Seconds,
    TextArray,
    Integral,
    Numeric,
    TextOrBytes,
    /// A timestamp with or without a zone.
    AnyTimestamp,
    Array,
    Map,
}

impl Param {
    /// The type to which an argument of type `given` is cast, if it can be.
    pub(super) fn target(self, given: &DataType) -> Option<DataType> {
        let is_null = *given == DataType::Null;
        Some(match (self, given) {
            (Self::Any, _)
            | (Self::TextOrBytes, DataType::Binary)
            | (Self::AnyTimestamp, DataType::TimestampNtz)
            | (Self::Array, DataType::Array { .. })
            | (Self::Map, DataType::Map { .. }) => given.clone(),
            (Self::Integral, _) if given.is_integral() => given.clone(),
            (Self::Numeric, _) if given.is_numeric() => given.clone(),
            (Self::Integral, DataType::Null | DataType::String) | (Self::Int, _) => {
                DataType::Integer
            }
            (Self::Array, _) if is_null => DataType::array(DataType::Null, true),
            (Self::Map, _) if is_null => DataType::map(DataType::Null, DataType::Null, true),
            (Self::Integral | Self::Array | Self::Map, _) => return None,
            (Self::Bool, _) => DataType::Boolean,
            (Self::Tiny, _) => DataType::Byte,
            (Self::Long, _) => DataType::Long,
            (Self::Double | Self::Numeric, _) => DataType::Double,
            (Self::Text | Self::TextOrBytes, _) => DataType::String,
            (Self::Bytes, _) => DataType::Binary,
            (Self::Date, _) => DataType::Date,
            (Self::Timestamp | Self::AnyTimestamp, _) => DataType::Timestamp,
            (Self::TimestampNtz, _) => DataType::TimestampNtz,
            (Self::Seconds, _) => DataType::Decimal(18, 6),
            (Self::TextArray, _) => DataType::array(
                DataType::String,
                matches!(
                    given,
                    DataType::Array {
                        contains_null: true,
                        ..
                    }
                ),
            ),
        })
    }

    pub(super) fn description(self) -> String {
        match self {
            Self::Integral => "an integer".into(),
            Self::Numeric | Self::Seconds => "a number".into(),
            Self::TextOrBytes => "STRING or BINARY".into(),
            Self::Array => "an array".into(),
            Self::Map => "a map".into(),
            _ => self.target(&DataType::Null).unwrap_or(DataType::Null).sql(),
        }
    }
}

/// The value of a parameter that a call leaves out.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Omitted {
    Null,
    True,
    False,
    Number(i32),
    Word(&'static str),
    NoSeconds,
}
