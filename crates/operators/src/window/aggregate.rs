//! Aggregates over frames, on the states that a group-by uses.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use keyfold_fold::{
    Aggregate, Column, Finished, Folder, Measure, Memory, Operands, Query, Reservation, Running,
    joined,
};
use keyfold_types::{Error, Result};

use super::Evaluator;
use super::frame::Frames;
use super::segment::Segment;
use super::shrinking::Shrinking;
use super::sliding::Sliding;
use crate::value_bytes;

/// Claims up to this size are never refused, since a block or two must fit whatever the budget.
pub(super) const ALWAYS_GRANTED: usize = 8 << 20;

pub(super) const RUNNING_HINT: &str = "If the whole partition is meant, leave out orderBy: that \
                                       frame can spill. Or raise --memory-limit.";

/// No more than `most_rows` results are small enough to be made at once.
pub(super) fn aggregate(
    segment: &Arc<Segment>,
    aggregate: &Aggregate,
    inputs: &[usize],
    filter: Option<usize>,
    frames: Frames,
    memory: &Arc<Memory>,
    most_rows: usize,
) -> Result<Box<dyn Evaluator>> {
    let call = Call {
        segment: segment.clone(),
        aggregate: aggregate.clone(),
        inputs: inputs.to_vec(),
        filter,
        claim: memory.reservation(),
    };
    let is_large = segment.block_count() > 1;
    // One that keeps its rows and gives a number is computed again only as often as they double.
    let is_carried = aggregate.is_mergeable() || grows_with_frame(aggregate);
    Ok(
        if is_large && frames.start_with_partition() && frames.end_with_partition() {
            Box::new(Whole {
                call,
                memory: memory.clone(),
                result: None,
            })
        } else if is_large && frames.start_with_partition() && is_carried {
            Box::new(Growing {
                state: aggregate.running(),
                call,
                frames,
                folded: 0,
                latest: None,
            })
        } else if is_large && frames.end_with_partition() && aggregate.is_mergeable() {
            Box::new(Shrinking::new(&call, frames, memory)?)
        } else {
            Box::new(Sliding::new(call, frames, most_rows))
        },
    )
}

/// An aggregate and where its arguments are.
pub(super) struct Call {
    pub(super) segment: Arc<Segment>,
    pub(super) aggregate: Aggregate,
    pub(super) inputs: Vec<usize>,
    filter: Option<usize>,
    claim: Reservation,
}

impl Call {
    pub(super) fn read(&self, rows: Range<usize>) -> Result<Operands> {
        let column = |&column: &usize| self.segment.column(column, rows.clone());
        let filter = self.filter.as_ref().map(column).transpose()?;
        let inputs = self.inputs.iter().map(column).collect::<Result<_>>()?;
        let filter = filter.map(|filter| filter.as_boolean().clone());
        Ok(Operands { inputs, filter })
    }

    /// Claims memory that cannot spill.
    pub(super) fn hold(&mut self, bytes: usize, hint: &str) -> Result<()> {
        if bytes <= ALWAYS_GRANTED {
            self.claim.resize(bytes);
        } else if !self.claim.try_resize(bytes) {
            let message = format!(
                "The frame of {} does not fit in memory: its window partition has {} rows.",
                self.aggregate.title(),
                self.segment.rows(),
            );
            return Err(Error::execution("UNABLE_TO_ACQUIRE_MEMORY", message).with_hint(hint));
        }
        Ok(())
    }
}

/// The one frame of a large partition. It is folded as a group is, so its state can spill.
struct Whole {
    call: Call,
    memory: Arc<Memory>,
    result: Option<ArrayRef>,
}

impl Evaluator for Whole {
    fn next(&mut self, block: &RecordBatch) -> Result<ArrayRef> {
        let result = match &self.result {
            Some(result) => result,
            None => self.result.insert(self.fold(block)?),
        };
        Ok(take(
            result,
            &UInt32Array::from_value(0, block.num_rows()),
            None,
        )?)
    }
}

