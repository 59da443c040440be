//! Divides rows among ranges of their keys, so that each range can be sorted or merged by itself.
//! Equal keys always share a range.

use arrow::array::{ArrayRef, BinaryArray, Int32Array, UInt32Array};
use arrow::compute::{SortOptions, take_arrays};
use arrow::row::{RowConverter, SortField};
use keyfold_fold::{copy_rows, joined};
use keyfold_types::Result;

use super::mark::{Mark, comparable, keys_of};
use super::order::order_of;
use super::{Run, SortKey};
use crate::footprint::tighten;
use crate::{Block, Spool};

/// Enough to make ranges equal to within a few hundredths.
const SAMPLES_OF_EACH_RANGE: usize = 256;

/// The samples are held outside the budget, so long keys get fewer.
const SAMPLE_BYTES: usize = 8 << 20;

/// For each row, bytes that compare as its keys do in a sort.
pub fn sortable_bytes(keys: &[ArrayRef], order: &[SortOptions]) -> Result<BinaryArray> {
    let rows = converter(keys, order.iter().copied())?.convert_columns(keys)?;
    Ok(rows.try_into_binary()?)
}

pub(super) fn converter(
    keys: &[ArrayRef],
    order: impl Iterator<Item = SortOptions>,
) -> Result<RowConverter> {
    let fields = std::iter::zip(keys, order)
        .map(|(key, options)| SortField::new_with_options(key.data_type().clone(), options));
    Ok(RowConverter::new(fields.collect())?)
}

/// For each key, how many of the ascending `bounds` lie before it.
pub fn ranges_of(keys: &BinaryArray, bounds: &[&[u8]]) -> Int32Array {
    let range = |key: &[u8]| bounds.partition_point(|bound| *bound < key) as i32;
    Int32Array::from_iter_values(keys.iter().flatten().map(range))
}

/// Cuts sorted `runs` into `count` ranges of about equal size, by `order`, which may be just their
/// first keys. The runs must have rows. The blocks that a cut goes through are kept anew in
/// `spool`.
pub fn divide(
    mut runs: Vec<Run>,
    order: &[SortKey],
    count: usize,
    spool: &Spool,
) -> Result<Vec<Vec<Run>>> {
    let sample = sorted_sample(&runs, order, count * SAMPLES_OF_EACH_RANGE)?;
    let (size, mut ranges) = (sample[0].len(), Vec::new());
    for range in (1..count).rev() {
        let wanted = range * size / count;
        let mark = Mark::new(&sample, order, wanted);
        let ties = mark.place(&sample, 0..size, false)?..mark.place(&sample, 0..size, true)?;
        let after_ties = ties.end - wanted < wanted - ties.start;
        let cut = |run| split_off(run, order, (&mark, after_ties), spool);
        ranges.push(runs.iter_mut().map(cut).collect::<Result<Vec<_>>>()?);
    }
    ranges.push(runs);
    ranges.reverse();
    for runs in &mut ranges {
        runs.retain(|run| !run.is_empty());
    }
    Ok(ranges)
}

/// The keys of about `size` rows, evenly drawn.
fn sorted_sample(runs: &[Run], order: &[SortKey], size: usize) -> Result<Vec<ArrayRef>> {
    let blocks = || runs.iter().flatten();
    let rows: usize = blocks().map(Block::rows).sum();
    let row_bytes = blocks().map(Block::bytes).sum::<usize>() / rows;
    let step = rows / size.min(SAMPLE_BYTES / row_bytes.max(1)).clamp(1, rows);
    // The golden ratio keeps the draws out of time with the lengths of the runs.
    let jitter = |draw: usize| ((draw as f64 * 0.618_033_988_75).fract() * step as f64) as usize;
    let mut draws = (0..rows / step).map(|d| d * step + jitter(d)).peekable();

    let (mut pieces, mut start) = (vec![Vec::new(); order.len()], 0);
    for block in blocks() {
        let within = std::iter::from_fn(|| draws.next_if(|&row| row < start + block.rows()));
        let within = UInt32Array::from(Vec::from_iter(within.map(|row| (row - start) as u32)));
        start += block.rows();
        if !within.is_empty() {
            for (pieces, key) in pieces.iter_mut().zip(block.keys(order)?) {
                pieces.push(tighten(&copy_rows(&key, &within)?)?);
            }
        }
    }
    let keys = pieces.iter().map(|pieces| joined(pieces));
    let keys = keys.collect::<Result<Vec<_>>>()?;
    let options = order.iter().map(|key| key.options);
    let sorted = keys.iter().cloned().zip(options).collect();
    let sorted = order_of(sorted, keys[0].len(), usize::MAX)?;
    Ok(take_arrays(&keys, &sorted, None)?)
}

/// Takes the rows after `mark` off the end of `run`.
fn split_off(
    run: &mut Run,
    order: &[SortKey],
    (mark, after_ties): (&Mark, bool),
    spool: &Spool,
) -> Result<Run> {
    // The blocks before `low` begin before the mark.
    let (mut low, mut high) = (0, run.len());
    while low < high {
        let middle = low.midpoint(high);
        match mark.place(&run[middle].keys(order)?, 0..1, after_ties)? {
            0 => high = middle,
            _ => low = middle + 1,
        }
    }
    let mut later = run.split_off(low);
    if let Some(last) = run.last_mut() {
        let (batch, rows) = (last.read()?, last.rows());
        let place = mark.place(&keys_of(&batch, order)?, 0..rows, after_ties)?;
        if place < rows {
            *last = spool.keep(&batch.slice(0, place))?;
            later.insert(0, spool.keep(&batch.slice(place, rows - place))?);
        }
    }
    Ok(later)
}

impl Block {
    pub(super) fn keys(&self, order: &[SortKey]) -> Result<Vec<ArrayRef>> {
        let column = |key: &SortKey| comparable(&self.column(key.column)?);
        order.iter().map(column).collect()
    }
}
