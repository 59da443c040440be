//! Copies columns: pieces end to end, and chosen rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;
use keyfold_types::Result;

use super::views::join_views;
use super::{Texts, text_of};

/// Pieces of one column, end to end, sharing their text. There must be at least one.
pub fn joined(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    let each = pieces.iter();
    Ok(match pieces[0].data_type() {
        _ if pieces.len() == 1 => pieces[0].clone(),
        DataType::Utf8View => Arc::new(join_views(each.map(AsArray::as_string_view))),
        DataType::BinaryView => Arc::new(join_views(each.map(AsArray::as_binary_view))),
        _ => concat(&Vec::from_iter(each.map(AsRef::as_ref)))?,
    })
}

/// The copy keeps none of the column's text alive, unless that is inside a nested value. `rows`
/// must have no nulls.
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
