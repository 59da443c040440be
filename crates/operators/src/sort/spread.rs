//! Decides which partition each row goes to.

use std::hash::BuildHasher;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Float64Type, Int32Type};
use arrow::row::{RowConverter, SortField};
use foldhash::quality::FixedState;
use keyfold_types::Result;

#[derive(Clone, Copy, Debug)]
pub enum Spread {
    /// Rows stay in the partition that they came from.
    Stay,
    /// Each partition has a range of the first `keys` sort keys, chosen once the rows are sorted.
    Range { keys: usize },
    /// Rows take turns.
    RoundRobin,
    /// Equal keys share a partition. Another seed splits a partition again.
    Hash { seed: u64 },
    /// As `Hash`, but rows with a null key, which match nothing, take turns.
    Matches { seed: u64 },
    /// The one key is a double from 0 to 1, which picks a partition in proportion.
    Fraction,
    /// The one key is a 32-bit integer that names the partition, modulo their number. A null
    /// names the first.
    Id,
}

impl Spread {
    /// The partition that gets all the rows of `source`, if one does.
    pub(super) fn sole_target(self, source: usize, partitions: usize) -> Option<usize> {
        match self {
            _ if partitions == 1 => Some(0),
            Self::Range { .. } => Some(0),
            Self::Stay => Some(source),
            _ => None,
        }
    }

    /// The partition of each of `rows` rows, which follow `seen` others from partition `source`.
    pub(crate) fn route(
        self,
        keys: &[ArrayRef],
        rows: usize,
        (seen, source): (usize, usize),
        partitions: usize,
    ) -> Result<Vec<u32>> {
        Ok(match self {
            Self::Range { .. } => vec![0; rows],
            Self::Stay => vec![source as u32; rows],
            Self::RoundRobin => (0..rows)
                .map(|row| ((source + seen + row) % partitions) as u32)
                .collect(),
            Self::Hash { seed } => {
                let fields = keys
                    .iter()
                    .map(|key| SortField::new(key.data_type().clone()));
                let keys = RowConverter::new(fields.collect())?.convert_columns(keys)?;
                let hasher = FixedState::with_seed(seed);
                let scale = |hash: u64| ((u128::from(hash) * partitions as u128) >> 64) as u32;
                keys.iter()
                    .map(|key| scale(hasher.hash_one(key.data())))
                    .collect()
            }
            Self::Matches { seed } => {
                let mut targets =
                    Self::Hash { seed }.route(keys, rows, (seen, source), partitions)?;
                for nulls in keys.iter().filter_map(|key| key.logical_nulls()) {
                    for row in (!nulls.inner()).set_indices() {
                        targets[row] = ((seen + row) % partitions) as u32;
                    }
                }
                targets
            }
            Self::Id => {
                let ids = keys[0].as_primitive::<Int32Type>().iter();
                let wrap = |id: i32| i64::from(id).rem_euclid(partitions as i64) as u32;
                ids.map(|id| id.map_or(0, wrap)).collect()
            }
            Self::Fraction => {
                let fractions = keys[0].as_primitive::<Float64Type>().values().iter();
                let scale = |fraction: &f64| (fraction * partitions as f64).ceil() as usize;
                fractions
                    .map(|fraction| scale(fraction).clamp(1, partitions) as u32 - 1)
                    .collect()
            }
        })
    }
}
