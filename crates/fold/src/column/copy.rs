//! Copies chosen rows of a column, so that the copy keeps none of the column's text alive.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType;
use keyfold_types::Result;

use super::{Texts, text_of};

/// `rows` must have no nulls. Text inside a nested value is still shared.
pub fn copy_rows(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    let copy = |bytes: &BinaryViewArray| {
        let rows = rows.values();
        let nulls = bytes.nulls().map(|nulls| {
            let is_valid = |at: usize| nulls.is_valid(rows[at] as usize);
            NullBuffer::new(BooleanBuffer::collect_bool(rows.len(), is_valid))
        });
        let mut texts = Texts::default();
        texts.extend_from::<true>(bytes, rows);
        texts.finish(nulls)
    };
    Ok(match column.data_type() {
        DataType::Utf8View => {
            let text = column.as_string_view();
            Arc::new(text_of(copy(&text.clone().to_binary_view())?))
        }
        DataType::BinaryView => Arc::new(copy(column.as_binary_view())?),
        _ => take(column, rows, None)?,
    })
}
