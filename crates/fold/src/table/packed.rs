//! The table of packed keys: linear probing over slots that hold group numbers.

use super::{ABSENT, hot_one};
use crate::cpu::{passing, prefetch, vectorised};
use crate::key::Word;

/// Keys are hashed and their slots prefetched this many at a time: enough to overlap the cache
/// misses, and few enough that the slots are still there when they are probed.
const PROBES: usize = 256;

/// Beyond a core's own cache, slots are prefetched.
const CACHED_BYTES: usize = 1 << 20;

/// How many slots a table of `groups` has. Collisions are mispredicted branches, so slots are kept
/// sparse while they fit the cache, and denser once misses cost more than collisions.
fn slots_for(groups: usize) -> usize {
    let sparseness = if groups <= 1 << 17 { 4 } else { 2 };
    (groups * sparseness).next_power_of_two()
}

#[derive(Default)]
pub(crate) struct PackedTable<W> {
    /// A power of two of them.
    slots: Vec<u32>,
    /// By group.
    keys: Vec<W>,
    /// Whether few of the last keys were new.
    mostly_known: bool,
}

impl<W: Word> PackedTable<W> {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.slots.as_slice()) + size_of_val(self.keys.as_slice())
    }

    pub fn insert(&mut self, keys: &[W], groups: &mut [u32]) {
        let Some((hot, group)) = hot_one(keys).and_then(|hot| Some((hot, self.find(hot)?))) else {
            return self.insert_each(keys, groups);
        };
        // The rows of a hot key are told by one comparison, and only the others are hashed.
        let others = passing(keys, move |key| key != hot);
        let rows: Vec<usize> = others.set_indices().collect();
        let keys: Vec<W> = rows.iter().map(|&row| keys[row]).collect();
        let mut found = vec![0; rows.len()];
        self.insert_each(&keys, &mut found);
        groups.fill(group);
        rows.into_iter()
            .zip(found)
            .for_each(|(row, group)| groups[row] = group);
    }

    fn insert_each(&mut self, keys: &[W], groups: &mut [u32]) {
        for (keys, groups) in keys.chunks(PROBES).zip(groups.chunks_mut(PROBES)) {
            let known = self.len();
            self.make_room(known + keys.len());
            let mask = self.slots.len() - 1;
            let mut starts = [0; PROBES];
            vectorised(
                #[inline(always)]
                || {
                    starts
                        .iter_mut()
                        .zip(keys)
                        .for_each(|(start, key)| *start = (key.hash() as usize & mask) as u32)
                },
            );
            if self.bytes() > CACHED_BYTES {
                starts
                    .iter()
                    .for_each(|&start| prefetch(&self.slots, start as usize));
            }
            if self.mostly_known && known > 0 {
                let (rows, count) = self.find_near(keys, &starts, groups);
                self.add(
                    keys,
                    &starts,
                    groups,
                    rows[..count].iter().map(|&row| row.into()),
                );
            } else {
                self.add(keys, &starts, groups, 0..keys.len());
            }
            self.mostly_known = self.len() - known <= keys.len() / 4;
        }
    }

    /// Finds the keys that are in their own slot or the next, which is nearly all known ones. No
    /// branch depends on the data, so the cache misses overlap. Returns the other rows.
    fn find_near(
        &self,
        keys: &[W],
        starts: &[u32; PROBES],
        groups: &mut [u32],
    ) -> ([u8; PROBES], usize) {
        let (slots, stored) = (self.slots.as_slice(), self.keys.as_slice());
        let (mask, last) = (slots.len() - 1, stored.len() as u32 - 1);
        // An empty slot reads as the last group, which is as good as any: its key matches or not.
        let group_at = |slot: u32| slots[slot as usize & mask].min(last);
        let (mut rows, mut count) = ([0; PROBES], 0);
        for (row, ((group, key), &start)) in groups.iter_mut().zip(keys).zip(starts).enumerate() {
            *group = group_at(start);
            rows[count % PROBES] = row as u8;
            count += usize::from(stored[*group as usize] != *key);
        }
        let (mut others, mut left) = ([0; PROBES], 0);
        for &row in &rows[..count] {
            let group = group_at(starts[row as usize] + 1);
            groups[row as usize] = group;
            others[left % PROBES] = row;
            left += usize::from(stored[group as usize] != keys[row as usize]);
        }
        (others, left)
    }

    /// Writes each key down as the next group before looking for it, so that an empty slot is just
    /// another match, and only a collision is a branch.
    #[inline(always)]
    fn add(
        &mut self,
        keys: &[W],
        starts: &[u32; PROBES],
        groups: &mut [u32],
        rows: impl ExactSizeIterator<Item = usize>,
    ) {
        let mut next = self.keys.len() as u32;
        self.keys.resize(self.keys.len() + rows.len(), W::default());
        let (slots, stored) = (self.slots.as_mut_slice(), self.keys.as_mut_slice());
        let mask = slots.len() - 1;
        for row in rows {
            let (key, mut slot) = (keys[row], starts[row] as usize);
            stored[next as usize] = key;
            while stored[slots[slot & mask].min(next) as usize] != key {
                slot += 1;
            }
            let found = slots[slot & mask];
            groups[row] = found.min(next);
            slots[slot & mask] = groups[row];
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

    pub fn find(&self, key: W) -> Option<u32> {
        let mask = self.slots.len().checked_sub(1)?;
        let groups = (key.hash() as usize & mask..).map(|slot| self.slots[slot & mask]);
        groups
            .take_while(|&group| group != ABSENT)
            .find(|&group| self.keys[group as usize] == key)
    }

    /// The next keys tend to be as many as these, so the slots stay as many as these needed.
    pub fn drain(&mut self) -> Vec<W> {
        let slots = slots_for(self.keys.len() + PROBES).min(self.slots.len());
        self.slots.clear();
        self.slots.shrink_to(2 * slots);
        self.slots.resize(slots, ABSENT);
        let next = Vec::with_capacity(self.keys.len() + self.keys.len() / 8 + PROBES);
        std::mem::replace(&mut self.keys, next)
    }
}
