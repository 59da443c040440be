//! Finds the rows that have a key, as a join needs. An index is built once, on any number of
//! threads, and is then only read.
//!
//! Each key becomes one word: itself if it packs into 64 bits, and otherwise its hash, in which
//! case whatever is found is compared too. Words that lie close together index an array. Others
//! are hashed into parts, each small enough to be built in the cache.

mod draft;
mod entries;
mod hashed;
mod words;

use arrow::array::{Array, ArrayRef, AsArray};
use keyfold_types::Result;

pub use draft::Draft;
pub use entries::Entry;

use crate::column::{Integers, same_dictionary, with_integers};
use crate::key::{Encoder, Keys};
use entries::Lists;
use hashed::Part;
use words::{Stretches, Wording};

pub struct Index {
    wording: Wording,
    /// The indexed keys, unless their words tell them apart.
    keys: Stretches,
    slots: Slots,
    /// Those of each part.
    lists: Vec<Lists>,
}

enum Slots {
    /// By word, and then one for all greater words.
    Direct(Vec<Entry>),
    Hashed(Vec<Part>),
}

/// One thread's memory of the dictionaries that it has met last.
#[derive(Default)]
pub struct Finder {
    encoder: Encoder,
    /// A dictionary of the only key column, and the entry of each of its values.
    known: Option<(ArrayRef, Vec<Entry>)>,
}

impl Index {
    /// The most that a row costs while an index is built, besides a copy of a long key.
    pub const BYTES_PER_ROW: usize = 48;

    /// Entries have a bit less than a row's number.
    pub const MAX_ROWS: usize = (1 << 31) - 1;

    /// The entry of each of `rows` keys, whose columns may be compact.
    pub fn find(&self, finder: &mut Finder, keys: &[ArrayRef], rows: usize) -> Result<Vec<Entry>> {
        let coded = match keys {
            [only] if only.null_count() == 0 || !self.wording.nulls_match => {
                only.as_any_dictionary_opt()
            }
            _ => None,
        };
        let Some(coded) = coded else {
            return self.find_each(&mut finder.encoder, keys, rows);
        };
        let (Finder { encoder, known }, values) = (finder, coded.values());
        known.take_if(|(known, _)| !same_dictionary(known, values));
        let (_, of_values) = match known {
            Some(known) => known,
            None => {
                let mut entries = Vec::with_capacity(values.len());
                for start in (0..values.len()).step_by(words::STRETCH_ROWS) {
                    let count = words::STRETCH_ROWS.min(values.len() - start);
                    entries.extend(self.find_each(
                        encoder,
                        &[values.slice(start, count)],
                        count,
                    )?);
                }
                known.insert((values.clone(), entries))
            }
        };
        // The code under a null may be anything.
        let entry = |code: usize| of_values.get(code).copied().unwrap_or(Entry::NONE);
        let mut entries: Vec<Entry> = with_integers!(Integers::of(&coded.keys().slice(0, rows))?, codes => {
            codes.iter().map(|&code| entry(code as usize)).collect()
        });
        if let Some(nulls) = coded.keys().nulls() {
            let null_rows = !nulls.inner();
            null_rows
                .set_indices()
                .for_each(|row| entries[row] = Entry::NONE);
        }
        Ok(entries)
    }

    fn find_each(
        &self,
        encoder: &mut Encoder,
        columns: &[ArrayRef],
        rows: usize,
    ) -> Result<Vec<Entry>> {
        let (keys, unfit) = self.wording.keys(encoder, columns, rows)?;
        let mut entries = match (&self.slots, &keys) {
            (Slots::Direct(slots), Keys::HalfWord(words)) => {
                let last = slots.len() - 1;
                let entry = |&word: &u32| slots[last.min(word as usize)];
                words.iter().map(entry).collect()
            }
            (Slots::Direct(_), _) => vec![Entry::NONE; rows],
            (Slots::Hashed(parts), keys) => {
                let words = words::of(keys);
                let mut entries = hashed::find(parts, &words);
                for row in self.keys.strangers(keys, &self.first_rows(&entries)) {
                    let is_same = |entry| self.keys.has(self.rows(&entry)[0], keys, row);
                    entries[row] = hashed::find_one(parts, words[row], is_same);
                }
                entries
            }
        };
        for unfit in unfit.iter() {
            unfit
                .set_indices()
                .for_each(|row| entries[row] = Entry::NONE);
        }
        Ok(entries)
    }

    /// For each entry, one of its rows if keys need comparing.
    fn first_rows(&self, entries: &[Entry]) -> Vec<Option<u32>> {
        let compared = if self.keys.is_empty() { &[] } else { entries };
        let first = |entry| self.rows(entry).first().copied();
        compared.iter().map(first).collect()
    }

    /// Whether no two rows have one key, so that each entry is [a row](Entry::only_row) or none.
    pub fn is_unique(&self) -> bool {
        self.lists.iter().all(Lists::is_empty)
    }

    /// The rows of an entry, in their order.
    #[inline]
    pub fn rows<'a>(&'a self, entry: &'a Entry) -> &'a [u32] {
        entry.rows(&self.lists)
    }

    /// The [rows](Self::rows) of each key that has at least `least`, which is more than one.
    pub fn long_lists(&self, least: usize) -> impl Iterator<Item = &[u32]> {
        let lists = self.lists.iter().flat_map(Lists::each);
        lists.filter(move |list| list.len() >= least)
    }

    /// The first few [rows](Self::rows) of an entry, padded with anything, and the number of all.
    #[inline(always)]
    pub fn few_rows(&self, entry: Entry) -> ([u32; Entry::FEW], usize) {
        entry.few_rows(&self.lists)
    }

    /// Whether the rows of its repeated keys are too many for a core's own cache.
    pub fn has_many_lists(&self) -> bool {
        const CACHED_BYTES: usize = 1 << 20;
        self.lists[0].bytes() * self.lists.len() > CACHED_BYTES
    }

    /// For a loop that has come to the first of `entries`, readies the rows of a later one.
    #[inline(always)]
    pub fn prefetch_rows(&self, entries: &[Entry]) {
        entries::prefetch_rows(entries, &self.lists);
    }

    pub fn bytes(&self) -> usize {
        let slots = match &self.slots {
            Slots::Direct(slots) => size_of_val(&slots[..]),
            Slots::Hashed(parts) => parts.iter().map(Part::bytes).sum(),
        };
        slots + self.keys.bytes() + self.lists.iter().map(Lists::bytes).sum::<usize>()
    }
}
