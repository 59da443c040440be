//! Cuts sorted rows into segments, and finds where partitions and peers begin.
//!
//! Peers are rows of one partition with equal order keys. A segment is either one block of whole
//! partitions, or one partition of several blocks.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch, make_comparator, new_empty_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{SortOptions, concat_batches};
use keyfold_fold::{Memory, joined};
use keyfold_types::Result;

use super::Window;
use super::marks::Marks;
use crate::sort::comparable;
use crate::{BATCH_ROWS, Block, Spool};

pub(super) struct Segment {
    rows: Rows,
    /// Where each block begins, and last of all the number of rows.
    offsets: Vec<usize>,
    pub(super) partition_starts: Arc<Marks>,
    pub(super) peer_starts: Arc<Marks>,
}

enum Rows {
    Small(RecordBatch),
    Large(Vec<Block>),
}

impl Segment {
    pub(super) fn block_count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(super) fn rows(&self) -> usize {
        self.offsets[self.block_count()]
    }

    pub(super) fn block_rows(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|edges| edges[0]..edges[1])
    }

    pub(super) fn rows_of(&self, block: usize) -> Range<usize> {
        self.offsets[block]..self.offsets[block + 1]
    }

    pub(super) fn longest_partition(&self) -> usize {
        let (mut start, mut longest) = (0, 0);
        while start < self.rows() {
            let end = self.partition_starts.next(start + 1);
            (start, longest) = (end, longest.max(end - start));
        }
        longest
    }

    pub(super) fn block(&self, block: usize) -> Result<RecordBatch> {
        match &self.rows {
            Rows::Small(batch) => Ok(batch.clone()),
            Rows::Large(blocks) => blocks[block].read(),
        }
    }

    /// The rows of the block that holds `row`, and their values in one column.
    pub(super) fn column_at(&self, column: usize, row: usize) -> Result<(Range<usize>, ArrayRef)> {
        let block = self.block_of(row);
        let values = match &self.rows {
            Rows::Small(batch) => batch.column(column).clone(),
            Rows::Large(blocks) => blocks[block].column(column)?,
        };
        Ok((self.rows_of(block), values))
    }

    /// Where the block that holds `row` ends.
    pub(super) fn block_end(&self, row: usize) -> usize {
        self.offsets[self.block_of(row) + 1]
    }

    /// One column of any stretch of rows.
    pub(super) fn column(&self, column: usize, rows: Range<usize>) -> Result<ArrayRef> {
        let mut pieces = Vec::new();
        let mut next = rows.start;
        while next < rows.end {
            let (block, values) = self.column_at(column, next)?;
            let end = block.end.min(rows.end);
            pieces.push(values.slice(next - block.start, end - next));
            next = end;
        }
        if pieces.is_empty() {
            return Ok(new_empty_array(self.column_at(column, 0)?.1.data_type()));
        }
        joined(&pieces)
    }

    /// The last block stands for the end of the segment too.
    pub(super) fn block_of(&self, row: usize) -> usize {
        self.offsets[..self.block_count()].partition_point(|&start| start <= row) - 1
    }
}

/// Holds the last partition seen until its end arrives.
pub(super) struct Segmenter {
    partition_keys: Vec<usize>,
    order_keys: Vec<usize>,
    memory: Arc<Memory>,
    previous: Option<RecordBatch>,
    /// The latest rows. They move to `spooled` only if they are a batch's worth of one partition.
    recent: Vec<RecordBatch>,
    spooled: Option<(Spool, Vec<Block>)>,
    partition_starts: BooleanBufferBuilder,
    peer_starts: BooleanBufferBuilder,
}

impl Segmenter {
    pub(super) fn new(window: &Window, memory: Arc<Memory>) -> Self {
        Self {
            partition_keys: window.partition.clone(),
            order_keys: window.order.iter().map(|key| key.column).collect(),
            memory,
            previous: None,
            recent: Vec::new(),
            spooled: None,
            partition_starts: BooleanBufferBuilder::new(0),
            peer_starts: BooleanBufferBuilder::new(0),
        }
    }

