//! Gathers one thread's rows and turns them into sorted runs.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::SchemaRef;
use keyfold_fold::{Memory, Reservation, rows_where};
use keyfold_types::Result;

use super::mark::{Mark, keys_of};
use super::pile::{Pile, in_lists};
use super::{Run, SORTING_BYTES, SortKey, Spread, block_rows};
use crate::footprint::tighten_batch;
use crate::{Spool, batch_of, weight};

/// A run of this many rows is sorted within the caches. Runs grow with the input, so that they do
/// not become too many to merge.
const RUN_ROWS: usize = 1 << 17;
const RUNS_BEFORE_DOUBLING: usize = 32;

/// A longer run is gathered from further than the caches and the TLB reach, and delays a cancel.
const MAX_RUN_BYTES: usize = 256 << 20;

/// Fewer rows make too small a block, and wait for those of later batches.
const LEAST_DEALT_ROWS: usize = 512;

/// Under a limit, so many rows beyond it are worth a sort that tightens the bar.
const LEAST_CHALLENGERS: usize = 1024;

/// Choosing more rows than this costs more than sorting them all.
const MAX_LIMIT: usize = 1 << 20;

pub struct Sorter {
    order: Vec<SortKey>,
    spread: Spread,
    source: usize,
    spool: Arc<Spool>,
    claim: Reservation,
    allowance: usize,
    seen: usize,
    pile: Pile,
    /// What the rows of the pile weigh.
    weight: usize,
    /// The partition of each of them, if they may have different ones.
    targets: Vec<u32>,
    runs: Vec<Vec<Run>>,
    limit: usize,
    /// A place that `limit` rows do not come after. Only those before it can still be wanted.
    bar: Option<Mark>,
}

impl Sorter {
    /// Sorts the rows of partition `source` in at most `allowance` bytes of `memory`, and leaves
    /// runs for each of `partitions` in `spool`.
    pub fn new(
        schema: SchemaRef,
        order: &[SortKey],
        (spread, partitions): (Spread, usize),
        source: usize,
        (memory, allowance): (&Arc<Memory>, usize),
        spool: Arc<Spool>,
    ) -> Self {
        Self {
            order: order.to_vec(),
            spread,
            source,
            spool,
            claim: memory.reservation(),
            allowance,
            seen: 0,
            pile: Pile::new(schema),
            weight: 0,
            targets: Vec::new(),
            runs: (0..partitions).map(|_| Vec::new()).collect(),
            limit: usize::MAX,
            bar: None,
        }
    }

    /// Lets it drop rows that are not among the first `limit`. There must be one partition.
    pub fn limited(self, limit: usize) -> Self {
        let limit = match limit {
            ..=MAX_LIMIT => limit.max(1),
            _ => usize::MAX,
        };
        Self { limit, ..self }
    }

    /// `spread_keys` are the columns that the spread looks at.
    pub fn push(&mut self, batch: &RecordBatch, spread_keys: &[ArrayRef]) -> Result<()> {
        let (rows, partitions) = (batch.num_rows(), self.runs.len());
        let mut targets = Vec::new();
        if self.spread.sole_target(self.source, partitions).is_none() {
            let place = (self.seen, self.source);
            targets = self.spread.route(spread_keys, rows, place, partitions)?;
        }
        self.seen += rows;
        let is_in_turn = self.order.is_empty() && self.pile.rows() == 0;
        if is_in_turn && targets.len() >= LEAST_DEALT_ROWS * partitions {
            return self.deal(batch, &targets);
        }
        let Some(bar) = &self.bar else {
            return self.gather(batch.clone(), &targets);
        };
        let passing = bar.preceded_by(&keys_of(batch, &self.order)?, rows)?;
        match rows_where(&BooleanArray::new(passing, None)) {
            Some(passing) if passing.is_empty() => Ok(()),
            Some(passing) => self.gather(rows_at(batch, &passing)?, &[]),
            None => self.gather(batch.clone(), &[]),
        }
    }

