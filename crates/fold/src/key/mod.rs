//! Keys in the forms that tables compare and pages store.
//!
//! A key is *packed* into 32, 64 or 128 bits if it can be, and otherwise *spelled* out as bytes.
//! Which of the two depends on the key alone, never on when or where it was met, so the two forms
//! never share a group and are folded apart.

mod interner;
mod layout;
mod packing;
mod spelling;
mod word;

use std::hash::{BuildHasher, Hasher};

use arrow::array::{AsArray, BinaryViewArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;
use keyfold_types::{Error, Result};

pub(crate) use interner::Interner;
pub(crate) use layout::{Encoder, KeyColumn, Layout};
pub use packing::Domain;
pub(crate) use packing::{Digits, Packing};
pub(crate) use word::{Word, mix};

use crate::column::{INLINE_BYTES, Lane, Shape, string_of};
use crate::cpu::{prefetch, vectorised};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    HalfWord,
    Word,
    DoubleWord,
    Spelled,
}

impl Form {
    /// The lanes that a page needs for keys of this form.
    pub fn shapes(self) -> &'static [Shape] {
        match self {
            Self::HalfWord => &[Shape::Fixed(4)],
            Self::Word => &[Shape::Fixed(8)],
            Self::DoubleWord => &[Shape::Fixed(16)],
            Self::Spelled => &[Shape::Fixed(8), Shape::Varying],
        }
    }
}

/// The keys of some rows.
#[derive(Clone, Debug)]
pub(crate) enum Keys {
    HalfWord(ScalarBuffer<u32>),
    Word(ScalarBuffer<u64>),
    DoubleWord(ScalarBuffer<u128>),
    /// Hashes, and the bytes that they are of.
    Spelled(ScalarBuffer<u64>, BinaryViewArray),
}

/// A match on [`Keys`] with one arm for words of every width, and one for spelled keys.
macro_rules! by_form {
    ($keys:expr, $words:ident => $packed:expr, ($hashes:pat, $bytes:pat) => $spelled:expr) => {
        match $keys {
            Keys::HalfWord($words) => $packed,
            Keys::Word($words) => $packed,
            Keys::DoubleWord($words) => $packed,
            Keys::Spelled($hashes, $bytes) => $spelled,
        }
    };
}
use by_form;

impl Keys {
    pub fn spelled(bytes: BinaryViewArray) -> Self {
        Self::Spelled(hash_bytes(&bytes).into(), bytes)
    }

    pub fn len(&self) -> usize {
        by_form!(self, words => words.len(), (hashes, _) => hashes.len())
    }

    pub fn slice(&self, start: usize, len: usize) -> Self {
        by_form!(self,
            words => Word::keys(words.slice(start, len)),
            (hashes, bytes) => Self::Spelled(hashes.slice(start, len), bytes.slice(start, len))
        )
    }

    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        fn pick<T: ArrowNativeType>(words: &[T], rows: &UInt32Array) -> ScalarBuffer<T> {
            rows.values()
                .iter()
                .map(|&row| words[row as usize])
                .collect()
        }
        Ok(by_form!(self,
            words => Word::keys(pick(words, rows)),
            (hashes, bytes) => {
                let bytes = arrow::compute::take(bytes, rows, None)?;
                Self::Spelled(pick(hashes, rows), bytes.as_binary_view().clone())
            }
        ))
    }

    /// Which rows have the first key of `other`.
    pub fn equal_to(&self, other: &Self) -> BooleanBuffer {
        fn equal<W: Word>(words: &[W], word: W) -> BooleanBuffer {
            BooleanBuffer::collect_bool(words.len(), |row| words[row] == word)
        }
        let rows = self.len();
        match (self, other) {
            (Self::HalfWord(a), Self::HalfWord(b)) => equal(a, b[0]),
            (Self::Word(a), Self::Word(b)) => equal(a, b[0]),
            (Self::DoubleWord(a), Self::DoubleWord(b)) => equal(a, b[0]),
            (Self::Spelled(_, a), Self::Spelled(_, b)) => {
                BooleanBuffer::collect_bool(rows, |i| a.value(i) == b.value(0))
            }
            _ => BooleanBuffer::new_unset(rows),
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, row: usize) {
        by_form!(self, words => prefetch(words, row), (_, bytes) => prefetch(bytes.views(), row));
    }

    /// Asks for the bytes of a long key. The key itself should be cached.
    #[inline(always)]
    pub fn prefetch_bytes(&self, row: usize) {
        if let Self::Spelled(_, bytes) = self {
            let string = string_of(&bytes.views()[row], bytes.data_buffers());
            prefetch(string, 0);
            prefetch(string, string.len().wrapping_sub(1));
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
            || {
                by_form!(self,
                    words => out.zip(&words[..]).for_each(|(out, word)| *out = map(word.hash())),
                    (hashes, _) => out.zip(&hashes[..]).for_each(|(out, &hash)| *out = map(hash))
                )
            },
        );
    }

    pub fn lanes(&self) -> Vec<Lane> {
        fn lane<W: Word>(words: &ScalarBuffer<W>) -> Lane {
            Lane::fixed(size_of::<W>(), words.inner().clone(), None)
        }
        by_form!(self,
            words => vec![lane(words)],
            (hashes, bytes) => vec![lane(hashes), Lane::Varying(bytes.clone())]
        )
    }

    /// The keys at the front of a page's lanes, and the lanes that follow them.
    pub fn split_off(form: Form, lanes: &[Lane]) -> Result<(Self, &[Lane])> {
        match (form, lanes) {
            (Form::HalfWord, [words, rest @ ..]) => {
                Ok((Self::HalfWord(words.buffer().into()), rest))
            }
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
