//! Window functions over rows that are sorted by partition keys, then by order keys.
//!
//! The input is cut into segments of whole partitions. Many small partitions share a segment and
//! are computed together. A large one is a segment of its own, spooled as it arrives and then read
//! again block by block. Of that partition, memory holds two bits a row, and the widest frame of
//! an aggregate that is not mergeable.

mod aggregate;
mod frame;
mod marks;
mod offset;
mod rank;
mod segment;
mod shrinking;
mod sliding;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::SchemaRef;
use keyfold_fold::{Aggregate, Memory};
use keyfold_types::Result;

pub use frame::{Bound, Distance, Frame};
pub use rank::Ranking;

use crate::batch_of;
use crate::heavy::{fitting, heavy_rows};
use crate::sort::SortKey;
use aggregate::{aggregate, grows_with_frame};
use frame::Frames;
use offset::{NthValue, Shift};
use rank::Ranks;
use segment::{Segment, Segmenter};

/// Each row has its own copy of a list, so a batch of long lists must have few rows.
const LIST_BATCH_BYTES: usize = 4 << 20;

/// Functions that share a partitioning and an order. Columns are named by position in the input.
#[derive(Clone, Debug)]
pub struct Window {
    pub partition: Vec<usize>,
    pub order: Vec<SortKey>,
    pub functions: Vec<Function>,
    /// The input's columns, then one for each function.
    pub schema: SchemaRef,
}

#[derive(Clone, Debug)]
pub enum Function {
    Rank(Ranking),
    /// `lead`, or with a negative offset `lag`.
    Shift {
        value: usize,
        offset: i64,
        default: Option<usize>,
        ignore_nulls: bool,
    },
    /// The frame's value number `n`, counted from one, or from −1 at its end.
    NthValue {
        value: usize,
        n: isize,
        ignore_nulls: bool,
        frame: Frame,
    },
    Aggregate {
        aggregate: Aggregate,
        inputs: Vec<usize>,
        filter: Option<usize>,
        frame: Frame,
    },
}

impl Function {
    /// The columns of which one row's value may be the result for many rows.
    fn repeated(&self) -> &[usize] {
        match self {
            Self::NthValue { value, .. }
            | Self::Shift {
                value,
                ignore_nulls: true,
                ..
            } => std::slice::from_ref(value),
            Self::Aggregate {
                aggregate, inputs, ..
            } if !aggregate.data_type().is_primitive() => inputs,
            _ => &[],
        }
    }
}

/// Computes one function for the rows of a segment, from first to last.
trait Evaluator: Send {
    /// The results for the next rows, which are those of `block`.
    fn next(&mut self, block: &RecordBatch) -> Result<ArrayRef>;
}

/// Takes sorted batches and gives them back with the functions' results, in the same order.
pub struct Windower {
    window: Arc<Window>,
    memory: Arc<Memory>,
    segmenter: Segmenter,
    complete: VecDeque<Segment>,
    current: Option<Progress>,
    makes_lists: bool,
}

struct Progress {
    segment: Arc<Segment>,
    evaluators: Vec<Box<dyn Evaluator>>,
    /// The next block to read, and what is left of the one before.
    block: usize,
    rest: Option<RecordBatch>,
    batch_rows: usize,
    /// Whatever `batch_rows` grows to.
    most_rows: usize,
}

impl Windower {
    /// Keeps at most `allowance` bytes of a partition in memory.
    pub fn new(window: Arc<Window>, memory: Arc<Memory>, allowance: usize) -> Self {
        let makes_lists = |function: &Function| matches!(function, Function::Aggregate { aggregate, .. } if grows_with_frame(aggregate));
        Self {
            makes_lists: window.functions.iter().any(makes_lists),
            segmenter: Segmenter::new(&window, memory.share(allowance)),
            window,
            memory,
            complete: VecDeque::new(),
            current: None,
        }
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.segmenter.push(batch, &mut self.complete)
    }

    /// Says that no rows follow.
    pub fn finish(&mut self) -> Result<()> {
        self.segmenter.close(&mut self.complete)
    }

