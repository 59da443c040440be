//! A cut-off for each group, which stops most rows of a top N before the exchange.
//!
//! It compares only the prefixes of the first sort column, so it may let through a row that cannot
//! win, but never stops one that can.

use arrow::array::{ArrayRef, UInt32Array};
use keyfold_types::Result;

use crate::aggregate::Cutoff;
use crate::column::prefixes;
use crate::table::Groups;

pub(super) struct Gate {
    cutoff: Cutoff,
    /// With few rows wanted, that many least prefixes of each group, in order. With many, the one
    /// that was its bar when its pool was last cut down. Either way a group's bar comes last.
    leaders: Vec<u64>,
    /// With many rows wanted, the prefixes of each group that may be among its least.
    pools: Vec<Vec<u64>>,
    pooled: usize,
}

impl Gate {
    pub fn new(cutoff: Cutoff) -> Self {
        Self {
            cutoff,
            leaders: Vec::new(),
            pools: Vec::new(),
            pooled: 0,
        }
    }

    pub fn input(&self) -> usize {
        self.cutoff.input
    }

    /// How many leaders a group has.
    fn stride(&self) -> usize {
        if self.cutoff.is_few() {
            self.cutoff.rows
        } else {
            1
        }
    }

    /// What a group takes before it has any rows.
    pub fn group_bytes(&self) -> usize {
        size_of::<u64>() * self.stride()
            + if self.cutoff.is_few() {
                0
            } else {
                size_of::<Vec<u64>>()
            }
    }

    /// The rows that may be among the first of their group.
    pub fn admit(&mut self, groups: Groups, column: &ArrayRef) -> Result<UInt32Array> {
        let (cutoff, stride) = (self.cutoff, self.stride());
        self.leaders.resize(groups.count * stride, u64::MAX);
        let prefixes = prefixes(column, cutoff.options)?;
        let mut rows: Vec<u32> = (0..prefixes.len() as u32).collect();
        self.drop_losers(&mut rows, groups, &prefixes, cutoff.first_of_ties_wins);

        let offers = rows.iter().map(|&row| {
            (
                groups.of_rows[row as usize] as usize,
                prefixes[row as usize],
            )
        });
        if cutoff.is_few() {
            for (group, prefix) in offers {
                cutoff.offer(&mut self.leaders[group * stride..][..stride], prefix);
            }
        } else {
            self.pools.resize(groups.count, Vec::new());
            offers.for_each(|(group, prefix)| self.pool(group, prefix));
        }
        // Judged again by the whole batch, a group passes about N rows of it in any order.
        self.drop_losers(&mut rows, groups, &prefixes, false);
        Ok(rows.into())
    }

    /// Without a branch, which would be mispredicted for most rows that stay.
    fn drop_losers(&self, rows: &mut Vec<u32>, groups: Groups, prefixes: &[u64], ties_lose: bool) {
        let (stride, mut kept) = (self.stride(), 0);
        let (bars, slots) = (&self.leaders[stride - 1..], rows.as_mut_slice());
        for index in 0..slots.len() {
            let row = slots[index];
            slots[kept] = row;
            let bar = bars[groups.of_rows[row as usize] as usize * stride];
            // The two extreme prefixes also stand for null, so rows that share them may differ.
            let tie_loses = ties_lose & (bar.wrapping_add(1) > 1);
            kept += usize::from(prefixes[row as usize] <= bar - u64::from(tie_loses));
        }
        rows.truncate(kept);
    }

    fn pool(&mut self, group: usize, prefix: u64) {
        let (pool, wanted) = (&mut self.pools[group], self.cutoff.rows);
        if prefix >= self.leaders[group] {
            return;
        }
        self.pooled -= pool.capacity();
        pool.push(prefix);
        self.pooled += pool.capacity();
        if pool.len() == 2 * wanted {
            if self.cutoff.dense {
                pool.sort_unstable();
                pool.dedup();
            }
            if pool.len() >= wanted {
                self.leaders[group] = *pool.select_nth_unstable(wanted - 1).1;
                pool.truncate(wanted);
            }
        }
    }

    pub fn clear(&mut self) {
        self.leaders.clear();
        self.pools.clear();
        self.pooled = 0;
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.pools.as_slice()) + size_of::<u64>() * (self.leaders.len() + self.pooled)
    }
}
