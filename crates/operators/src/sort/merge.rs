//! Reads sorted runs as one. Among equal keys, the earlier run goes first.
//!
//! No heap sees single rows. The runs are cut at the same key into *rounds* that fit the cache, and
//! each round is sorted afresh, which costs less than comparing and can be done on any thread.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;
use std::vec;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::row::{RowConverter, Rows};
use keyfold_fold::{Memory, Reservation};
use keyfold_types::Result;

use super::mark::{Mark, keys_of};
use super::pile::{Pile, in_lists};
use super::ranges::converter;
use super::{COLUMN_BYTES, Run, SORTING_BYTES, SortKey, block_rows};
use crate::Block;

/// A round grows until a run has this many rows in it, or it would cost more in calls than in rows.
const ROWS_OF_EACH_RUN: usize = 512;

const ROUND_BYTES: Range<usize> = 256 << 10..32 << 20;

/// Gives the rounds in order, and lets go of each block once it is read.
pub struct Merge {
    order: Arc<[SortKey]>,
    converter: RowConverter,
    cursors: Vec<Cursor>,
    /// For each run, the last key of its present stretch.
    ends: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    round_rows: usize,
    stretch_rows: usize,
    /// What it takes to sort the blocks that the runs have left behind, and that this round keeps
    /// alive. Rows that are far larger than the average may all come together.
    passed_bytes: usize,
    most_passed_bytes: usize,
    batch_rows: usize,
    _claim: Reservation,
}

/// Rows that come after those of all earlier rounds.
pub struct Round {
    order: Arc<[SortKey]>,
    pieces: Vec<RecordBatch>,
    is_of_one_run: bool,
    batch_rows: usize,
}

struct Cursor {
    blocks: vec::IntoIter<Block>,
    current: Option<Current>,
    /// What the round that is being cut has of blocks before the current one.
    taken: Vec<RecordBatch>,
}

struct Current {
    batch: RecordBatch,
    bytes: usize,
    keys: Vec<ArrayRef>,
    /// The last key of each stretch.
    ends: Rows,
    /// Rows before this are in earlier rounds.
    given: usize,
    /// The rows of the present stretch that no round has been promised.
    open: Range<usize>,
}

impl Merge {
    /// About as many rows as are sorted within the second-level cache.
    pub const ROUND_ROWS: usize = 1 << 16;

    /// How many of `runs` can be read at once in `allowance` bytes.
    pub fn fan_in(runs: &[Run], allowance: usize) -> usize {
        (allowance / 4 * 3 / cursor_bytes(runs).max(1)).max(4)
    }

    /// Up to `rounds` rounds may be under way at once, which `allowance` also pays for.
    pub fn new(
        order: &[SortKey],
        runs: Vec<Run>,
        rounds: usize,
        (memory, allowance): (&Arc<Memory>, usize),
    ) -> Result<Self> {
        let rows: usize = runs.iter().flatten().map(Block::rows).sum();
        let bytes: usize = runs.iter().flatten().map(Block::bytes).sum();
        let row_bytes = 2 * bytes / rows.max(1) + SORTING_BYTES;
        let round_bytes = (allowance / 4 / rounds).clamp(ROUND_BYTES.start, ROUND_BYTES.end);
        let first = runs.iter().flatten().next();
        let columns = first.map_or(0, Block::width);
        let round_bytes = round_bytes.max(4 * columns * COLUMN_BYTES);
        let round_rows = Self::ROUND_ROWS
            .max(runs.len() * ROWS_OF_EACH_RUN)
            .min(round_bytes / row_bytes)
            .max(1);
        let mut claim = memory.reservation();
        let held = runs.len() * cursor_bytes(&runs) + rounds * round_rows * row_bytes;
        claim.resize(held.min(rows * row_bytes));

        let keys = first.map(|block| block.keys(order)).transpose()?;
        let options = order.iter().map(|key| key.options);
        let mut merge = Self {
            order: order.into(),
            converter: converter(&keys.unwrap_or_default(), options)?,
            cursors: Vec::new(),
            ends: BinaryHeap::new(),
            round_rows,
            stretch_rows: (round_rows / runs.len().max(1) / 2).max(1),
            passed_bytes: 0,
            most_passed_bytes: 2 * round_bytes,
            batch_rows: block_rows((rows, columns), bytes, allowance),
            _claim: claim,
        };
        for (number, run) in runs.into_iter().enumerate() {
            merge.cursors.push(Cursor {
                blocks: run.into_iter(),
                current: None,
                taken: Vec::new(),
            });
            merge.advance(number, Vec::new())?;
        }
        Ok(merge)
    }

