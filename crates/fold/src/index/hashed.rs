//! The hashed slots of an index, in buckets of one cache line. Nearly every lookup reads one
//! bucket, with no branch that depends on what it holds.

use std::hint::select_unpredictable;

use super::entries::{Entry, Listing};
use crate::cpu::prefetch;
use crate::key::mix;

const SLOTS: usize = 5;

/// A bucket is prefetched this many lookups before it is read.
const AHEAD: usize = 48;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Bucket {
    words: [u64; SLOTS],
    entries: [Entry; SLOTS],
    used: u8,
    /// Whether a word that it had no room for went on to the next bucket.
    overflowed: bool,
}

impl Bucket {
    const VACANT: Self = Self {
        words: [0; SLOTS],
        entries: [Entry::NONE; SLOTS],
        used: 0,
        overflowed: false,
    };

    /// The first entry under `word`. Vacant slots come last.
    #[inline(always)]
    fn find(&self, word: u64) -> Entry {
        (0..SLOTS).rfold(Entry::NONE, |later, slot| {
            select_unpredictable(self.words[slot] == word, self.entries[slot], later)
        })
    }

    /// The slot under `word` whose entry `is_same` accepts.
    #[inline(always)]
    fn position(&self, word: u64, is_same: impl Fn(Entry) -> bool) -> Option<usize> {
        let bit = |slot: usize| u32::from(self.words[slot] == word) << slot;
        let mut slots = (0..SLOTS).fold(0, |all, slot| all | bit(slot)) & ((1 << self.used) - 1);
        while slots != 0 {
            let slot = slots.trailing_zeros() as usize;
            if is_same(self.entries[slot]) {
                return Some(slot);
            }
            slots &= slots - 1;
        }
        None
    }
}

pub(super) struct Offer {
    pub is_taken: bool,
    pub is_known: bool,
}

pub(super) struct Part {
    /// A search starts in one of these first buckets. Any others take what overflows at the end.
    homes: u64,
    buckets: Vec<Bucket>,
}

/// The high bits of the hash choose among the parts, and the low ones among a part's buckets.
#[inline(always)]
pub(super) fn part_of(word: u64, parts: usize) -> usize {
    (((mix(word) >> 32) * parts as u64) >> 32) as usize
}

impl Part {
    /// Half of the slots are used, at which one bucket in twenty overflows.
    pub fn new(rows: usize) -> Self {
        let homes = 2 * rows / SLOTS + 1;
        let mut buckets = Vec::with_capacity(homes + 4);
        buckets.resize(homes, Bucket::VACANT);
        Self {
            homes: homes as u64,
            buckets,
        }
    }

    #[inline(always)]
    fn home(&self, word: u64) -> usize {
        ((u64::from(mix(word) as u32) * self.homes) >> 32) as usize
    }

    /// Adds a row if its word is new and its bucket has room, without a branch on either.
    #[inline(always)]
    pub fn offer(&mut self, (word, row): (u64, u32)) -> Offer {
        let home = self.home(word);
        let bucket = &mut self.buckets[home];
        let (is_known, used) = (bucket.find(word) != Entry::NONE, usize::from(bucket.used));
        let (is_taken, slot) = (!is_known & (used < SLOTS), used.min(SLOTS - 1));
        bucket.words[slot] = select_unpredictable(is_taken, word, bucket.words[slot]);
        bucket.entries[slot] =
            select_unpredictable(is_taken, Entry::of_row(row), bucket.entries[slot]);
        bucket.used += u8::from(is_taken);
        Offer { is_taken, is_known }
    }

    /// `is_same` tells whether an earlier row with this word also has the key of `row`.
    #[inline(always)]
    pub fn add(
        &mut self,
        (word, row): (u64, u32),
        listing: &mut Listing,
        is_same: impl Fn(u32) -> bool,
    ) {
        for at in self.home(word).. {
            if at == self.buckets.len() {
                self.buckets.push(Bucket::VACANT);
            }
            let bucket = &mut self.buckets[at];
            if let Some(slot) = bucket.position(word, |it| is_same(listing.first_row(it))) {
                return listing.add(&mut bucket.entries[slot], row);
            }
            let slot = usize::from(bucket.used);
            if slot < SLOTS {
                (bucket.words[slot], bucket.entries[slot]) = (word, Entry::of_row(row));
                bucket.used += 1;
                return;
            }
            bucket.overflowed = true;
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.buckets[..])
    }
}

#[inline(always)]
fn buckets_from_home(parts: &[Part], word: u64) -> &[Bucket] {
    let part = &parts[part_of(word, parts.len())];
    &part.buckets[part.home(word)..]
}

/// The first entry under each word.
pub(super) fn find(parts: &[Part], words: &[u64]) -> Vec<Entry> {
    let homes = words.iter().map(|&word| &buckets_from_home(parts, word)[0]);
    let homes: Vec<&Bucket> = homes.collect();
    let mut entries = vec![Entry::NONE; words.len()];
    let (mut unsure, mut count) = (vec![0; words.len()], 0);
    for (row, ((entry, &word), home)) in entries.iter_mut().zip(words).zip(&homes).enumerate() {
        if let Some(&later) = homes.get(row + AHEAD) {
            prefetch(std::slice::from_ref(later), 0);
        }
        *entry = home.find(word);
        unsure[count] = row as u32;
        count += usize::from((*entry == Entry::NONE) & home.overflowed);
    }
    let unsure = unsure[..count].iter().map(|&row| row as usize);
    (unsure.clone()).for_each(|row| prefetch(std::slice::from_ref(homes[row]), 1));
    unsure.for_each(|row| entries[row] = find_one(parts, words[row], |_| true));
    entries
}

/// Among the entries under a word, the first that `is_same` accepts.
#[inline(always)]
pub(super) fn find_one(parts: &[Part], word: u64, is_same: impl Fn(Entry) -> bool) -> Entry {
    for bucket in buckets_from_home(parts, word) {
        if let Some(slot) = bucket.position(word, &is_same) {
            return bucket.entries[slot];
        }
        if !bucket.overflowed {
            break;
        }
    }
    Entry::NONE
}
