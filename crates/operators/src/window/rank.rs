//! The functions that depend only on where a row stands in its partition.

use std::iter::zip;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, UInt64Array};
use keyfold_types::Result;

use super::Evaluator;
use super::marks::Walk;
use super::segment::Segment;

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
        let rows = self.walk.take(block.num_rows());
        let Walk {
            partitions, peers, ..
        } = &mut self.walk;
        let starts = partitions.starts(rows.clone());
        let since = |positions: Vec<usize>| zip(positions, &starts).map(|(at, start)| at - start);
        Ok(match self.ranking {
            Ranking::RowNumber => counts(zip(rows, &starts).map(|(row, start)| row - start + 1)),
            Ranking::Rank => counts(since(peers.starts(rows)).map(|before| before + 1)),
            Ranking::DenseRank => {
                let places = zip(peers.starts(rows.clone()), zip(rows, &starts));
                counts(places.map(|(first_peer, (row, &start))| {
                    self.dense_rank *= usize::from(row != start);
                    self.dense_rank += usize::from(row == first_peer);
                    self.dense_rank
                }))
            }
            Ranking::Ntile(tiles) => {
                let places = zip(since(rows.clone().collect()), since(partitions.ends(rows)));
                counts(places.map(|(row, rows)| tile(row, rows, tiles)))
            }
            Ranking::PercentRank => {
                let others = since(partitions.ends(rows.clone())).map(|rows| (rows - 1).max(1));
                shares(zip(since(peers.starts(rows)), others))
            }
            Ranking::CumeDist => {
                let sizes = since(partitions.ends(rows.clone()));
                shares(zip(since(peers.ends(rows)), sizes))
            }
        })
    }
}

fn counts(counts: impl Iterator<Item = usize>) -> ArrayRef {
    let counts = Vec::from_iter(counts.map(|count| count as u64));
    Arc::new(UInt64Array::from(counts))
}

fn shares(fractions: impl Iterator<Item = (usize, usize)>) -> ArrayRef {
    let shares = Vec::from_iter(fractions.map(|(part, whole)| part as f64 / whole as f64));
    Arc::new(Float64Array::from(shares))
}

/// When the rows do not divide evenly, the first tiles have one more.
fn tile(row: usize, rows: usize, tiles: usize) -> usize {
    let (size, larger) = (rows / tiles, rows % tiles);
    match row.checked_sub(larger * (size + 1)) {
        None => row / (size + 1) + 1,
        Some(beyond) => larger + beyond / size + 1,
    }
}
