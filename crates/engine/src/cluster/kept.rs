//! Rows that a job left on the executors, and which stay there for as long as a [`Kept`] has them.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::job::{Outcome, Part};

/// The copies of each partition, of which an empty one has none. A lost copy can be replaced while
/// queries read the others, and no reader ever finds a partition without its rows.
pub(super) struct Kept(Mutex<Vec<Vec<Held>>>);

#[derive(Clone)]
struct Held {
    part: Part,
    _lease: Arc<dyn Any + Send + Sync>,
}

impl Kept {
    pub fn empty(partitions: usize) -> Self {
        Self(Mutex::new(vec![Vec::new(); partitions]))
    }

    /// The partitions of all, one after another.
    pub fn joined(all: Vec<Self>) -> Self {
        let partitions = all.into_iter().flat_map(|kept| kept.0.into_inner());
        let mut partitions: Vec<_> = partitions.collect();
        for (number, copies) in partitions.iter_mut().enumerate() {
            copies.iter_mut().for_each(|held| held.part.task = number);
        }
        Self(Mutex::new(partitions))
    }

    pub fn add(&self, Outcome { parts, lease }: Outcome) {
        let mut partitions = self.0.lock();
        for part in parts {
            let _lease = lease.clone();
            partitions[part.task].push(Held { part, _lease });
        }
    }

    pub fn partitions(&self) -> usize {
        self.0.lock().len()
    }

    pub fn rows(&self) -> usize {
        let partitions = self.0.lock();
        let firsts = partitions.iter().filter_map(|copies| copies.first());
        firsts.map(|held| held.part.rows).sum()
    }

    /// One copy of each of these partitions.
    pub fn parts(&self, partitions: Range<usize>) -> Vec<Part> {
        let all = self.0.lock();
        let firsts = all[partitions].iter().filter_map(|copies| copies.first());
        firsts.map(|held| held.part.clone()).collect()
    }

    /// The parts of which there is no other copy.
    pub fn singles(&self) -> Vec<Part> {
        let partitions = self.0.lock();
        let singles = partitions.iter().filter(|copies| copies.len() == 1);
        singles.map(|copies| copies[0].part.clone()).collect()
    }

    /// The partitions that have rows, and no copy that `is_sound`.
    pub fn lacking(&self, is_sound: impl Fn(&Part) -> bool) -> Vec<usize> {
        let partitions = self.0.lock();
        let lacks = |&number: &usize| {
            let copies = &partitions[number];
            !copies.is_empty() && !copies.iter().any(|held| is_sound(&held.part))
        };
        (0..partitions.len()).filter(lacks).collect()
    }

    /// Whether `other` has the same rows in these partitions, in any order.
    pub fn agrees_with(&self, other: &Self, partitions: &[usize]) -> bool {
        let (own, other) = (self.0.lock(), other.0.lock());
        let summary = |copies: &[Held]| copies.first().map(|it| (it.part.rows, it.part.digest));
        let agrees = |&number: &usize| summary(&own[number]) == summary(&other[number]);
        own.len() == other.len() && partitions.iter().all(agrees)
    }

    /// Drops the copies that are not sound. Those of `spare` stand in where none would be left.
    pub fn mend(&self, is_sound: impl Fn(&Part) -> bool, spare: Self) {
        for (copies, spare) in self.0.lock().iter_mut().zip(spare.0.into_inner()) {
            if copies.iter().any(|held| is_sound(&held.part)) {
                copies.retain(|held| is_sound(&held.part));
            } else if !copies.is_empty() && !spare.is_empty() {
                *copies = spare;
            }
        }
    }
}
