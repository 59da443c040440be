//! The bytes that the rows of a batch take, in a time that does not grow with them.
//!
//! It counts what the rows refer to, and not the buffers that they keep alive. So a slice weighs
//! its part, and a coded column only its codes. Text that is not inline is judged from a few rows.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::DataType;
use keyfold_fold::INLINE_BYTES;

const SAMPLED_VIEWS: usize = 16;

pub fn weight(batch: &RecordBatch) -> u64 {
    let columns = batch.columns().iter().zip(batch.schema_ref().fields());
    let bytes =
        columns.map(|(column, field)| bytes(column.as_ref(), field.data_type(), batch.num_rows()));
    bytes.sum::<usize>() as u64
}

fn bytes(array: &dyn Array, data_type: &DataType, rows: usize) -> usize {
    match data_type {
        DataType::Null => 0,
        DataType::Boolean => rows.div_ceil(8),
        DataType::FixedSizeBinary(width) => rows * *width as usize,
        DataType::Dictionary(codes, _) => rows * codes.primitive_width().unwrap_or(0),
        DataType::Utf8View => {
            let text = array.as_string_view();
            views(text.views(), text.data_buffers())
        }
        DataType::BinaryView => {
            let binary = array.as_binary_view();
            views(binary.views(), binary.data_buffers())
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            entries(list.offsets(), list.values())
        }
        DataType::Map(..) => entries(array.as_map().offsets(), array.as_map().entries()),
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter();
            fields
                .map(|field| bytes(field, field.data_type(), rows))
                .sum()
        }
        other => match other.primitive_width() {
            Some(width) => rows * width,
            None => array.get_buffer_memory_size(),
        },
    }
}

fn views(views: &[u128], buffers: &[Buffer]) -> usize {
    if buffers.is_empty() || views.is_empty() {
        return size_of_val(views);
    }
    // An odd step keeps out of time with values that come in turns.
    let sampled = views.iter().step_by((views.len() / SAMPLED_VIEWS) | 1);
    let count = sampled.len();
    let lengths = sampled.map(|&view| view as u32 as usize);
    let text: usize = lengths.filter(|&length| length > INLINE_BYTES).sum();
    size_of_val(views) + text * views.len() / count
}

fn entries(offsets: &OffsetBuffer<i32>, entries: &dyn Array) -> usize {
    let used = (offsets[offsets.len() - 1] - offsets[0]) as f64 / entries.len().max(1) as f64;
    let all = bytes(entries, entries.data_type(), entries.len());
    size_of::<i32>() * (offsets.len() - 1) + (all as f64 * used) as usize
}
