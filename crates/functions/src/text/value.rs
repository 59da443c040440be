//! Any value as text: what a cast to string gives, and what `show` prints.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder};

use arrow::datatypes::IntervalMonthDayNano;
use keyfold_types::{DataType, Result, Semantics};

use super::interval::{write_calendar_interval, write_interval};
use super::number::write_java_decimal;
use super::{Zone, write_date, write_decimal, write_double, write_float, write_timestamp};
use crate::kernel::{Lists, Values, integers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// A null stays null, and is `null` inside an array, map or struct. Binary is read as UTF-8.
    Cast,
    /// As `Cast`, but a tiny decimal is like `1.5E-7`: outside ANSI mode, and in CSV and JSON.
    LegacyCast,
    /// A null is `NULL`, and binary is like `[61 62]`.
    Show,
}

/// Appends the value in a row.
pub(crate) type Writer = Box<dyn Fn(usize, &mut String)>;

pub fn to_text(
    array: &ArrayRef,
    data_type: &DataType,
    style: Style,
    semantics: &Semantics,
) -> Result<StringViewArray> {
    let write = writer(array, data_type, style, Zone::parse(&semantics.time_zone)?)?;
    let nulls = array.logical_nulls().filter(|_| style != Style::Show);
    let rows = array.len();
    let mut texts = StringViewBuilder::with_capacity(rows);
    let mut text = String::new();
    for row in 0..rows {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            texts.append_null();
        } else {
            text.clear();
            write(row, &mut text);
            texts.try_append_value(&text)?;
        }
    }
    Ok(texts.finish())
}

pub(crate) fn writer(
    array: &ArrayRef,
    data_type: &DataType,
    style: Style,
    zone: Zone,
) -> Result<Writer> {
    let null = if style == Style::Show { "NULL" } else { "null" };
    let write = value_writer(array, data_type, style, zone)?;
    Ok(match array.logical_nulls() {
        Some(nulls) => Box::new(move |row, out| {
            if nulls.is_null(row) {
                out.push_str(null)
            } else {
                write(row, out)
            }
        }),
        None => write,
    })
}

/// Writes the elements of each list between brackets.
fn listed(lists: Lists, [open, close]: [&'static str; 2], element: Writer) -> Writer {
    Box::new(move |row, out| {
        out.push_str(open);
        for (place, index) in lists.range(row).enumerate() {
            out.push_str(if place > 0 { ", " } else { "" });
            element(index, out);
        }
        out.push_str(close);
    })
}

fn value_writer(
    array: &ArrayRef,
    data_type: &DataType,
    style: Style,
    zone: Zone,
) -> Result<Writer> {
    fn each<T: arrow::datatypes::ArrowNativeType>(
        values: Values<T>,
        write: impl Fn(T, &mut String) + 'static,
    ) -> Writer {
        Box::new(move |row, out| write(values[row], out))
    }
    Ok(match *data_type {
        DataType::Null => Box::new(|_, _| ()),
        DataType::Boolean => {
            let values = array.as_boolean().clone();
            Box::new(move |row, out| out.push_str(if values.value(row) { "true" } else { "false" }))
        }
        DataType::Byte | DataType::Short | DataType::Integer | DataType::Long => {
            each(integers(array), |value, out| {
                out.push_str(itoa::Buffer::new().format(value))
            })
        }
        DataType::Float => each(Values::of(array), write_float),
        DataType::Double => each(Values::of(array), write_double),
        DataType::Decimal(_, scale) if style == Style::LegacyCast => {
            each(Values::of(array), move |value, out| {
                write_java_decimal(value, scale.cast_signed(), out)
            })
        }
        DataType::Decimal(_, scale) => each(Values::of(array), move |value, out| {
            write_decimal(value, scale.cast_signed(), out)
        }),
        DataType::String => {
            let values = array.as_string_view().clone();
            Box::new(move |row, out| out.push_str(values.value(row)))
        }
        DataType::Binary => {
            let values = array.as_binary_view().clone();
            Box::new(move |row, out| match style {
                Style::Cast | Style::LegacyCast => {
                    out.push_str(&String::from_utf8_lossy(values.value(row)))
                }
                Style::Show => {
                    out.push('[');
                    for (place, byte) in values.value(row).iter().enumerate() {
                        _ = write!(out, "{}{byte:02X}", if place > 0 { " " } else { "" });
                    }
                    out.push(']');
                }
            })
        }
        DataType::Date => each(Values::of(array), write_date),
        DataType::Timestamp | DataType::TimestampNtz => {
            let zone = zone.for_type(data_type);
            each(Values::of(array), move |value, out| {
                write_timestamp(value, zone, out)
            })
        }
        DataType::YearMonthInterval(first, last) | DataType::DayTimeInterval(first, last) => {
            each(integers(array), move |value, out| {
                write_interval(value, first, last, out)
            })
        }
        DataType::CalendarInterval => each(
            Values::<IntervalMonthDayNano>::of(array),
            write_calendar_interval,
        ),
        DataType::Array { ref element, .. } => {
            let lists = Lists::of(array);
            let element = writer(&lists.elements, element, style, zone)?;
            listed(lists, ["[", "]"], element)
        }
        DataType::Map {
            ref key, ref value, ..
        } => {
            let maps = Lists::of(array);
            let key = writer(maps.keys(), key, style, zone)?;
            let value = writer(maps.values(), value, style, zone)?;
            let entry = move |index, out: &mut String| {
                key(index, out);
                out.push_str(" -> ");
                value(index, out);
            };
            listed(maps, ["{", "}"], Box::new(entry))
        }
        DataType::Struct(ref fields) => {
            let fields = std::iter::zip(array.as_struct().columns(), fields)
                .map(|(column, field)| writer(column, &field.data_type, style, zone))
                .collect::<Result<Vec<_>>>()?;
            Box::new(move |row, out| {
                out.push('{');
                for (place, field) in fields.iter().enumerate() {
                    out.push_str(if place > 0 { ", " } else { "" });
                    field(row, out);
                }
                out.push('}');
            })
        }
    })
}
