//! Makes batches: from columns, from a formula, and from the rows of other batches.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
pub use keyfold_fold::BATCH_ROWS;
use keyfold_fold::joined;
use keyfold_types::Result;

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
pub fn weave(batches: &[RecordBatch]) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    let (schema, count, length) = (batches[0].schema(), batches.len(), batches[0].num_rows());
    let column = |index: usize| {
        let pieces = Vec::from_iter(batches.iter().map(|batch| batch.column(index).clone()));
        let is_shared = pieces.iter().all(|piece| Arc::ptr_eq(piece, &pieces[0]));
        Ok((
            joined(&pieces[..if is_shared { 1 } else { count }])?,
            is_shared,
        ))
    };
    let columns = (0..schema.fields().len()).map(column);
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let step = BATCH_ROWS.div_ceil(count);
    Ok((0..length).step_by(step).map(move |first| {
        let rows = step.min(length - first) * count;
        let picks = [length, 0].map(|stride| {
            let mut picks = Vec::with_capacity(rows);
            picks.extend((0..count).map(|copy| (first + copy * stride) as u32));
            // Each doubling is one vectorised copy.
            while picks.len() < rows {
                let known = picks.len();
                picks.extend_from_within(..known.min(rows - known));
                let further = (known / count) as u32;
                picks[known..].iter_mut().for_each(|pick| *pick += further);
            }
            UInt32Array::from(picks)
        });
        let woven = |(column, is_shared): &(ArrayRef, bool)| {
            take(column, &picks[usize::from(*is_shared)], None)
        };
        batch_of(
            &schema,
            columns.iter().map(woven).collect::<Result<_, _>>()?,
            rows,
        )
    }))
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
pub fn owners(offsets: &arrow::buffer::OffsetBuffer<i32>) -> UInt32Array {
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
