//! A cut-off for each group, which stops most rows of a top N before the exchange.
//!
//! It compares only the prefixes of the first sort column, so it may let through a row that cannot
//! win, but never stops one that can.

use arrow::array::{ArrayRef, UInt32Array};
use keyfold_types::{Error, Result};

use crate::aggregate::Cutoff;
use crate::column::prefixes;
use crate::cpu::{gather, passing_pairs};
use crate::table::Groups;

pub(super) struct Gate {
    cutoff: Cutoff,
    /// For each group, the greatest prefix that can still win.
    bars: Vec<u64>,
    /// With few rows wanted, that many least prefixes of each group, in order.
    leaders: Vec<u64>,
    /// With many, the prefixes of each group that may be among its least.
    pools: Vec<Vec<u64>>,
    pooled: usize,
}

impl Gate {
    pub fn new(cutoff: Cutoff) -> Self {
        Self {
            cutoff,
            bars: Vec::new(),
            leaders: Vec::new(),
            pools: Vec::new(),
            pooled: 0,
        }
    }

    pub fn input(&self) -> usize {
        self.cutoff.input
    }

    /// What a group takes before it has any rows.
    pub fn group_bytes(&self) -> usize {
        match self.cutoff.is_few() {
            true => size_of::<u64>() * (1 + self.cutoff.rows),
            false => size_of::<u64>() + size_of::<Vec<u64>>(),
        }
    }

    /// The rows that may be among the first of their group.
    pub fn admit(&mut self, groups: Groups, column: &ArrayRef) -> Result<UInt32Array> {
        let cutoff = self.cutoff;
        self.bars.resize(groups.count, u64::MAX);
        let prefixes = prefixes(column, cutoff.options)?;
        let rows = self.passing(groups.of_rows, &prefixes, cutoff.first_of_ties_wins)?;
        let groups_of = |&row: &u32| groups.of_rows[row as usize];
        let of_rows: Vec<u32> = rows.iter().map(groups_of).collect();
        let prefixes: Vec<u64> = rows.iter().map(|&row| prefixes[row as usize]).collect();

        let offers = of_rows.iter().map(|&group| group as usize).zip(&prefixes);
        if cutoff.is_few() {
            self.leaders.resize(groups.count * cutoff.rows, u64::MAX);
            for (group, &prefix) in offers {
                let leaders = &mut self.leaders[group * cutoff.rows..][..cutoff.rows];
                cutoff.offer(leaders, prefix);
                self.bars[group] = leaders[cutoff.rows - 1];
            }
        } else {
            self.pools.resize(groups.count, Vec::new());
            offers.for_each(|(group, &prefix)| self.pool(group, prefix));
        }
        // Judged again by the whole batch, a group passes about N rows of it in any order.
        let still = self.passing(&of_rows, &prefixes, false)?.into_iter();
        Ok(UInt32Array::from_iter_values(
            still.map(|index| rows[index as usize]),
        ))
    }

    /// The rows whose prefixes are within the bars of their groups.
    fn passing(&self, groups: &[u32], prefixes: &[u64], ties_lose: bool) -> Result<Vec<u32>> {
        let mut bars = Vec::new();
        gather(&self.bars, groups, &mut bars).ok_or_else(|| Error::internal("a row has no bar"))?;
        let passing = passing_pairs(&bars, prefixes, |bar, prefix| {
            // The two extreme prefixes also stand for null, so they prove no tie.
            let tie_loses = ties_lose & (bar.wrapping_add(1) > 1);
            prefix <= bar - u64::from(tie_loses)
        });
        let mut rows = Vec::with_capacity(passing.count_set_bits());
        rows.extend(passing.set_indices_u32());
        Ok(rows)
    }

    fn pool(&mut self, group: usize, prefix: u64) {
        let (pool, wanted) = (&mut self.pools[group], self.cutoff.rows);
        if prefix >= self.bars[group] {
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
                self.bars[group] = *pool.select_nth_unstable(wanted - 1).1;
                pool.truncate(wanted);
            }
        }
    }

    pub fn clear(&mut self) {
        self.bars.clear();
        self.leaders.clear();
        self.pools.clear();
        self.pooled = 0;
    }

    pub fn bytes(&self) -> usize {
        let prefixes = self.bars.len() + self.leaders.len() + self.pooled;
        size_of_val(self.pools.as_slice()) + size_of::<u64>() * prefixes
    }
}
