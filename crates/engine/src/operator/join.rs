//! A join that fits the budget, whatever the size of its inputs.
//!
//! One side, the build side, is read first. If it fits, DataFusion's in-memory join streams the
//! other side past it. If not, both sides are split by the hash of their keys and joined bucket by
//! bucket, each time building the smaller side. So a hot key costs nothing unless both sides have it.
//! Then one side is cut into pieces that fit, and the other is read once for each.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{JoinType, NullEquality, ScalarValue};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use keyfold_operators::sort::Spread;
use keyfold_operators::{Block, Spool};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::leaves::replay;
use super::shuffle::allowance;
use super::{
    Batches, Node, Operator, Plan, Shuffle, deferred, for_each_partition, partition_count, project,
    read,
};
use crate::resources::memory_of;

/// A slot in the hash table at its emptiest, and a link in its chain.
const TABLE_BYTES_PER_ROW: usize = 44;

/// A build side of this size fits any budget.
const SMALL_BUILD_BYTES: usize = 2 << 20;

/// More buckets make blocks too short.
const MAX_BUCKETS: usize = 256;

/// A bucket that is still too large after this many splits is one key.
const MAX_SPLITS: u64 = 4;

/// The splits of a bucket that is as small as it can get.
const PIECE: u64 = u64::MAX;

pub(crate) struct Join {
    /// The left keys and the right keys.
    pub(crate) keys: [Vec<PhysicalExprRef>; 2],
    pub(crate) filter: Option<JoinFilter>,
    pub(crate) join_type: JoinType,
    pub(crate) null_equality: NullEquality,
    /// The side to read first: 0 for left, 1 for right.
    pub(crate) build: usize,
}

impl Join {
    pub(crate) fn plan(self, inputs: [Plan; 2]) -> Plan {
        let (schema, _) =
            build_join_schema(&inputs[0].schema(), &inputs[1].schema(), &self.join_type);
        let partitions = partition_count(inputs[1 - self.build].as_ref());
        Joining {
            join: self,
            work: OnceCell::new(),
        }
        .into_plan(inputs.into(), Arc::new(schema), partitions)
    }

    /// DataFusion's join, which holds the one partition of `inputs[build]` in memory.
    fn in_memory(
        &self,
        [left, right]: [Plan; 2],
        join_type: JoinType,
        build: usize,
    ) -> Result<Plan> {
        let filter = self.filter.clone();
        if self.keys[0].is_empty() {
            let join = NestedLoopJoinExec::try_new(left, right, filter, &join_type, None)?;
            return Ok(if build == 0 {
                Arc::new(join)
            } else {
                join.swap_inputs()?
            });
        }
        let on = self.keys[0]
            .iter()
            .cloned()
            .zip(self.keys[1].iter().cloned())
            .collect();
        let mode = PartitionMode::CollectLeft;
        let join = HashJoinExec::try_new(
            left,
            right,
            on,
            filter,
            &join_type,
            None,
            mode,
            self.null_equality,
            false,
        )?;
        Ok(if build == 0 {
            Arc::new(join)
        } else {
            join.swap_inputs(mode)?
        })
    }

    /// Splits both sides so that a build side that costs `cost` comes to pieces within `allowance`.
    async fn split(
        &self,
        inputs: [Plan; 2],
        (cost, allowance): (usize, usize),
        splits: u64,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<Bucket>> {
        let partitions = if self.keys[0].is_empty() {
            1
        } else {
            (2 * cost / allowance).clamp(2, MAX_BUCKETS)
        };
        let spread = match self.null_equality {
            NullEquality::NullEqualsNothing => Spread::Matches { seed: splits },
            NullEquality::NullEqualsNull => Spread::Hash { seed: splits },
        };
        let mut buckets: Vec<_> = (0..partitions)
            .map(|_| Bucket {
                sides: Default::default(),
                join_type: self.join_type,
                splits,
            })
            .collect();
        for (side, input) in inputs.iter().enumerate() {
            let shuffle = Shuffle {
                order: Vec::new(),
                spread,
                spread_keys: self.keys[side].clone(),
                partitions,
            };
            for (bucket, runs) in buckets.iter_mut().zip(shuffle.run(input, context).await?) {
                bucket.sides[side] = runs.into_iter().flatten().map(Arc::new).collect();
            }
        }
        Ok(buckets)
    }
}

struct Joining {
    join: Join,
    work: OnceCell<Result<Work>>,
}

enum Work {
    /// A reference for each partition to take, so that the table goes when the last is done.
    Whole(Mutex<Vec<Plan>>),
    Buckets(Mutex<Vec<Bucket>>),
}

struct Bucket {
    sides: [Vec<Arc<Block>>; 2],
    /// That of the join, but in the pieces of a full join.
    join_type: JoinType,
    splits: u64,
}

impl Bucket {
    /// Buckets that give the same rows, and that each have a side within `allowance`.
    ///
    /// Whether a row has a match shows only if it meets all of the other side. So the side to cut
    /// is the one whose unmatched rows count, and a full join is done once for each side.
    fn pieces(self, smaller: usize, allowance: usize) -> Vec<Self> {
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
                let cost = build_cost(std::slice::from_ref(block));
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

/// The memory that it takes to build on `blocks`. DataFusion copies them into one batch.
fn build_cost(blocks: &[Arc<Block>]) -> usize {
    blocks
        .iter()
        .map(|block| 2 * block.bytes() + TABLE_BYTES_PER_ROW * block.rows())
        .sum()
}

impl Operator for Joining {
    const NAME: &'static str = "Join";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        Ok(deferred(async move {
            let work = node
                .operator
                .work
                .get_or_init(|| prepare(&node, &context))
                .await;
            if let Work::Whole(plans) = work.as_ref().map_err(Clone::clone)? {
                let plan = plans
                    .lock()
                    .pop()
                    .ok_or_else(|| Error::internal("A join ran twice."))?;
                return Ok(read(&plan, partition, &context));
            }
            let buckets = stream::try_unfold((node, context), |(node, context)| async move {
                let batches = next_bucket(&node, &context).await?;
                Ok::<_, Error>(batches.map(|batches| (batches, (node, context))))
            });
            Ok(buckets.try_flatten().boxed())
        }))
    }
}

