//! Frames that run to the end of a large partition.
//!
//! One state is carried through the partition backwards. It leaves a result for every row that a
//! frame may start at, and those are spooled until their turn comes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use keyfold_fold::{Memory, Operands, joined};
use keyfold_types::Result;

use super::Evaluator;
use super::aggregate::Call;
use super::frame::Frames;
use crate::{Block, Spool};

pub(super) struct Shrinking {
    frames: Frames,
    /// For each block, from the last to the first: its rows, and the results of the frames that
    /// start at its end, one row before that, and so on.
    results: Vec<(Range<usize>, Block)>,
}

impl Shrinking {
    pub(super) fn new(call: &Call, frames: Frames, memory: &Arc<Memory>) -> Result<Self> {
        let spool = Spool::new(memory.share(memory.limit() / 16));
        let mut state = call.aggregate.running().backwards();
        let mut results = Vec::new();
        for rows in call.segment.block_rows().rev() {
            let count = rows.len() as u32;
            let reversed = UInt32Array::from_iter_values((0..count).rev());
            let Operands { inputs, filter } = call.read(rows.clone())?;
            let inputs = inputs.iter().map(|input| take(input, &reversed, None));
            let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
            let filter = filter.map(|filter| take(&filter, &reversed, None));
            let filter = filter.transpose()?;
            let ends: Vec<_> = (0..=count).collect();
            let filter = filter.as_ref().map(AsArray::as_boolean);
            let values = state.advance(&inputs, filter, rows.len(), &ends)?;
            let values = RecordBatch::try_from_iter([("result", values)])?;
            results.push((rows, spool.keep(&values)?));
        }
        Ok(Self { frames, results })
    }
}

impl Evaluator for Shrinking {
    fn next(&mut self, block: &RecordBatch) -> Result<ArrayRef> {
        let frames = self.frames.take(block.num_rows())?;
        let (mut pending, mut pieces) = (frames.as_slice(), Vec::new());
        while let Some((rows, values)) = self.results.last() {
            let reached;
            (reached, pending) =
                pending.split_at(pending.partition_point(|frame| frame.start <= rows.end));
            if !reached.is_empty() {
                let picks = reached.iter().map(|frame| (rows.end - frame.start) as u32);
                let picks = UInt32Array::from_iter_values(picks);
                pieces.push(take(&values.column(0)?, &picks, None)?);
            }
            if pending.is_empty() {
                break;
            }
            self.results.pop();
        }
        joined(&pieces)
    }
}
