//! The bytes that the rows of a batch or an array take, in a time that does not grow with them.
//!
//! It counts what the rows refer to, and not the buffers that they keep alive. So a slice weighs
//! its part, and a coded column only its codes. Text that is not inline is judged from a few rows.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::DataType;
use keyfold_fold::INLINE_BYTES;

/// Every batch of every operator is weighed, so few strings stand for the rest.
const BATCH_SAMPLES: usize = 16;

/// An array's size decides how many rows come next, which is worth a closer look.
const ARRAY_SAMPLES: usize = 128;

pub fn weight(batch: &RecordBatch) -> u64 {
    let columns = batch.columns().iter();
    let bytes = columns.map(|column| bytes(column.as_ref(), BATCH_SAMPLES));
    bytes.sum::<usize>() as u64
}

/// About what a copy of the values takes, whatever buffers they share now.
pub fn value_bytes(array: &dyn Array) -> usize {
    bytes(array, ARRAY_SAMPLES)
}

fn bytes(array: &dyn Array, samples: usize) -> usize {
    let rows = array.len();
    match array.data_type() {
        DataType::Null => 0,
        DataType::Boolean => rows.div_ceil(8),
        DataType::FixedSizeBinary(width) => rows * *width as usize,
        DataType::Dictionary(codes, _) => rows * codes.primitive_width().unwrap_or(0),
        DataType::Utf8View => {
            let text = array.as_string_view();
            views(text.views(), text.data_buffers(), samples)
        }
        DataType::BinaryView => {
            let binary = array.as_binary_view();
            views(binary.views(), binary.data_buffers(), samples)
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            entries(list.offsets(), list.values(), samples)
        }
        DataType::Map(..) => entries(array.as_map().offsets(), array.as_map().entries(), samples),
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter();
            fields.map(|field| bytes(field, samples)).sum()
        }
        other => match other.primitive_width() {
            Some(width) => rows * width,
            None => array.get_buffer_memory_size(),
        },
    }
}

fn views(views: &[u128], buffers: &[Buffer], samples: usize) -> usize {
    if buffers.is_empty() || views.is_empty() {
        return size_of_val(views);
    }
    // An odd step keeps out of time with values that come in turns.
    let sampled = views.iter().step_by((views.len() / samples) | 1);
    let count = sampled.len();
    let lengths = sampled.map(|&view| view as u32 as usize);
    let text: usize = lengths.filter(|&length| length > INLINE_BYTES).sum();
    size_of_val(views) + text * views.len() / count
}

fn entries(offsets: &OffsetBuffer<i32>, entries: &dyn Array, samples: usize) -> usize {
    let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    size_of::<i32>() * (offsets.len() - 1) + bytes(&entries.slice(first, last - first), samples)
}
