//! Finding the values at given ranks without sorting, in memory or in passes over a whale.
//!
//! Values are doubles in [`ordered_bits`]. A value of weight `w` takes up `w` ranks.

use arrow::array::ArrayRef;
use keyfold_types::{Error, ErrorKind, Result};

use crate::Whale;
use crate::column::{Number, ordered_bits};
use crate::cpu::vectorised;

/// The first column's values, and the second's as their weights if there is one.
pub(super) struct Sample {
    pub values: Vec<u64>,
    pub weights: Option<Vec<u64>>,
}

impl Sample {
    pub fn of(columns: &[ArrayRef]) -> Result<Self> {
        let (numbers, mut scratch) = (f64::column(&columns[0])?, Vec::new());
        let values = f64::read(&numbers, 0..columns[0].len(), &mut scratch);
        Ok(Self {
            values: vectorised(
                #[inline(always)]
                || {
                    let mut bits = vec![0; values.len()];
                    bits.iter_mut()
                        .zip(values)
                        .for_each(|(out, &value)| *out = ordered_bits(value));
                    bits
                },
            ),
            weights: columns.get(1).map(weights).transpose()?,
        })
    }

    fn for_each(&self, mut visit: impl FnMut(u64, u64)) {
        match &self.weights {
            Some(weights) => self
                .values
                .iter()
                .zip(weights)
                .for_each(|(&v, &w)| visit(v, w)),
            None => self.values.iter().for_each(|&value| visit(value, 1)),
        }
    }
}

fn weights(column: &ArrayRef) -> Result<Vec<u64>> {
    let (numbers, mut scratch) = (i64::column(column)?, Vec::new());
    let weight = |(row, &weight): (usize, &i64)| match column.is_null(row) {
        true => Ok(0),
        false => u64::try_from(weight).map_err(|_| {
            let message = format!("A frequency must not be negative, but one is {weight}.");
            Error::new(
                ErrorKind::IllegalArgument,
                "NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION",
                message,
            )
            .with_hint("Filter out those rows first.")
        }),
    };
    i64::read(&numbers, 0..column.len(), &mut scratch)
        .iter()
        .enumerate()
        .map(weight)
        .collect()
}

/// `total` and all of `weights`, which together must fit a `bigint`.
pub(super) fn add_weights(total: u64, weights: &[u64]) -> Result<u64> {
    let more: u128 = weights.iter().copied().map(u128::from).sum();
    let total = i64::try_from(u128::from(total) + more).map_err(|_| {
        let message = format!(
            "The frequencies of a group add up to more than {}.",
            i64::MAX
        );
        Error::new(ErrorKind::Arithmetic, "ARITHMETIC_OVERFLOW", message)
            .with_hint("Divide them all by the same number.")
    })?;
    Ok(total.cast_unsigned())
}

/// Appends the value at each of `ranks`, which must ascend. Reorders `values`.
pub(super) fn select(values: &mut [u64], ranks: &[u64], first_rank: u64, found: &mut Vec<u64>) {
    match ranks {
        [] => {}
        // The upper neighbour of an interpolation.
        &[rank] if rank == first_rank => found.extend(values.iter().min()),
        _ => {
            let (below, rest) = ranks.split_at((ranks.len() - 1) / 2);
            let (less, &mut value, greater) =
                values.select_nth_unstable((rest[0] - first_rank) as usize);
            select(less, below, first_rank, found);
            found.push(value);
            select(greater, &rest[1..], rest[0] + 1, found);
        }
    }
}

pub(super) fn select_weighted(
    values: &[u64],
    weights: &[u64],
    ranks: &[u64],
    found: &mut Vec<u64>,
) {
    let mut sorted: Vec<_> = values.iter().zip(weights).collect();
    sorted.sort_unstable();
    let (mut passed, mut ranks) = (0u64, ranks.iter().peekable());
    for (&value, &weight) in sorted {
        passed += weight;
        while ranks.next_if(|&&rank| rank < passed).is_some() {
            found.push(value);
        }
    }
}

/// All the histograms of one pass have at most this many buckets, which fit the cache.
const BUCKETS: usize = 1 << 16;

/// Settles the bits of the wanted values from the top. Each pass counts the next bits of just the
/// values that begin as a wanted one does. `ranks_for` is given the total weight.
pub(super) fn select_in_passes(
    whale: &Whale,
    ranks_for: impl FnOnce(u64) -> Vec<u64>,
) -> Result<Vec<u64>> {
    let mut ranks_for = Some(ranks_for);
    // The bits settled so far of each wanted value, and its rank among the values that share them.
    let mut wanted: Vec<(u64, u64)> = Vec::new();
    let (mut starts, mut unsettled) = (vec![0], u64::BITS);
    while unsettled > 0 && !starts.is_empty() {
        let bits = (BUCKETS / starts.len()).max(2).ilog2().min(unsettled);
        let mut counts = vec![0u64; starts.len() << bits];
        let mut weighed = 0;
        for piece in whale.pieces() {
            let sample = Sample::of(&piece?)?;
            weighed = add_weights(weighed, sample.weights.as_deref().unwrap_or_default())?;
            sample.for_each(|value, weight| {
                if let Ok(start) = starts.binary_search(&value.checked_shr(unsettled).unwrap_or(0))
                {
                    let next = (value >> (unsettled - bits)) as usize & ((1 << bits) - 1);
                    counts[start << bits | next] += weight;
                }
            });
        }
        if let Some(ranks_for) = ranks_for.take() {
            wanted = ranks_for(counts.iter().sum())
                .into_iter()
                .map(|rank| (0, rank))
                .collect();
        }
        for (start, rank) in &mut wanted {
            let histogram = &counts[starts.partition_point(|s| s < start) << bits..];
            let mut bucket = 0;
            while *rank >= histogram[bucket] {
                *rank -= histogram[bucket];
                bucket += 1;
            }
            *start = *start << bits | bucket as u64;
        }
        starts = wanted.iter().map(|&(start, _)| start).collect();
        starts.dedup();
        unsettled -= bits;
    }
    Ok(wanted.into_iter().map(|(value, _)| value).collect())
}
