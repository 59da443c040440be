//! Tables that number the distinct keys they are shown, from zero, in order of first appearance.
//! They know nothing of states, which are arrays indexed by those numbers.

mod direct;
mod packed;
mod spelled;

use keyfold_types::{Error, Result};

pub(crate) use direct::Direct;
use packed::PackedTable;
pub(crate) use spelled::SpelledTable;

use crate::key::{Form, Keys};

/// In place of a group's number: an empty slot, or a key that was not found.
pub(crate) const ABSENT: u32 = u32::MAX;

/// Keys are hashed and their slots prefetched this many at a time: enough to overlap the cache
/// misses, and few enough that the slots are still there when they are probed.
const PROBES: usize = 256;

/// How many slots a table of `groups` has. Collisions are mispredicted branches, so slots are kept
/// sparse while they fit the cache, and denser once misses cost more than collisions.
fn slots_for(groups: usize) -> usize {
    let sparseness = if groups <= 1 << 15 { 4 } else { 2 };
    (groups * sparseness).next_power_of_two()
}

/// The group of each row of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Groups<'a> {
    pub of_rows: &'a [u32],
    /// How many groups there were before the batch. Each later one has a row in it.
    pub known: usize,
    pub count: usize,
}

impl<'a> Groups<'a> {
    /// Rows of `count` groups that exist already.
    pub fn among(of_rows: &'a [u32], count: usize) -> Self {
        Self {
            of_rows,
            known: count,
            count,
        }
    }
}

pub(crate) enum Table {
    Word(PackedTable<u64>),
    DoubleWord(PackedTable<u128>),
    Spelled(SpelledTable),
}

impl Table {
    pub fn new(form: Form) -> Self {
        match form {
            Form::Word => Self::Word(PackedTable::default()),
            Form::DoubleWord => Self::DoubleWord(PackedTable::default()),
            Form::Spelled => Self::Spelled(SpelledTable::default()),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Word(table) => table.len(),
            Self::DoubleWord(table) => table.len(),
            Self::Spelled(table) => table.len(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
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
            (Self::Word(table), Keys::Word(words)) => table.insert(words, of_rows),
            (Self::DoubleWord(table), Keys::DoubleWord(words)) => table.insert(words, of_rows),
            (Self::Spelled(table), Keys::Spelled(..)) => table.insert(keys, of_rows),
            _ => return Err(mismatch()),
        }
        Ok(Groups {
            of_rows,
            known,
            count: self.len(),
        })
    }

    /// Makes a group for each key without looking for it, and without making it findable. A key
    /// may so get two groups, which is harmless in a table whose states are merged later.
    pub fn append(&mut self, keys: &Keys) -> Result<()> {
        match (self, keys) {
            (Self::Word(table), Keys::Word(words)) => table.append(words),
            (Self::DoubleWord(table), Keys::DoubleWord(words)) => table.append(words),
            _ => return Err(mismatch()),
        }
        Ok(())
    }

    /// Gives up the keys, in the order of their groups, and starts afresh.
    pub fn drain(&mut self) -> Result<Keys> {
        Ok(match self {
            Self::Word(table) => Keys::Word(table.drain().into()),
            Self::DoubleWord(table) => Keys::DoubleWord(table.drain().into()),
            Self::Spelled(table) => table.drain()?,
        })
    }
}

fn mismatch() -> Error {
    Error::internal("keys of one form reached a table of another")
}

/// Empties `slots` for a next use that is expected to need as many as `groups` did.
fn reset<T: Copy>(slots: &mut Vec<T>, groups: usize, empty: T) {
    let wanted = slots_for(groups + PROBES).min(slots.len());
    slots.clear();
    slots.shrink_to(2 * wanted);
    slots.resize(wanted, empty);
}
