//! Renders values of any type as JSON.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder};
use base64::prelude::{BASE64_STANDARD, Engine};
use keyfold_types::{DataType, Result, Schema};

use super::tape::{Kind, Value};
use crate::text::forms::Forms;
use crate::text::{parse_double, write_double};

pub struct Renderer {
    pub forms: Forms,
    /// Whether null fields are left out.
    pub skips_nulls: bool,
}

/// A field's quoted name and the JSON of its values.
pub type Member = (String, StringViewArray);

impl Renderer {
    /// The JSON of each value, or null.
    pub fn render(&self, array: &ArrayRef, data_type: &DataType) -> Result<StringViewArray> {
        let range = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
        Ok(match data_type {
            DataType::Struct(schema) => {
                let members = self.members(schema, array.as_struct().columns())?;
                each(array, |row, text| self.object(&members, row, text))
            }
            DataType::Array { element, .. } => {
                let list = array.as_list::<i32>();
                let elements = self.render(list.values(), element)?;
                each(array, |row, text| {
                    let write = |index, text: &mut String| text.push_str(or_null(&elements, index));
                    enclose(['[', ']'], range(list.offsets(), row), text, write);
                })
            }
            DataType::Map { key, value, .. } => {
                let map = array.as_map();
                let (keys, values) = (
                    self.forms.write(map.keys(), key)?,
                    self.render(map.values(), value)?,
                );
                each(array, |row, text| {
                    enclose(
                        ['{', '}'],
                        range(map.offsets(), row),
                        text,
                        |index, text| {
                            quote(keys.value(index), text);
                            text.extend([":", or_null(&values, index)]);
                        },
                    );
                })
            }
            DataType::Binary => each(array, |row, text| {
                quote(
                    &BASE64_STANDARD.encode(array.as_binary_view().value(row)),
                    text,
                );
            }),
            _ if data_type.is_integral()
                || matches!(data_type, DataType::Decimal(..) | DataType::Boolean) =>
            {
                self.forms.write(array, data_type)?
            }
            DataType::String => {
                let texts = array.as_string_view();
                each(texts, |row, text| quote(texts.value(row), text))
            }
            _ => {
                let texts = self.forms.write(array, data_type)?;
                // NaN and the infinities are written as strings.
                let is_number = data_type.is_numeric();
                let is_bare =
                    |value: &str| is_number && value.ends_with(|c: char| c.is_ascii_digit());
                each(&texts, |row, text| match texts.value(row) {
                    value if is_bare(value) => text.push_str(value),
                    value => quote(value, text),
                })
            }
        })
    }

    pub fn members(&self, schema: &Schema, columns: &[ArrayRef]) -> Result<Vec<Member>> {
        let member = |(field, column): (&keyfold_types::Field, _)| {
            let mut name = String::new();
            quote(&field.name, &mut name);
            Ok((name, self.render(column, &field.data_type)?))
        };
        schema.iter().zip(columns).map(member).collect()
    }

    pub fn object(&self, members: &[Member], row: usize, text: &mut String) {
        let shown = members
            .iter()
            .filter(|(_, values)| !self.skips_nulls || values.is_valid(row));
        enclose(['{', '}'], shown, text, |(name, values), text| {
            text.extend([name, ":", or_null(values, row)]);
        });
    }
}

/// What `write` makes of each row that is not null.
fn each(array: &dyn Array, write: impl Fn(usize, &mut String)) -> StringViewArray {
    let (mut texts, mut text) = (StringViewBuilder::with_capacity(array.len()), String::new());
    for row in 0..array.len() {
        text.clear();
        texts.append_option(
            array
                .is_valid(row)
                .then(|| write(row, &mut text))
                .map(|()| &text),
        );
    }
    texts.finish()
}

fn or_null(values: &StringViewArray, row: usize) -> &str {
    if values.is_valid(row) {
        values.value(row)
    } else {
        "null"
    }
}

pub(super) fn enclose<T>(
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    text: &mut String,
    write: impl Fn(T, &mut String),
) {
    text.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            text.push(',');
        }
        write(item, text);
    }
    text.push(close);
}

fn quote(value: &str, text: &mut String) {
    text.push('"');
    let is_special = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
    let (plain, rest) = value.split_at(value.bytes().position(is_special).unwrap_or(value.len()));
    text.push_str(plain);
    for character in rest.chars() {
        match character {
            '"' | '\\' => text.extend(['\\', character]),
            '\u{8}' => text.push_str("\\b"),
            '\t' => text.push_str("\\t"),
            '\n' => text.push_str("\\n"),
            '\u{c}' => text.push_str("\\f"),
            '\r' => text.push_str("\\r"),
            ..' ' => _ = write!(text, "\\u{:04X}", character as u32),
            _ => text.push(character),
        }
    }
    text.push('"');
}

/// Writes a parsed value again, without spaces and with its numbers as doubles print.
pub(super) fn write_compact(value: Value, out: &mut String) {
    match value.kind() {
        Kind::String => quote(&value.text(), out),
        Kind::Real => write_double(
            parse_double(value.text().as_bytes()).unwrap_or(f64::NAN),
            out,
        ),
        Kind::Array => enclose(['[', ']'], value.children(), out, write_compact),
        Kind::Object => enclose(['{', '}'], value.members(), out, |(key, value), out| {
            write_compact(key, out);
            out.push(':');
            write_compact(value, out);
        }),
        Kind::Null | Kind::Boolean | Kind::Integer => out.push_str(&value.text()),
    }
}
