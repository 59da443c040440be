//! The table of packed keys: linear probing over slots that hold group numbers.

use super::{ABSENT, PROBES, reset, slots_for};
use crate::cpu::prefetch;
use crate::key::Word;

#[derive(Default)]
pub(crate) struct PackedTable<W> {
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
            let mask = self.slots.len() - 1;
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
        let mask = slots.len() - 1;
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
        let mask = slots.len() - 1;
        for (group, &key) in groups.iter_mut().zip(keys) {
            let mut slot = *group as usize;
            stored[next as usize] = key;
            while stored[slots[slot & mask].min(next) as usize] != key {
                slot += 1;
            }
            let found = slots[slot & mask];
            *group = found.min(next);
            slots[slot & mask] = *group;
            next += u32::from(found == ABSENT);
        }
        self.keys.truncate(next as usize);
    }

    fn make_room(&mut self, groups: usize) {
        let wanted = slots_for(groups);
        if wanted <= self.slots.len() {
            return;
        }
        self.slots.clear();
        self.slots.resize(wanted, ABSENT);
        for (group, key) in self.keys.iter().enumerate() {
            let mut slot = key.hash() as usize;
            while self.slots[slot & (wanted - 1)] != ABSENT {
                slot = slot.wrapping_add(1);
            }
            self.slots[slot & (wanted - 1)] = group as u32;
        }
    }

    pub fn append(&mut self, keys: &[W]) {
        self.keys.extend_from_slice(keys);
    }

    pub fn drain(&mut self) -> Vec<W> {
        reset(&mut self.slots, self.keys.len(), ABSENT);
        let next = Vec::with_capacity(self.keys.len() + self.keys.len() / 8 + PROBES);
        std::mem::replace(&mut self.keys, next)
    }
}
