//! Gathers one thread's rows and turns them into sorted runs.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::Schema;
use arrow::row::Rows;
use keyfold_fold::{Memory, Reservation};
use keyfold_types::Result;

use super::radix::{Entry, sort};
use super::{Encoder, Run, SortKey, Spread, block_rows, pick};
use crate::footprint::tighten_batch;
use crate::{Spool, batch_of};

/// A longer run is gathered from further than the caches and the TLB reach, and delays a cancel.
const MAX_RUN_BYTES: usize = 128 << 20;

/// Fewer rows make too small a block, and wait for those of later batches.
const LEAST_DEALT_ROWS: usize = 512;

pub struct Sorter {
    encoder: Encoder,
    spread: Spread,
    source: usize,
    spool: Arc<Spool>,
    claim: Reservation,
    allowance: usize,
    seen: usize,
    batches: Vec<RecordBatch>,
    /// The encoded keys of each of `batches`.
    keys: Vec<Rows>,
    /// The gathered rows of each partition.
    entries: Vec<Vec<Entry>>,
    runs: Vec<Vec<Run>>,
}

impl Sorter {
    /// Sorts the rows of partition `source` in at most `allowance` bytes of `memory`, and leaves
    /// runs for each of `partitions` in `spool`.
    pub fn new(
        schema: &Schema,
        order: &[SortKey],
        (spread, partitions): (Spread, usize),
        source: usize,
        (memory, allowance): (&Arc<Memory>, usize),
        spool: Arc<Spool>,
    ) -> Result<Self> {
        Ok(Self {
            encoder: Encoder::new(schema, order)?,
            spread,
            source,
            spool,
            claim: memory.reservation(),
            allowance: allowance.min(MAX_RUN_BYTES),
            seen: 0,
            batches: Vec::new(),
            keys: Vec::new(),
            entries: vec![Vec::new(); partitions],
            runs: (0..partitions).map(|_| Vec::new()).collect(),
        })
    }

    /// `spread_keys` are the columns that the spread looks at.
    pub fn push(&mut self, batch: &RecordBatch, spread_keys: &[ArrayRef]) -> Result<()> {
        let rows = batch.num_rows();
        let partitions = self.entries.len();
        let targets = self
            .spread
            .route(spread_keys, rows, self.seen, self.source, partitions)?;
        self.seen += rows;
        let is_in_turn = !self.encoder.has_keys() && self.batches.is_empty();
        if is_in_turn && partitions > 1 && rows >= LEAST_DEALT_ROWS * partitions {
            return self.deal(batch, &targets);
        }
        let index = self.batches.len() as u32;
        for (row, target) in (0..).zip(targets) {
            self.entries[target].push(Entry {
                word: 0,
                batch: index,
                row,
            });
        }

        let batch = tighten_batch(batch)?;
        // A growing vector has up to twice the room that it uses, and a sort needs a copy.
        let mut bytes = batch.get_array_memory_size() + 3 * rows * size_of::<Entry>();
        if self.encoder.has_keys() {
            let keys = self.encoder.encode(&batch)?;
            bytes += keys.size();
            self.keys.push(keys);
        }
        self.batches.push(batch);

        let held = self.claim.bytes() + bytes;
        if held <= self.allowance / 4 {
            // Whatever others hold, runs must not become too many to merge.
            self.claim.resize(held);
        } else if held > self.allowance || !self.claim.try_resize(held) {
            self.flush()?;
        }
        Ok(())
    }

    /// Gives each partition its rows of `batch` at once, while they are in the cache.
    fn deal(&mut self, batch: &RecordBatch, targets: &[usize]) -> Result<()> {
        let room = 2 * targets.len() / self.runs.len();
        let mut rows: Vec<Vec<u32>> = self.runs.iter().map(|_| Vec::with_capacity(room)).collect();
        for (row, &target) in (0..).zip(targets) {
            rows[target].push(row);
        }
        for (rows, runs) in rows.into_iter().zip(&mut self.runs) {
            if !rows.is_empty() {
                let count = rows.len();
                let columns = take_arrays(batch.columns(), &UInt32Array::from(rows), None)?;
                let block = self
                    .spool
                    .keep(&batch_of(batch.schema_ref(), columns, count)?)?;
                match runs.last_mut() {
                    Some(run) => run.push(block),
                    None => runs.push(vec![block]),
                }
            }
        }
        Ok(())
    }

    /// The runs of each partition, in the order in which their rows came.
    pub fn finish(mut self) -> Result<Vec<Vec<Run>>> {
        self.flush()?;
        Ok(self.runs)
    }

    fn flush(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.batches);
        let keys = std::mem::take(&mut self.keys);
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let bytes = batches.iter().map(RecordBatch::get_array_memory_size).sum();
        for (entries, runs) in self.entries.iter_mut().zip(&mut self.runs) {
            let mut entries = std::mem::take(entries);
            if entries.is_empty() {
                continue;
            }
            if self.encoder.has_keys() {
                sort(&mut entries, &keys);
            }
            let blocks = entries.chunks(block_rows(rows, bytes)).map(|entries| {
                let place = |entry: &Entry| (entry.batch as usize, entry.row as usize);
                let picks: Vec<_> = entries.iter().map(place).collect();
                self.spool.keep(&pick(&batches, &picks)?)
            });
            runs.push(blocks.collect::<Result<_>>()?);
        }
        self.claim.resize(0);
        Ok(())
    }
}
