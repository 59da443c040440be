//! The engine's own physical operators, and what lets DataFusion run them.
//!
//! A plan is executed once, and each of its partitions at most once. So an operator may keep what
//! its partitions share in itself.

mod coalesce;
mod derive;
mod expand;
mod explode;
mod fetch;
mod gather;
pub(crate) mod join;
mod local;
mod merge;
mod number_rows;
mod project;
mod python;
mod range;
mod replay;
mod shared;
mod shuffle;
mod split;
mod table_scan;
mod tail;
mod union;
mod window;

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use keyfold_insight::{Describe, Role};
use keyfold_meter::Task;
use keyfold_types::{Error, Result};
use tokio_util::task::AbortOnDropHandle;

use crate::profile::{self, described, metered};
use crate::turns::{carry, pause};

pub(crate) use coalesce::coalesced;
pub(crate) use derive::{Link, derive};
pub(crate) use expand::expand;
pub(crate) use explode::explode;
pub(crate) use fetch::fetch;
pub(crate) use gather::gather;
pub(crate) use local::local;
pub(crate) use number_rows::number_rows;
pub(crate) use project::{Project, project};
pub(crate) use python::{is_python, python};
pub(crate) use range::{Series, range};
pub(crate) use shared::{reused, shared};
pub(crate) use shuffle::Shuffle;
pub(crate) use split::split;
pub(crate) use table_scan::{StoredScan, stored_scan};
pub(crate) use tail::tail;
pub(crate) use union::union;
pub(crate) use window::window;

pub(crate) type Plan = Arc<dyn ExecutionPlan>;
pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// `Display` gives its line in `explain` and in profiles, unless it has a `describe` of its own.
pub(crate) trait Operator: fmt::Display + Send + Sync + Sized + 'static {
    const NAME: &'static str;

    /// The rows of one partition. No work may start before the stream is polled.
    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches>;

    /// Its step in a profile, or `None` if it is not worth one. Every query pays for this call, but
    /// not for the one that it gives, which must keep none of the query's rows alive.
    fn describe(node: &Node<Self>) -> Option<(Role, Describe)> {
        let role = match node.inputs.is_empty() {
            true => Role::Source,
            false => Role::Streaming,
        };
        Some((role, described(Self::NAME, node.operator.to_string())))
    }

    fn into_plan(self, inputs: Vec<Plan>, schema: SchemaRef, partitions: usize) -> Plan {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        let node = Arc::new(Node {
            operator: Arc::new(self),
            inputs: inputs.into_iter().map(metered).collect(),
            properties: Arc::new(properties),
        });
        profile::wrap(node, |node| Self::describe(node.downcast_ref()?))
    }
}

/// An operator in its place in a plan.
pub(crate) struct Node<O> {
    pub(crate) operator: Arc<O>,
    pub(crate) inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl<O: Operator> Node<O> {
    fn with_inputs(&self, inputs: Vec<Plan>) -> Self {
        Self {
            operator: self.operator.clone(),
            inputs,
            properties: self.properties.clone(),
        }
    }
}

impl<O: Operator> ExecutionPlan for Node<O> {
    fn name(&self) -> &str {
        O::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> DataFusionResult<Plan> {
        Ok(Arc::new(self.with_inputs(inputs)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let batches = O::execute(self.with_inputs(self.inputs.clone()), partition, context)?;
        // A stream that never waits would keep its thread from other queries, and from a cancel.
        // It pays after each batch: paying before, a plan deeper than the budget would never start.
        let batches = batches.then(|batch| pause().map(|()| batch));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.err_into(),
        )))
    }
}

impl<O: Operator> DisplayAs for Node<O> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", O::NAME, self.operator)
    }
}

impl<O: Operator> fmt::Debug for Node<O> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

pub(crate) fn partition_count(plan: &dyn ExecutionPlan) -> usize {
    plan.properties().partitioning.partition_count()
}

/// Whether `plan` gives the rows of its input unsorted, in other partitions.
pub(crate) fn only_repartitions(plan: &Plan) -> bool {
    let exchange = plan.downcast_ref::<Node<shuffle::Exchange>>();
    plan.is::<Node<gather::Gather>>()
        || exchange.is_some_and(|node| node.operator.shuffle.order.is_empty())
}

pub(crate) fn read(plan: &Plan, partition: usize, context: &Arc<TaskContext>) -> Batches {
    match plan.execute(partition, context.clone()) {
        Ok(batches) => batches.err_into().boxed(),
        Err(error) => stream::iter([Err(error.into())]).boxed(),
    }
}

/// Consumes every partition, each on a thread, and gives the results in partition order. The first
/// error stops the others, and so does dropping the future.
pub(crate) async fn for_each_partition<T, F>(
    plan: &Plan,
    context: &Arc<TaskContext>,
    consume: impl Fn(usize, Batches) -> F,
) -> Result<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let reader = Task::current();
    let start = |partition| {
        let task = reader.sibling(partition);
        let work = task.run(|| consume(partition, read(plan, partition, context)));
        let work = carry(task.carry(work));
        let task =
            AbortOnDropHandle::new(tokio::spawn(work.map_ok(move |result| (partition, result))));
        task.map(|outcome| outcome.map_err(Error::internal)?)
    };
    let tasks = stream::iter(0..partition_count(plan.as_ref())).map(start);
    let threads = context.session_config().target_partitions();
    let mut results: Vec<_> = tasks.buffer_unordered(threads).try_collect().await?;
    results.sort_by_key(|(partition, _)| *partition);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// The batches of a stream that takes work to begin.
fn deferred(begin: impl Future<Output = Result<Batches>> + Send + 'static) -> Batches {
    begin.try_flatten_stream().boxed()
}

pub(crate) fn evaluate(
    expressions: &[PhysicalExprRef],
    batch: &RecordBatch,
) -> Result<Vec<ArrayRef>> {
    let evaluate = |expression: &PhysicalExprRef| {
        Ok(expression.evaluate(batch)?.into_array(batch.num_rows())?)
    };
    expressions.iter().map(evaluate).collect()
}

/// Goes to the back of this thread's queue. The partition that was woken with this one waits in a
/// slot that other threads cannot take from, and would wait there while this one works. Tokio's
/// `yield_now` does not help: it sets a task aside where they cannot take it either.
pub(crate) async fn step_aside() {
    let mut has_waited = false;
    let wait_once = |context: &mut Context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    };
    std::future::poll_fn(wait_once).await;
}
