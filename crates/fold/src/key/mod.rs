//! Keys in the forms that tables compare and pages store.
//!
//! A key is *packed* into 64 or 128 bits if it can be, and otherwise *spelled* out as bytes. Which
//! of the two depends on the key alone, never on when or where it was met, so the two forms never
//! share a group and are folded apart.

mod interner;
mod layout;
mod packing;
mod spelling;

use std::hash::{BuildHasher, Hasher};

use arrow::array::{AsArray, BinaryViewArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;
use keyfold_types::{Error, Result};

pub(crate) use interner::Interner;
pub(crate) use layout::{Encoder, KeyColumn, Layout};
pub use packing::Domain;
pub(crate) use packing::{Digits, Packing};

use crate::column::{INLINE_BYTES, Lane, Shape, string_of};
use crate::cpu::vectorised;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Word,
    DoubleWord,
    Spelled,
}

impl Form {
    /// The lanes that a page needs for keys of this form.
    pub fn shapes(self) -> &'static [Shape] {
        match self {
            Self::Word => &[Shape::Fixed(8)],
            Self::DoubleWord => &[Shape::Fixed(16)],
            Self::Spelled => &[Shape::Fixed(8), Shape::Varying],
        }
    }
}

/// The keys of some rows.
#[derive(Clone, Debug)]
pub(crate) enum Keys {
    Word(ScalarBuffer<u64>),
    DoubleWord(ScalarBuffer<u128>),
    /// Hashes, and the bytes that they are of.
    Spelled(ScalarBuffer<u64>, BinaryViewArray),
}

impl Keys {
    pub fn spelled(bytes: BinaryViewArray) -> Self {
        Self::Spelled(hash_bytes(&bytes).into(), bytes)
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Word(words) | Self::Spelled(words, _) => words.len(),
            Self::DoubleWord(words) => words.len(),
        }
    }

    pub fn slice(&self, start: usize, len: usize) -> Self {
        match self {
            Self::Word(words) => Self::Word(words.slice(start, len)),
            Self::DoubleWord(words) => Self::DoubleWord(words.slice(start, len)),
            Self::Spelled(hashes, bytes) => {
                Self::Spelled(hashes.slice(start, len), bytes.slice(start, len))
            }
        }
    }

    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        fn pick<T: ArrowNativeType>(words: &[T], rows: &UInt32Array) -> ScalarBuffer<T> {
            rows.values()
                .iter()
                .map(|&row| words[row as usize])
                .collect()
        }
        Ok(match self {
            Self::Word(words) => Self::Word(pick(words, rows)),
            Self::DoubleWord(words) => Self::DoubleWord(pick(words, rows)),
            Self::Spelled(hashes, bytes) => {
                let bytes = arrow::compute::take(bytes, rows, None)?;
                Self::Spelled(pick(hashes, rows), bytes.as_binary_view().clone())
            }
        })
    }

    /// Which rows have the first key of `other`.
    pub fn equal_to(&self, other: &Self) -> BooleanBuffer {
        let rows = self.len();
        match (self, other) {
            (Self::Word(a), Self::Word(b)) => BooleanBuffer::collect_bool(rows, |i| a[i] == b[0]),
            (Self::DoubleWord(a), Self::DoubleWord(b)) => {
                BooleanBuffer::collect_bool(rows, |i| a[i] == b[0])
            }
            (Self::Spelled(_, a), Self::Spelled(_, b)) => {
                BooleanBuffer::collect_bool(rows, |i| a.value(i) == b.value(0))
            }
            _ => BooleanBuffer::new_unset(rows),
        }
    }

    /// Appends `map` of each key's hash to `out`.
    #[inline(always)]
    pub fn map_hashes<T: Copy + Default>(&self, out: &mut Vec<T>, map: impl Fn(u64) -> T) {
        let start = out.len();
        out.resize(start + self.len(), T::default());
        let out = out[start..].iter_mut();
        vectorised(
            #[inline(always)]
            || match self {
                Self::Word(words) => out
                    .zip(&words[..])
                    .for_each(|(out, word)| *out = map(word.hash())),
                Self::DoubleWord(words) => out
                    .zip(&words[..])
                    .for_each(|(out, word)| *out = map(word.hash())),
                Self::Spelled(hashes, _) => out
                    .zip(&hashes[..])
                    .for_each(|(out, &hash)| *out = map(hash)),
            },
        );
    }

    pub fn lanes(&self) -> Vec<Lane> {
        match self {
            Self::Word(words) => vec![Lane::fixed(8, words.inner().clone(), None)],
            Self::DoubleWord(words) => vec![Lane::fixed(16, words.inner().clone(), None)],
            Self::Spelled(hashes, bytes) => vec![
                Lane::fixed(8, hashes.inner().clone(), None),
                Lane::Varying(bytes.clone()),
            ],
        }
    }

    /// The keys at the front of a page's lanes, and the lanes that follow them.
    pub fn split_off(form: Form, lanes: &[Lane]) -> Result<(Self, &[Lane])> {
        match (form, lanes) {
            (Form::Word, [words, rest @ ..]) => Ok((Self::Word(words.buffer().into()), rest)),
            (Form::DoubleWord, [words, rest @ ..]) => {
                Ok((Self::DoubleWord(words.buffer().into()), rest))
            }
            (Form::Spelled, [hashes, Lane::Varying(bytes), rest @ ..]) => {
                Ok((Self::Spelled(hashes.buffer().into(), bytes.clone()), rest))
            }
            _ => Err(Error::internal("a page lacks its keys")),
        }
    }
}

