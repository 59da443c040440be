//! One numbering of a text column's values, shared by all threads, so that rows which arrive
//! under different dictionaries can be packed without touching their strings.
//!
//! A string keeps its code for good. Once the interner is full it takes nothing more, so a string
//! that was refused is always refused.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use keyfold_types::Result;
use parking_lot::{Mutex, RwLock};

use super::Keys;
use crate::column::{bytes_of, same_dictionary, text_of};
use crate::table::{ABSENT, SpelledTable};

/// The code of a string that has none. It is below every range that is packed.
const REFUSED: i32 = -1;

pub(crate) struct Interner {
    /// The dictionary of the whole input, if there is one. Its codes are ours.
    given: Option<ArrayRef>,
    max_codes: usize,
    max_bytes: usize,
    /// Whether it gives up at the first sign of many different strings.
    picky: bool,
    known: RwLock<Known>,
    snapshot: Mutex<Option<ArrayRef>>,
}

#[derive(Default)]
struct Known {
    table: SpelledTable,
    full: bool,
}

impl Interner {
    /// Beyond a million values a shared table costs more than spelling keys out.
    const MAX_CODES: usize = (1 << 20) - 1;

    pub fn new(given: Option<ArrayRef>, max_bytes: usize) -> Self {
        Self {
            max_codes: given.as_ref().map_or(Self::MAX_CODES, |given| given.len()),
            given,
            max_bytes,
            picky: false,
            known: RwLock::default(),
            snapshot: Mutex::default(),
        }
    }

    /// For text that arrives plain. Looking up each row beats spelling it out beside other key
    /// columns, but only while the strings are few.
    pub fn for_plain_text(max_bytes: usize) -> Self {
        Self {
            max_codes: (1 << 16) - 1,
            picky: true,
            ..Self::new(None, max_bytes)
        }
    }

    /// Whether it refuses every string, now and for good.
    pub fn has_given_up(&self) -> bool {
        let known = self.known.read();
        known.full && known.table.len() == 0
    }

    /// Every code is below this.
    pub fn max_codes(&self) -> usize {
        self.max_codes
    }

    pub fn is_given(&self, dictionary: &ArrayRef) -> bool {
        self.given
            .as_ref()
            .is_some_and(|given| same_dictionary(given, dictionary))
    }

    /// The code of each string. That of a null means nothing.
    pub fn codes(&self, strings: &ArrayRef) -> Vec<i32> {
        let keys = keys_of(strings);
        let mut codes = vec![0; keys.len()];
        let known = self.known.read();
        known.table.find(&keys, &mut codes);
        if !known.full && codes.contains(&ABSENT) {
            drop(known);
            self.learn(&keys, &mut codes);
        }
        let signed = |code| if code == ABSENT { REFUSED } else { code as i32 };
        codes.into_iter().map(signed).collect()
    }

    fn learn(&self, keys: &Keys, codes: &mut [u32]) {
        let mut known = self.known.write();
        if let Some(given) = self.given.as_ref().filter(|_| !known.full) {
            known
                .table
                .insert(&keys_of(given), &mut vec![0; given.len()]);
            known.full = true;
        }
        if self.picky && known.table.len() == 0 {
            let mut trial = SpelledTable::default();
            trial.insert(keys, codes);
            known.full |= trial.len() > 2048;
        }
        known.full |= known.table.len() + keys.len() > self.max_codes;
        known.full |= known.table.bytes() > self.max_bytes;
        match known.full {
            true => known.table.find(keys, codes),
            false => known.table.insert(keys, codes),
        }
    }

    /// The strings, by code.
    pub fn dictionary(&self) -> Result<ArrayRef> {
        if let Some(given) = &self.given {
            return Ok(Arc::clone(given));
        }
        let (known, mut snapshot) = (self.known.read(), self.snapshot.lock());
        match snapshot
            .as_ref()
            .filter(|strings| strings.len() == known.table.len())
        {
            Some(strings) => Ok(Arc::clone(strings)),
            None => {
                let strings = Arc::new(text_of(known.table.copy_of_keys()?));
                Ok(Arc::clone(snapshot.insert(strings)))
            }
        }
    }
}

fn keys_of(strings: &ArrayRef) -> Keys {
    let bytes = strings.as_string_view().clone().to_binary_view();
    Keys::spelled(bytes_of(&bytes, 0))
}