    /// Moves a run on to its next stretch. `key` is a buffer to reuse.
    fn advance(&mut self, run: usize, mut key: Vec<u8>) -> Result<()> {
        let (cursor, stretch) = (&mut self.cursors[run], self.stretch_rows);
        let is_read = |current: &mut Current| current.open.end == current.batch.num_rows();
        if let Some(mut passed) = cursor.current.take_if(is_read) {
            self.passed_bytes += 2 * passed.bytes + passed.open.end * SORTING_BYTES;
            cursor.taken.extend(passed.give(passed.open.end));
        }
        let current = match &mut cursor.current {
            Some(current) => current,
            None => {
                let Some(block) = cursor.blocks.find(|block| block.rows() > 0) else {
                    return Ok(());
                };
                let batch = block.read()?;
                let (keys, rows) = (keys_of(&batch, &self.order)?, batch.num_rows());
                let starts = (0..rows).step_by(stretch);
                let lasts = starts.map(|start| rows.min(start + stretch) as u32 - 1);
                let lasts = take_arrays(&keys, &UInt32Array::from_iter_values(lasts), None)?;
                cursor.current.insert(Current {
                    ends: self.converter.convert_columns(&lasts)?,
                    batch,
                    bytes: block.bytes(),
                    keys,
                    given: 0,
                    open: 0..0,
                })
            }
        };
        let start = current.open.end;
        current.open = start..current.batch.num_rows().min(start + stretch);
        key.clear();
        key.extend_from_slice(current.ends.row(start / stretch).data());
        self.ends.push(Reverse((key, run)));
        Ok(())
    }

    fn next_round(&mut self) -> Result<Round> {
        // The stretches that end first are wholly in the round, and the last of them ends it.
        let (mut promised, mut cut) = (0, None);
        self.passed_bytes = 0;
        while cut.is_none()
            && let Some(Reverse((key, run))) = self.ends.pop()
        {
            if let Some(Current { keys, open, .. }) = &self.cursors[run].current {
                promised += (open.end - 1) % self.stretch_rows + 1;
                if promised >= self.round_rows || self.passed_bytes >= self.most_passed_bytes {
                    cut = Some((Mark::new(keys, &self.order, open.end - 1), run));
                }
            }
            self.advance(run, key)?;
        }
        let (mut pieces, mut runs) = (Vec::new(), 0);
        for (run, cursor) in self.cursors.iter_mut().enumerate() {
            if let (Some(current), Some((mark, last))) = (&mut cursor.current, &cut) {
                if run != *last {
                    let open = current.open.clone();
                    current.open.start = mark.place(&current.keys, open, run < *last)?;
                }
                cursor.taken.extend(current.give(current.open.start));
            }
            runs += usize::from(!cursor.taken.is_empty());
            pieces.append(&mut cursor.taken);
        }
        Ok(Round {
            order: self.order.clone(),
            pieces,
            is_of_one_run: runs <= 1,
            batch_rows: self.batch_rows,
        })
    }
}

impl Iterator for Merge {
    type Item = Result<Round>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.ends.is_empty()).then(|| self.next_round())
    }
}

impl Current {
    /// The rows up to `end` that no round has had, if any.
    fn give(&mut self, end: usize) -> Option<RecordBatch> {
        let start = std::mem::replace(&mut self.given, end);
        (end > start).then(|| self.batch.slice(start, end - start))
    }
}

impl Round {
    pub fn sort(self) -> Result<Vec<RecordBatch>> {
        if self.is_of_one_run {
            return Ok(self.pieces);
        }
        let mut pile = Pile::new(self.pieces[0].schema());
        self.pieces.into_iter().for_each(|piece| pile.push(piece));
        let order = pile.order(None, &self.order, usize::MAX)?;
        pile.drain(&Vec::from_iter(in_lists(order, self.batch_rows)))
    }
}

/// What a run costs while it is read, which is one block.
fn cursor_bytes(runs: &[Run]) -> usize {
    let largest = |run: &Run| run.iter().map(Block::bytes).max().unwrap_or(0);
    runs.iter().map(largest).sum::<usize>() / runs.len().max(1)
}
