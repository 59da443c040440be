//! The tables that the engine itself supplies, as leaves of a logical plan.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, TableSource};
use futures::TryStreamExt;
use keyfold_operators::table::{Table, TableWriter};
use keyfold_resolve::{Resolved, column_id};
use keyfold_types::{Error, Result, Schema};
use parking_lot::Mutex;

use crate::cluster::{FirstCut, Lasting};
use crate::operator::{Series, for_each_partition};
use crate::plan::{Need, Planner};
use crate::profile::record;
use crate::unstored::{Parts, may_be_avoided};

pub(crate) struct Source {
    schema: SchemaRef,
    pub(crate) rows: Rows,
}

pub(crate) enum Rows {
    /// Few enough to stay one partition.
    Local(Vec<RecordBatch>),
    /// With the number of partitions that the job asked for.
    Range(Series, Option<usize>),
    Stored(Arc<Table>),
    Cached(Arc<Cached>),
}

impl Rows {
    /// A scan of these rows, whose columns must have the types of `schema`.
    pub(crate) fn scan(self, schema: &Schema) -> Result<LogicalPlan> {
        // Spark's names may repeat, and DataFusion's may not.
        let fields = schema.iter().enumerate();
        let fields =
            fields.map(|(index, field)| field.to_arrow().with_name(column_id(&field.name, index)));
        let source = Source {
            schema: Arc::new(ArrowSchema::new(fields.collect::<Vec<_>>())),
            rows: self,
        };
        let name = match source.rows {
            Rows::Local(_) | Rows::Stored(_) => "local",
            Rows::Range(..) => "range",
            Rows::Cached(_) => "cache",
        };
        Ok(LogicalPlanBuilder::scan(name, Arc::new(source), None)?.build()?)
    }

    pub(crate) fn resolved(self, schema: Schema) -> Result<Resolved> {
        Ok(Resolved::new(self.scan(&schema)?, schema))
    }
}

impl Source {
    /// The same columns of other rows.
    pub(crate) fn with_rows(&self, rows: Rows) -> Self {
        let schema = self.schema.clone();
        Self { schema, rows }
    }
}

impl TableSource for Source {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// A plan whose rows are stored when they are first read.
pub(crate) struct Cached {
    pub(crate) origin: LogicalPlan,
    pub(crate) first_cut: OnceLock<FirstCut>,
    /// The rows that the origin was first expected to give. Caches may read each other many times.
    pub(crate) expected_rows: OnceLock<f64>,
    purpose: Purpose,
    in_memory: bool,
    has_failed: AtomicBool,
    pub(crate) parts: Parts,
    state: Mutex<State>,
    /// Held while filling, so that queries that come meanwhile wait instead of filling too.
    filling: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Cache,
    Checkpoint,
    Repeat,
    /// Some rows and columns of a repeat.
    Part,
}

#[derive(Clone)]
enum State {
    Empty,
    Filled(Arc<Table>),
    /// On the executors of a cluster.
    Kept(Arc<Lasting>),
    /// A view may still refer to it, and then reads the origin.
    Released,
}

impl Cached {
    pub(crate) fn new(origin: LogicalPlan, in_memory: bool) -> Arc<Self> {
        Self::empty(origin, in_memory, Purpose::Cache)
    }

    pub(crate) fn checkpoint(origin: LogicalPlan) -> Arc<Self> {
        Self::empty(origin, true, Purpose::Checkpoint)
    }

    /// For a step that one query reads several times.
    pub(crate) fn repeat(origin: LogicalPlan) -> Arc<Self> {
        Self::empty(origin, true, Purpose::Repeat)
    }

    /// For what some readers want of a repeated step.
    pub(crate) fn part(origin: LogicalPlan) -> Arc<Self> {
        Self::empty(origin, true, Purpose::Part)
    }

    /// Whether its job counts on never reading the origin again.
    pub(crate) fn is_checkpoint(&self) -> bool {
        self.purpose == Purpose::Checkpoint
    }

