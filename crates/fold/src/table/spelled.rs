//! The table of spelled keys. A slot holds half of the key's hash beside its group, so bytes are
//! compared only when they are all but sure to match.

use arrow::array::BinaryViewArray;
use keyfold_types::Result;

use super::{ABSENT, PROBES, reset, slots_for};
use crate::column::Texts;
use crate::cpu::prefetch;
use crate::key::Keys;

#[derive(Clone, Copy)]
struct Slot {
    tag: u32,
    group: u32,
}

const EMPTY: Slot = Slot {
    tag: 0,
    group: ABSENT,
};

#[derive(Default)]
pub(crate) struct SpelledTable {
    slots: Vec<Slot>,
    /// By group, as are `keys`.
    hashes: Vec<u64>,
    keys: Texts,
}

/// The bits between those that pick a slot and those that pick a partition.
fn tag(hash: u64) -> u32 {
    (hash >> 20) as u32
}

impl SpelledTable {
    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.slots.as_slice()) + size_of_val(self.hashes.as_slice()) + self.keys.bytes()
    }

    pub fn insert(&mut self, keys: &Keys, groups: &mut [u32]) {
        let Keys::Spelled(hashes, bytes) = keys else {
            return;
        };
        for (chunk, hashes) in hashes.chunks(PROBES).enumerate() {
            self.make_room(self.len() + hashes.len());
            let mask = self.slots.len() - 1;
            hashes
                .iter()
                .for_each(|&hash| prefetch(&self.slots, hash as usize & mask));
            for (row, &hash) in (chunk * PROBES..).zip(hashes) {
                let slot = self.search(hash, bytes, row);
                if self.slots[slot].group == ABSENT {
                    self.slots[slot] = Slot {
                        tag: tag(hash),
                        group: self.len() as u32,
                    };
                    self.hashes.push(hash);
                    self.keys.push(bytes, row);
                }
                groups[row] = self.slots[slot].group;
            }
        }
    }

    /// The group of each key, or [`ABSENT`].
    pub fn find(&self, keys: &Keys, groups: &mut [u32]) {
        match keys {
            Keys::Spelled(hashes, bytes) if !self.slots.is_empty() => {
                for (row, group) in groups.iter_mut().enumerate() {
                    *group = self.slots[self.search(hashes[row], bytes, row)].group;
                }
            }
            _ => groups.fill(ABSENT),
        }
    }

    /// The slot of a key, or the empty one where it belongs.
    #[inline(always)]
    fn search(&self, hash: u64, bytes: &BinaryViewArray, row: usize) -> usize {
        let mask = self.slots.len() - 1;
        let mut index = hash as usize & mask;
        loop {
            let Slot { tag: found, group } = self.slots[index];
            if group == ABSENT
                || found == tag(hash) && self.keys.matches(group as usize, bytes, row)
            {
                return index;
            }
            index = (index + 1) & mask;
        }
    }

    fn make_room(&mut self, groups: usize) {
        let wanted = slots_for(groups);
        if wanted <= self.slots.len() {
            return;
        }
        self.slots.clear();
        self.slots.resize(wanted, EMPTY);
        for (group, &hash) in self.hashes.iter().enumerate() {
            let mut index = hash as usize & (wanted - 1);
            while self.slots[index].group != ABSENT {
                index = (index + 1) & (wanted - 1);
            }
            self.slots[index] = Slot {
                tag: tag(hash),
                group: group as u32,
            };
        }
    }

    pub fn copy_of_keys(&self) -> Result<BinaryViewArray> {
        self.keys.copy().finish(None)
    }

    pub fn drain(&mut self) -> Result<Keys> {
        reset(&mut self.slots, self.hashes.len(), EMPTY);
        let (hashes, keys) = (
            std::mem::take(&mut self.hashes),
            std::mem::take(&mut self.keys),
        );
        // The next keys tend to be as many as these.
        let expected = |count: usize| count + count / 8;
        self.hashes.reserve(expected(keys.len()));
        self.keys.reserve(
            expected(keys.len()),
            expected(keys.bytes() - 16 * keys.len()),
        );
        Ok(Keys::Spelled(hashes.into(), keys.finish(None)?))
    }
}
