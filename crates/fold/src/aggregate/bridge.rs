//! A mergeable aggregate over frames that are too wide to hold.
//!
//! The rows come in blocks. A frame is some rows of one block, some of a later one, and the *span*
//! of whole blocks between them, of which only a state for each block is kept. As for the rows of a
//! narrow frame, the span is a tail and a head, so each block is folded once and merged twice.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray};
use keyfold_types::Result;

use super::frames::merge_frames;
use super::{Aggregate, Method, States};
use crate::column::{joined, kept_by};
use crate::table::Groups;

/// What the states of the frames that are computed together may take.
const STATE_BYTES: usize = 2 << 20;

/// An aggregate's arguments for some rows.
pub struct Operands {
    pub inputs: Vec<ArrayRef>,
    pub filter: Option<BooleanArray>,
}

pub struct Bridge {
    aggregate: Aggregate,
    /// State `1 + i` is that of the blocks from number `i` of `earlier` to their end.
    tails: Box<dyn States>,
    earlier: Range<usize>,
    /// State `1 + i` is that of block number `i` of `later`, and state 0 is that of them all.
    head: Box<dyn States>,
    later: Range<usize>,
    /// The first block of the span, which ends with `later`.
    first: usize,
    results: Box<dyn States>,
}

impl Bridge {
    /// `None` unless the aggregate is mergeable.
    pub fn new(aggregate: &Aggregate) -> Option<Self> {
        let Method::Mergeable(states) = &aggregate.method else {
            return None;
        };
        aggregate.is_mergeable().then(|| Self {
            aggregate: aggregate.clone(),
            tails: states(),
            earlier: 0..0,
            head: states(),
            later: 0..0,
            first: 0,
            results: states(),
        })
    }

    /// Moves the span to `blocks`, of which neither end may go back. `read` gives a block's rows.
    pub fn span(
        &mut self,
        blocks: Range<usize>,
        read: impl Fn(usize) -> Result<(Range<usize>, Operands)>,
    ) -> Result<()> {
        if blocks.start >= self.later.end {
            self.head.clear();
            self.later = blocks.start..blocks.start;
        }
        while self.later.end < blocks.end {
            let (rows, Operands { inputs, filter }) = read(self.later.end)?;
            self.later.end += 1;
            let (own, count) = (self.later.len() as u32, self.later.len() + 1);
            let (of_rows, mask) = (vec![own; rows.len()], filter.as_ref().map(kept_by));
            let inputs = self
                .aggregate
                .positioned(&inputs, rows.map(|row| row as i64));
            let groups = Groups::among(&of_rows, count);
            self.head.fold(groups, &inputs, mask.as_ref())?;
            self.head.merge_within(&[(0, own)], count);
        }
        if blocks.start > self.later.start {
            std::mem::swap(&mut self.tails, &mut self.head);
            self.head.clear();
            self.earlier = std::mem::replace(&mut self.later, blocks.end..blocks.end);
            let merges = (1..self.earlier.len() as u32).rev().map(|i| (i, i + 1));
            let count = self.earlier.len() + 1;
            self.tails.merge_within(&Vec::from_iter(merges), count);
        }
        self.first = blocks.start;
        Ok(())
    }

    /// One result for each frame: the span and a range of `operands`. Those are of the `rows` just
    /// before the span and just after it.
    pub fn over_frames(
        &mut self,
        Operands { inputs, filter }: &Operands,
        rows: [Range<usize>; 2],
        frames: &[Range<u32>],
    ) -> Result<ArrayRef> {
        let mut span = Vec::new();
        if self.first < self.later.start {
            let tail = 1 + self.first - self.earlier.start;
            span.push(self.tails.export(&[tail as u32])?);
        }
        if !self.later.is_empty() {
            span.push(self.head.export(&[0])?);
        }
        let (count, mask) = (rows[0].len() + rows[1].len(), filter.as_ref().map(kept_by));
        let positions = rows.into_iter().flatten().map(|row| row as i64);
        let inputs = self.aggregate.positioned(inputs, positions);

        let state_bytes: usize = span.iter().flatten().map(|lane| lane.bytes()).sum();
        let mut results = Vec::new();
        for frames in frames.chunks((STATE_BYTES / state_bytes.max(1)).max(1)) {
            let states = &mut *self.results;
            let spare = merge_frames(states, &inputs, mask.as_ref(), count, frames)?;
            for part in &span {
                states.merge(Groups::among(&[spare as u32], spare + 1), part)?;
            }
            let merges = (0..frames.len() as u32).map(|frame| (frame, spare as u32));
            states.merge_within(&Vec::from_iter(merges), spare + 1);
            results.push(states.finish(0..frames.len())?);
            states.clear();
        }
        joined(&results)
    }

    pub fn bytes(&self) -> usize {
        self.tails.bytes() + self.head.bytes() + self.results.bytes()
    }
}