    pub(crate) fn is_repeat(&self) -> bool {
        matches!(self.purpose, Purpose::Repeat | Purpose::Part)
    }

    pub(crate) fn is_part(&self) -> bool {
        self.purpose == Purpose::Part
    }

    /// Whether computing the rows has met an error that a reader of fewer might not.
    pub(crate) fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    fn note(&self, error: &Error) {
        self.has_failed.store(may_be_avoided(error), Relaxed);
    }

    fn empty(origin: LogicalPlan, in_memory: bool, purpose: Purpose) -> Arc<Self> {
        Arc::new(Self {
            origin,
            first_cut: OnceLock::new(),
            expected_rows: OnceLock::new(),
            purpose,
            in_memory,
            has_failed: AtomicBool::new(false),
            parts: Parts::default(),
            state: Mutex::new(State::Empty),
            filling: Default::default(),
        })
    }

    pub(crate) fn filled(&self) -> Option<Arc<Table>> {
        match &*self.state.lock() {
            State::Filled(table) => Some(table.clone()),
            _ => None,
        }
    }

    /// How many rows it has, once they are computed.
    pub(crate) fn rows(&self) -> Option<usize> {
        match &*self.state.lock() {
            State::Filled(table) => Some(table.rows()),
            _ => self.first_cut.get().map(|first| first.rows),
        }
    }

    /// The rows, computed now if need be, or `None` once they are released.
    pub(crate) async fn table(&self, planner: &Planner<'_>) -> Result<Option<Arc<Table>>> {
        let _filling = self.filling.lock().await;
        if matches!(*self.state.lock(), State::Empty) {
            let table = self
                .compute(planner)
                .await
                .inspect_err(|it| self.note(it))?;
            let mut state = self.state.lock();
            if matches!(*state, State::Empty) {
                *state = State::Filled(Arc::new(table));
            }
        }
        Ok(self.filled())
    }

    /// As [`Self::table`], on a cluster. Once released, the rows are computed for each reader.
    pub(crate) async fn kept(
        &self,
        compute: impl Future<Output = Result<Lasting>>,
    ) -> Result<Arc<Lasting>> {
        let _filling = self.filling.lock().await;
        if let Some(kept) = self.lasting() {
            return Ok(kept);
        }
        let kept = Arc::new(compute.await.inspect_err(|it| self.note(it))?);
        let mut state = self.state.lock();
        if matches!(*state, State::Empty) {
            *state = State::Kept(kept.clone());
        }
        Ok(kept)
    }

    /// As [`Self::filled`], on a cluster.
    pub(crate) fn lasting(&self) -> Option<Arc<Lasting>> {
        match &*self.state.lock() {
            State::Kept(kept) => Some(kept.clone()),
            _ => None,
        }
    }

    pub(crate) fn release(&self) {
        *self.state.lock() = State::Released;
    }

    async fn compute(&self, planner: &Planner<'_>) -> Result<Table> {
        let plan = planner
            .plan_query(self.origin.clone(), Need::Layout)
            .await?;
        let resources = planner.resources;
        let memory = resources
            .storage
            .share(if self.in_memory { usize::MAX } else { 0 });
        let writer = Arc::new(TableWriter::new(plan.schema(), &memory));
        let partitions = for_each_partition(&plan, &resources.context, |_, mut batches| {
            let writer = writer.clone();
            async move {
                let mut partition = writer.partition();
                while let Some(batch) = batches.try_next().await? {
                    partition.push(&batch)?;
                }
                partition.finish()
            }
        });
        let task = record(planner.recording, &plan, "Cache", String::new());
        let partitions = task.clone().carry(partitions).await?;
        let writer = Arc::into_inner(writer)
            .ok_or_else(|| Error::internal("A cache is still being filled."))?;
        task.run(|| writer.finish(partitions))
    }
}
