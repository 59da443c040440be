//! A join that fits the budget, whatever the size of its inputs.
//!
//! One side, the build side, is read first. If it fits it is [held](held), and the other side
//! streams past it, in its own order and partitions. If not, the sides are joined in [buckets].
//!
//! Both sides are read in the form in which they are stored, and a fold or join above gets the
//! result in that form too. Text of the held side then comes coded by its row.

mod buckets;
mod held;
mod whales;

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::JoinType;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use keyfold_fold::{Column, Domain, Index};
use keyfold_operators::Spool;
use keyfold_operators::join::Comparison;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::replay::replay;
use super::{
    Batches, Node, Operator, Plan, coalesced, deferred, for_each_partition, partition_count, read,
    step_aside,
};
use crate::compact::{CompactScan, compacted, plainly};
use crate::resources::memory_of;
use buckets::Bucket;
use held::Holding;

/// A build side of this size fits any budget.
const SMALL_BUILD_BYTES: usize = 2 << 20;

/// One input, and the columns that the join reads, which are computed from it.
pub(crate) struct Side {
    pub(crate) input: Plan,
    pub(crate) columns: Vec<PhysicalExprRef>,
    /// Positions in `columns`.
    pub(crate) keys: Vec<usize>,
}

/// Where a column of a join comes from.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// 0 for left or 1 for right, and a position in that side's columns.
    Side(usize, usize),
    /// Whether the row has a match.
    Mark,
}

/// An expression over columns from `places`.
pub(crate) struct Formula {
    pub(crate) expression: PhysicalExprRef,
    pub(crate) places: Vec<Place>,
    pub(crate) schema: SchemaRef,
}

/// A comparison that the conditions imply, of an operand on the build side with one on the other.
pub(crate) struct Bound {
    pub(crate) operands: [Formula; 2],
    pub(crate) comparison: Comparison,
}

pub(crate) struct Join {
    /// The left and the right.
    pub(crate) sides: [Side; 2],
    /// What else two rows with equal keys need to match. Each sees only the pairs that those
    /// before it let through.
    pub(crate) conditions: Vec<Formula>,
    /// Sets of up to two. A match is within all the bounds of some set.
    pub(crate) bounds: Vec<Vec<Bound>>,
    pub(crate) join_type: JoinType,
    pub(crate) nulls_match: bool,
    /// The side to read first: 0 for left, 1 for right.
    pub(crate) build: usize,
    /// Whether that is expected to be short, and the other much longer.
    pub(crate) is_lookup: bool,
    pub(crate) result: Vec<Place>,
    pub(crate) schema: SchemaRef,
}

impl Join {
    pub(crate) fn plan(mut self) -> Result<Plan> {
        let result = self.schema.clone();
        let detour = (0..2).find_map(|side| self.leave_whales(side));
        let read = |side: &Side| compacted(side.input.clone(), side.columns.clone(), false);
        let ((left, of_left), (right, of_right)) = (read(&self.sides[0])?, read(&self.sides[1])?);
        let (schema, join) = (self.schema.clone(), Arc::new(self));
        let plan = Joining::plan(join, [left, right], [of_left, of_right], schema);
        Ok(match detour {
            Some(detour) => detour.end(plan, result),
            None => plan,
        })
    }
}

pub(crate) struct Joining {
    join: Arc<Join>,
    /// What each input gives.
    columns: [Vec<Column>; 2],
    work: OnceCell<Result<Work>>,
}

enum Work {
    /// A reference for each partition to take, so that the rows go when the last is done.
    Whole(Mutex<Vec<Arc<Holding>>>),
    Buckets(Mutex<Vec<Bucket>>),
}

impl Joining {
    fn plan(
        join: Arc<Join>,
        inputs: [Plan; 2],
        columns: [Vec<Column>; 2],
        schema: SchemaRef,
    ) -> Plan {
        let partitions = partition_count(inputs[1 - join.build].as_ref());
        let work = OnceCell::new();
        Self {
            join,
            columns,
            work,
        }
        .into_plan(inputs.into(), schema, partitions)
    }
}

impl Operator for Joining {
    const NAME: &'static str = "Join";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let schema = node.schema();
        let batches = deferred(async move {
            let Self { join, work, .. } = node.operator.as_ref();
            let work = work.get_or_init(|| prepare(&node, &context)).await;
            step_aside().await;
            if let Work::Whole(holdings) = work.as_ref().map_err(Clone::clone)? {
                let holding = holdings.lock().pop();
                let holding = holding.ok_or_else(|| Error::internal("A join ran twice."))?;
                let streamed = read(&node.inputs[1 - join.build], partition, &context);
                return Ok(holding.join(streamed));
            }
            let buckets = stream::try_unfold((node, context), |(node, context)| async move {
                let Some(Ok(Work::Buckets(buckets))) = node.operator.work.get() else {
                    return Ok(None);
                };
                let batches = buckets::next(buckets, &node, &context).await?;
                Ok::<_, Error>(batches.map(|batches| (batches, (node, context))))
            });
            Ok(buckets.try_flatten().boxed())
        });
        Ok(coalesced(batches, &schema))
    }
}

