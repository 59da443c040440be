//! Rows that wait to be sorted. They are moved one column at a time, which then stays in the cache.

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, take_arrays};
use arrow::datatypes::SchemaRef;
use keyfold_fold::{copy_rows, joined, rows_where};
use keyfold_types::Result;

use super::SortKey;
use super::mark::{Mark, comparable};
use super::order::order_of;
use crate::batch_of;

pub(super) struct Pile {
    schema: SchemaRef,
    /// The pieces of each column.
    columns: Vec<Vec<ArrayRef>>,
    rows: usize,
}

impl Pile {
    pub fn new(schema: SchemaRef) -> Self {
        Self {
            columns: vec![Vec::new(); schema.fields().len()],
            schema,
            rows: 0,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn push(&mut self, batch: RecordBatch) {
        let (_, columns, rows) = batch.into_parts();
        self.rows += rows;
        for (pieces, column) in self.columns.iter_mut().zip(columns) {
            pieces.push(column);
        }
    }

    /// The numbers of the first `limit` rows, sorted by `first` if there is one and then by `keys`.
    /// The pile must not be empty.
    pub fn order(
        &mut self,
        first: Option<ArrayRef>,
        keys: &[SortKey],
        limit: usize,
    ) -> Result<UInt32Array> {
        let mut columns = Vec::from_iter(first.map(|first| (first, SortOptions::default())));
        for key in keys {
            columns.push((self.whole(key.column)?, key.options));
        }
        order_of(columns, self.rows, limit)
    }

    /// The rows before some mark, in the order in which they came, if a sample gives a mark that
    /// has `limit` rows before it or a few more. That costs far less than to sort them.
    pub fn rough_leaders(
        &mut self,
        order: &[SortKey],
        limit: usize,
    ) -> Result<Option<(UInt32Array, Mark)>> {
        const SAMPLES: usize = 1024;
        /// Three times the usual error of a sample's middle.
        const MARGIN: usize = 48;
        if limit < 4 * SAMPLES {
            return Ok(None);
        }
        let keys = order.iter().map(|key| comparable(&self.whole(key.column)?));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let draws = (0..SAMPLES).map(|draw| (draw * self.rows / SAMPLES) as u32);
        let sample = take_arrays(&keys, &UInt32Array::from_iter_values(draws), None)?;
        let options = order.iter().map(|key| key.options);
        let wanted = SAMPLES * limit / self.rows + MARGIN;
        let first = order_of(
            sample.iter().cloned().zip(options).collect(),
            SAMPLES,
            wanted,
        )?;
        let mark = Mark::detached(&sample, order, first.value(first.len() - 1) as usize)?;
        let leaders = rows_where(&BooleanArray::new(
            mark.preceded_by(&keys, self.rows)?,
            None,
        ));
        let leaders = leaders.filter(|it| (limit..limit + limit / 3).contains(&it.len()));
        Ok(leaders.map(|leaders| (leaders, mark)))
    }

    fn whole(&mut self, column: usize) -> Result<ArrayRef> {
        let whole = joined(&self.columns[column])?;
        self.columns[column] = vec![whole.clone()];
        Ok(whole)
    }

    /// Empties the pile into one batch for each list of rows. They share no text with it.
    pub fn drain(&mut self, lists: &[UInt32Array]) -> Result<Vec<RecordBatch>> {
        let mut batches = vec![Vec::new(); lists.len()];
        for pieces in &mut self.columns {
            let whole = joined(&std::mem::take(pieces))?;
            for (columns, rows) in batches.iter_mut().zip(lists) {
                columns.push(copy_rows(&whole, rows)?);
            }
        }
        self.rows = 0;
        let batch =
            |(columns, rows): (_, &UInt32Array)| batch_of(&self.schema, columns, rows.len());
        batches.into_iter().zip(lists).map(batch).collect()
    }
}

/// `rows` in lists of at most `most`.
pub(super) fn in_lists(rows: UInt32Array, most: usize) -> impl Iterator<Item = UInt32Array> {
    let starts = (0..rows.len()).step_by(most);
    starts.map(move |start| rows.slice(start, most.min(rows.len() - start)))
}
