//! The keys of one row, as a place in an order that other rows are compared with.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch, Scalar, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::compute::kernels::cmp;
use keyfold_types::{Result, normalize};

use super::SortKey;
use crate::footprint::tighten;

/// One value for each key.
pub(super) struct Mark(Vec<(ArrayRef, SortOptions)>);

/// The keys in a form in which Arrow compares them as a sort does.
pub(super) fn keys_of(batch: &RecordBatch, order: &[SortKey]) -> Result<Vec<ArrayRef>> {
    let column = |key: &SortKey| comparable(batch.column(key.column));
    order.iter().map(column).collect()
}

/// A column of floats with one NaN and no −0.0. Any other as it is.
pub(crate) fn comparable(column: &ArrayRef) -> Result<ArrayRef> {
    match column.data_type().is_floating() {
        true => normalize(column),
        false => Ok(column.clone()),
    }
}

impl Mark {
    pub fn new(keys: &[ArrayRef], order: &[SortKey], row: usize) -> Self {
        let value = |(column, key): (&ArrayRef, &SortKey)| (column.slice(row, 1), key.options);
        Self(keys.iter().zip(order).map(value).collect())
    }

    /// One that does not keep the other rows alive.
    pub fn detached(keys: &[ArrayRef], order: &[SortKey], row: usize) -> Result<Self> {
        let values = keys.iter().map(|column| tighten(&column.slice(row, 1)));
        Ok(Self::new(&values.collect::<Result<Vec<_>>>()?, order, 0))
    }

    /// Where the mark falls among some sorted `rows`: after its equals if `after_ties`.
    pub fn place(&self, keys: &[ArrayRef], rows: Range<usize>, after_ties: bool) -> Result<usize> {
        let comparators = keys.iter().zip(&self.0);
        let comparators = comparators
            .map(|(column, (value, options))| make_comparator(column, value, *options))
            .collect::<Result<Vec<_>, _>>()?;
        let precedes = |row: usize| {
            let mut outcomes = comparators.iter().map(|compare| compare(row, 0));
            let outcome = outcomes.find(|outcome| outcome.is_ne());
            outcome.map_or(after_ties, Ordering::is_lt)
        };
        let (mut low, mut high) = (rows.start, rows.end);
        // Of runs that do not overlap, most have no row before a mark.
        let mut middle = low;
        while low < high {
            match precedes(middle) {
                true => low = middle + 1,
                false => high = middle,
            }
            middle = low.midpoint(high);
        }
        Ok(low)
    }

    /// Which of some rows in any order come strictly before the mark.
    pub fn preceded_by(&self, keys: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        let (mut before, mut tied) = (BooleanBuffer::new_unset(rows), BooleanBuffer::new_set(rows));
        for (column, (value, options)) in keys.iter().zip(&self.0) {
            tied &= &!&beside(column, value, *options, Ordering::Greater)?;
            if tied.count_set_bits() == 0 {
                break;
            }
            let less = &tied & &beside(column, value, *options, Ordering::Less)?;
            before |= &less;
            tied ^= &less;
        }
        Ok(before)
    }
}

/// The rows of `column` that sort on one `side` of `value`.
fn beside(
    column: &ArrayRef,
    value: &ArrayRef,
    options: SortOptions,
    side: Ordering,
) -> Result<BooleanBuffer> {
    let rows = column.len();
    if column.data_type().is_nested() {
        let compare = make_comparator(column, value, options)?;
        return Ok(BooleanBuffer::collect_bool(rows, |row| {
            compare(row, 0) == side
        }));
    }
    let is_null_side = options.nulls_first == side.is_lt();
    let nulls = column.logical_nulls();
    if value.logical_null_count() > 0 {
        return Ok(match nulls {
            _ if is_null_side => BooleanBuffer::new_unset(rows),
            Some(nulls) => nulls.into_inner(),
            None => BooleanBuffer::new_set(rows),
        });
    }
    let compare = match side.is_lt() != options.descending {
        true => cmp::lt,
        false => cmp::gt,
    };
    let (values, _) = compare(column, &Scalar::new(value))?.into_parts();
    Ok(match nulls {
        Some(nulls) if is_null_side => &values | &!nulls.inner(),
        Some(nulls) => &values & nulls.inner(),
        None => values,
    })
}