    pub(super) fn push(
        &mut self,
        batch: &RecordBatch,
        complete: &mut VecDeque<Segment>,
    ) -> Result<()> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(());
        }
        let partition_starts = self.changes(batch, &self.partition_keys)?;
        let peer_starts = &partition_starts | &self.changes(batch, &self.order_keys)?;
        self.previous = Some(batch.slice(rows - 1, 1));

        let first = partition_starts
            .set_indices()
            .next()
            .filter(|_| self.spooled.is_some());
        let last = partition_starts.set_indices().last();
        let mut start = 0;
        let mut append = |this: &mut Self, end: usize| {
            if end > start {
                this.recent.push(batch.slice(start, end - start));
                this.partition_starts
                    .append_buffer(&partition_starts.slice(start, end - start));
                this.peer_starts
                    .append_buffer(&peer_starts.slice(start, end - start));
            }
            start = end;
        };
        for cut in first.into_iter().chain(last) {
            append(self, cut);
            self.close(complete)?;
        }
        append(self, rows);
        let recent_rows: usize = self.recent.iter().map(RecordBatch::num_rows).sum();
        // A few batches bound the bytes too, since batches of wide rows are short.
        if recent_rows > BATCH_ROWS || self.recent.len() > 8 {
            self.spool_recent()?;
        }
        Ok(())
    }

    /// Makes a segment of the rows held, which must end with a partition.
    pub(super) fn close(&mut self, complete: &mut VecDeque<Segment>) -> Result<()> {
        if self.spooled.is_some() {
            self.spool_recent()?;
        }
        let (rows, offsets) = match (self.take_recent()?, self.spooled.take()) {
            (_, Some((_, blocks))) => {
                let mut offsets = vec![0];
                for block in &blocks {
                    offsets.push(offsets[offsets.len() - 1] + block.rows());
                }
                (Rows::Large(blocks), offsets)
            }
            (Some(batch), None) => {
                let offsets = vec![0, batch.num_rows()];
                (Rows::Small(batch), offsets)
            }
            (None, None) => return Ok(()),
        };
        complete.push_back(Segment {
            rows,
            offsets,
            partition_starts: Marks::new(&self.partition_starts.finish()).into(),
            peer_starts: Marks::new(&self.peer_starts.finish()).into(),
        });
        Ok(())
    }

    fn take_recent(&mut self) -> Result<Option<RecordBatch>> {
        let recent = std::mem::take(&mut self.recent);
        let joined = recent
            .first()
            .map(|first| concat_batches(first.schema_ref(), &recent));
        Ok(joined.transpose()?)
    }

    fn spool_recent(&mut self) -> Result<()> {
        if let Some(batch) = self.take_recent()? {
            // Each partition has its own file, so the disk holds one partition at a time.
            let (spool, blocks) = self
                .spooled
                .get_or_insert_with(|| (Spool::new(self.memory.clone()), Vec::new()));
            blocks.push(spool.keep(&batch)?);
        }
        Ok(())
    }

    /// Marks the rows whose `keys` differ from those of the row before.
    fn changes(&self, batch: &RecordBatch, keys: &[usize]) -> Result<BooleanBuffer> {
        let pairs = batch.num_rows() - 1;
        let (mut first, mut later) = (self.previous.is_none(), BooleanBuffer::new_unset(pairs));
        for &key in keys {
            let column = &comparable(batch.column(key))?;
            if let Some(previous) = &self.previous {
                let compare = make_comparator(
                    &comparable(previous.column(key))?,
                    column,
                    SortOptions::default(),
                )?;
                first |= compare(0, 0).is_ne();
            }
            later |= &if column.data_type().is_nested() {
                let compare = make_comparator(column, column, SortOptions::default())?;
                BooleanBuffer::collect_bool(pairs, |row| compare(row, row + 1).is_ne())
            } else {
                let differs = distinct(&column.slice(0, pairs), &column.slice(1, pairs))?;
                differs.into_parts().0
            };
        }
        let mut changes = BooleanBufferBuilder::new(pairs + 1);
        changes.append(first);
        changes.append_buffer(&later);
        Ok(changes.finish())
    }
}
