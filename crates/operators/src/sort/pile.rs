//! Rows that wait to be sorted. They are moved one column at a time, which then stays in the cache.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use keyfold_fold::{copy_rows, joined};
use keyfold_types::Result;

use super::SortKey;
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
            let whole = joined(&self.columns[key.column])?;
            self.columns[key.column] = vec![whole.clone()];
            columns.push((whole, key.options));
        }
        order_of(columns, self.rows, limit)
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