impl Whole {
    fn fold(&self, sample: &RecordBatch) -> Result<ArrayRef> {
        let Call {
            segment,
            aggregate,
            inputs,
            filter,
            ..
        } = &self.call;
        let read: Vec<usize> = inputs.iter().chain(filter).copied().collect();
        let query = Query {
            enough_groups: None,
            columns: read
                .iter()
                .map(|&index| Column::plain(sample.column(index).data_type().clone()))
                .collect(),
            keys: Vec::new(),
            measures: vec![Measure {
                aggregate: aggregate.clone(),
                inputs: (0..inputs.len()).collect(),
                filter: filter.map(|_| inputs.len()),
            }],
        };
        let mut folders = Folder::for_query(&query, &self.memory, 1)?;
        let mut start = 0;
        while start < segment.rows() {
            let rows = start..segment.block_end(start);
            let columns = read
                .iter()
                .map(|&index| segment.column(index, rows.clone()));
            folders[0].push(&columns.collect::<Result<Vec<_>>>()?, rows.len())?;
            start = rows.end;
        }
        let finished = Folder::finish_here(folders)?
            .into_iter()
            .flatten()
            .next()
            .transpose()?;
        let result = finished
            .map(Finished::into_whole)
            .transpose()?
            .and_then(|mut columns| columns.pop());
        result.ok_or_else(|| Error::internal("A fold without keys gave no row."))
    }
}

/// Whether a result is about as large as its frame, as a list is.
pub(super) fn grows_with_frame(aggregate: &Aggregate) -> bool {
    !aggregate.is_mergeable() && !aggregate.data_type().is_primitive()
}

/// Frames that start with a large partition. One state is carried through it.
struct Growing {
    call: Call,
    frames: Frames,
    state: Running,
    /// How many rows the state has taken.
    folded: usize,
    /// The result for those rows, for frames that end there too.
    latest: Option<ArrayRef>,
}

impl Evaluator for Growing {
    fn next(&mut self, block: &RecordBatch) -> Result<ArrayRef> {
        // Neighbours with the same frame share one result.
        let mut ends: Vec<usize> = Vec::new();
        let picks = self
            .frames
            .take(block.num_rows())?
            .into_iter()
            .map(|frame| {
                if ends.last() != Some(&frame.end) {
                    ends.push(frame.end);
                }
                ends.len() as u32 - 1
            });
        let picks = UInt32Array::from_iter_values(picks);

        let mut pending = ends.as_slice();
        let mut results = Vec::new();
        if let Some(latest) = self.latest.take().filter(|_| pending[0] == self.folded) {
            results.push(latest);
            pending = &pending[1..];
        }
        while let Some(&last) = pending.last() {
            let stop = self.call.segment.block_end(self.folded).min(last);
            let reached;
            (reached, pending) = pending.split_at(pending.partition_point(|&end| end <= stop));
            results.push(self.fold_until(stop, reached)?);
        }
        let results = joined(&results)?;
        self.latest = Some(results.slice(results.len() - 1, 1));
        Ok(take(&results, &picks, None)?)
    }
}

impl Growing {
    fn fold_until(&mut self, stop: usize, ends: &[usize]) -> Result<ArrayRef> {
        let rows = stop - self.folded;
        let Operands { inputs, filter } = self.call.read(self.folded..stop)?;
        if !self.call.aggregate.is_mergeable() {
            // The state keeps the values, and works on a copy to finish.
            let bytes: usize = inputs.iter().map(|input| 2 * row_bytes(input) * rows).sum();
            self.call
                .hold(self.call.claim.bytes() + bytes, RUNNING_HINT)?;
        }
        let ends: Vec<_> = ends.iter().map(|end| (end - self.folded) as u32).collect();
        self.folded = stop;
        self.state.advance(&inputs, filter.as_ref(), rows, &ends)
    }
}

pub(super) fn row_bytes(values: &ArrayRef) -> usize {
    value_bytes(values) / values.len().max(1)
}
