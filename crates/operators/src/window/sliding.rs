//! Aggregates over frames of which both ends may move.
//!
//! Frames are computed from all the rows that they reach. Where those are many, a mergeable
//! aggregate holds only the blocks in which frames start and end.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_empty_array};
use keyfold_fold::{Bridge, Operands, joined};
use keyfold_types::{Error, Result};

use super::Evaluator;
use super::aggregate::{ALWAYS_GRANTED, Call, RUNNING_HINT, grows_with_frame, row_bytes};
use super::frame::Frames;

/// What a row within reach of a frame costs besides its values: a frame, a state and a result.
const BYTES_PER_FRAMED_ROW: usize = 96;

pub(super) struct Sliding {
    call: Call,
    frames: Frames,
    bridge: Option<Bridge>,
    /// Results for the rows that come next.
    ready: ArrayRef,
    /// How many of those there may be.
    most_ahead: usize,
}

impl Evaluator for Sliding {
    fn next(&mut self, block: &RecordBatch) -> Result<ArrayRef> {
        let rows = block.num_rows();
        if self.ready.len() < rows {
            let more = self.compute(rows - self.ready.len(), block)?;
            self.ready = if self.ready.is_empty() {
                more
            } else {
                joined(&[self.ready.clone(), more])?
            };
        }
        let results = self.ready.slice(0, rows);
        self.ready = self.ready.slice(rows, self.ready.len() - rows);
        Ok(results)
    }
}

impl Sliding {
    /// No more than `most_rows` results are small enough to be made at once.
    pub(super) fn new(call: Call, frames: Frames, most_rows: usize) -> Self {
        let aggregate = &call.aggregate;
        Self {
            bridge: Bridge::new(aggregate),
            ready: new_empty_array(aggregate.data_type()),
            most_ahead: match aggregate.data_type().is_nested() {
                _ if grows_with_frame(aggregate) => 0,
                true => most_rows,
                false => usize::MAX,
            },
            call,
            frames,
        }
    }

    /// Results for at least the next `rows` rows.
    fn compute(&mut self, rows: usize, sample: &RecordBatch) -> Result<ArrayRef> {
        let values = self
            .call
            .inputs
            .iter()
            .map(|&at| row_bytes(sample.column(at)));
        let row_bytes = BYTES_PER_FRAMED_ROW + values.sum::<usize>();
        let hint = match self.frames.start_with_partition() {
            true => RUNNING_HINT,
            false => "Narrow the frame, or raise --memory-limit.",
        };
        let may_bridge = self.bridge.is_some();
        let is_bridged = |rows: usize| may_bridge && rows * row_bytes > ALWAYS_GRANTED;

        let mut frames = self.frames.take(rows)?;
        let width = frames[rows - 1].len();
        if !is_bridged(width) {
            // Reading a wide frame for few rows would take quadratic time, so do as many as it
            // holds.
            let extra = width.saturating_sub(rows).min(self.frames.remaining());
            self.call.hold(width * row_bytes, hint)?;
            frames.extend(self.frames.take(extra.min(self.most_ahead))?);
        }
        if !is_bridged(reach(&frames).len()) {
            self.call.hold(reach(&frames).len() * row_bytes, hint)?;
            return from_all_rows(&self.call, &frames);
        }
        let results = self.block_by_block(&frames)?;
        let bytes = self.bridge.as_ref().map_or(0, Bridge::bytes);
        self.call.hold(bytes, hint)?;
        Ok(results)
    }

    /// Takes together the frames that start in one block and end in one block.
    fn block_by_block(&mut self, mut frames: &[Range<usize>]) -> Result<ArrayRef> {
        let (call, mut results) = (&self.call, Vec::new());
        let segment = &call.segment;
        while let Some(frame) = frames.first() {
            let blocks = |it: &Range<usize>| (segment.block_of(it.start), segment.block_of(it.end));
            let (first, last) = blocks(frame);
            let count = frames.partition_point(|it| blocks(it) == (first, last));
            let alike = &frames[..count];
            frames = &frames[count..];
            let Some(bridge) = self.bridge.as_mut().filter(|_| last > first + 1) else {
                results.push(from_all_rows(call, alike)?);
                continue;
            };
            let read = |block| Ok((segment.rows_of(block), call.read(segment.rows_of(block))?));
            bridge.span(first + 1..last, read)?;

            let (all, span) = (
                reach(alike),
                segment.rows_of(first).end..segment.rows_of(last).start,
            );
            let rows = [all.start..span.start, span.end..all.end];
            let operands = end_to_end(call.read(rows[0].clone())?, call.read(rows[1].clone())?)?;
            let within = |it: &Range<usize>| {
                (it.start - all.start) as u32..(it.end - span.len() - all.start) as u32
            };
            let alike = Vec::from_iter(alike.iter().map(within));
            results.push(bridge.over_frames(&operands, rows, &alike)?);
        }
        joined(&results)
    }
}

fn reach(frames: &[Range<usize>]) -> Range<usize> {
    frames[0].start..frames[frames.len() - 1].end
}

fn from_all_rows(call: &Call, frames: &[Range<usize>]) -> Result<ArrayRef> {
    let reach = reach(frames);
    if u32::try_from(reach.len()).is_err() {
        return Err(Error::unsupported(
            "a window frame of over four billion rows",
        ));
    }
    let Operands { inputs, filter } = call.read(reach.clone())?;
    let within = |row: usize| (row - reach.start) as u32;
    let frames = Vec::from_iter(frames.iter().map(|it| within(it.start)..within(it.end)));
    (call.aggregate).over_frames(&inputs, filter.as_ref(), reach.len(), &frames)
}

fn end_to_end(early: Operands, late: Operands) -> Result<Operands> {
    let inputs =
        std::iter::zip(early.inputs, late.inputs).map(|pair| joined(&<[_; 2]>::from(pair)));
    let filter = early.filter.zip(late.filter);
    let filter = filter.map(|(early, late)| arrow::compute::concat(&[&early, &late]));
    Ok(Operands {
        inputs: inputs.collect::<Result<_>>()?,
        filter: filter
            .transpose()?
            .map(|filter| filter.as_boolean().clone()),
    })
}
