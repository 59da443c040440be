//! The one Arrow type that stands for each Spark type inside the engine.
//!
//! Everything nested is nullable in Arrow, but for map keys. Spark's nullability lives only in
//! [`DataType`] and [`Field`], so arrays of the same Spark type always concatenate and compare.

use std::sync::Arc;

use arrow::datatypes::{
    DataType as Arrow, Field as ArrowField, Fields, IntervalUnit, Schema as ArrowSchema, SchemaRef,
    TimeUnit,
};

use crate::{DataType, Error, Field, Result, Schema};

impl DataType {
    pub fn to_arrow(&self) -> Arrow {
        match self {
            Self::Null => Arrow::Null,
            Self::Boolean => Arrow::Boolean,
            Self::Byte => Arrow::Int8,
            Self::Short => Arrow::Int16,
            Self::Integer => Arrow::Int32,
            Self::Long => Arrow::Int64,
            Self::Float => Arrow::Float32,
            Self::Double => Arrow::Float64,
            Self::Decimal(precision, scale) => Arrow::Decimal128(*precision, scale.cast_signed()),
            Self::String => Arrow::Utf8View,
            Self::Binary => Arrow::BinaryView,
            Self::Date => Arrow::Date32,
            Self::Timestamp => Arrow::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::TimestampNtz => Arrow::Timestamp(TimeUnit::Microsecond, None),
            Self::YearMonthInterval(..) => Arrow::Interval(IntervalUnit::YearMonth),
            Self::DayTimeInterval(..) => Arrow::Duration(TimeUnit::Microsecond),
            Self::CalendarInterval => Arrow::Interval(IntervalUnit::MonthDayNano),
            Self::Array { element, .. } => Arrow::new_list(element.to_arrow(), true),
            Self::Map { key, value, .. } => {
                let entry = vec![
                    ArrowField::new("key", key.to_arrow(), false),
                    ArrowField::new("value", value.to_arrow(), true),
                ];
                Arrow::Map(
                    ArrowField::new_struct("entries", entry, false).into(),
                    false,
                )
            }
            Self::Struct(fields) => Arrow::Struct(fields.arrow_fields()),
        }
    }

    /// The Spark type that holds every value of an Arrow type, whether or not it is the engine's.
    pub fn from_arrow(data_type: &Arrow) -> Result<Self> {
        Ok(match data_type {
            Arrow::Null => Self::Null,
            Arrow::Boolean => Self::Boolean,
            Arrow::Int8 => Self::Byte,
            Arrow::Int16 | Arrow::UInt8 => Self::Short,
            Arrow::Int32 | Arrow::UInt16 => Self::Integer,
            Arrow::Int64 | Arrow::UInt32 => Self::Long,
            Arrow::UInt64 => Self::Decimal(20, 0),
            Arrow::Float16 | Arrow::Float32 => Self::Float,
            Arrow::Float64 => Self::Double,
            Arrow::Decimal32(precision, scale)
            | Arrow::Decimal64(precision, scale)
            | Arrow::Decimal128(precision, scale)
            | Arrow::Decimal256(precision, scale) => {
                Self::decimal((*precision).into(), (*scale).into())?
            }
            Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => Self::String,
            Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => {
                Self::Binary
            }
            Arrow::Date32 | Arrow::Date64 => Self::Date,
            Arrow::Timestamp(_, Some(_)) => Self::Timestamp,
            Arrow::Timestamp(_, None) => Self::TimestampNtz,
            Arrow::Interval(IntervalUnit::YearMonth) => Self::YEAR_TO_MONTH,
            Arrow::Duration(_) => Self::DAY_TO_SECOND,
            Arrow::Interval(_) => Self::CalendarInterval,
            Arrow::List(item)
            | Arrow::LargeList(item)
            | Arrow::ListView(item)
            | Arrow::LargeListView(item)
            | Arrow::FixedSizeList(item, _) => {
                Self::array(Self::from_arrow(item.data_type())?, item.is_nullable())
            }
            Arrow::Map(entries, _) => match entries.data_type() {
                Arrow::Struct(entry) if entry.len() == 2 => Self::map(
                    Self::from_arrow(entry[0].data_type())?,
                    Self::from_arrow(entry[1].data_type())?,
                    entry[1].is_nullable(),
                ),
                other => return Err(Error::unsupported(format_args!("a map of {other}"))),
            },
            Arrow::Struct(fields) => Self::Struct(from_fields(fields)?),
            Arrow::Dictionary(_, values) => Self::from_arrow(values)?,
            Arrow::RunEndEncoded(_, values) => Self::from_arrow(values.data_type())?,
            other => return Err(Error::unsupported(format_args!("the Arrow type {other}"))),
        })
    }
}

impl Field {
    /// Always nullable.
    pub fn to_arrow(&self) -> ArrowField {
        ArrowField::new(&self.name, self.data_type.to_arrow(), true)
    }

    pub fn from_arrow(field: &ArrowField) -> Result<Self> {
        let data_type = DataType::from_arrow(field.data_type())?;
        Ok(Self::new(field.name(), data_type, field.is_nullable()))
    }
}

impl Schema {
    /// Every field is nullable.
    pub fn to_arrow(&self) -> SchemaRef {
        Arc::new(ArrowSchema::new(self.arrow_fields()))
    }

    pub fn from_arrow(schema: &ArrowSchema) -> Result<Self> {
        from_fields(schema.fields())
    }

    pub fn arrow_fields(&self) -> Fields {
        self.iter().map(Field::to_arrow).collect()
    }
}

fn from_fields(fields: &Fields) -> Result<Schema> {
    fields
        .iter()
        .map(|field| Field::from_arrow(field))
        .collect()
}
