//! Constants.

use keyfold_protocol::expression::Literal as Message;
use keyfold_protocol::expression::literal::LiteralType;
use keyfold_protocol::expression::literal::specialized_array::ValueType;
use keyfold_syntax::{Expr, Literal, Real, parse_expression};
use keyfold_types::{DataType, Error, ErrorKind, IntervalUnit, Result};

use super::data_type::{data_type, known_type, schema};
use super::{malformed, required};

pub fn required_literal(message: &Option<Message>) -> Result<Literal> {
    literal(required(message.as_ref(), "literal")?)
}

pub fn literals(messages: &[Message]) -> Result<Vec<Literal>> {
    messages.iter().map(literal).collect()
}

pub fn literal(message: &Message) -> Result<Literal> {
    let out_of_range = |_| malformed("an integer literal that is out of its type's range");
    let declared = || message.data_type.as_ref().map(known_type).transpose();
    Ok(match required(message.literal_type.as_ref(), "literal")? {
        LiteralType::Null(of) => Literal::Null(known_type(of)?),
        LiteralType::Binary(bytes) => Literal::Binary(bytes.to_vec()),
        LiteralType::Boolean(value) => Literal::Boolean(*value),
        LiteralType::Byte(value) => Literal::Byte((*value).try_into().map_err(out_of_range)?),
        LiteralType::Short(value) => Literal::Short((*value).try_into().map_err(out_of_range)?),
        LiteralType::Integer(value) => Literal::Integer(*value),
        LiteralType::Long(value) => Literal::Long(*value),
        LiteralType::Float(value) => float(*value),
        LiteralType::Double(value) => Literal::from(*value),
        LiteralType::Decimal(value) => decimal(&value.value)?,
        LiteralType::String(text) => Literal::String(text.clone()),
        LiteralType::Date(days) => Literal::Date(*days),
        LiteralType::Timestamp(microseconds) => Literal::Timestamp(*microseconds),
        LiteralType::TimestampNtz(microseconds) => Literal::TimestampNtz(*microseconds),
        LiteralType::CalendarInterval(span) => Literal::CalendarInterval {
            months: span.months,
            days: span.days,
            microseconds: span.microseconds,
        },
        LiteralType::YearMonthInterval(months) => Literal::YearMonthInterval {
            months: *months,
            first: IntervalUnit::Year,
            last: IntervalUnit::Month,
        },
        LiteralType::DayTimeInterval(microseconds) => Literal::DayTimeInterval {
            microseconds: *microseconds,
            first: IntervalUnit::Day,
            last: IntervalUnit::Second,
        },
        #[expect(deprecated, reason = "PySpark still types its arrays this way")]
        LiteralType::Array(array) => {
            let element = match declared()? {
                Some(DataType::Array { element, .. }) => (*element).clone(),
                _ => data_type(&array.element_type)?,
            };
            let values = literals(&array.elements)?;
            Literal::Array { element, values }
        }
        #[expect(deprecated, reason = "older clients type their maps this way")]
        LiteralType::Map(map) => {
            let (key, value) = match declared()? {
                Some(DataType::Map { key, value, .. }) => ((*key).clone(), (*value).clone()),
                _ => (data_type(&map.key_type)?, data_type(&map.value_type)?),
            };
            if map.keys.len() != map.values.len() {
                return Err(malformed(
                    "a map literal whose keys and values do not pair up",
                ));
            }
            let entries = std::iter::zip(literals(&map.keys)?, literals(&map.values)?).collect();
            Literal::Map {
                key,
                value,
                entries,
            }
        }
        #[expect(deprecated, reason = "older clients type their structs this way")]
        LiteralType::Struct(value) => {
            let fields = match declared()? {
                Some(DataType::Struct(fields)) => fields,
                _ => schema(&value.struct_type)?,
            };
            if fields.len() != value.elements.len() {
                return Err(malformed(
                    "a struct literal whose fields and values do not pair up",
                ));
            }
            let values = literals(&value.elements)?;
            Literal::Struct { fields, values }
        }
        LiteralType::SpecializedArray(array) => match required(array.value_type.as_ref(), "array")?
        {
            ValueType::Bools(of) => array_of(DataType::Boolean, &of.values, Literal::Boolean),
            ValueType::Ints(of) => array_of(DataType::Integer, &of.values, Literal::Integer),
            ValueType::Longs(of) => array_of(DataType::Long, &of.values, Literal::Long),
            ValueType::Floats(of) => array_of(DataType::Float, &of.values, float),
            ValueType::Doubles(of) => array_of(DataType::Double, &of.values, Literal::from),
            ValueType::Strings(of) => array_of(DataType::String, &of.values, Literal::String),
        },
        LiteralType::Time(_) => return Err(Error::unsupported("the time type")),
        LiteralType::TimestampNtzNanos(_) | LiteralType::TimestampLtzNanos(_) => {
            return Err(Error::unsupported("the nanosecond timestamp type"));
        }
    })
}

fn float(value: f32) -> Literal {
    Literal::Float(Real(value.into()))
}

fn array_of<T: Clone>(element: DataType, values: &[T], literal: fn(T) -> Literal) -> Literal {
    let values = values.iter().cloned().map(literal).collect();
    Literal::Array { element, values }
}

/// Typed by its digits, as in SQL and classic PySpark. The client says (10, 0) of every value.
fn decimal(text: &str) -> Result<Literal> {
    match parse_expression(&format!("{text}BD"))? {
        Expr::Literal(value @ Literal::Decimal { .. }) => Ok(value),
        _ => {
            let message = format!("The decimal {text} is not a finite number.");
            Err(Error::new(
                ErrorKind::NumberFormat,
                "INVALID_NUMERIC_LITERAL_RANGE",
                message,
            )
            .with_hint("Use a float for NaN and the infinities."))
        }
    }
}
