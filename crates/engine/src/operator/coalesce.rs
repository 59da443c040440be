//! Puts together the short batches that a selective filter or join leaves, since whatever comes
//! next pays for each batch.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Schema};
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_operators::{BATCH_ROWS, tighten_batch, weight};
use keyfold_types::Result;

use super::Batches;

/// A batch with either is long enough.
const ROWS: usize = BATCH_ROWS / 8;
const BYTES: u64 = 1 << 20;

/// The same rows in the same order. Coded columns are left alone, as their dictionaries differ.
pub(crate) fn coalesced(input: Batches, schema: &Schema) -> Batches {
    let mut types = schema.fields().iter().map(|field| field.data_type());
    if types.any(|data_type| matches!(data_type, DataType::Dictionary(..))) {
        return input;
    }
    stream::try_unfold(input.fuse(), |mut input| async move {
        let (mut short, mut rows, mut bytes) = (Vec::<RecordBatch>::new(), 0, 0);
        while rows < ROWS && bytes < BYTES {
            // What waits must not keep alive the pages that its text was read from.
            if let Some(last) = short.last_mut() {
                *last = tighten_batch(last)?;
            }
            let Some(batch) = input.try_next().await? else {
                break;
            };
            (rows, bytes) = (rows + batch.num_rows(), bytes + weight(&batch));
            short.push(batch);
        }
        let batch = match &short[..] {
            [first, _, ..] => Some(concat_batches(first.schema_ref(), &short)?),
            _ => short.pop(),
        };
        Result::Ok(batch.map(|batch| (batch, input)))
    })
    .boxed()
}
