//! Arrow view arrays made without checking again what is true by construction.
//!
//! ```text
//! up to 12 bytes   | length: 4 | the bytes, then zeros: 12         |
//! longer           | length: 4 | prefix: 4 | buffer: 4 | offset: 4 |
//! ```
#![allow(unsafe_code)]

use std::hint::select_unpredictable;

use arrow::array::{
    Array, BinaryViewArray, GenericByteViewArray, NullBufferBuilder, StringViewArray,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::ByteViewType;
use keyfold_types::{Error, Result};

use crate::cpu::prefetch;

pub const INLINE_BYTES: usize = 12;

/// Byte strings laid end to end, with a view of each. Every view stays within `heap`.
#[derive(Clone, Default)]
pub(crate) struct Texts {
    views: Vec<u128>,
    heap: Vec<u8>,
}

impl Texts {
    /// Zeros for strings of these lengths, which [`Texts::split`] takes without a copy.
    pub fn heap_for(lengths: &[u32]) -> Vec<u8> {
        let bytes = lengths.iter().map(|&length| length as usize).sum();
        let mut heap = vec![0; bytes + 16];
        heap.truncate(bytes);
        heap
    }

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

    /// No strings, but room for a few more than these.
    pub fn with_like_capacity(&self) -> Self {
        let more = |count: usize| count + count / 8;
        Self {
            views: Vec::with_capacity(more(self.views.len())),
            heap: Vec::with_capacity(more(self.heap.len())),
        }
    }

    /// Copies in some rows of `from`.
    pub fn extend(&mut self, from: &BinaryViewArray, rows: &[u32]) {
        self.extend_from::<false>(from, rows);
    }

    /// If the rows are `SCATTERED`, their bytes are asked for ahead of time.
    pub fn extend_from<const SCATTERED: bool>(&mut self, from: &BinaryViewArray, rows: &[u32]) {
        const AHEAD: usize = 64;
        let (known, theirs, buffers) = (self.views.len(), &from.views()[..], from.data_buffers());
        self.views
            .extend(rows.iter().map(|&row| theirs[row as usize]));
        let views = &mut self.views[known..];
        let lengths = views.iter().map(|&view| view as u32 as usize);
        let bytes: usize = lengths.filter(|&length| length > INLINE_BYTES).sum();
        if bytes == 0 {
            return;
        }
        let mut offset = self.heap.len();
        self.heap.resize(offset + bytes, 0);
        let heap = self.heap.as_mut_slice();
        for at in 0..views.len() {
            if SCATTERED
                && let Some(&later) = views.get(at + AHEAD)
                && let Some(buffer) = buffers.get((later >> 64) as u32 as usize)
            {
                let start = (later >> 96) as usize;
                prefetch(buffer, start);
                prefetch(buffer, start + later as u32 as usize);
            }
            let view = views[at];
            if view as u32 as usize > INLINE_BYTES {
                let string = string_of(&view, buffers);
                copy_bytes(string, &mut heap[offset..]);
                views[at] = long_view(view as u64, offset);
                offset += string.len();
            }
        }
    }

    /// Whether string `index` equals a row of `other`.
    #[inline(always)]
    pub fn matches(&self, index: u32, other: &BinaryViewArray, row: usize) -> bool {
        let (own, theirs) = (self.views[index as usize], &other.views()[row]);
        let length = own as u32 as usize;
        if length <= INLINE_BYTES {
            return own == *theirs;
        }
        let bytes = &self.heap[(own >> 96) as usize..][..length];
        own as u64 == *theirs as u64 && same_bytes(bytes, string_of(theirs, other.data_buffers()))
    }

    /// The rows of `other` that differ from the strings at their `indexes`.
    pub fn mismatches(&self, indexes: &[u32], other: &BinaryViewArray) -> Vec<usize> {
        let mut rows = Vec::new();
        for (row, &index) in indexes.iter().enumerate() {
            if !self.matches(index, other, row) {
                rows.push(row);
            }
        }
        rows
    }

    pub fn finish(self, nulls: Option<NullBuffer>) -> Result<BinaryViewArray> {
        if self.heap.len() > i32::MAX as usize {
            let message = "A batch of keys or values holds more than 2 GiB of text.";
            return Err(Error::execution("VALUE_TOO_LARGE", message)
                .with_hint("Group by a hash of such long text, such as sha2(text, 256)."));
        }
        assert!(nulls.as_ref().is_none_or(|n| n.len() == self.views.len()));
        let buffers = vec![Buffer::from_vec(self.heap)];
        // SAFETY: `split` and `extend_from` only make views of bytes that are in the heap, with their true
        // prefix, and no offset has wrapped.
        Ok(unsafe { BinaryViewArray::new_unchecked(self.views.into(), buffers, nulls) })
    }
}

/// The rows of all `pieces`, which keep their bytes where they are.
pub(super) fn join_views<'a, T: ByteViewType>(
    pieces: impl Iterator<Item = &'a GenericByteViewArray<T>> + Clone,
) -> GenericByteViewArray<T> {
    let rows = pieces.clone().map(Array::len).sum();
    let (mut views, mut buffers) = (Vec::with_capacity(rows), Vec::new());
    let mut nulls = NullBufferBuilder::new(rows);
    for piece in pieces {
        let earlier = u128::from(buffers.len() as u32) << 64;
        views.extend(piece.views().iter().map(|&view| {
            let is_long = view as u32 as usize > INLINE_BYTES;
            view.wrapping_add(select_unpredictable(is_long, earlier, 0))
        }));
        buffers.extend_from_slice(piece.data_buffers());
        match piece.nulls() {
            Some(own) => nulls.append_buffer(own),
            None => nulls.append_n_non_nulls(piece.len()),
        }
    }
    assert!(u32::try_from(buffers.len()).is_ok());
    // SAFETY: each view is that of a valid array, and names the same buffer in its new place.
    unsafe { GenericByteViewArray::new_unchecked(views.into(), buffers, nulls.finish()) }
}

