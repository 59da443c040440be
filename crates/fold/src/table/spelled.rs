//! The table of spelled keys: a table of their hashes, and then a check of their bytes.
//!
//! The steps are separate loops, none with a branch that depends on whether a key is new. A key
//! whose hash another key has is filed under the next free number after it.

use arrow::array::BinaryViewArray;
use keyfold_types::Result;

use super::{ABSENT, PackedTable};
use crate::column::Texts;
use crate::key::Keys;

#[derive(Default)]
pub(crate) struct SpelledTable {
    hashes: PackedTable<u64>,
    /// By group.
    keys: Texts,
    /// The groups that are not filed under their hash, with that hash.
    displaced: Vec<(u32, u64)>,
}

impl SpelledTable {
    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn bytes(&self) -> usize {
        self.hashes.bytes() + self.keys.bytes()
    }

    pub fn insert(&mut self, keys: &Keys, groups: &mut [u32]) {
        let Keys::Spelled(hashes, bytes) = keys else {
            return;
        };
        let known = self.len() as u32;
        self.hashes.insert(hashes, groups);

        // New groups are numbered in the order of their first rows.
        let mut first_rows = vec![0; self.len() - known as usize + 1];
        let mut next = known;
        for (row, &group) in (0..).zip(&*groups) {
            first_rows[(next - known) as usize] = row;
            next += u32::from(group == next);
        }
        first_rows.pop();
        self.keys.extend(bytes, &first_rows);

        for row in self.keys.mismatches(groups, bytes) {
            groups[row] = self.insert_displaced(hashes[row], bytes, row);
        }
    }

    #[cold]
    fn insert_displaced(&mut self, hash: u64, bytes: &BinaryViewArray, row: usize) -> u32 {
        let (mut group, mut place) = ([ABSENT], hash);
        loop {
            place = place.wrapping_add(1);
            self.hashes.insert(&[place], &mut group);
            if self.keys.len() < self.len() {
                self.keys.extend(bytes, &[row as u32]);
                self.displaced.push((group[0], hash));
            }
            if self.keys.matches(group[0], bytes, row) {
                return group[0];
            }
        }
    }

    /// The group of each key, or [`ABSENT`].
    pub fn find(&self, keys: &Keys, groups: &mut [u32]) {
        let Keys::Spelled(hashes, bytes) = keys else {
            return;
        };
        for (row, group) in groups.iter_mut().enumerate() {
            let places = (0..).map(|step| hashes[row].wrapping_add(step));
            let mut filed = places.map_while(|place| self.hashes.find(place));
            *group = filed
                .find(|&group| self.keys.matches(group, bytes, row))
                .unwrap_or(ABSENT);
        }
    }

    pub fn copy_of_keys(&self) -> Result<BinaryViewArray> {
        self.keys.clone().finish(None)
    }

    pub fn drain(&mut self) -> Result<Keys> {
        let mut hashes = self.hashes.drain();
        self.displaced
            .drain(..)
            .for_each(|(group, hash)| hashes[group as usize] = hash);
        let next = self.keys.with_like_capacity();
        let keys = std::mem::replace(&mut self.keys, next);
        Ok(Keys::Spelled(hashes.into(), keys.finish(None)?))
    }
}
