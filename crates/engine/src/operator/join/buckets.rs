//! Joins two sides of which neither fits in memory.
//!
//! Both are split by the hash of their keys and joined bucket by bucket, each time holding the
//! smaller side. So a hot key costs nothing unless both sides have it. Then one side is cut into
//! pieces that fit, and the other is read once for each.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::execution::TaskContext;
use futures::{StreamExt, stream};
use keyfold_operators::Block;
use keyfold_operators::sort::Spread;
use keyfold_types::Result;
use parking_lot::Mutex;

use super::held::Holding;
use super::{Join, Joining, SMALL_BUILD_BYTES};
use crate::operator::replay::replay;
use crate::operator::{Batches, Node, Plan, Shuffle, partition_count, shuffle};
use crate::plan::column;
use crate::resources::memory_of;

/// More buckets make blocks too short.
const MAX_BUCKETS: usize = 256;

/// A bucket that is still too large after this many splits is one key.
const MAX_SPLITS: u64 = 4;

/// The splits of a bucket that is as small as it can get.
const PIECE: u64 = u64::MAX;

/// Whatever the budget, so many bytes have few enough rows for an index.
const MAX_BUCKET_BYTES: usize = 64 << 30;

pub(super) struct Bucket {
    sides: [Vec<Arc<Block>>; 2],
    /// That of the join, but in the pieces of a full join.
    join_type: JoinType,
    splits: u64,
}

/// Splits both sides so that a build side that costs `cost` comes to pieces that fit.
pub(super) async fn split(
    node: &Node<Joining>,
    inputs: [Plan; 2],
    cost: usize,
    splits: u64,
    context: &Arc<TaskContext>,
) -> Result<Vec<Bucket>> {
    let join = &node.operator.join;
    let partitions = match join.sides[0].keys.is_empty() {
        true => 1,
        false => (2 * cost / allowance(node, context)?).clamp(2, MAX_BUCKETS),
    };
    let spread = match join.nulls_match {
        true => Spread::Hash { seed: splits },
        false => Spread::Matches { seed: splits },
    };
    let mut buckets: Vec<_> = (0..partitions)
        .map(|_| Bucket {
            sides: Default::default(),
            join_type: join.join_type,
            splits,
        })
        .collect();
    for (side, input) in inputs.iter().enumerate() {
        let keys = join.sides[side].keys.iter();
        let shuffle = Shuffle {
            order: Vec::new(),
            spread,
            spread_keys: keys.map(|&key| column(input, key)).collect(),
            partitions,
        };
        for (bucket, runs) in buckets.iter_mut().zip(shuffle.run(input, context).await?) {
            bucket.sides[side] = runs.into_iter().flatten().map(Arc::new).collect();
        }
    }
    Ok(buckets)
}

/// The rows of a bucket that no other partition has taken.
pub(super) async fn next(
    buckets: &Mutex<Vec<Bucket>>,
    node: &Node<Joining>,
    context: &Arc<TaskContext>,
) -> Result<Option<Batches>> {
    let allowance = allowance(node, context)?;
    let join = &node.operator.join;
    let has_keys = !join.sides[0].keys.is_empty();
    loop {
        let Some(mut bucket) = buckets.lock().pop() else {
            return Ok(None);
        };
        let [left, right] = &bucket.sides;
        let (cost, build) = (join.build_cost(left), 0).min((join.build_cost(right), 1));
        if cost <= allowance || bucket.splits == PIECE {
            let mut claim = memory_of(context)?.reservation();
            claim.resize(cost);
            let held = (std::mem::take(&mut bucket.sides[build]), claim);
            let holding = Holding::new(node, (bucket.join_type, build), held, 1, context).await?;
            let streamed = stream::iter(std::mem::take(&mut bucket.sides[1 - build]));
            return Ok(Some(holding.join(streamed.map(|it| it.read()).boxed())));
        }
        let smaller = if bucket.splits == MAX_SPLITS || !has_keys {
            bucket.pieces(join, build, allowance)
        } else {
            let [left, right] = bucket.sides;
            let inputs = [
                replay(left, node.plain_schema(0), 1),
                replay(right, node.plain_schema(1), 1),
            ];
            split(node, inputs, cost, bucket.splits + 1, context).await?
        };
        buckets.lock().extend(smaller);
    }
}

fn allowance(node: &Node<Joining>, context: &TaskContext) -> Result<usize> {
    let share = shuffle::allowance(memory_of(context)?.as_ref(), partition_count(node), context);
    Ok(share.clamp(SMALL_BUILD_BYTES, MAX_BUCKET_BYTES))
}

impl Bucket {
    /// Buckets that give the same rows, and that each have a side within `allowance`.
    ///
    /// Whether a row has a match shows only if it meets all of the other side. So the side to cut
    /// is the one whose unmatched rows count, and a full join is done once for each side.
    fn pieces(self, join: &Join, smaller: usize, allowance: usize) -> Vec<Self> {
        use JoinType::*;
        let cuts = match self.join_type {
            Inner => vec![(smaller, Inner)],
            Full => vec![(0, Left), (1, RightAnti)],
            Left | LeftSemi | LeftAnti | LeftMark => vec![(0, self.join_type)],
            Right | RightSemi | RightAnti | RightMark => vec![(1, self.join_type)],
        };
        let mut pieces: Vec<Self> = Vec::new();
        for (side, join_type) in cuts {
            let mut room = 0;
            for block in &self.sides[side] {
                let cost = join.build_cost(std::slice::from_ref(block));
                match pieces.last_mut() {
                    Some(piece) if cost <= room => piece.sides[side].push(block.clone()),
                    _ => {
                        let mut sides: [Vec<_>; 2] = Default::default();
                        sides[side] = vec![block.clone()];
                        sides[1 - side] = self.sides[1 - side].clone();
                        room = allowance;
                        pieces.push(Self {
                            sides,
                            join_type,
                            splits: PIECE,
                        });
                    }
                }
                room = room.saturating_sub(cost);
            }
        }
        pieces
    }
}
