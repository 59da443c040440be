//! An executor's side: runs one task of a stage, on one thread and within its share of the memory.

use std::fmt;
use std::io::Cursor;
use std::sync::Arc;

use arrow::array::{LargeBinaryArray, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchemaRef, Statistics};
use datafusion::datasource::provider_as_source;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_insight::{Describe, Figures, Recording, Role, Step};
use keyfold_meter::Figure;
use keyfold_operators::{batch_of, tighten_batch};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use serde_bytes::ByteBuf;

use super::cut::scan_of;
use super::digest::digest;
use super::fragment::{Ending, Fragment, Share};
use super::job::{Fetch, Part, Sink};
use super::wire::decode;
use crate::config::Limits;
use crate::engine::Engine;
use crate::files::{self, FileScan};
use crate::operator::{Batches, Node, Operator, Plan, Series, partition_count, range, read};
use crate::plan::{Need, Planner};
use crate::profile::{described, metered, record};
use crate::resources::Resources;

/// What an executor uses without a claim beyond what a server does: Ballista's code and threads,
/// and for each thread the buffers of the parts that are being fetched and served.
const NETWORK_BYTES: usize = 40 << 20;
const NETWORK_THREAD_BYTES: usize = 32 << 20;

/// One partition of a [`super::Stage`].
pub struct Task {
    pub fragment: Arc<[u8]>,
    pub number: usize,
    pub shares: Vec<u8>,
    /// What it reads of each of the stage's inputs, in order.
    pub inputs: Vec<Vec<Part>>,
}

/// In the context of a task, whose plan has one partition.
struct Number(usize);

/// The number that a job sees for `partition` of a plan, on one machine or on many.
pub(crate) fn partition_number(context: &TaskContext, partition: usize) -> usize {
    let number = context.session_config().get_extension::<Number>();
    partition + number.map_or(0, |number| number.0)
}

impl Task {
    /// Gives the figures of its [`super::Report`]. Call it on [`Engine::runtime`], for as many
    /// tasks at once as the engine has threads. Dropping the future stops the work.
    pub async fn run(
        self,
        engine: &Arc<Engine>,
        fetch: &dyn Fetch,
        sink: &mut dyn Sink,
    ) -> Result<ByteBuf> {
        let fragment: Fragment = decode(&self.fragment)?;
        let resources = self.resources(engine, &fragment)?;
        let mut shares = decode::<Vec<Share>>(&self.shares)?.into_iter();
        let plan = fragment.plan.unpack(&resources.context, |schema| {
            let share = shares.next();
            let share = share.ok_or_else(|| Error::internal("A task lacks an input."))?;
            self.leaf(share, schema, fetch)
        })?;
        let plan = Planner::new(&resources).node(&plan, Need::Layout).await?;
        let (plan, recording) = (metered(plan), Recording::detached());
        let (name, detail) = fragment.ending.describe();
        let meter = record(Some(&recording), &plan, name, detail.into());
        let ending = self.end(
            plan,
            (fragment.ending, fragment.tasks),
            &resources.context,
            sink,
        );
        let ended = meter.clone().carry(ending).await;
        engine.trim_when_idle();
        meter.add(Figure::ShuffledBytes, sink.flush(ended?)?);
        let mut steps = recording.steps();
        steps.iter_mut().for_each(as_one_task);
        Ok(serde_json::to_vec(&steps).map_err(Error::internal)?.into())
    }

    fn resources(&self, engine: &Engine, fragment: &Fragment) -> Result<Arc<Resources>> {
        let whole = &engine.resources;
        let allowed = fragment
            .memory
            .map_or(whole.limits, |asked| whole.limits.lowered(asked));
        let limits = Limits {
            threads: 1,
            batch_rows: fragment.batch_rows,
            ..allowed
        };
        let (budget, threads) = (whole.limits.budget(), whole.limits.threads);
        let network = NETWORK_BYTES + threads * NETWORK_THREAD_BYTES;
        let budget = budget.saturating_sub(network).max(budget / 3);
        let memory = whole.memory.share(budget.min(allowed.budget()) / threads);
        Resources::with_extension(limits, memory, Number(self.number))
    }

    fn leaf(&self, share: Share, schema: DFSchemaRef, fetch: &dyn Fetch) -> Result<LogicalPlan> {
        // An operator may give nulls where the logical plan expects none, as an outer join does.
        let fields = schema.fields().iter();
        let fields = fields.map(|field| field.as_ref().clone().with_nullable(true));
        let arrow_schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let role = match share {
            Share::Input(_) => Role::Remote,
            _ => Role::Source,
        };
        let received = |batches: Batches, rows| {
            let batches = Mutex::new(Some(batches));
            let plan = Received { batches, role }.into_plan(Vec::new(), arrow_schema.clone(), 1);
            (plan, rows)
        };
        let rows_of = |parts: &[Part]| parts.iter().map(|part| part.rows).sum();
        let (plan, rows) = match share {
            Share::Nothing => received(stream::empty().boxed(), 0),
            Share::Files(scan) => {
                let scan = FileScan::decode(&scan)?;
                let rows = scan.estimated_rows();
                (Arc::new(scan) as Plan, rows)
            }
            Share::Range { start, step, rows } => {
                let series = Series { start, step, rows };
                (range(series, schema.inner().clone(), 1), rows as usize)
            }
            Share::Rows(bytes) => {
                let batches = StreamReader::try_new(Cursor::new(bytes), None)?;
                let batches = batches.collect::<Result<Vec<_>, _>>()?;
                let rows = batches.iter().map(RecordBatch::num_rows).sum();
                received(stream::iter(batches).map(Ok).boxed(), rows)
            }
            Share::Kept { parts, columns } => {
                let rows = rows_of(&parts);
                received(fetch.fetch(parts, columns), rows)
            }
            Share::Input(input) => {
                let parts = &self.inputs[input];
                received(fetch.fetch(parts.clone(), None), rows_of(parts))
            }
        };
        Ok(planned(plan, rows, schema))
    }

