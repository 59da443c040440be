//! Makes batches: from columns, from a formula, and from the rows of other batches.

use std::ops::Range;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use keyfold_types::Result;

/// How many rows an operator emits at once: enough to amortise a call, few enough to stay in L2.
pub const BATCH_ROWS: usize = 8192;

/// A batch that keeps its row count even if it has no columns.
pub fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}

/// The terms at `positions` of the sequence `start, start + step, …`. Each must fit 64 bits.
pub fn sequence(start: i64, step: i64, positions: Range<u64>) -> Int64Array {
    // The product may wrap although the term does not.
    let term = |position: u64| start.wrapping_add(step.wrapping_mul(position.cast_signed()));
    positions.map(term).collect::<Vec<_>>().into()
}

/// The first row of each of `batches`, then the second of each, and so on. They are equally long.
pub fn weave(batches: Vec<RecordBatch>) -> impl Iterator<Item = Result<RecordBatch>> {
    let count = batches.len();
    let rows = batches.first().map_or(0, RecordBatch::num_rows) * count;
    (0..rows).step_by(BATCH_ROWS).map(move |first| {
        let picks = (first..rows.min(first + BATCH_ROWS)).map(|row| (row % count, row / count));
        pick(&batches, &picks.collect::<Vec<_>>())
    })
}

/// The rows that `picks` names, each as a batch and a row in it.
pub fn pick(batches: &[RecordBatch], picks: &[(usize, usize)]) -> Result<RecordBatch> {
    let schema = batches[0].schema_ref();
    let columns = (0..schema.fields().len()).map(|index| {
        let arrays: Vec<_> = batches
            .iter()
            .map(|batch| batch.column(index).as_ref())
            .collect();
        arrow::compute::interleave(&arrays, picks)
    });
    batch_of(schema, columns.collect::<Result<_, _>>()?, picks.len())
}

/// For each element of some lists, the list that it is in.
pub fn owners(offsets: &arrow::buffer::OffsetBuffer<i32>) -> arrow::array::UInt32Array {
    // Marking where lists start and adding up needs no branch on their lengths.
    let first = offsets[0];
    let elements = (offsets[offsets.len() - 1] - first) as usize;
    let mut owners = vec![0u32; elements + 1];
    for &start in &offsets[1..] {
        owners[(start - first) as usize] += 1;
    }
    owners.truncate(elements);
    let mut list = 0;
    for owner in &mut owners {
        list += *owner;
        *owner = list;
    }
    owners.into()
}
