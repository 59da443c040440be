//! Gives each element of a row's lists a row of its own, in batches of bounded size.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use keyfold_types::{Error, Result};

use crate::{BATCH_ROWS, batch_of, owners, value_bytes};

/// A nested value that is carried along is copied into each new row, so those are fewer to a batch.
const CARRIED_BYTES: usize = 2 << 20;

/// The `lists` of a row go side by side, and the shorter ones end in nulls. If `is_outer`, a row
/// without elements gives one row of nulls.
pub fn explode(
    batch: RecordBatch,
    lists: &[usize],
    is_outer: bool,
    schema: SchemaRef,
) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
    let mut counts = vec![usize::from(is_outer); batch.num_rows()];
    for &list in lists {
        let list = batch.column(list).as_list();
        for (row, count) in counts.iter_mut().enumerate() {
            *count = elements(list, row).len().max(*count);
        }
    }
    let rows: usize = counts.iter().sum();
    if i32::try_from(rows).is_err() {
        return Err(Error::unsupported(
            "exploding over two billion elements at once",
        ));
    }
    let starts = OffsetBuffer::<i32>::from_lengths(counts.iter().copied());

    let (mut sources, mut carried) = (Vec::new(), 0);
    for (index, column) in batch.columns().iter().enumerate() {
        sources.push(if lists.contains(&index) {
            let list = column.as_list::<i32>().clone();
            let is_whole = list.offsets().lengths().eq(counts.iter().copied());
            // What stands under a null is no element.
            let hides = |row| list.is_null(row) && counts[row] > 0;
            match is_whole && !(0..list.len()).any(hides) {
                true => Source::Elements(list.values().slice(list.offsets()[0] as usize, rows)),
                false => Source::Padded(list),
            }
        } else {
            if column.data_type().is_nested() {
                carried += value_bytes(column) / column.len().max(1);
            }
            Source::Carried(column.clone())
        });
    }
    let most = (CARRIED_BYTES / carried.max(1)).clamp(1, BATCH_ROWS);
    Ok((0..rows).step_by(most).map(move |first| {
        let made = first..rows.min(first + most);
        let owners = owners_of(&starts, made.clone());
        let column = |source: &Source| match source {
            Source::Carried(column) => take(column, &owners, None),
            Source::Elements(values) => Ok(values.slice(first, made.len())),
            Source::Padded(list) => {
                let element = |(at, &row): (usize, &u32)| {
                    let position = at - starts[row as usize] as usize;
                    Some(elements(list, row as usize).nth(position)? as u32)
                };
                let picks: UInt32Array = made.clone().zip(owners.values()).map(element).collect();
                take(list.values(), &picks, None)
            }
        };
        let columns = sources.iter().map(column).collect::<Result<_, _>>()?;
        batch_of(&schema, columns, made.len())
    }))
}

enum Source {
    Carried(ArrayRef),
    /// Of a list that has one for each new row.
    Elements(ArrayRef),
    Padded(ListArray),
}

#[inline]
fn elements(list: &ListArray, row: usize) -> Range<usize> {
    match list.is_valid(row) {
        true => list.offsets()[row] as usize..list.offsets()[row + 1] as usize,
        false => 0..0,
    }
}

/// The row that each of the `made` rows comes from, given where those of each row start.
fn owners_of(starts: &[i32], made: Range<usize>) -> UInt32Array {
    let (start, end) = (made.start as i32, made.end as i32);
    let first = starts.partition_point(|&at| at <= start) - 1;
    let last = starts.partition_point(|&at| at < end);
    let within = starts[first..=last].iter().map(|&at| at.clamp(start, end));
    owners(&OffsetBuffer::new(within.collect())).unary(|row| row + first as u32)
}
