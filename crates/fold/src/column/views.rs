//! Arrow view arrays made without checking again what is true by construction.
//!
//! ```text
//! up to 12 bytes   | length: 4 | the bytes, then zeros: 12         |
//! longer           | length: 4 | prefix: 4 | buffer: 4 | offset: 4 |
//! ```
#![allow(unsafe_code)]

use arrow::array::{Array, BinaryViewArray, StringViewArray};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use keyfold_types::{Error, Result};

pub(crate) const INLINE_BYTES: usize = 12;

/// Byte strings laid end to end, with a view of each. Every view stays within `heap`.
#[derive(Default)]
pub(crate) struct Texts {
    views: Vec<u128>,
    heap: Vec<u8>,
}

impl Texts {
    /// The strings of the given lengths that `heap` holds one after another.
    pub fn split(mut heap: Vec<u8>, lengths: &[u32]) -> Self {
        // The padding lets each view start from one 16-byte load.
        let end = heap.len();
        heap.extend_from_slice(&[0; 16]);
        let mut start = 0;
        let view = |&length: &u32| {
            let rest = &heap[start..];
            let head = rest.first_chunk().map_or(0, |b| u128::from_le_bytes(*b));
            let offset = start;
            start += length as usize;
            assert!(start <= end, "lengths add up to more than the heap");
            match length as usize <= INLINE_BYTES {
                true => (head & ((1 << (8 * length)) - 1)) << 32 | u128::from(length),
                false => long_view(u64::from(length) | (head as u64) << 32, offset),
            }
        };
        let views = lengths.iter().map(view).collect();
        Self { views, heap }
    }

    pub fn len(&self) -> usize {
        self.views.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.views.as_slice()) + self.heap.len()
    }

    pub fn reserve(&mut self, strings: usize, bytes: usize) {
        self.views.reserve(strings);
        self.heap.reserve(bytes);
    }

    /// Copies in a row of `from`.
    #[inline]
    pub fn push(&mut self, from: &BinaryViewArray, row: usize) {
        let view = from.views()[row];
        if view as u32 as usize <= INLINE_BYTES {
            self.views.push(view);
        } else {
            self.views.push(long_view(view as u64, self.heap.len()));
            self.heap.extend_from_slice(from.value(row));
        }
    }

    /// Whether string `index` equals a row of `other`.
    #[inline]
    pub fn matches(&self, index: usize, other: &BinaryViewArray, row: usize) -> bool {
        let (own, theirs) = (self.views[index], other.views()[row]);
        let length = own as u32 as usize;
        if length <= INLINE_BYTES {
            return own == theirs;
        }
        own as u64 == theirs as u64
            && same_bytes(
                &self.heap[(own >> 96) as usize..][..length],
                other.value(row),
            )
    }

    pub fn copy(&self) -> Self {
        Self {
            views: self.views.clone(),
            heap: self.heap.clone(),
        }
    }

    pub fn finish(self, nulls: Option<NullBuffer>) -> Result<BinaryViewArray> {
        if self.heap.len() > i32::MAX as usize {
            let message = "A batch of keys or values holds more than 2 GiB of text.";
            return Err(Error::execution("VALUE_TOO_LARGE", message)
                .with_hint("Group by a hash of such long text, such as sha2(text, 256)."));
        }
        assert!(nulls.as_ref().is_none_or(|n| n.len() == self.views.len()));
        let buffers = vec![Buffer::from_vec(self.heap)];
        // SAFETY: `split` and `push` only make views of bytes that are in the heap, with their true
        // prefix, and no offset has wrapped.
        Ok(unsafe { BinaryViewArray::new_unchecked(self.views.into(), buffers, nulls) })
    }
}

#[inline(always)]
fn long_view(length_and_prefix: u64, offset: usize) -> u128 {
    u128::from(length_and_prefix) | u128::from(offset as u32) << 96
}

/// Equality of equally long strings. Most keys are short enough to spare the call to `memcmp`.
#[inline(always)]
fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        8..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
        17..=32 => {
            a.first_chunk::<16>() == b.first_chunk() && a.last_chunk::<16>() == b.last_chunk()
        }
        _ => a == b,
    }
}

/// The rows of `array` with each null replaced by the one byte `marker`.
pub(crate) fn bytes_of(array: &BinaryViewArray, marker: u8) -> BinaryViewArray {
    let (views, buffers, nulls) = array.clone().into_parts();
    let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else {
        return array.clone();
    };
    let mut views = views.to_vec();
    for row in (!nulls.inner()).set_indices() {
        views[row] = marker_view(marker);
    }
    // SAFETY: each view is either unchanged or a well-formed inline one.
    unsafe { BinaryViewArray::new_unchecked(views.into(), buffers, None) }
}

/// The inverse of [`bytes_of`].
pub(crate) fn nulls_where(array: &BinaryViewArray, marker: u8) -> BinaryViewArray {
    let marked = marker_view(marker);
    if !array.views().contains(&marked) {
        return array.clone();
    }
    let (views, buffers, _) = array.clone().into_parts();
    let valid = BooleanBuffer::collect_bool(array.len(), |row| views[row] != marked);
    let views = views.iter().map(|&v| if v == marked { 0 } else { v });
    // SAFETY: each view is either unchanged or that of the empty string.
    unsafe { BinaryViewArray::new_unchecked(views.collect(), buffers, Some(valid.into())) }
}

fn marker_view(marker: u8) -> u128 {
    u128::from(marker) << 32 | 1
}

/// Bytes that were taken whole from a string array, as strings again.
pub(crate) fn text_of(array: BinaryViewArray) -> StringViewArray {
    // SAFETY: callers pass only values that they copied, whole, from valid strings.
    unsafe { array.to_string_view_unchecked() }
}
