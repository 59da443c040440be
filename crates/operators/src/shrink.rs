//! Smaller forms of columns that are set aside: integers in the narrowest type, and text end to
//! end without its views.
//!
//! Memory that is touched for the first time costs more than this work, and so does the disk.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StringViewArray};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::DataType;
use keyfold_fold::{INLINE_BYTES, copy_bytes, string_of};
use keyfold_types::Result;

use crate::table::{cast_plainly, narrowed, value_range};

/// The same values in fewer bytes, where their type allows.
pub(crate) fn shrunk(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Int16 | DataType::Int32 | DataType::Int64 => {
            narrowed(column, value_range(column))
        }
        DataType::Utf8View => end_to_end(column.as_string_view())?.unwrap_or(column.clone()),
        _ => column.clone(),
    })
}

/// A column that has been [`shrunk`], in its own type again.
pub(crate) fn restored(column: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        same if same == data_type => column.clone(),
        DataType::Utf8 => {
            let text = column.as_string::<i32>();
            let views = StringViewArray::from(text);
            let are_inline = text.offsets().lengths().max() <= Some(INLINE_BYTES);
            Arc::new(if are_inline { views.gc() } else { views })
        }
        _ => cast_plainly(column, data_type)?,
    })
}

/// `None` if rows share so much text that it would take more.
fn end_to_end(text: &StringViewArray) -> Result<Option<ArrayRef>> {
    let (views, buffers) = (text.views(), text.data_buffers());
    let mut bytes = 0;
    let mut offsets = vec![0; views.len() + 1];
    // Whether a sort has left them so already.
    let mut are_in_place = buffers.len() == 1;
    for (end, &view) in offsets[1..].iter_mut().zip(views) {
        let length = view as u32 as usize;
        are_in_place &= (length > INLINE_BYTES) & ((view >> 96) as usize == bytes);
        bytes += length;
        *end = bytes as i32;
    }
    if bytes + size_of_val(&offsets[..]) > text.get_buffer_memory_size().min(i32::MAX as usize) {
        return Ok(None);
    }
    let values = if are_in_place {
        buffers[0].slice_with_length(0, bytes)
    } else {
        let mut values = vec![0; bytes];
        for (view, &start) in views.iter().zip(&offsets) {
            copy_bytes(string_of(view, buffers), &mut values[start as usize..]);
        }
        Buffer::from_vec(values)
    };
    let (offsets, nulls) = (OffsetBuffer::new(offsets.into()), text.nulls().cloned());
    Ok(Some(Arc::new(StringArray::try_new(
        offsets, values, nulls,
    )?)))
}
