//! The kernel of every cast. It is only asked for casts that Spark allows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use keyfold_types::{DataType, Error, ErrorKind, IntervalUnit, Result};

use super::{CastMode, cast_array};
use crate::calendar::{self, SECOND};
use crate::decimal::{self, Decimal, Rounding};
use crate::failure::{decimal_out_of_range, tolerate_with};
use crate::kernel::{Args, Lists, make_struct_array, with_nulls};
use crate::text::interval::{parse_calendar_interval, parse_interval};
use crate::text::{self, Style, to_text};

pub(super) fn convert(a: &Args) -> Result<ArrayRef> {
    use DataType::*;
    let (array, from) = (&a.values[0], &a.types[0]);
    match (from, a.result) {
        (Null, _) => Ok(new_null_array(a.arrow_result, a.rows)),
        (_, String) => {
            let style = if a.semantics().ansi {
                Style::Cast
            } else {
                Style::LegacyCast
            };
            Ok(Arc::new(to_text(array, from, style, a.semantics())?))
        }
        (String, _) => from_text(a),
        (Array { .. } | Map { .. } | Struct(_), _) => from_nested(a),
        (Date | Timestamp | TimestampNtz, Date | Timestamp | TimestampNtz) => between_datetimes(a),
        (Date, _) => Ok(new_null_array(a.arrow_result, a.rows)),
        (Float | Double, _) => from_floating(a),
        (Decimal(_, scale), _) => {
            let values = a.values::<i128>(0);
            from_exact(a, &|row| {
                decimal::Decimal::new(values[row], (*scale).into())
            })
        }
        _ => from_integer(a),
    }
}

/// The input in a row, for an error message.
fn shown(a: &Args, row: usize) -> String {
    let texts = to_text(
        &a.values[0].slice(row, 1),
        &a.types[0],
        Style::Show,
        a.semantics(),
    );
    texts
        .map(|texts| texts.value(0).to_owned())
        .unwrap_or_default()
}

fn overflow(a: &Args, row: usize) -> Error {
    if let DataType::Decimal(..) = a.result {
        return decimal_out_of_range(shown(a, row), a.result);
    }
    let message = format!(
        "The value {} of type {} does not fit {}.",
        shown(a, row),
        a.types[0].sql(),
        a.result.sql()
    );
    Error::new(ErrorKind::Arithmetic, "CAST_OVERFLOW", message).with_hint(tolerate_with("try_cast"))
}

fn malformed(a: &Args, row: usize) -> Error {
    let kind = match a.result {
        target if target.is_numeric() => ErrorKind::NumberFormat,
        target if target.is_datetime() => ErrorKind::DateTime,
        _ => ErrorKind::Runtime,
    };
    let (value, from, to) = (shown(a, row), a.types[0].sql(), a.result.sql());
    Error::new(
        kind,
        "CAST_INVALID_INPUT",
        format!("The value '{value}' of type {from} is not a valid {to}."),
    )
    .with_parameter("expression", format!("'{value}'"))
    .with_parameter("sourceType", format!("\"{from}\""))
    .with_parameter("targetType", format!("\"{to}\""))
    .with_hint(tolerate_with("try_cast"))
}

