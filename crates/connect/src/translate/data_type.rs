//! Data types, in both directions.

use std::borrow::Borrow;

use keyfold_protocol as proto;
use keyfold_protocol::data_type::{self as message, Kind};
use keyfold_syntax::parse_data_type;
use keyfold_types::{DataType, Error, Field, IntervalUnit, Result, Schema};

use super::{malformed, required};

const YEAR_MONTH_UNITS: &[IntervalUnit] = IntervalUnit::ALL.split_at(2).0;
const DAY_TIME_UNITS: &[IntervalUnit] = IntervalUnit::ALL.split_at(2).1;
const DEFAULT_COLLATION: &str = "UTF8_BINARY";

pub fn data_type(message: &Option<impl Borrow<proto::DataType>>) -> Result<DataType> {
    known_type(required(message.as_ref(), "data type")?.borrow())
}

pub fn known_type(message: &proto::DataType) -> Result<DataType> {
    let refuse = |name: &str| Err(Error::unsupported(format_args!("the {name} type")));
    Ok(match required(message.kind.as_ref(), "data type")? {
        Kind::Null(_) => DataType::Null,
        Kind::Binary(_) => DataType::Binary,
        Kind::Boolean(_) => DataType::Boolean,
        Kind::Byte(_) => DataType::Byte,
        Kind::Short(_) => DataType::Short,
        Kind::Integer(_) => DataType::Integer,
        Kind::Long(_) => DataType::Long,
        Kind::Float(_) => DataType::Float,
        Kind::Double(_) => DataType::Double,
        Kind::Decimal(decimal) => DataType::decimal(
            decimal.precision.unwrap_or(10).into(),
            decimal.scale().into(),
        )?,
        Kind::String(string) => match string.collation.as_str() {
            "" | DEFAULT_COLLATION => DataType::String,
            other => return Err(Error::unsupported(format_args!("the collation {other}"))),
        },
        Kind::Char(text) => parse_data_type(&format!("char({})", text.length))?,
        Kind::VarChar(text) => parse_data_type(&format!("varchar({})", text.length))?,
        Kind::Date(_) => DataType::Date,
        Kind::Timestamp(_) => DataType::Timestamp,
        Kind::TimestampNtz(_) => DataType::TimestampNtz,
        Kind::CalendarInterval(_) => DataType::CalendarInterval,
        Kind::YearMonthInterval(span) => {
            interval(YEAR_MONTH_UNITS, span.start_field, span.end_field)?
        }
        Kind::DayTimeInterval(span) => interval(DAY_TIME_UNITS, span.start_field, span.end_field)?,
        Kind::Array(array) => DataType::array(data_type(&array.element_type)?, array.contains_null),
        Kind::Map(map) => DataType::map(
            data_type(&map.key_type)?,
            data_type(&map.value_type)?,
            map.value_contains_null,
        ),
        Kind::Struct(fields) => {
            DataType::Struct(fields.fields.iter().map(field).collect::<Result<_>>()?)
        }
        Kind::Unparsed(text) => parse_data_type(&text.data_type_string)?,
        Kind::Variant(_) => return refuse("variant"),
        Kind::Udt(_) => return refuse("user-defined"),
        Kind::Geometry(_) => return refuse("geometry"),
        Kind::Geography(_) => return refuse("geography"),
        Kind::Time(_) => return refuse("time"),
        Kind::TimestampNtzNanos(_) | Kind::TimestampLtzNanos(_) => {
            return refuse("nanosecond timestamp");
        }
    })
}

pub fn schema(message: &Option<impl Borrow<proto::DataType>>) -> Result<Schema> {
    match data_type(message)? {
        DataType::Struct(schema) => Ok(schema),
        other => Err(malformed(format_args!(
            "the type {other} where a schema belongs"
        ))),
    }
}

fn field(field: &message::StructField) -> Result<Field> {
    Ok(Field {
        metadata: field
            .metadata
            .as_deref()
            .filter(|json| *json != "{}")
            .map(Into::into),
        ..Field::new(&field.name, data_type(&field.data_type)?, field.nullable)
    })
}

/// The protocol numbers the units of each kind of interval from 0.
fn interval(units: &[IntervalUnit], first: Option<i32>, last: Option<i32>) -> Result<DataType> {
    let unit = |number: i32| units.get(usize::try_from(number).ok()?);
    let span = match first {
        Some(first) => unit(first).zip(unit(last.unwrap_or(first))),
        None => units.first().zip(units.last()),
    };
    required(
        span.and_then(|(first, last)| DataType::interval(*first, *last)),
        "interval type",
    )
}

pub fn data_type_message(data_type: &DataType) -> proto::DataType {
    let nested = |data_type| Some(Box::new(data_type_message(data_type)));
    let number = |units: &[IntervalUnit], unit| {
        (0..)
            .zip(units)
            .find(|(_, known)| *known == unit)
            .map(|(number, _)| number)
    };
    let kind = match data_type {
        DataType::Null => Kind::Null(Default::default()),
        DataType::Boolean => Kind::Boolean(Default::default()),
        DataType::Byte => Kind::Byte(Default::default()),
        DataType::Short => Kind::Short(Default::default()),
        DataType::Integer => Kind::Integer(Default::default()),
        DataType::Long => Kind::Long(Default::default()),
        DataType::Float => Kind::Float(Default::default()),
        DataType::Double => Kind::Double(Default::default()),
        DataType::Decimal(precision, scale) => Kind::Decimal(message::Decimal {
            precision: Some((*precision).into()),
            scale: Some((*scale).into()),
            ..Default::default()
        }),
        DataType::String => Kind::String(message::String {
            collation: DEFAULT_COLLATION.into(),
            ..Default::default()
        }),
        DataType::Binary => Kind::Binary(Default::default()),
        DataType::Date => Kind::Date(Default::default()),
        DataType::Timestamp => Kind::Timestamp(Default::default()),
        DataType::TimestampNtz => Kind::TimestampNtz(Default::default()),
        DataType::CalendarInterval => Kind::CalendarInterval(Default::default()),
        DataType::YearMonthInterval(first, last) => {
            Kind::YearMonthInterval(message::YearMonthInterval {
                start_field: number(YEAR_MONTH_UNITS, first),
                end_field: number(YEAR_MONTH_UNITS, last),
                ..Default::default()
            })
        }
        DataType::DayTimeInterval(first, last) => Kind::DayTimeInterval(message::DayTimeInterval {
            start_field: number(DAY_TIME_UNITS, first),
            end_field: number(DAY_TIME_UNITS, last),
            ..Default::default()
        }),
        DataType::Array {
            element,
            contains_null,
        } => Kind::Array(Box::new(message::Array {
            element_type: nested(element),
            contains_null: *contains_null,
            ..Default::default()
        })),
        DataType::Map {
            key,
            value,
            value_contains_null,
        } => Kind::Map(Box::new(message::Map {
            key_type: nested(key),
            value_type: nested(value),
            value_contains_null: *value_contains_null,
            ..Default::default()
        })),
        DataType::Struct(fields) => Kind::Struct(message::Struct {
            fields: fields.iter().map(field_message).collect(),
            ..Default::default()
        }),
    };
    proto::DataType { kind: Some(kind) }
}

fn field_message(field: &Field) -> message::StructField {
    message::StructField {
        name: field.name.clone(),
        data_type: Some(data_type_message(&field.data_type)),
        nullable: field.nullable,
        metadata: field.metadata.as_deref().map(Into::into),
    }
}
