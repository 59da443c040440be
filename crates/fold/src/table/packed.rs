//! The table of packed keys: linear probing over slots that hold group numbers.

use std::hint::select_unpredictable;

use super::ABSENT;
use crate::cpu::prefetch;
use crate::key::Word;

/// Keys are hashed and their slots prefetched this many at a time: enough to overlap the cache
/// misses, and few enough that the slots are still there when they are probed.
const PROBES: usize = 256;

/// How many slots a table of `groups` has. Collisions are mispredicted branches, so slots are kept
/// sparse while they fit the cache, and denser once misses cost more than collisions.
fn slots_for(groups: usize) -> usize {
    let sparseness = if groups <= 1 << 15 { 4 } else { 2 };
    (groups * sparseness).next_power_of_two()
}

#[derive(Default)]
pub(crate) struct PackedTable<W> {
    /// A power of two of them, and one more that is only ever written.
    slots: Vec<u32>,
    /// By group.
    keys: Vec<W>,
    /// Whether the last keys were a mix of new and known ones, which no branch predictor follows.
    mixed: bool,
}

impl<W: Word> PackedTable<W> {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.slots.as_slice()) + size_of_val(self.keys.as_slice())
    }

    pub fn insert(&mut self, keys: &[W], groups: &mut [u32]) {
        for (keys, groups) in keys.chunks(PROBES).zip(groups.chunks_mut(PROBES)) {
            let known = self.len();
            self.make_room(known + keys.len());
            let mask = self.slots.len() - 2;
            for (start, key) in groups.iter_mut().zip(keys) {
                *start = (key.hash() as usize & mask) as u32;
                prefetch(&self.slots, *start as usize);
            }
            match self.mixed {
                true => self.probe_without_branches(keys, groups),
                false => self.probe(keys, groups),
            }
            self.mixed = self.len() - known > keys.len() / 16;
        }
    }

    /// On entry `groups` holds the slot at which each key's search starts.
    fn probe(&mut self, keys: &[W], groups: &mut [u32]) {
        let (slots, stored) = (self.slots.as_mut_slice(), &mut self.keys);
        let mask = slots.len() - 2;
        for (group, &key) in groups.iter_mut().zip(keys) {
            let mut slot = *group as usize;
            *group = loop {
                let found = slots[slot & mask];
                match stored.get(found as usize) {
                    Some(&other) if other == key => break found,
                    Some(_) => slot += 1,
                    None => {
                        slots[slot & mask] = stored.len() as u32;
                        stored.push(key);
                        break stored.len() as u32 - 1;
                    }
                }
            };
        }
    }

    /// Writes each key down as the next group before looking for it, so that an empty slot is just
    /// another match.
    fn probe_without_branches(&mut self, keys: &[W], groups: &mut [u32]) {
        let mut next = self.keys.len() as u32;
        self.keys.resize(self.keys.len() + keys.len(), W::default());
        let (slots, stored) = (self.slots.as_mut_slice(), self.keys.as_mut_slice());
        let mask = slots.len() - 2;
        for (group, &key) in groups.iter_mut().zip(keys) {
            let mut slot = *group as usize;
            stored[next as usize] = key;
            while stored[slots[slot & mask].min(next) as usize] != key {
                slot += 1;
            }
            let found = slots[slot & mask];
            *group = found.min(next);
            // Writing a known key back would make each row of a hot key wait for the last.
            slots[select_unpredictable(found == ABSENT, slot & mask, mask + 1)] = *group;
            next += u32::from(found == ABSENT);
        }
        self.keys.truncate(next as usize);
    }

    fn make_room(&mut self, groups: usize) {
        let wanted = slots_for(groups);
        if wanted < self.slots.len() {
            return;
        }
        self.slots.clear();
        self.slots.resize(wanted + 1, ABSENT);
        for (group, key) in self.keys.iter().enumerate() {
            let mut slot = key.hash() as usize;
            while self.slots[slot & (wanted - 1)] != ABSENT {
                slot = slot.wrapping_add(1);
            }
            self.slots[slot & (wanted - 1)] = group as u32;
        }
    }

    pub fn find(&self, key: W) -> Option<u32> {
        let mask = self.slots.len().checked_sub(2)?;
        let groups = (key.hash() as usize & mask..).map(|slot| self.slots[slot & mask]);
        groups
            .take_while(|&group| group != ABSENT)
            .find(|&group| self.keys[group as usize] == key)
    }

    /// The next keys tend to be as many as these, so the slots stay as many as these needed.
    pub fn drain(&mut self) -> Vec<W> {
        let slots = (slots_for(self.keys.len() + PROBES) + 1).min(self.slots.len());
        self.slots.clear();
        self.slots.shrink_to(2 * slots);
        self.slots.resize(slots, ABSENT);
        let next = Vec::with_capacity(self.keys.len() + self.keys.len() / 8 + PROBES);
        std::mem::replace(&mut self.keys, next)
    }
}
