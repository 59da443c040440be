//! Finds out that a text column has few different values, and codes it by them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, DictionaryArray, StringViewArray, UInt16Array};
use keyfold_types::Result;

use super::SpelledTable;
use crate::column::text_of;
use crate::key::Keys;

const STEP: usize = 4096;

/// `text` with `UInt16` codes. `None`, and soon, unless each value fills many rows.
pub fn by_few_values(text: &StringViewArray) -> Result<Option<ArrayRef>> {
    let most = (text.len() / 16).min(u16::MAX.into());
    let (mut table, mut groups) = (SpelledTable::default(), [0; STEP]);
    let mut codes = Vec::with_capacity(text.len());
    for start in (0..text.len()).step_by(STEP) {
        let rows = STEP.min(text.len() - start);
        let keys = Keys::spelled(text.slice(start, rows).to_binary_view());
        table.insert(&keys, &mut groups[..rows]);
        if table.len() > most {
            return Ok(None);
        }
        codes.extend(groups[..rows].iter().map(|&group| group as u16));
    }
    let codes = UInt16Array::new(codes.into(), text.nulls().cloned());
    let values = Arc::new(text_of(table.copy_of_keys()?));
    Ok(Some(Arc::new(DictionaryArray::try_new(codes, values)?)))
}