async fn prepare(node: &Node<Joining>, context: &Arc<TaskContext>) -> Result<Work> {
    let (join, memory) = (&node.operator.join, memory_of(context)?);
    let build = &node.inputs[join.build];
    let spool = Arc::new(Spool::new(memory.share(memory.limit() / 4)));
    let blocks = for_each_partition(build, context, |_, batches| {
        let spool = spool.clone();
        batches
            .map(move |batch| spool.keep(&batch?))
            .try_collect::<Vec<_>>()
    });
    let blocks: Vec<_> = blocks.await?.into_iter().flatten().map(Arc::new).collect();

    let cost = build_cost(&blocks);
    let held: usize = blocks.iter().map(|block| block.bytes()).sum();
    let fits = cost <= SMALL_BUILD_BYTES
        || (cost <= memory.limit() / 2 && memory.reservation().try_resize(cost - held));
    let mut inputs = [node.inputs[0].clone(), node.inputs[1].clone()];
    let readers = if fits {
        1
    } else {
        context.session_config().target_partitions()
    };
    inputs[join.build] = replay(blocks, build.schema(), readers);
    Ok(if fits {
        Work::Whole(Mutex::new(vec![
            join.in_memory(
                inputs,
                join.join_type,
                join.build
            )?;
            partition_count(node)
        ]))
    } else {
        let sizes = (cost, bucket_allowance(node, context)?);
        Work::Buckets(Mutex::new(join.split(inputs, sizes, 1, context).await?))
    })
}

/// The rows of a bucket that no other partition has taken.
async fn next_bucket(node: &Node<Joining>, context: &Arc<TaskContext>) -> Result<Option<Batches>> {
    let Some(Ok(Work::Buckets(buckets))) = node.operator.work.get() else {
        return Ok(None);
    };
    let (join, allowance) = (&node.operator.join, bucket_allowance(node, context)?);
    loop {
        let Some(bucket) = buckets.lock().pop() else {
            return Ok(None);
        };
        let [left, right] = &bucket.sides;
        let (cost, build) = (build_cost(left), 0).min((build_cost(right), 1));
        let (join_type, splits) = (bucket.join_type, bucket.splits);
        let fits = cost <= allowance || splits == PIECE;
        if !fits && (splits == MAX_SPLITS || join.keys[0].is_empty()) {
            buckets.lock().extend(bucket.pieces(build, allowance));
            continue;
        }
        let [left, right] = bucket.sides;
        let inputs = [
            replay(left, node.inputs[0].schema(), 1),
            replay(right, node.inputs[1].schema(), 1),
        ];
        if fits {
            let mut joined = join.in_memory(inputs, join_type, build)?;
            if join_type != join.join_type {
                joined = padded(joined, &node.schema())?;
            }
            return Ok(Some(read(&joined, 0, context)));
        }
        let smaller = join.split(inputs, (cost, allowance), splits + 1, context);
        let smaller = smaller.await?;
        buckets.lock().extend(smaller);
    }
}

/// The rows of `input` as the last columns of `schema`, with nulls before them.
fn padded(input: Plan, schema: &Schema) -> Result<Plan> {
    let missing = schema.fields().len() - input.schema().fields().len();
    let mut columns = Vec::new();
    for (index, field) in schema.fields().iter().enumerate() {
        let column: PhysicalExprRef = match index.checked_sub(missing) {
            Some(index) => Arc::new(Column::new(field.name(), index)),
            None => Arc::new(Literal::new(ScalarValue::try_from(field.data_type())?)),
        };
        columns.push((column, field.name().clone()));
    }
    let (schema, rows) = (Arc::new(schema.clone()), project(input, columns)?);
    Ok(super::union(vec![rows], schema, false))
}

fn bucket_allowance(node: &Node<Joining>, context: &TaskContext) -> Result<usize> {
    Ok(
        allowance(memory_of(context)?.as_ref(), partition_count(node), context)
            .max(SMALL_BUILD_BYTES),
    )
}

impl fmt::Display for Joining {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Join {
            keys: [left, right],
            filter,
            join_type,
            build,
            ..
        } = &self.join;
        let on = left
            .iter()
            .zip(right)
            .map(|(left, right)| format!("{left} = {right}"));
        write!(
            f,
            "{join_type}, on=[{}], build={}",
            on.format(", "),
            ["left", "right"][*build]
        )?;
        filter
            .iter()
            .try_for_each(|filter| write!(f, ", filter={}", filter.expression()))
    }
}
