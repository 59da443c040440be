//! Tables that number the distinct keys they are shown, from zero, in order of first appearance.
//! They know nothing of states, which are arrays indexed by those numbers.

mod direct;
mod few;
mod known;
mod packed;
mod spelled;

use keyfold_types::{Error, Result};

pub(crate) use direct::Direct;
pub use few::by_few_values;
pub(crate) use known::KnownCodes;
use packed::PackedTable;
pub(crate) use spelled::SpelledTable;

use crate::key::{Form, Keys};

/// In place of a group's number: an empty slot, or a key that was not found.
pub(crate) const ABSENT: u32 = u32::MAX;

/// The group of each row of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Groups<'a> {
    pub of_rows: &'a [u32],
    /// How many groups there were before the batch. Each later one has a row in it, or is vacant.
    pub known: usize,
    pub count: usize,
    /// Where groups may be vacant, those that were not before the batch. All their rows came with
    /// the same inputs as this batch's, and the states of the others are never looked at.
    pub occupied: Option<&'a [bool]>,
}

impl<'a> Groups<'a> {
    /// Rows of `count` groups that exist already.
    pub fn among(of_rows: &'a [u32], count: usize) -> Self {
        Self {
            of_rows,
            known: count,
            count,
            occupied: None,
        }
    }
}

pub(crate) enum Table {
    HalfWord(PackedTable<u32>),
    Word(PackedTable<u64>),
    DoubleWord(PackedTable<u128>),
    Spelled(SpelledTable),
}

impl Table {
    pub fn new(form: Form) -> Self {
        match form {
            Form::HalfWord => Self::HalfWord(PackedTable::default()),
            Form::Word => Self::Word(PackedTable::default()),
            Form::DoubleWord => Self::DoubleWord(PackedTable::default()),
            Form::Spelled => Self::Spelled(SpelledTable::default()),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::HalfWord(table) => table.len(),
            Self::Word(table) => table.len(),
            Self::DoubleWord(table) => table.len(),
            Self::Spelled(table) => table.len(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::HalfWord(table) => table.bytes(),
            Self::Word(table) => table.bytes(),
            Self::DoubleWord(table) => table.bytes(),
            Self::Spelled(table) => table.bytes(),
        }
    }

    /// Finds the group of each key, making one for a key that is new.
    pub fn insert<'a>(&mut self, keys: &Keys, of_rows: &'a mut Vec<u32>) -> Result<Groups<'a>> {
        let known = self.len();
        of_rows.resize(keys.len(), 0);
        match (&mut *self, keys) {
            (Self::HalfWord(table), Keys::HalfWord(words)) => table.insert(words, of_rows),
            (Self::Word(table), Keys::Word(words)) => table.insert(words, of_rows),
            (Self::DoubleWord(table), Keys::DoubleWord(words)) => table.insert(words, of_rows),
            (Self::Spelled(table), Keys::Spelled(..)) => table.insert(keys, of_rows),
            _ => {
                return Err(Error::internal(
                    "keys of one form reached a table of another",
                ));
            }
        }
        Ok(Groups {
            of_rows,
            known,
            count: self.len(),
            occupied: None,
        })
    }

    /// Gives up the keys, in the order of their groups, and starts afresh.
    pub fn drain(&mut self) -> Result<Keys> {
        Ok(match self {
            Self::HalfWord(table) => Keys::HalfWord(table.drain().into()),
            Self::Word(table) => Keys::Word(table.drain().into()),
            Self::DoubleWord(table) => Keys::DoubleWord(table.drain().into()),
            Self::Spelled(table) => table.drain()?,
        })
    }
}

/// The key or group that most rows of a sample have, if there are enough rows to matter.
pub(crate) fn hot_one<T: Copy + Eq>(rows: &[T]) -> Option<T> {
    const SAMPLE: usize = 16;
    // A prime step keeps out of time with keys that come in turns.
    const STEP: usize = 61;
    let rows = rows.get(..SAMPLE * STEP)?;
    let sample: [T; SAMPLE] = std::array::from_fn(|i| rows[i * STEP]);
    let is_hot = |one: &T| sample.iter().filter(|&other| other == one).count() > SAMPLE / 2;
    sample[..4].iter().copied().find(is_hot)
}
