//! How one thread divides its part of the budget. Pages and a unit's work together take about
//! three quarters of it, so that a second fold can start on the first one's output.

use crate::page::BlockSize;

/// How many rows or groups move at once: enough to amortise a call, few enough to stay in L2.
pub const BATCH_ROWS: usize = 8192;

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    /// A private table with its states. Past 16 MiB, its cache misses cost more than partitioning.
    pub table: usize,
    /// The states of groups that need no table, which are faster by as much as they are larger.
    pub direct: usize,
    /// The rows of one page.
    pub page: usize,
    /// Pages in memory, beyond which they are spilled.
    pub held: usize,
    /// The table and states of a unit, beyond which it is split.
    pub unit: usize,
    /// The values that a unit gathers. Grouping and finishing them takes as much again twice.
    /// Arrow's 32-bit offsets set the ceiling.
    pub values: u64,
    pub block: BlockSize,
}

impl Sizes {
    /// For a thread that fills the tables of `folds` folds at once, with `state_bytes` a group.
    pub fn new(share: usize, folds: usize, state_bytes: usize) -> Self {
        let table = (share / 12 / folds).clamp(16 << 10, 16 << 20);
        let unit = (share / 5).clamp(64 << 10, 1 << 30);
        Self {
            table,
            direct: (share / 8 / folds).clamp(16 << 10, 48 << 20),
            page: (share / 64 / folds).clamp(4 << 10, 2 << 20),
            held: share / 5 * 2,
            unit,
            values: unit as u64 / 2,
            block: BlockSize {
                // Each row may make a group before anything is measured.
                rows: (table / state_bytes.max(1)).clamp(BATCH_ROWS / 16, BATCH_ROWS) as u64,
                bytes: (unit as u64 / 16).min(2 << 20),
            },
        }
    }
}
