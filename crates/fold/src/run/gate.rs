//! A cut-off for each group, which stops most rows of a top N before the exchange.
//!
//! It compares only the prefixes of the first sort column, so it may let through a row that cannot
//! win, but never stops one that can.

use arrow::array::{ArrayRef, UInt32Array};
use keyfold_types::Result;
use smallvec::SmallVec;

use crate::aggregate::Cutoff;
use crate::column::prefixes;
use crate::table::Groups;

/// Keeping more prefixes in order would cost more than the rows that they stop.
const MAX_ROWS: usize = 4096;

pub(super) struct Gate {
    cutoff: Cutoff,
    /// For each group, the greatest prefix that can still win.
    bars: Vec<u64>,
    /// And its least prefixes, in order.
    leaders: Vec<SmallVec<[u64; 2]>>,
    prefixes_held: usize,
}

impl Gate {
    pub fn new(cutoff: Cutoff) -> Option<Self> {
        (cutoff.rows <= MAX_ROWS).then(|| Self {
            cutoff,
            bars: Vec::new(),
            leaders: Vec::new(),
            prefixes_held: 0,
        })
    }

    pub fn input(&self) -> usize {
        self.cutoff.input
    }

    /// The rows that may be among the first of their group.
    pub fn admit(&mut self, groups: Groups, column: &ArrayRef) -> Result<UInt32Array> {
        self.bars.resize(groups.count, u64::MAX);
        self.leaders.resize(groups.count, SmallVec::new());
        let prefixes = prefixes(column, self.cutoff.options)?;
        let mut rows: Vec<u32> = (0..prefixes.len() as u32).collect();
        self.drop_losers(&mut rows, groups, &prefixes);

        // Data often comes in time order with the latest wanted. Starting from the better end sets
        // the bars at once.
        let mut offer = |&row: &u32| {
            self.offer(
                groups.of_rows[row as usize] as usize,
                prefixes[row as usize],
            )
        };
        match prefixes.last() < prefixes.first() {
            true => rows.iter().rev().for_each(&mut offer),
            false => rows.iter().for_each(&mut offer),
        }
        self.drop_losers(&mut rows, groups, &prefixes);
        Ok(rows.into())
    }

    /// Without a branch, which would be mispredicted for most rows that stay.
    fn drop_losers(&self, rows: &mut Vec<u32>, groups: Groups, prefixes: &[u64]) {
        let mut kept = 0;
        for index in 0..rows.len() {
            let row = rows[index];
            rows[kept] = row;
            kept += usize::from(
                prefixes[row as usize] <= self.bars[groups.of_rows[row as usize] as usize],
            );
        }
        rows.truncate(kept);
    }

    #[inline]
    fn offer(&mut self, group: usize, prefix: u64) {
        if prefix >= self.bars[group] {
            return;
        }
        let leaders = &mut self.leaders[group];
        let place = leaders.partition_point(|&leader| leader < prefix);
        if self.cutoff.dense && leaders.get(place) == Some(&prefix) {
            return;
        }
        match leaders.len() == self.cutoff.rows {
            true => leaders.truncate(self.cutoff.rows - 1),
            false => self.prefixes_held += 1,
        }
        leaders.insert(place, prefix);
        if let Some(&last) = leaders.get(self.cutoff.rows - 1) {
            self.bars[group] = last;
        }
    }

    pub fn clear(&mut self) {
        self.bars.clear();
        self.leaders.clear();
        self.prefixes_held = 0;
    }

    pub fn bytes(&self) -> usize {
        let spilled = if self.cutoff.rows > 2 {
            2 * self.prefixes_held
        } else {
            0
        };
        size_of_val(self.leaders.as_slice()) + size_of::<u64>() * (self.bars.len() + spilled)
    }
}