#[inline(always)]
fn long_view(length_and_prefix: u64, offset: usize) -> u128 {
    u128::from(length_and_prefix) | u128::from(offset as u32) << 96
}

/// The bytes of a view into `buffers`.
#[inline(always)]
pub fn string_of<'a>(view: &'a u128, buffers: &'a [Buffer]) -> &'a [u8] {
    let length = *view as u32 as usize;
    match length <= INLINE_BYTES {
        true => &bytemuck::bytes_of(view)[4..][..length],
        false => &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..][..length],
    }
}

/// Whether a row of one array equals a row of another.
#[inline(always)]
pub(crate) fn same_strings(a: (&BinaryViewArray, usize), b: (&BinaryViewArray, usize)) -> bool {
    let (own, theirs) = (&a.0.views()[a.1], &b.0.views()[b.1]);
    if *own as u32 as usize <= INLINE_BYTES {
        return own == theirs;
    }
    *own as u64 == *theirs as u64
        && same_bytes(
            string_of(own, a.0.data_buffers()),
            string_of(theirs, b.0.data_buffers()),
        )
}

/// Most strings have a length at which a call to `memcpy` or `memcmp` costs more than its work,
/// chiefly in guessing the length's class. Four words that may overlap cover any such string.
#[inline(always)]
fn covering_words(length: usize) -> Option<[usize; 4]> {
    (8..=32)
        .contains(&length)
        .then(|| [0, 8.min(length - 8), length.saturating_sub(16), length - 8])
}

#[inline(always)]
fn word_at(bytes: &[u8], start: usize) -> u64 {
    bytemuck::pod_read_unaligned(&bytes[start..start + 8])
}

/// Both must be equally long.
#[inline(always)]
pub fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    let b = &b[..a.len()];
    match covering_words(a.len()) {
        Some(words) => {
            words
                .iter()
                .fold(0, |all, &at| all | (word_at(a, at) ^ word_at(b, at)))
                == 0
        }
        None => a == b,
    }
}

/// Copies to the start of `to`.
#[inline(always)]
pub fn copy_bytes(from: &[u8], to: &mut [u8]) {
    let to = &mut to[..from.len()];
    match covering_words(from.len()) {
        Some(words) => {
            for at in words {
                to[at..at + 8].copy_from_slice(&from[at..at + 8]);
            }
        }
        None if (4..8).contains(&from.len()) => {
            for at in [0, from.len() - 4] {
                to[at..at + 4].copy_from_slice(&from[at..at + 4]);
            }
        }
        None => to.copy_from_slice(from),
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