    /// Gives the digest of the rows, if they are to last.
    async fn end(
        &self,
        plan: Plan,
        (ending, tasks): (Ending, usize),
        context: &Arc<TaskContext>,
        sink: &mut dyn Sink,
    ) -> Result<u64> {
        let partitions = partition_count(plan.as_ref());
        let routes = (0..partitions).map(|next| match ending {
            Ending::Move { first, count } => (next, first + self.number * count / tasks),
            Ending::Deal => (
                (next + partitions - self.number % partitions) % partitions,
                next,
            ),
            Ending::Keep => (next, 0),
            Ending::Spread => (next, next),
            Ending::Write(_) => (next, self.number),
        });
        let routes: Vec<_> = routes.collect();
        let mut sum = 0_u64;
        match ending {
            Ending::Write(None) => files::write_parts(plan, context.clone(), None).await?,
            Ending::Write(Some(ticket)) => {
                let receipt = files::write_attempt(plan, routes, context.clone(), &ticket).await?;
                let receipt = Arc::new(LargeBinaryArray::from_iter_values([receipt]));
                sink.write(0, &RecordBatch::try_from_iter([("receipt", receipt as _)])?)?;
            }
            _ => {
                for (source, target) in routes {
                    let mut batches = read(&plan, source, context);
                    while let Some(batch) = batches.try_next().await? {
                        let batch = tighten_batch(&batch)?;
                        if matches!(ending, Ending::Keep) {
                            sum = sum.wrapping_add(digest(&batch)?);
                        }
                        sink.write(target, &batch)?;
                    }
                }
            }
        }
        Ok(sum)
    }
}

/// Adds up the figures of a step's partitions, which here all ran on one thread. Else a stage would
/// report as many as there are pairs of tasks on the two sides of its exchange.
fn as_one_task(step: &mut Step) {
    let add = |a: Figures<u64>, b: Figures<u64>| Figures {
        rows_in: a.rows_in + b.rows_in,
        bytes_in: a.bytes_in + b.bytes_in,
        rows_out: a.rows_out + b.rows_out,
        bytes_out: a.bytes_out + b.bytes_out,
        nanoseconds: a.nanoseconds + b.nanoseconds,
        peak_state: a.peak_state.max(b.peak_state),
        spilled_bytes: a.spilled_bytes + b.spilled_bytes,
        shuffled_bytes: a.shuffled_bytes + b.shuffled_bytes,
        stored_bytes: a.stored_bytes + b.stored_bytes,
    };
    let mut all = step.tasks.drain(..).fold(Figures::default(), add);
    // What an operator passes between its own phases never leaves the task.
    if step.role != Role::Sink {
        all.shuffled_bytes = 0;
    }
    (step.tasks, step.partitions) = (vec![all], 1);
}

/// A scan that the planner turns into `plan`, of about `rows` rows.
pub(super) fn planned(plan: Plan, rows: usize, schema: DFSchemaRef) -> LogicalPlan {
    scan_of(provider_as_source(Arc::new(Planned { plan, rows })), schema)
}

/// A leaf that is already planned, as a table.
#[derive(Debug)]
struct Planned {
    plan: Plan,
    rows: usize,
}

#[async_trait]
impl TableProvider for Planned {
    fn schema(&self) -> SchemaRef {
        self.plan.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(self.rows)))
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Plan> {
        Ok(self.plan.clone())
    }
}

/// Rows that come from another process.
struct Received {
    batches: Mutex<Option<Batches>>,
    role: Role,
}

impl Operator for Received {
    const NAME: &'static str = "Receive";

    fn describe(node: &Node<Self>) -> Option<(Role, Describe)> {
        Some((
            node.operator.role,
            described(Self::NAME, node.operator.to_string()),
        ))
    }

    fn execute(node: Node<Self>, _: usize, _: Arc<TaskContext>) -> Result<Batches> {
        let batches = node.operator.batches.lock().take();
        let batches = batches.ok_or_else(|| Error::internal("An input was read twice."))?;
        let schema = node.schema();
        let renamed = move |batch: Result<RecordBatch>| {
            let (_, columns, rows) = batch?.into_parts();
            batch_of(&schema, columns, rows)
        };
        Ok(batches.map(renamed).boxed())
    }
}

impl fmt::Display for Received {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.role {
            Role::Remote => "the rows of an earlier stage",
            _ => "rows that were cached or sent by the job",
        })
    }
}
