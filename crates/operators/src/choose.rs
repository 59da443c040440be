//! Choosing between two columns row by row, without a branch.

use arrow::array::{Array, ArrayData, ArrayRef, BooleanArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::ArrowNativeType;
use keyfold_fold::vectorised;
use keyfold_types::Result;

/// `yes` where `condition` is true, and `no` elsewhere. Their values must take 4, 8 or 16 bytes.
pub fn choose(condition: &BooleanArray, yes: &ArrayRef, no: &ArrayRef) -> Result<ArrayRef> {
    let validity = |array: &dyn Array| {
        array.nulls().map_or_else(
            || BooleanBuffer::new_set(array.len()),
            |nulls| nulls.inner().clone(),
        )
    };
    let holds = condition.values() & &validity(condition);
    let valid = &(&holds & &validity(yes)) | &(&!&holds & &validity(no));
    let (yes, no) = (yes.to_data(), no.to_data());
    let values = match yes.data_type().primitive_width() {
        Some(4) => select::<u32>(&holds, yes.buffer(0), no.buffer(0)),
        Some(16) => select::<i128>(&holds, yes.buffer(0), no.buffer(0)),
        _ => select::<u64>(&holds, yes.buffer(0), no.buffer(0)),
    };
    let chosen = ArrayData::builder(yes.data_type().clone()).len(holds.len());
    Ok(make_array(
        chosen
            .add_buffer(values)
            .nulls(Some(NullBuffer::new(valid)))
            .build()?,
    ))
}

fn select<T: ArrowNativeType>(holds: &BooleanBuffer, yes: &[T], no: &[T]) -> Buffer {
    let mut chosen = no[..holds.len()].to_vec();
    let bits = holds.bit_chunks();
    let words = chosen
        .chunks_mut(64)
        .zip(yes.chunks(64))
        .zip(bits.iter_padded());
    vectorised(
        #[inline(always)]
        move || {
            for ((chosen, yes), word) in words {
                for (bit, (chosen, &yes)) in chosen.iter_mut().zip(yes).enumerate() {
                    *chosen = std::hint::select_unpredictable(word >> bit & 1 == 1, yes, *chosen);
                }
            }
        },
    );
    Buffer::from_vec(chosen)
}
