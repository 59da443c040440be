//! Runs resolved plans, each in its turn. Dropping a future or a stream stops its work.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_insight::Recording;
use keyfold_operators::weight;
use keyfold_types::{Error, Result, without_secrets};

use crate::cluster::{Driver, Wishes};
use crate::engine::Engine;
use crate::files::{self, WriteRequest};
use crate::operator::{Batches, Plan, gather, read};
use crate::plan::{Need, Planner};
use crate::plan_room::PlanClaim;
use crate::profile::{note_needless_repartitions, record};
use crate::resources::Resources;
use crate::source::Cached;
use crate::turns::{Admission, Ticket};

/// A trial holds its rows until it has them all.
const TRIAL_RESULT_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub(crate) struct Query {
    pub(crate) engine: Arc<Engine>,
    pub(crate) resources: Arc<Resources>,
    /// Set if the engine has a cluster.
    pub(crate) wishes: Option<Wishes>,
    pub(crate) recording: Option<Arc<Recording>>,
    pub(crate) claim: PlanClaim,
}

impl Query {
    /// On a cluster a query takes no turn, since it only waits here.
    pub(crate) fn driver(&self) -> Option<Driver> {
        let (cluster, wishes) = (self.engine.cluster.get()?.clone(), self.wishes.clone()?);
        let (resources, recording) = (self.resources.clone(), self.recording.clone());
        let claim = self.claim.clone();
        Some(Driver::new(cluster, resources, wishes, recording, claim))
    }

    pub(crate) async fn stream(self, plan: LogicalPlan) -> Result<Batches> {
        self.stream_to(plan, "Collect").await
    }

    /// `sink` is what the profile calls the reader of the rows.
    pub(crate) async fn stream_to(self, plan: LogicalPlan, sink: &'static str) -> Result<Batches> {
        self.review(&plan);
        if self.wishes.is_some()
            && Driver::has_work(&plan)
            && let Some(driver) = self.driver()
        {
            return driver.stream(plan, sink).await;
        }
        // After a trial, a large plan would be made again without its claim.
        let ticket = self.enter(&plan, !self.claim.is_making());
        let mut admission = ticket.admission().await;
        if admission.is_trial() {
            let trial = self.clone().trial(plan.clone(), sink);
            if let Some(batches) = admission.try_out(trial).await? {
                return Ok(stream::iter(batches).map(Ok).boxed());
            }
            admission = ticket.admission().await;
        }
        let engine = self.engine.clone();
        let batches = admission.run(self.begin(plan, sink)).await?;
        let next = |(engine, admission, mut batches): (Arc<Engine>, Admission, Batches)| async {
            engine.trim_when_idle();
            let next = async { Ok(batches.try_next().await?.map(|batch| (batch, batches))) };
            let next = admission.run(next).await?;
            Ok(next.map(|(batch, batches)| (batch, (engine, admission, batches))))
        };
        Ok(stream::try_unfold((engine, admission, batches), next).boxed())
    }

    async fn begin(self, plan: LogicalPlan, sink: &'static str) -> Result<Batches> {
        let planner = self.planner();
        let plan = gather(planner.plan_query(plan, Need::Order).await?, 1);
        let claim = planner.into_claim();
        // The text of `show` is made while its plan is resolved, by the query that matters.
        let recording = self.recording.as_deref();
        let recording = recording.filter(|recording| recording.is_empty() || !is_ready_made(&plan));
        let task = record(recording, &plan, sink, String::new());
        let mut batches = read(&plan, 0, &self.resources.context);
        let batches = stream::poll_fn(move |context| {
            let _held = &claim;
            task.run(|| batches.poll_next_unpin(context))
        });
        Ok(batches.boxed())
    }

    /// The whole result, if it is small. A trial that ends without one leaves no mark on the
    /// profile.
    async fn trial(
        mut self,
        plan: LogicalPlan,
        sink: &'static str,
    ) -> Result<Option<Vec<RecordBatch>>> {
        let own = Recording::detached();
        let recording = self.recording.replace(own.clone());
        let (mut batches, mut result, mut bytes) = (self.begin(plan, sink).await?, Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            bytes += weight(&batch);
            if bytes > TRIAL_RESULT_BYTES {
                return Ok(None);
            }
            result.push(batch);
        }
        if let Some(recording) = recording {
            recording.absorb("trial", &[], own.steps());
        }
        Ok(Some(result))
    }

    pub(crate) async fn collect(self, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        self.stream(plan).await?.try_collect().await
    }

    pub(crate) async fn write(self, plan: LogicalPlan, request: WriteRequest) -> Result<()> {
        self.review(&plan);
        if let Some(driver) = self.driver() {
            return driver.write(plan, request).await;
        }
        let admission = self.enter(&plan, false).admission().await;
        let work = async move {
            let planner = self.planner();
            let plan = planner.plan_query(plan, Need::Layout).await?;
            let _claim = planner.into_claim();
            let task = record(self.recording.as_deref(), &plan, "Write", target(&request));
            let context = self.resources.context.clone();
            let recording = self.recording.as_deref();
            task.carry(files::write(plan, context, request, recording))
                .await
        };
        admission.run(work).await
    }

    pub(crate) async fn fill(self, cached: &Arc<Cached>) -> Result<()> {
        if let Some(driver) = self.driver() {
            return driver.cache(cached).await.map(drop);
        }
        let admission = self.enter(&cached.origin, false).admission().await;
        let cached = cached.clone();
        let work = async move { cached.table(&self.planner()).await.map(drop) };
        admission.run(work).await
    }

    fn enter(&self, plan: &LogicalPlan, only_reads: bool) -> Arc<Ticket> {
        self.engine.trim_when_idle();
        let (limit, recording) = (self.resources.limits.memory, self.recording.clone());
        let (turns, is_large) = (&self.engine.turns, self.claim.is_large());
        turns.enter(plan, only_reads, is_large, limit, recording)
    }

    /// Tells the profile what only the job's own plan shows.
    fn review(&self, plan: &LogicalPlan) {
        if let Some(recording) = &self.recording {
            note_needless_repartitions(recording, plan);
        }
    }

    fn planner(&self) -> Planner<'_> {
        Planner::new(&self.resources).of_request(self.recording.as_deref(), self.claim.clone())
    }
}

/// The error of a query that was cancelled.
pub fn interrupted() -> Error {
    Error::execution("OPERATION_CANCELED", "The operation was interrupted.")
        .with_hint("Run it again if you still want it. A write has left its target as it was.")
}

/// Call it before a change that cannot be taken back. The query then runs to its end, however it is
/// interrupted, so that its client hears what really happened.
pub(crate) fn begin_commit(recording: Option<&Recording>) -> Result<()> {
    match recording.is_none_or(Recording::begin_commit) {
        true => Ok(()),
        false => Err(interrupted()),
    }
}

/// Whether `plan` only hands over rows that it has.
fn is_ready_made(plan: &Plan) -> bool {
    match (plan.name(), &plan.children()[..]) {
        ("Project", [input]) => is_ready_made(input),
        (name, _) => matches!(
            name,
            "LocalTableScan" | "PlaceholderRowExec" | "DataSourceExec"
        ),
    }
}

fn target(request: &WriteRequest) -> String {
    let path = without_secrets(request.path.as_deref().unwrap_or_default());
    format!("{} {path}", request.format).trim_end().to_owned()
}
