//! Operations on the Arrow columns of a batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType;
use keyfold_types::{Error, Result};

use super::{Codec, coded, look_up};

/// A column that may be dictionary-coded or narrowed, in its own type.
pub fn canonical(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if array.data_type() == data_type {
        return Ok(Arc::clone(array));
    }
    match array.as_any_dictionary_opt() {
        Some(coded) => canonical(&look_up(coded.values(), coded.keys())?, data_type),
        None => Ok(cast(array, data_type)?),
    }
}

/// A column in `form`: its own type, a narrower one that its values fit, or a dictionary with
/// `UInt32` codes. Plain values are then their own dictionary.
pub fn in_form(array: &ArrayRef, form: &DataType) -> Result<ArrayRef> {
    let (DataType::Dictionary(_, entries), false) = (form, array.data_type() == form) else {
        return canonical(array, form);
    };
    let (codes, dictionary) = match array.as_any_dictionary_opt() {
        Some(coded) => {
            let codes = cast(coded.keys(), &DataType::UInt32)?;
            (codes.as_primitive().clone(), Arc::clone(coded.values()))
        }
        None => {
            let codes = UInt32Array::new((0..array.len() as u32).collect(), array.logical_nulls());
            (codes, canonical(array, entries)?)
        }
    };
    coded(codes, dictionary).ok_or_else(|| Error::internal("a code has no entry"))
}

/// The rows that `mask` keeps and in which no input is null.
pub(crate) fn without_nulls(mask: Option<&NullBuffer>, inputs: &[ArrayRef]) -> Option<NullBuffer> {
    let add = |all: Option<NullBuffer>, input: &ArrayRef| {
        NullBuffer::union(all.as_ref(), input.logical_nulls().as_ref())
    };
    inputs
        .iter()
        .fold(mask.cloned(), add)
        .filter(|nulls| nulls.null_count() > 0)
}

/// A mask that nulls the rows for which `filter` is false or null.
pub(crate) fn kept_by(filter: &BooleanArray) -> NullBuffer {
    match filter.nulls() {
        Some(nulls) => NullBuffer::new(filter.values() & nulls.inner()),
        None => NullBuffer::new(filter.values().clone()),
    }
}

/// Batches of the same columns, as one.
pub(crate) fn concatenate(batches: &[Vec<ArrayRef>]) -> Result<Vec<ArrayRef>> {
    let column = |index: usize| {
        let parts: Vec<&dyn Array> = batches.iter().map(|batch| &*batch[index]).collect();
        Ok(concat(&parts)?)
    };
    (0..batches.first().map_or(0, Vec::len))
        .map(column)
        .collect()
}

/// A copy that keeps no other memory alive, as a few strings taken from a large buffer do.
pub(crate) fn detach(array: &ArrayRef) -> Result<ArrayRef> {
    let codec = Codec::new(array.data_type())?;
    codec.decode(codec.encode(array)?.detach())
}

/// The rows for which `condition` is true, or `None` if that is all. Taking them is faster than
/// Arrow's filter, which copies each run of rows by itself.
pub fn rows_where(condition: &BooleanArray) -> Option<UInt32Array> {
    let kept = kept_by(condition);
    let mut rows = Vec::with_capacity(kept.len() - kept.null_count());
    (kept.null_count() > 0).then(|| {
        kept.inner()
            .set_indices_u32()
            .for_each(|row| rows.push(row));
        rows.into()
    })
}
