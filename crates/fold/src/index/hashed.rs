//! The hashed slots of an index: linear probing, with each word beside its entry so that a lookup
//! misses the cache once.

use super::entries::{Entry, Listing};
use crate::cpu::prefetch;
use crate::key::mix;

/// As many slots are prefetched at a time as are still cached when they are read.
const PROBES: usize = 256;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot {
    word: u64,
    entry: Entry,
}

const VACANT: Slot = Slot {
    word: 0,
    entry: Entry::NONE,
};

pub(super) struct Part {
    /// A search starts in one of these first slots. It never wraps, since the last is vacant.
    homes: u64,
    slots: Vec<Slot>,
}

/// The high bits of the hash choose among the parts, and the low ones among a part's slots.
#[inline(always)]
pub(super) fn part_of(word: u64, parts: usize) -> usize {
    (((mix(word) >> 32) * parts as u64) >> 32) as usize
}

impl Part {
    /// Slots are sparse while the index fits the cache, and denser once misses cost more than
    /// collisions.
    pub fn new(rows: usize, is_only: bool) -> Self {
        let homes = if is_only {
            4 * rows
        } else {
            2 * rows - rows / 4
        };
        let mut slots = Vec::with_capacity(homes + 64);
        slots.resize(homes + 1, VACANT);
        Self {
            homes: homes as u64,
            slots,
        }
    }

    #[inline(always)]
    fn home(&self, word: u64) -> usize {
        ((u64::from(mix(word) as u32) * self.homes) >> 32) as usize
    }

    /// `is_same` tells whether an earlier row with this word also has the key of `row`.
    #[inline(always)]
    pub fn add(
        &mut self,
        (word, row): (u64, u32),
        listing: &mut Listing,
        is_same: impl Fn(u32) -> bool,
    ) {
        let is_own = |slot: Slot| {
            let Slot { word: filed, entry } = slot;
            entry == Entry::NONE || filed == word && is_same(listing.first_row(entry))
        };
        let mut at = self.home(word);
        while !is_own(self.slots[at]) {
            at += 1;
        }
        let mut entry = self.slots[at].entry;
        listing.add(&mut entry, row);
        self.slots[at] = Slot { word, entry };
        if at + 1 == self.slots.len() {
            self.slots.push(VACANT);
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }
}

#[inline(always)]
fn slots_from_home(parts: &[Part], word: u64) -> &[Slot] {
    let part = &parts[part_of(word, parts.len())];
    &part.slots[part.home(word)..]
}

/// The first entry under each word. All searches take a step together, and those that are done
/// drop out, so no branch depends on the data.
pub(super) fn find(parts: &[Part], words: &[u64]) -> Vec<Entry> {
    let mut entries = vec![Entry::NONE; words.len()];
    let mut ahead: [&[Slot]; PROBES] = [&[]; PROBES];
    for (words, entries) in words.chunks(PROBES).zip(entries.chunks_mut(PROBES)) {
        for (slots, &word) in ahead.iter_mut().zip(words) {
            *slots = slots_from_home(parts, word);
            prefetch(slots, 0);
            prefetch(slots, 2);
        }
        let mut searching: [u8; PROBES] = std::array::from_fn(|row| row as u8);
        let (mut count, mut step) = (words.len(), 0);
        while count > 0 {
            // A store to an address that a slot decides would hold up the loads after it.
            let mut goes_on = [false; PROBES];
            for (&row, goes_on) in searching[..count].iter().zip(&mut goes_on) {
                let Slot { word, entry } = ahead[usize::from(row)][step];
                entries[usize::from(row)] = entry;
                *goes_on = (word != words[usize::from(row)]) & (entry != Entry::NONE);
            }
            let (mut others, mut left) = ([0; PROBES], 0);
            for (&row, goes_on) in searching[..count].iter().zip(goes_on) {
                others[left % PROBES] = row;
                left += usize::from(goes_on);
            }
            searching = others;
            (count, step) = (left, step + 1);
        }
    }
    entries
}

/// Among the entries under a word, the one that `is_same` accepts.
#[cold]
pub(super) fn find_one(parts: &[Part], word: u64, is_same: impl Fn(Entry) -> bool) -> Entry {
    let slots = slots_from_home(parts, word).iter();
    let mut filed = slots.map(|slot| (slot.word, slot.entry));
    let found =
        filed.find(|&(filed, entry)| entry == Entry::NONE || filed == word && is_same(entry));
    found.map_or(Entry::NONE, |(_, entry)| entry)
}
