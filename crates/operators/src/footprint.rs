//! Makes an array own no more memory than its rows need.
//!
//! A slice, or text that views a Parquet page, keeps a far larger buffer alive. Whoever holds such
//! an array for long would either miscount it or spill bytes that no row refers to.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, ListArray, MapArray, MutableArrayData,
    RecordBatch, StructArray, make_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{ByteViewType, DataType};
use keyfold_types::Result;

use crate::batch_of;

/// The same rows, in buffers of about their own size.
pub fn tighten_batch(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(tighten).collect::<Result<_>>()?;
    batch_of(batch.schema_ref(), columns, batch.num_rows())
}

/// The same values, copied if the array's buffers are much larger than they are.
pub(crate) fn tighten(array: &ArrayRef) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::Utf8View => tighten_views(array.as_string_view()),
        DataType::BinaryView => tighten_views(array.as_binary_view()),
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            let (offsets, values) = tighten_entries(list.offsets(), list.values())?;
            Arc::new(ListArray::try_new(item.clone(), offsets, values, nulls)?)
        }
        DataType::Map(entry, sorted) => {
            let map = array.as_map();
            let (offsets, entries) = tighten_entries(map.offsets(), map.entries())?;
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(
                entry.clone(),
                offsets,
                entries,
                nulls,
                *sorted,
            )?)
        }
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().map(tighten);
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns,
                nulls,
                array.len(),
            )?)
        }
        _ => {
            let data = array.to_data();
            if !is_loose(array, data.get_slice_memory_size()?) {
                return Ok(array.clone());
            }
            let mut copy = MutableArrayData::new(vec![&data], false, data.len());
            copy.try_extend(0, 0, data.len())?;
            make_array(copy.freeze())
        }
    })
}

fn tighten_views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> ArrayRef {
    let needed = size_of::<u128>() * array.len() + array.total_buffer_bytes_used();
    Arc::new(if is_loose(array, needed) {
        array.gc()
    } else {
        array.clone()
    })
}

fn tighten_entries(
    offsets: &OffsetBuffer<i32>,
    entries: &dyn Array,
) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let entries = tighten(&entries.slice(first, last - first))?;
    Ok((OffsetBuffer::from_lengths(offsets.lengths()), entries))
}

/// A quarter of waste, or the padding of a few buffers, is not worth a copy.
fn is_loose(array: &dyn Array, needed: usize) -> bool {
    array.get_buffer_memory_size() > needed + needed / 4 + 256
}
