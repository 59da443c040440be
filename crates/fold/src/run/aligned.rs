//! An exchange without pages, for when every thread numbered all its groups directly, in the same
//! windows. A group then has the same number everywhere, so its states merge with no hashing.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use keyfold_types::{Error, Result};
use parking_lot::Mutex;

use super::plan::Plan;
use super::sizes::BATCH_ROWS;
use crate::aggregate::States;
use crate::key::Keys;
use crate::memory::Reservation;
use crate::table::{Direct, Groups};

/// What one thread folded.
pub(super) struct Part {
    pub direct: Direct,
    pub states: Mutex<Vec<Option<Box<dyn States>>>>,
    pub _claim: Reservation,
}

pub(super) struct Aligned {
    /// In the order of the threads. There is at least one.
    parts: Vec<Part>,
    /// The first group that no finisher has taken.
    next: AtomicUsize,
}

impl Aligned {
    pub fn new(parts: Vec<Part>) -> Self {
        Self {
            parts,
            next: AtomicUsize::new(0),
        }
    }

    /// How many times [`Aligned::merge_next`] gives keys.
    pub fn stretches(&self) -> usize {
        self.groups().div_ceil(BATCH_ROWS)
    }

    fn groups(&self) -> usize {
        self.parts[0].direct.occupied().len()
    }

    /// Merges the next stretch of groups into `merged`, which must be empty, and gives their keys.
    pub fn merge_next(
        &self,
        plan: &Plan,
        merged: &mut [Option<Box<dyn States>>],
    ) -> Result<Option<Keys>> {
        let start = self.next.fetch_add(BATCH_ROWS, Ordering::Relaxed);
        if start >= self.groups() {
            return Ok(None);
        }
        let stretch = start..self.groups().min(start + BATCH_ROWS);
        let all = self.occupied_anywhere(&stretch);
        let mut known = 0;
        for part in &self.parts {
            let occupied = part.direct.occupied();
            let mut places: Vec<u32> = (0..all.len() as u32).collect();
            places.retain(|&place| occupied[all[place as usize] as usize]);
            let own: Vec<u32> = places.iter().map(|&place| all[place as usize]).collect();
            // Groups may only be new to a batch that has them all.
            if own.len() < all.len() {
                known = all.len();
            }
            let groups = Groups {
                known,
                ..Groups::among(&places, all.len())
            };
            for (index, merged) in merged.iter_mut().enumerate() {
                let mut states = part.states.lock();
                let lanes = states[index].as_mut().map(|states| states.export(&own));
                drop(states);
                if let Some((merged, lanes)) = merged.as_mut().zip(lanes) {
                    merged.merge(groups, &lanes?)?;
                }
            }
            known = all.len();
        }
        let packing = plan.layout.packing();
        let packing = packing.ok_or_else(|| Error::internal("direct groups without a packing"))?;
        Ok(Some(self.parts[0].direct.keys_of(&all, packing)))
    }

    fn occupied_anywhere(&self, stretch: &Range<usize>) -> Vec<u32> {
        let mut anywhere = vec![false; stretch.len()];
        for part in &self.parts {
            let pairs = anywhere
                .iter_mut()
                .zip(&part.direct.occupied()[stretch.clone()]);
            pairs.for_each(|(anywhere, &here)| *anywhere |= here);
        }
        let groups = (stretch.start as u32..).zip(anywhere);
        groups
            .filter_map(|(group, is_occupied)| is_occupied.then_some(group))
            .collect()
    }
}
