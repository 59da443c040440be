//! Puts a worker's results beside the columns that stayed in the server.
//!
//! Those wait in a spool, since a function may read a whole partition before it gives a result.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::SchemaRef;
use keyfold_operators::{Block, batch_of};
use keyfold_types::Result;

/// Rows that wait for their results.
pub(super) struct Kept {
    pub block: Block,
    /// The rows that get one, if not all do.
    pub places: Option<Vec<u32>>,
}

pub(super) struct Zipper {
    waiting: Receiver<Kept>,
    /// What is left of the oldest rows.
    front: Option<(RecordBatch, Option<Vec<u32>>)>,
    results: VecDeque<RecordBatch>,
    result_schema: SchemaRef,
    schema: SchemaRef,
}

impl Zipper {
    pub fn new(result_schema: SchemaRef, schema: SchemaRef) -> (Sender<Kept>, Self) {
        let (sender, waiting) = channel();
        let zipper = Self {
            waiting,
            front: None,
            results: VecDeque::new(),
            result_schema,
            schema,
        };
        (sender, zipper)
    }

    pub fn push(&mut self, results: RecordBatch) {
        self.results.push_back(results);
    }

    /// Whether every row has had its result, and every result its row.
    pub fn is_even(&mut self) -> bool {
        self.front.is_none() && self.results.is_empty() && self.waiting.try_recv().is_err()
    }

    pub fn next(&mut self) -> Result<Option<RecordBatch>> {
        if self.front.is_none()
            && let Ok(Kept { block, places }) = self.waiting.try_recv()
        {
            self.front = Some((block.read()?, places));
        }
        let Some((kept, places)) = self.front.take() else {
            return Ok(None);
        };
        let (rows, results) = match (&places, self.results.front()) {
            (None, Some(next)) => {
                let rows = kept.num_rows().min(next.num_rows());
                if rows < kept.num_rows() {
                    self.front = Some((kept.slice(rows, kept.num_rows() - rows), None));
                }
                (rows, self.take(rows)?.columns().to_vec())
            }
            (Some(places), _) if self.has(places.len()) => {
                (kept.num_rows(), self.scatter(places, kept.num_rows())?)
            }
            _ => {
                self.front = Some((kept, places));
                return Ok(None);
            }
        };
        let columns = [kept.slice(0, rows).columns(), &results].concat();
        batch_of(&self.schema, columns, rows).map(Some)
    }

    fn has(&self, rows: usize) -> bool {
        self.results
            .iter()
            .map(RecordBatch::num_rows)
            .sum::<usize>()
            >= rows
    }

    fn take(&mut self, mut rows: usize) -> Result<RecordBatch> {
        let mut pieces = Vec::new();
        while rows > 0
            && let Some(next) = self.results.pop_front()
        {
            let taken = rows.min(next.num_rows());
            if taken < next.num_rows() {
                self.results
                    .push_front(next.slice(taken, next.num_rows() - taken));
            }
            pieces.push(next.slice(0, taken));
            rows -= taken;
        }
        match pieces.len() {
            1 => Ok(pieces.remove(0)),
            _ => Ok(concat_batches(&self.result_schema, &pieces)?),
        }
    }

    /// Columns of `rows` nulls, but for the next results at `places`.
    fn scatter(&mut self, places: &[u32], rows: usize) -> Result<Vec<ArrayRef>> {
        if places.is_empty() {
            let fields = self.result_schema.fields().iter();
            return Ok(fields
                .map(|f| new_null_array(f.data_type(), rows))
                .collect());
        }
        let mut sources = vec![None; rows];
        for (source, &place) in (0..).zip(places) {
            sources[place as usize] = Some(source);
        }
        let (sources, results) = (UInt32Array::from(sources), self.take(places.len())?);
        let columns = results.columns().iter();
        columns
            .map(|column| Ok(take(column, &sources, None)?))
            .collect()
    }
}