impl Node<Joining> {
    /// The columns of a side in their own types, which is how they are set aside.
    fn plain_schema(&self, side: usize) -> SchemaRef {
        let (schema, columns) = (self.inputs[side].schema(), &self.operator.columns[side]);
        let fields = schema.fields().iter().zip(columns);
        let plain = fields.map(|(field, it)| Field::new(field.name(), it.data_type.clone(), true));
        Arc::new(Schema::new(plain.collect_vec()))
    }

    fn plain_input(&self, side: usize) -> Plan {
        plainly(self.inputs[side].clone(), self.plain_schema(side))
    }
}

async fn prepare(node: &Node<Joining>, context: &Arc<TaskContext>) -> Result<Work> {
    let (join, memory) = (&node.operator.join, memory_of(context)?);
    let spool = Arc::new(Spool::new(memory.share(memory.limit() / 4)));
    let mut inputs = [node.plain_input(0), node.plain_input(1)];
    let blocks = for_each_partition(&inputs[join.build], context, |_, batches| {
        let spool = spool.clone();
        batches
            .map(move |batch| spool.keep(&batch?))
            .try_collect::<Vec<_>>()
    });
    let blocks: Vec<_> = blocks.await?.into_iter().flatten().map(Arc::new).collect();

    let (cost, mut claim) = (join.build_cost(&blocks), memory.reservation());
    let rows: usize = blocks.iter().map(|block| block.rows()).sum();
    let bytes: usize = blocks.iter().map(|block| block.bytes()).sum();
    let may_fit = cost <= memory.limit() / 2 && rows <= Index::MAX_ROWS;
    if cost <= SMALL_BUILD_BYTES || may_fit && claim.try_resize(cost - bytes) {
        let (how, readers) = ((join.join_type, join.build), partition_count(node));
        let holding = Holding::new(node, how, (blocks, claim), readers, context).await?;
        return Ok(Work::Whole(Mutex::new(vec![holding; readers])));
    }
    let threads = context.session_config().target_partitions();
    inputs[join.build] = replay(blocks, node.plain_schema(join.build), threads);
    let buckets = buckets::split(node, inputs, cost, 1, context).await?;
    Ok(Work::Buckets(Mutex::new(buckets)))
}

impl CompactScan for Node<Joining> {
    fn compact(&self, any_order: bool) -> Result<Plan> {
        let Joining { join, columns, .. } = self.operator.as_ref();
        let (mut inputs, mut columns) = ([0, 1].map(|at| self.inputs[at].clone()), columns.clone());
        let streamed = 1 - join.build;
        if any_order {
            let side = &join.sides[streamed];
            (inputs[streamed], columns[streamed]) =
                compacted(side.input.clone(), side.columns.clone(), true)?;
        }
        let compact = |(field, place): (&Arc<Field>, &Place)| {
            let own = field.data_type();
            let coded = || DataType::Dictionary(DataType::UInt32.into(), own.clone().into());
            let form = match *place {
                Place::Side(side, at) if side == streamed => match &columns[side][at].stored {
                    DataType::Dictionary(..) => coded(),
                    stored => stored.clone(),
                },
                Place::Side(side, at) if own == &DataType::Utf8View => {
                    let arrives_coded = columns[side][at].stored != *own;
                    if join.is_lookup || arrives_coded {
                        coded()
                    } else {
                        own.clone()
                    }
                }
                _ => own.clone(),
            };
            field.as_ref().clone().with_data_type(form)
        };
        let fields = join.schema.fields().iter().zip(&join.result).map(compact);
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        Ok(Joining::plan(join.clone(), inputs, columns, schema))
    }

    /// A side's own dictionary is not promised, since rows that were set aside come without it.
    fn domain(&self, column: usize) -> Domain {
        let Joining { join, columns, .. } = self.operator.as_ref();
        let Place::Side(side, at) = join.result[column] else {
            return Domain::Unknown;
        };
        match columns[side][at].domain {
            Domain::Range(least, greatest) => Domain::Range(least, greatest),
            _ => Domain::Unknown,
        }
    }
}

impl fmt::Display for Joining {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Join {
            sides: [left, right],
            conditions,
            join_type,
            build,
            ..
        } = self.join.as_ref();
        let keys = left.keys.iter().zip(&right.keys);
        let on = keys.map(|(&a, &b)| format!("{} = {}", left.columns[a], right.columns[b]));
        let build = ["left", "right"][*build];
        write!(f, "{join_type}, on=[{}], build={build}", on.format(", "))?;
        conditions
            .iter()
            .try_for_each(|condition| write!(f, ", filter={}", condition.expression))
    }
}
