//! Cuts batches short for work that makes rows much larger, so that its results stay small.
//!
//! How large a computed string or list is shows only once it is computed. So the first portion is
//! short, and each of the others is sized by the result of the one before.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;

use crate::value_bytes;

const FIRST_ROWS: usize = 128;

/// Several results are in flight on each thread, and none of them is claimed from the budget.
const RESULT_BYTES: usize = 2 << 20;

/// With thousands of columns, shorter results would cost more in calls than in values.
const LEAST_COLUMN_BYTES: usize = 2 << 10;

pub struct Portions {
    /// `None` if batches stay whole.
    rows: Option<usize>,
    rest: Option<RecordBatch>,
}

impl Portions {
    /// For work that computes columns of these types.
    pub fn new<'a>(computed: impl IntoIterator<Item = &'a DataType>) -> Self {
        let widths = computed.into_iter().map(|data_type| match data_type {
            DataType::Boolean | DataType::Null => Some(1),
            other => other.primitive_width(),
        });
        let width: Option<usize> = widths.sum();
        let is_narrow = width.is_some_and(|width| width * crate::BATCH_ROWS <= RESULT_BYTES);
        Self {
            rows: (!is_narrow).then_some(FIRST_ROWS),
            rest: None,
        }
    }

    /// Starts on a batch. The one before must be used up.
    pub fn refill(&mut self, batch: RecordBatch) {
        self.rest = Some(batch);
    }

    pub fn take(&mut self) -> Option<RecordBatch> {
        let batch = self.rest.take()?;
        let Some(rows) = self.rows.filter(|&rows| rows < batch.num_rows()) else {
            return Some(batch);
        };
        self.rest = Some(batch.slice(rows, batch.num_rows() - rows));
        Some(batch.slice(0, rows))
    }

    /// Learns from what the last portion came to.
    pub fn gave(&mut self, columns: &[ArrayRef], rows: usize) {
        if self.rows.is_some() && rows > 0 {
            let bytes: usize = columns.iter().map(|column| value_bytes(column)).sum();
            let wanted = RESULT_BYTES.max(columns.len() * LEAST_COLUMN_BYTES);
            self.rows = Some((wanted / (bytes / rows).max(1)).max(1));
        }
    }
}