    fn gather(&mut self, mut batch: RecordBatch, targets: &[u32]) -> Result<()> {
        let (rows, weight) = (batch.num_rows(), weight(&batch) as usize);
        let room = self.allowance.min(MAX_RUN_BYTES);
        if rows == 0 {
            return Ok(());
        }
        // Rows that share their text take far more once each has its own.
        if rows > 1 && weight > room.max(batch.get_array_memory_size()) {
            let (early, late) = targets.split_at(targets.len() / 2);
            self.gather(batch.slice(0, rows / 2), early)?;
            return self.gather(batch.slice(rows / 2, rows - rows / 2), late);
        }
        let run_rows = match self.limit {
            usize::MAX => RUN_ROWS.max(self.seen / RUNS_BEFORE_DOUBLING),
            limit => limit.saturating_add(limit.max(LEAST_CHALLENGERS)),
        };
        // The sort copies the rows anyway, so what they keep alive matters only if memory is short.
        if (batch.get_array_memory_size() / rows).saturating_mul(run_rows) > room / 2 {
            batch = tighten_batch(&batch)?;
        }
        // One column at a time is held twice.
        let copy = weight / batch.num_columns().isqrt().max(1);
        let bytes = batch.get_array_memory_size().max(weight) + copy + rows * SORTING_BYTES;
        let held = self.claim.bytes() + bytes;
        self.pile.push(batch);
        self.weight += weight;
        self.targets.extend_from_slice(targets);

        let fits = if held <= room / 4 {
            // Whatever others hold, runs must not become too many to merge.
            self.claim.resize(held);
            true
        } else {
            held <= room && self.claim.try_resize(held)
        };
        if fits && self.pile.rows() < run_rows {
            Ok(())
        } else if self.pile.rows() >= self.limit.saturating_add(self.limit / 2 + 1) {
            self.keep_leaders()
        } else {
            self.flush()
        }
    }

    /// Drops all but about the first `limit` rows, and raises the bar to the last of them.
    fn keep_leaders(&mut self) -> Result<()> {
        let (leaders, mut bar) = match self.pile.rough_leaders(&self.order, self.limit)? {
            Some((leaders, bar)) => (leaders, Some(bar)),
            None => (self.pile.order(None, &self.order, self.limit)?, None),
        };
        self.weight = 0;
        self.claim.resize(0);
        for leaders in self.pile.drain(&[leaders])? {
            let leaders = tighten_batch(&leaders)?;
            self.bar = Some(match bar.take() {
                Some(bar) => bar,
                None => Mark::detached(
                    &keys_of(&leaders, &self.order)?,
                    &self.order,
                    self.limit - 1,
                )?,
            });
            self.gather(leaders, &[])?;
        }
        Ok(())
    }

    /// Gives each partition its rows of `batch` at once, while they are in the cache.
    fn deal(&mut self, batch: &RecordBatch, targets: &[u32]) -> Result<()> {
        let room = 2 * targets.len() / self.runs.len();
        let mut rows: Vec<Vec<u32>> = self.runs.iter().map(|_| Vec::with_capacity(room)).collect();
        for (row, &target) in (0..).zip(targets) {
            rows[target as usize].push(row);
        }
        for (rows, runs) in rows.into_iter().zip(&mut self.runs) {
            if !rows.is_empty() {
                let block = self.spool.keep(&rows_at(batch, &rows.into())?)?;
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
        let rows = self.pile.rows();
        if rows == 0 {
            return Ok(());
        }
        let shape = (rows, self.pile.width());
        let most = block_rows(shape, std::mem::take(&mut self.weight), self.allowance);
        let targets = std::mem::take(&mut self.targets);
        let mut counts = vec![0; self.runs.len()];
        targets.iter().for_each(|&to| counts[to as usize] += 1);
        let sole = self.spread.sole_target(self.source, counts.len());
        let targets = sole.is_none().then(|| UInt32Array::from(targets));
        let targets = targets.map(|targets| Arc::new(targets) as ArrayRef);
        let order = self.pile.order(targets, &self.order, self.limit)?;
        if let Some(sole) = sole {
            counts[sole] = order.len();
        }

        let (mut lists, mut start) = (Vec::new(), 0);
        for &count in &counts {
            lists.extend(in_lists(order.slice(start, count), most));
            start += count;
        }
        let mut batches = self.pile.drain(&lists)?.into_iter();
        for (runs, count) in self.runs.iter_mut().zip(counts) {
            if count > 0 {
                let batches = batches.by_ref().take(count.div_ceil(most));
                let blocks = batches.map(|batch| self.spool.keep(&batch));
                runs.push(blocks.collect::<Result<_>>()?);
            }
        }
        self.claim.resize(0);
        Ok(())
    }
}

fn rows_at(batch: &RecordBatch, rows: &UInt32Array) -> Result<RecordBatch> {
    let columns = take_arrays(batch.columns(), rows, None)?;
    batch_of(batch.schema_ref(), columns, rows.len())
}
