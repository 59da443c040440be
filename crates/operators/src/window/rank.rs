//! The functions that depend only on where a row stands in its partition.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use keyfold_types::Result;

use super::Evaluator;
use super::segment::{Segment, Walk};

#[derive(Clone, Copy, Debug)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    /// The number of tiles, at least one.
    Ntile(usize),
}

pub(super) struct Ranks {
    ranking: Ranking,
    walk: Walk,
    dense_rank: usize,
}

impl Ranks {
    pub(super) fn new(segment: &Arc<Segment>, ranking: Ranking) -> Self {
        Self {
            ranking,
            walk: Walk::new(segment),
            dense_rank: 0,
        }
    }
}

impl Evaluator for Ranks {
    fn next(&mut self, block: &RecordBatch) -> Result<ArrayRef> {
        let (walk, rows) = (&mut self.walk, block.num_rows());
        Ok(match self.ranking {
            Ranking::RowNumber => counts(walk, rows, |row, at| row - at.partition.start + 1),
            Ranking::Rank => counts(walk, rows, |_, at| at.peers.start - at.partition.start + 1),
            Ranking::DenseRank => counts(walk, rows, |row, at| {
                if row == at.partition.start {
                    self.dense_rank = 0;
                }
                self.dense_rank += usize::from(row == at.peers.start);
                self.dense_rank
            }),
            Ranking::Ntile(tiles) => counts(walk, rows, |row, at| {
                tile(row - at.partition.start, at.partition.len(), tiles)
            }),
            Ranking::PercentRank => shares(walk, rows, |at| {
                (
                    at.peers.start - at.partition.start,
                    (at.partition.len() - 1).max(1),
                )
            }),
            Ranking::CumeDist => shares(walk, rows, |at| {
                (at.peers.end - at.partition.start, at.partition.len())
            }),
        })
    }
}

fn counts(walk: &mut Walk, rows: usize, mut count: impl FnMut(usize, &Walk) -> usize) -> ArrayRef {
    let values = (0..rows).map(|_| count(walk.step(), walk) as i64);
    Arc::new(Int64Array::from_iter_values(values))
}

fn shares(walk: &mut Walk, rows: usize, share: impl Fn(&Walk) -> (usize, usize)) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values((0..rows).map(|_| {
        walk.step();
        let (part, whole) = share(walk);
        part as f64 / whole as f64
    })))
}

/// When the rows do not divide evenly, the first tiles have one more.
fn tile(row: usize, rows: usize, tiles: usize) -> usize {
    let (size, larger) = (rows / tiles, rows % tiles);
    match row.checked_sub(larger * (size + 1)) {
        None => row / (size + 1) + 1,
        Some(beyond) => larger + beyond / size + 1,
    }
}