/// A packed key.
pub(crate) trait Word: ArrowNativeType + Eq {
    /// Partitions use the high bits and tables the low ones.
    fn hash(self) -> u64;
    /// This word with `code` added at bit `shift`.
    fn with(self, code: u64, shift: u32) -> Self;
    /// The 64 bits from bit `shift` on.
    fn at(self, shift: u32) -> u64;
}

/// 2⁶⁴ divided by the golden ratio, which is odd and has well-spread bits.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Spreads every bit of `value` over the result, with operations that vector units have.
#[inline(always)]
pub(crate) fn mix(value: u64) -> u64 {
    let product = (value ^ value >> 32).wrapping_mul(GOLDEN);
    product ^ product >> 32
}

impl Word for u64 {
    #[inline(always)]
    fn hash(self) -> u64 {
        mix(self)
    }

    #[inline(always)]
    fn with(self, code: u64, shift: u32) -> Self {
        self | code << shift
    }

    #[inline(always)]
    fn at(self, shift: u32) -> u64 {
        self >> shift
    }
}

impl Word for u128 {
    #[inline(always)]
    fn hash(self) -> u64 {
        mix(mix(self as u64).wrapping_mul(GOLDEN) ^ (self >> 64) as u64)
    }

    #[inline(always)]
    fn with(self, code: u64, shift: u32) -> Self {
        self | u128::from(code) << shift
    }

    #[inline(always)]
    fn at(self, shift: u32) -> u64 {
        (self >> shift) as u64
    }
}

fn hash_bytes(bytes: &BinaryViewArray) -> Vec<u64> {
    let seed = foldhash::fast::FixedState::default();
    let hash = |view: &u128| {
        if *view as u32 as usize <= INLINE_BYTES {
            return view.hash();
        }
        let string = string_of(view, bytes.data_buffers());
        // A middling string is covered by two halves, which need no loop.
        if let (Some(head), Some(tail), ..=32) =
            (string.first_chunk(), string.last_chunk(), string.len())
        {
            let [head, tail] = [head, tail].map(|half| u128::from_le_bytes(*half).hash());
            return mix(head ^ string.len() as u64).wrapping_add(tail);
        }
        let mut hasher = seed.build_hasher();
        hasher.write(string);
        hasher.finish()
    };
    bytes.views().iter().map(hash).collect()
}
