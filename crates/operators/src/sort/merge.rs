//! Reads sorted runs as one. Among equal keys, the earlier run goes first.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::iter::Flatten;
use std::sync::Arc;
use std::vec;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::row::Rows;
use keyfold_fold::{Memory, Reservation};
use keyfold_types::Result;

use super::{BLOCK_BYTES, Encoder, Run, SortKey, block_rows, bytes_at, pick};
use crate::Block;

/// What a run costs while it is read: its block, the keys of that block, and the block before.
const CURSOR_BYTES: usize = 3 * BLOCK_BYTES;

/// Gives the rows in order, and lets go of each block once it is read.
pub struct Merge(Reader);

enum Reader {
    InTurn(Flatten<vec::IntoIter<Run>>),
    Interleaved(Heap),
}

struct Heap {
    encoder: Encoder,
    cursors: BinaryHeap<Cursor>,
    /// The batches that the cursors are in, and those that they left since the last output.
    batches: Vec<RecordBatch>,
    batch_rows: usize,
    _claim: Reservation,
}

/// Small, because the heap moves it for every row.
struct Cursor {
    /// The start of the current key, which settles most comparisons.
    prefix: u128,
    /// Whether the prefix is the whole key.
    is_whole: bool,
    run: Box<Position>,
}

struct Position {
    number: usize,
    blocks: vec::IntoIter<Block>,
    keys: Rows,
    batch: usize,
    row: usize,
}

impl Merge {
    /// How many runs can be read at once in `allowance` bytes.
    pub fn fan_in(allowance: usize) -> usize {
        (allowance / CURSOR_BYTES).max(4)
    }

    pub fn new(
        schema: &Schema,
        order: &[SortKey],
        runs: Vec<Run>,
        memory: &Arc<Memory>,
    ) -> Result<Self> {
        if order.is_empty() || runs.len() <= 1 {
            return Ok(Self(Reader::InTurn(runs.into_iter().flatten())));
        }
        let rows = runs.iter().flatten().map(Block::rows).sum();
        let bytes: usize = runs.iter().flatten().map(Block::bytes).sum();
        let mut claim = memory.reservation();
        claim.resize(bytes.min(runs.len() * CURSOR_BYTES));

        let encoder = Encoder::new(schema, order)?;
        let (mut cursors, mut batches) = (BinaryHeap::new(), Vec::new());
        for (number, run) in runs.into_iter().enumerate() {
            let mut blocks = run.into_iter();
            let Some(block) = blocks.next() else { continue };
            let batch = block.read()?;
            let keys = encoder.encode(&batch)?;
            let run = Box::new(Position {
                number,
                blocks,
                keys,
                batch: batches.len(),
                row: 0,
            });
            let (prefix, is_whole) = run.prefix();
            cursors.push(Cursor {
                prefix,
                is_whole,
                run,
            });
            batches.push(batch);
        }
        Ok(Self(Reader::Interleaved(Heap {
            encoder,
            cursors,
            batches,
            batch_rows: block_rows(rows, bytes),
            _claim: claim,
        })))
    }
}

impl Iterator for Merge {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Reader::InTurn(blocks) => blocks.next().map(|block| block.read()),
            Reader::Interleaved(heap) => (!heap.cursors.is_empty()).then(|| heap.next_batch()),
        }
    }
}

impl Heap {
    fn next_batch(&mut self) -> Result<RecordBatch> {
        let mut picks = Vec::with_capacity(self.batch_rows);
        while picks.len() < self.batch_rows {
            let Some(mut least) = self.cursors.peek_mut() else {
                break;
            };
            let run = &mut least.run;
            picks.push((run.batch, run.row));
            run.row += 1;
            if run.row == run.keys.num_rows() {
                let Some(block) = run.blocks.next() else {
                    // Taking a cursor out compares it no more, but it must still have a key.
                    run.row -= 1;
                    PeekMut::pop(least);
                    continue;
                };
                let batch = block.read()?;
                (run.keys, run.batch, run.row) =
                    (self.encoder.encode(&batch)?, self.batches.len(), 0);
                self.batches.push(batch);
            }
            (least.prefix, least.is_whole) = least.run.prefix();
        }
        let output = pick(&self.batches, &picks)?;
        self.drop_passed_batches();
        Ok(output)
    }

    fn drop_passed_batches(&mut self) {
        let passed = std::mem::take(&mut self.batches);
        let mut cursors = std::mem::take(&mut self.cursors).into_vec();
        for cursor in &mut cursors {
            self.batches.push(passed[cursor.run.batch].clone());
            cursor.run.batch = self.batches.len() - 1;
        }
        self.cursors = cursors.into();
    }
}

impl Position {
    fn key(&self) -> &[u8] {
        self.keys.row(self.row).data()
    }

    fn prefix(&self) -> (u128, bool) {
        let key = self.key();
        (
            u128::from_be_bytes(bytes_at(key, 0)),
            key.len() <= size_of::<u128>(),
        )
    }
}

/// Reversed, so that the top of the heap is the least row.
impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        let in_full = || match self.is_whole {
            true => other.run.number.cmp(&self.run.number),
            false => (other.run.key(), other.run.number).cmp(&(self.run.key(), self.run.number)),
        };
        other.prefix.cmp(&self.prefix).then_with(in_full)
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}