fn from_text(a: &Args) -> Result<ArrayRef> {
    fn parsed<T: arrow::datatypes::ArrowNativeType>(
        a: &Args,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<ArrayRef> {
        let texts = a.texts(0);
        a.each(|row| a.or_fail(parse(texts[row].as_bytes()), || malformed(a, row)))
    }
    let texts = a.texts(0);
    match *a.result {
        DataType::Binary => Ok(Arc::new(
            a.values[0].as_string_view().clone().to_binary_view(),
        )),
        DataType::Boolean => a.each_test(&mut |row| {
            a.or_fail(text::parse_boolean(texts[row].as_bytes()), || {
                malformed(a, row)
            })
        }),
        DataType::Float => parsed(a, text::parse_float),
        DataType::Double => parsed(a, text::parse_double),
        DataType::Date => parsed(a, text::parse_date),
        DataType::Timestamp => parsed(a, |text| text::parse_timestamp(text, a.zone)),
        DataType::TimestampNtz => parsed(a, text::parse_timestamp_ntz),
        DataType::Decimal(precision, scale) => {
            a.each(
                |row| match text::read_decimal(texts[row].as_bytes(), scale.into()) {
                    Some(value) => a.or_fail(
                        value.and_then(|value| decimal::fit(value, precision)),
                        || overflow(a, row),
                    ),
                    None => a.fail(|| malformed(a, row)),
                },
            )
        }
        DataType::CalendarInterval => a.each(|row| Ok(parse_calendar_interval(&texts[row]))),
        DataType::YearMonthInterval(first, last) | DataType::DayTimeInterval(first, last) => a
            .each_integer(|row| {
                let value = parse_interval(texts[row].as_bytes(), first, last);
                a.or_raise(value.and_then(|value| a.fit_integer(value.into())), || {
                    let message = format!("'{}' is not an {}.", &texts[row], a.result);
                    let hint = "Write it like '1-6' for years and months, or '1 02:03:04' for \
                                days to seconds.";
                    crate::failure::illegal(
                        "INVALID_INTERVAL_FORMAT.UNMATCHED_FORMAT_STRING",
                        message,
                        hint,
                    )
                })
            }),
        _ => a.each_integer(|row| {
            let digits = text::trim(texts[row].as_bytes());
            let value = text::parse_integer(digits)
                .or_else(|| (a.mode == CastMode::Legacy).then(|| whole_part(digits))?);
            a.or_fail(value.and_then(|value| a.fit_integer(value.into())), || {
                malformed(a, row)
            })
        }),
    }
}

/// Outside ANSI mode, `4.7` is the integer 4.
fn whole_part(text: &[u8]) -> Option<i64> {
    let (whole, fraction) = text.split_at(memchr::memchr(b'.', text)?);
    fraction[1..].iter().all(u8::is_ascii_digit).then_some(())?;
    if matches!(whole, [] | [b'+' | b'-']) {
        Some(0)
    } else {
        text::parse_integer(whole)
    }
}

fn between_datetimes(a: &Args) -> Result<ArrayRef> {
    let (from, to) = (a.zone_of(0), a.zone.for_type(a.result));
    match (&a.types[0], a.result) {
        (_, DataType::Date) => a.map_first(|micros| calendar::day_of(from.to_local(micros))),
        (DataType::Date, _) => {
            let days = a.ints(0);
            a.each(|row| {
                a.or_raise(
                    calendar::at(days[row], 0).map(|local| to.to_utc(local)),
                    || overflow(a, row),
                )
            })
        }
        _ => a.map_first(|micros| to.to_utc(from.to_local(micros))),
    }
}

fn from_floating(a: &Args) -> Result<ArrayRef> {
    let doubles = arrow::compute::cast(&a.values[0], &DataType::Double.to_arrow())?;
    let values = crate::kernel::Values::<f64>::of(&doubles);
    const LONG_RANGE: std::ops::RangeInclusive<f64> = i64::MIN as f64..=i64::MAX as f64;
    match *a.result {
        DataType::Double => Ok(doubles),
        DataType::Float => a.map(|row| values[row] as f32),
        DataType::Boolean => a.map_test(|row| values[row] != 0.0),
        DataType::Decimal(precision, scale) => a.each(|row| {
            if !values[row].is_finite() {
                return Ok(None);
            }
            let rounded = match decimal::clearly_nearest(values[row], scale.into()) {
                Some((unscaled, _)) => Some(unscaled.into()),
                None => Decimal::shortest(values[row]).at_scale(scale.into(), Rounding::HalfUp),
            };
            a.or_fail(
                rounded.and_then(|value| decimal::fit(value, precision)),
                || overflow(a, row),
            )
        }),
        DataType::Timestamp => a.each(|row| match values[row] * SECOND as f64 {
            micros if !values[row].is_finite() || micros.is_nan() => a.fail(|| malformed(a, row)),
            micros if a.mode == CastMode::Legacy || LONG_RANGE.contains(&micros) => {
                Ok(Some(micros as i64))
            }
            _ => a.fail(|| overflow(a, row)),
        }),
        DataType::Long if a.mode == CastMode::Legacy => a.map(|row| values[row] as i64),
        _ if a.mode == CastMode::Legacy => {
            a.each_integer(|row| Ok(Some((values[row] as i32).into())))
        }
        _ => a.each_integer(|row| {
            let whole = LONG_RANGE
                .contains(&values[row])
                .then_some(values[row] as i64);
            a.or_fail(whole.and_then(|whole| a.fit_integer(whole.into())), || {
                overflow(a, row)
            })
        }),
    }
}

/// From anything stored as integers: booleans, timestamps and intervals too.
fn from_integer(a: &Args) -> Result<ArrayRef> {
    use DataType::*;
    let values = a.longs(0);
    let exact = |scale| from_exact(a, &|row| decimal::Decimal::new(values[row], scale));
    let whole = |unit: i64| from_exact(a, &|row| decimal::Decimal::new(values[row] / unit, 0));
    match (&a.types[0], a.result) {
        (_, Boolean) => a.map_test(|row| values[row] != 0),
        (Boolean, Timestamp) => a.map(|row| values[row]),
        (_, Binary) => {
            let width = a.values[0].data_type().primitive_width().unwrap_or(8);
            a.try_each_blob(&mut |row, out| {
                out.extend(&values[row].to_be_bytes()[8 - width..]);
                Ok(Some(()))
            })
        }
        (Timestamp, Float | Double | Decimal(..))
        | (DayTimeInterval(_, IntervalUnit::Second), Decimal(..)) => exact(6),
        (Timestamp, _) => a.each_integer(|row| {
            a.or_fail(a.fit_integer(values[row].div_euclid(SECOND).into()), || {
                overflow(a, row)
            })
        }),
        (
            YearMonthInterval(..) | DayTimeInterval(..),
            YearMonthInterval(_, last) | DayTimeInterval(_, last),
        ) => {
            let unit = if *last == IntervalUnit::Second {
                1
            } else {
                last.length()
            };
            a.each_integer(|row| Ok(Some(values[row] - values[row] % unit)))
        }
        (YearMonthInterval(_, last) | DayTimeInterval(_, last), _) => whole(last.length()),
        (_, Timestamp) => a.map(|row| values[row].saturating_mul(SECOND)),
        (_, Double) => a.map(|row| values[row] as f64),
        (_, Float) => a.map(|row| values[row] as f32),
        (_, target) if target.is_integral() => {
            a.each_integer(|row| a.or_wrap(values[row].into(), || overflow(a, row)))
        }
        _ => exact(0),
    }
}

fn from_exact(a: &Args, value: &dyn Fn(usize) -> Decimal) -> Result<ArrayRef> {
    let truncated = |row, scale| value(row).at_scale(scale, Rounding::TowardZero);
    match *a.result {
        DataType::Boolean => a.map_test(|row| value(row).unscaled != 0),
        DataType::Double => a.map(|row| value(row).to_double()),
        DataType::Float => a.map(|row| value(row).to_double() as f32),
        DataType::Decimal(precision, scale) => a.each(|row| {
            let rounded = value(row).at_scale(scale.into(), Rounding::HalfUp);
            a.or_fail(
                rounded.and_then(|value| decimal::fit(value, precision)),
                || overflow(a, row),
            )
        }),
        DataType::Timestamp => a.each(|row| Ok(truncated(row, 6).map(|micros| micros as i64))),
        DataType::YearMonthInterval(_, last) | DataType::DayTimeInterval(_, last) => a
            .each_integer(|row| {
                let amount = value(row).times(Decimal::new(last.length(), 0), 0);
                a.or_raise(amount.and_then(|amount| a.fit_integer(amount)), || {
                    overflow(a, row)
                })
            }),
        _ => a.each_integer(|row| {
            a.or_wrap(truncated(row, 0).unwrap_or(i128::MAX), || overflow(a, row))
        }),
    }
}

fn from_nested(a: &Args) -> Result<ArrayRef> {
    let array = &a.values[0];
    let nulls = array.nulls().cloned();
    let part = |part: &ArrayRef, hidden: Option<&_>, from: &DataType, to: &DataType| {
        cast_array(&with_nulls(part, hidden)?, from, to, a.mode, a.semantics())
    };
    match (&a.types[0], a.result) {
        (DataType::Array { element: from, .. }, DataType::Array { element: to, .. }) => {
            let lists = Lists::of(array);
            let elements = part(
                &lists.elements,
                lists.hidden_by(array.nulls()).as_ref(),
                from,
                to,
            )?;
            lists.refilled(a.arrow_result, elements, nulls)
        }
        (
            DataType::Map { key, value, .. },
            DataType::Map {
                key: to_key,
                value: to_value,
                ..
            },
        ) => {
            let maps = Lists::of(array);
            let keys = part(maps.keys(), None, key, to_key)?;
            let values = part(
                maps.values(),
                maps.hidden_by(array.nulls()).as_ref(),
                value,
                to_value,
            )?;
            crate::library::make_maps(a, &keys, &values, &mut |row, entries| {
                entries.extend(maps.range(row).map(|entry| (entry, entry)));
                Ok(Some(()))
            })
        }
        (DataType::Struct(from), DataType::Struct(to)) => {
            let fields = array.as_struct().columns().iter().zip(from).zip(to);
            let fields = fields.map(|((field, from), to)| {
                part(field, array.nulls(), &from.data_type, &to.data_type)
            });
            make_struct_array(
                a.arrow_result,
                fields.collect::<Result<_>>()?,
                a.rows,
                nulls,
            )
        }
        (from, to) => Err(Error::internal(format_args!("a cast from {from} to {to}"))),
    }
}