    /// The next batch of results, or `None` until more rows are pushed.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut progress = match self.current.take() {
            Some(progress) => progress,
            None => match self.complete.pop_front() {
                Some(segment) => self.begin(Arc::new(segment))?,
                None => return Ok(None),
            },
        };
        let block = progress.next_rows()?;
        let mut columns = block.columns().to_vec();
        for evaluator in &mut progress.evaluators {
            let data_type = self.window.schema.field(columns.len()).data_type();
            columns.push(cast(&evaluator.next(&block)?, data_type)?);
        }
        if self.makes_lists && progress.segment.block_count() > 1 {
            // Within one partition, lists change size gradually.
            let lists = columns[block.num_columns()..]
                .iter()
                .filter(|results| !results.data_type().is_primitive());
            let bytes: usize = lists.map(|results| results.get_array_memory_size()).sum();
            let fitting = LIST_BATCH_BYTES / (bytes / block.num_rows()).max(1);
            progress.batch_rows = fitting.clamp(1, progress.batch_rows.saturating_mul(2));
        }
        if progress.rest.is_some() || progress.block < progress.segment.block_count() {
            self.current = Some(progress);
        }
        batch_of(&self.window.schema, columns, block.num_rows()).map(Some)
    }

    fn begin(&self, segment: Arc<Segment>) -> Result<Progress> {
        let most_rows = self.rows_at_worst(&segment)?;
        let frames =
            |frame: &Frame| Frames::new(&segment, *frame, self.window.order.first().copied());
        let evaluator = |function: &Function| -> Result<Box<dyn Evaluator>> {
            Ok(match function {
                Function::Rank(ranking) => Box::new(Ranks::new(&segment, *ranking)),
                Function::Shift {
                    value,
                    offset,
                    default,
                    ignore_nulls,
                } => Box::new(Shift::new(
                    &segment,
                    *value,
                    *offset,
                    *default,
                    *ignore_nulls,
                )?),
                Function::NthValue {
                    value,
                    n,
                    ignore_nulls,
                    frame,
                } => Box::new(NthValue::new(
                    &segment,
                    *value,
                    *n,
                    *ignore_nulls,
                    frames(frame)?,
                )?),
                Function::Aggregate {
                    aggregate: function,
                    inputs,
                    filter,
                    frame,
                } => aggregate(
                    &segment,
                    function,
                    inputs,
                    *filter,
                    frames(frame)?,
                    &self.memory,
                    most_rows,
                )?,
            })
        };
        let evaluators = self
            .window
            .functions
            .iter()
            .map(evaluator)
            .collect::<Result<_>>()?;
        let batch_rows = match self.makes_lists {
            true => (LIST_BATCH_BYTES / size_of::<u128>() / segment.longest_partition()).max(1),
            false => usize::MAX,
        };
        Ok(Progress {
            most_rows,
            segment,
            evaluators,
            block: 0,
            rest: None,
            batch_rows,
        })
    }

    /// How many rows make a batch if each gets the longest values of the segment.
    fn rows_at_worst(&self, segment: &Segment) -> Result<usize> {
        let repeated = self.window.functions.iter().flat_map(Function::repeated);
        let varies = |&&at: &&usize| !self.window.schema.field(at).data_type().is_primitive();
        let mut bytes = 0u32;
        for &column in repeated.filter(varies) {
            let mut longest = 0;
            for rows in segment.block_rows() {
                let values = segment.column(column, rows)?;
                let heavy = heavy_rows(&[&values], values.len()).unwrap_or_default();
                longest = heavy.into_iter().fold(longest, u32::max);
            }
            bytes = bytes.saturating_add(longest);
        }
        Ok(match bytes {
            0 => usize::MAX,
            _ => fitting(std::iter::repeat(bytes)),
        })
    }
}

impl Progress {
    fn next_rows(&mut self) -> Result<RecordBatch> {
        let block = match self.rest.take() {
            Some(rest) => rest,
            None => {
                self.block += 1;
                self.segment.block(self.block - 1)?
            }
        };
        let rows = block.num_rows().min(self.batch_rows).min(self.most_rows);
        self.rest = (rows < block.num_rows()).then(|| block.slice(rows, block.num_rows() - rows));
        Ok(block.slice(0, rows))
    }
}
