//! Arrays, maps and structs in one field of CSV, as `to_csv` writes them.
//!
//! They look like a cast to text, but their values follow the CSV options, and the space before a
//! value belongs to that value. So a null leaves `[1,]`, or `[ NA, 1]` if it has a text.

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use keyfold_types::{DataType, Result};

use super::render::Renderer;
use crate::kernel::Lists;

impl Renderer {
    /// `None` for any other type.
    pub(super) fn nested(
        &self,
        column: &ArrayRef,
        data_type: &DataType,
    ) -> Result<Option<StringViewArray>> {
        Ok(Some(match data_type {
            DataType::Array { element, .. } => {
                let lists = Lists::of(column);
                let elements = self.text(&lists.elements, element)?;
                enclosed(column, ['[', ']'], |row, text| {
                    for (place, index) in lists.range(row).enumerate() {
                        self.append(&elements, index, separator(place), text);
                    }
                })
            }
            DataType::Map { key, value, .. } => {
                let maps = Lists::of(column);
                let keys = self.text(maps.keys(), key)?;
                let values = self.text(maps.values(), value)?;
                enclosed(column, ['{', '}'], |row, text| {
                    for (place, index) in maps.range(row).enumerate() {
                        self.append(&keys, index, separator(place), text);
                        self.append(&values, index, " ->", text);
                    }
                })
            }
            DataType::Struct(fields) => {
                let fields = self.texts(fields, column.as_struct().columns())?;
                enclosed(column, ['{', '}'], |row, text| {
                    for (place, field) in fields.iter().enumerate() {
                        self.append(field, row, separator(place), text);
                    }
                })
            }
            _ => return Ok(None),
        }))
    }

    fn append(&self, values: &StringViewArray, index: usize, separator: &str, text: &mut String) {
        text.push_str(separator);
        let (value, is_spaced) = match values.is_valid(index) {
            true => (values.value(index), !separator.is_empty()),
            false => (&*self.dialect.null, !self.dialect.null.is_empty()),
        };
        text.push_str(if is_spaced { " " } else { "" });
        text.push_str(value);
    }
}

fn separator(place: usize) -> &'static str {
    if place == 0 { "" } else { "," }
}

fn enclosed(
    column: &ArrayRef,
    [open, close]: [char; 2],
    write: impl Fn(usize, &mut String),
) -> StringViewArray {
    let value = |row| {
        let mut text = String::from(open);
        write(row, &mut text);
        text.push(close);
        text
    };
    let rows = 0..column.len();
    rows.map(|row| column.is_valid(row).then(|| value(row)))
        .collect()
}
