//! Places rows among the bounds of ranges, so that each range can be sorted by itself.

use arrow::array::{ArrayRef, BinaryArray, Int32Array};
use arrow::compute::SortOptions;
use arrow::row::{RowConverter, SortField};
use keyfold_types::Result;

/// For each row, bytes that compare as its keys do in a sort.
pub fn sortable_bytes(keys: &[ArrayRef], order: &[SortOptions]) -> Result<BinaryArray> {
    let fields = std::iter::zip(keys, order)
        .map(|(key, options)| SortField::new_with_options(key.data_type().clone(), *options));
    let rows = RowConverter::new(fields.collect())?.convert_columns(keys)?;
    Ok(rows.try_into_binary()?)
}

/// For each key, how many of the ascending `bounds` lie before it. Equal keys share a range.
pub fn ranges_of(keys: &BinaryArray, bounds: &[&[u8]]) -> Int32Array {
    let range = |key: &[u8]| bounds.partition_point(|bound| *bound < key) as i32;
    Int32Array::from_iter_values(keys.iter().flatten().map(range))
}
