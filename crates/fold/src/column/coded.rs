//! Columns that are codes into a dictionary, as files and caches store them.
#![allow(unsafe_code)]

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, DictionaryArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, DataType, UInt32Type};
use keyfold_types::Result;

use super::{Codec, Lane};
use crate::cpu::{all_below, gather, passing};

/// `None` if a code has no entry. Arrow's constructor checks them one at a time.
pub fn coded(codes: UInt32Array, dictionary: ArrayRef) -> Option<ArrayRef> {
    if !all_below(codes.values(), dictionary.len()) {
        // What stands under a null need not be a code.
        return Some(Arc::new(DictionaryArray::try_new(codes, dictionary).ok()?));
    }
    // SAFETY: every code was just found to be within the dictionary.
    Some(Arc::new(unsafe {
        DictionaryArray::new_unchecked(codes, dictionary)
    }))
}

/// The entry of each of `codes`.
pub fn look_up(entries: &ArrayRef, codes: &dyn Array) -> Result<ArrayRef> {
    let direct = codes
        .as_primitive_opt::<UInt32Type>()
        .filter(|_| entries.null_count() == 0);
    let found = match direct {
        Some(codes) => gather_flat(entries, codes)?,
        None => None,
    };
    found.map_or_else(|| Ok(take(entries, codes, None)?), Ok)
}

/// `None` for the types and codes that are left to Arrow.
fn gather_flat(entries: &ArrayRef, codes: &UInt32Array) -> Result<Option<ArrayRef>> {
    fn cells<T: ArrowNativeType>(entries: &Buffer, codes: &[u32]) -> Option<Buffer> {
        let mut found = Vec::new();
        gather::<T>(entries.typed_data(), codes, &mut found)?;
        Some(Buffer::from_vec(found))
    }
    let nulls = codes.nulls().cloned();
    if let Some(flags) = entries.as_boolean_opt() {
        let bits = gather_bits(flags.values(), codes.values());
        return Ok(bits.map(|bits| Arc::new(BooleanArray::new(bits, nulls)) as _));
    }
    let Some(width @ (4 | 8 | 16)) = entries.data_type().primitive_width() else {
        return Ok(None);
    };
    let codec = Codec::new(entries.data_type())?;
    let stored = codec.encode(entries)?.buffer();
    let found = match (width, entries.data_type()) {
        (4, _) => cells::<u32>(&stored, codes.values()),
        (8, _) => cells::<u64>(&stored, codes.values()),
        (_, DataType::Decimal128(..)) => cells::<i128>(&stored, codes.values()),
        _ => None,
    };
    found
        .map(|found| codec.decode(Lane::fixed(width, found, nulls)))
        .transpose()
}

fn gather_bits(flags: &BooleanBuffer, codes: &[u32]) -> Option<BooleanBuffer> {
    let (bytes, offset) = (flags.values(), flags.offset());
    if !all_below(codes, flags.len()) {
        return None;
    }
    if flags.len() <= 64 {
        let word = flags.bit_chunks().iter_padded().next().unwrap_or_default();
        return Some(passing(codes, move |code| word >> (code % 64) & 1 == 1));
    }
    Some(passing(codes, move |code| {
        let bit = offset + code as usize;
        // SAFETY: every code was found to be below the number of flags.
        let byte = unsafe { *bytes.get_unchecked(bit / 8) };
        byte >> (bit % 8) & 1 == 1
    }))
}

/// Whether two dictionaries are the same memory.
pub fn same_dictionary(a: &ArrayRef, b: &ArrayRef) -> bool {
    match (a.as_string_view_opt(), b.as_string_view_opt()) {
        _ if Arc::ptr_eq(a, b) => true,
        (Some(a), Some(b)) => a.views().ptr_eq(b.views()),
        _ => false,
    }
}

/// The type of the numbers that a coded type stands for. `None` for any other type.
pub(crate) fn coded_numbers(stored: &DataType) -> Option<&DataType> {
    match stored {
        DataType::Dictionary(_, entries) if entries.is_primitive() => Some(entries),
        _ => None,
    }
}

/// A column with its numbers in place of their codes. Text stays coded.
pub fn with_plain_numbers(column: &ArrayRef) -> Result<ArrayRef> {
    match column.as_any_dictionary_opt() {
        Some(coded) if coded.values().data_type().is_primitive() => {
            look_up(coded.values(), coded.keys())
        }
        _ => Ok(Arc::clone(column)),
    }
}
