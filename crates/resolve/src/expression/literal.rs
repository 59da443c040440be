//! Literals to constants of their exact Spark type.

use arrow::datatypes::IntervalMonthDayNano;
use datafusion_common::ScalarValue;
use keyfold_functions::{Typed, text};
use keyfold_syntax::Literal;
use keyfold_types::{DataType, Error, ErrorKind, Result};

use crate::resolver::Resolver;

impl Resolver<'_> {
    pub fn literal(&self, literal: &Literal) -> Result<Typed> {
        Ok(Typed::literal(
            self.scalar(literal)?,
            literal.data_type(),
            &self.semantics,
        ))
    }

    /// `DATE '2024-01-31'` and its like.
    pub(super) fn typed_literal(&self, data_type: &DataType, written: &str) -> Result<Typed> {
        let bytes = written.as_bytes();
        let literal = match data_type {
            DataType::Date => text::parse_date(bytes).map(Literal::Date),
            DataType::TimestampNtz => text::parse_timestamp_ntz(bytes).map(Literal::TimestampNtz),
            DataType::Timestamp => {
                let zone = text::Zone::parse(&self.semantics.time_zone)?;
                text::parse_timestamp(bytes, zone).map(Literal::Timestamp)
            }
            _ => {
                return Err(Error::unsupported(format_args!(
                    "literals of the type {data_type}"
                )));
            }
        };
        self.literal(&literal.ok_or_else(|| {
            let message = format!("'{written}' is not a valid {}.", data_type.sql());
            Error::new(ErrorKind::Parse, "INVALID_TYPED_LITERAL", message)
                .with_hint("Write it as '2024-01-31' or '2024-01-31 23:59:00'.")
        })?)
    }

    fn scalar(&self, literal: &Literal) -> Result<ScalarValue> {
        Ok(match literal {
            Literal::Null(data_type) => ScalarValue::try_new_null(&data_type.to_arrow())?,
            Literal::Boolean(value) => (*value).into(),
            Literal::Byte(value) => (*value).into(),
            Literal::Short(value) => (*value).into(),
            Literal::Integer(value) => (*value).into(),
            Literal::Long(value) => (*value).into(),
            Literal::Float(value) => (value.0 as f32).into(),
            Literal::Double(value) => value.0.into(),
            Literal::Decimal {
                unscaled,
                precision,
                scale,
            } => ScalarValue::Decimal128(Some(*unscaled), *precision, scale.cast_signed()),
            Literal::String(value) => ScalarValue::Utf8View(Some(value.clone())),
            Literal::Binary(value) => ScalarValue::BinaryView(Some(value.clone())),
            Literal::Date(days) => ScalarValue::Date32(Some(*days)),
            Literal::Timestamp(micros) => {
                ScalarValue::TimestampMicrosecond(Some(*micros), Some("UTC".into()))
            }
            Literal::TimestampNtz(micros) => ScalarValue::TimestampMicrosecond(Some(*micros), None),
            Literal::YearMonthInterval { months, .. } => {
                ScalarValue::IntervalYearMonth(Some(*months))
            }
            Literal::DayTimeInterval { microseconds, .. } => {
                ScalarValue::DurationMicrosecond(Some(*microseconds))
            }
            Literal::CalendarInterval {
                months,
                days,
                microseconds,
            } => {
                let nanoseconds = microseconds.checked_mul(1000).ok_or_else(|| {
                    Error::unsupported("a calendar interval with a time part above 292 years")
                })?;
                ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(
                    *months,
                    *days,
                    nanoseconds,
                )))
            }
            Literal::Array { element, values } => self.list(element, values.iter())?,
            Literal::Map {
                key,
                value,
                entries,
            } => {
                let list = |element: &DataType, values| {
                    let data_type = DataType::array(element.clone(), true);
                    Typed::literal(values, data_type, &self.semantics)
                };
                let keys = list(key, self.list(key, entries.iter().map(|entry| &entry.0))?);
                let values = list(
                    value,
                    self.list(value, entries.iter().map(|entry| &entry.1))?,
                );
                evaluate(&self.call("map_from_arrays", [keys, values])?)?
            }
            Literal::Struct { fields, values } => {
                let members = fields.iter().zip(values).map(|(field, value)| {
                    Ok((
                        Some(field.name.clone()),
                        self.coerce(self.literal(value)?, &field.data_type)?,
                    ))
                });
                evaluate(&keyfold_functions::make_struct(
                    members.collect::<Result<_>>()?,
                    &self.semantics,
                )?)?
            }
        })
    }

    fn list<'l>(
        &self,
        element: &DataType,
        values: impl Iterator<Item = &'l Literal>,
    ) -> Result<ScalarValue> {
        let values = values.map(|value| evaluate(&self.coerce(self.literal(value)?, element)?));
        let values = values.collect::<Result<Vec<_>>>()?;
        Ok(ScalarValue::List(ScalarValue::new_list_nullable(
            &values,
            &element.to_arrow(),
        )))
    }
}

fn evaluate(value: &Typed) -> Result<ScalarValue> {
    value
        .constant()?
        .ok_or_else(|| Error::internal(format_args!("the literal {} is not constant", value.name)))
}
