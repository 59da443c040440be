//! The operator that runs a group-by, or a top N per key, on the `fold` crate.
//!
//! It takes in the projections and filters on both sides of it. Those below run in its scanning
//! loop, on columns that are still compact. Those above can so work on a whale's list without
//! having it whole, and so can the `explode` or the file writer that follows them, also
//! beyond a sort.

mod consumer;
mod describe;
mod detour;
mod feeding;
mod long;
mod output;
mod piecewise;
mod reorder;
mod whale;

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use keyfold_fold::{Finisher, Measure, Query};
use keyfold_insight::{Describe, Role};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;

pub(crate) use consumer::Consumer;
pub(crate) use detour::{Detour, Piece, ends_detour, past_whales, with_number};
pub(crate) use output::{Shape, TopColumn};

use crate::compact::{Pipeline, Stage};
use crate::operator::{Batches, Node, Operator, Plan, partition_count, step_aside};
use crate::profile::in_place_of;
use output::Output;

/// What to fold. Keys and measures refer to `columns`, which are computed from the input.
pub(crate) struct Request {
    pub columns: Vec<PhysicalExprRef>,
    pub keys: Vec<usize>,
    pub measures: Vec<Measure>,
    pub shape: Shape,
    pub schema: SchemaRef,
    pub threads: usize,
    /// Whether the result is the same in whatever order the input comes.
    pub any_order: bool,
    /// That any this many groups will do.
    pub enough_groups: Option<usize>,
}

pub(crate) fn fold(input: Plan, request: Request) -> Result<Plan> {
    let (input, columns) = computed_early(input, request.columns)?;
    let (source, pipeline, columns) = Pipeline::below(input, columns, request.any_order)?;
    let partitions = if request.keys.is_empty() {
        1
    } else {
        request.threads
    };
    let fold = Fold {
        pipeline: Arc::new(pipeline),
        query: Arc::new(Query {
            columns,
            keys: request.keys,
            measures: request.measures,
            enough_groups: request.enough_groups,
        }),
        threads: request.threads,
        output: Output::new(request.shape, request.schema.clone()),
        finishers: OnceLock::new(),
    };
    Ok(fold.into_plan(vec![source], request.schema, partitions))
}

/// Leaves `columns` to `input` if that may have whales, so that `max(size(list))` holds no list.
fn computed_early(
    input: Plan,
    columns: Vec<PhysicalExprRef>,
) -> Result<(Plan, Vec<PhysicalExprRef>)> {
    let (below, mut fields, mut results) = (input.schema(), Vec::new(), Vec::new());
    for (index, column) in columns.iter().enumerate() {
        let name = index.to_string();
        fields.push(Field::new(&name, column.data_type(&below)?, true));
        results.push(Arc::new(Column::new(&name, index)) as PhysicalExprRef);
    }
    let (stage, schema) = (Stage::Project(columns.clone()), Schema::new(fields));
    Ok(match followed_by(&input, stage, schema.into()) {
        Some(fused) => (fused, results),
        None => (input, columns),
    })
}

/// `plan` followed by `stage` in one operator, if that may give whales.
pub(crate) fn followed_by(plan: &Plan, stage: Stage, schema: SchemaRef) -> Option<Plan> {
    with_output(plan, |output| output.push(stage, schema))
}

/// `plan` with any whales' lists going to `consumer` in pieces.
pub(crate) fn feeding_whales_to(plan: Plan, consumer: Consumer) -> Plan {
    with_output(&plan, |output| output.consumer = consumer).unwrap_or(plan)
}

fn with_output(plan: &Plan, change: impl FnOnce(&mut Output)) -> Option<Plan> {
    if let Some(node) = plan.downcast_ref() {
        return Some(detour::with_output(node, change));
    }
    let node = plan.downcast_ref::<Node<Fold>>()?;
    let Fold {
        pipeline,
        query,
        threads,
        output,
        ..
    } = node.operator.as_ref();
    if output.is_top() || !query.measures.iter().any(|m| m.aggregate.streams_whales()) {
        return None;
    }
    let mut output = output.clone();
    change(&mut output);
    let schema = output.schema();
    let fold = Fold {
        pipeline: pipeline.clone(),
        query: query.clone(),
        threads: *threads,
        output,
        finishers: OnceLock::new(),
    };
    let changed = fold.into_plan(node.inputs.clone(), schema, partition_count(node));
    Some(in_place_of(plan, changed))
}

type Finishers = Arc<Mutex<Vec<Finisher>>>;

struct Fold {
    pipeline: Arc<Pipeline>,
    query: Arc<Query>,
    threads: usize,
    output: Output,
    /// The reading of the whole input, which every partition waits for.
    finishers: OnceLock<Shared<BoxFuture<'static, Result<Finishers>>>>,
}

impl Operator for Fold {
    const NAME: &'static str = "Fold";

    fn describe(node: &Node<Self>) -> Option<(Role, Describe)> {
        let Self {
            pipeline,
            query,
            output,
            ..
        } = node.operator.as_ref();
        let describe = describe::describe(pipeline.clone(), query, output.groups_schema());
        Some((Role::Blocking, describe))
    }

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let fold = node.operator.as_ref();
        let partitions = partition_count(&node);
        let finishers = fold.finishers.get_or_init(|| {
            let (input, pipeline, query) = (
                node.inputs[0].clone(),
                fold.pipeline.clone(),
                fold.query.clone(),
            );
            let share = move |mut finishers: Vec<Finisher>| {
                finishers.truncate(partitions);
                Arc::new(Mutex::new(finishers))
            };
            feeding::feed(input, pipeline, query, fold.threads, context)
                .map_ok(share)
                .boxed()
                .shared()
        });
        let (finishers, output) = (finishers.clone(), fold.output.clone());
        let batches = async move {
            let finisher = finishers.await?.lock().pop();
            step_aside().await;
            let finisher = finisher.ok_or_else(|| Error::internal("A partition ran twice."))?;
            Ok(stream::iter(output.batches(finisher, partition)))
        };
        Ok(batches.try_flatten_stream().boxed())
    }
}

impl fmt::Display for Fold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (pipeline, schema) = (self.pipeline.clone(), self.output.groups_schema());
        f.write_str(&describe::describe(pipeline, &self.query, schema)().detail)
    }
}
