//! Runs resolved plans, each in its turn. Dropping a future or a stream stops its work.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_insight::Recording;
use keyfold_meter::Task;
use keyfold_types::{Result, without_secrets};

use crate::cluster::{Driver, Wishes};
use crate::engine::Engine;
use crate::files::{self, WriteRequest};
use crate::operator::{Batches, Plan, gather, read};
use crate::plan::{Need, Planner};
use crate::profile::{note_needless_repartitions, record};
use crate::resources::Resources;
use crate::source::Cached;

pub(crate) struct Query {
    pub(crate) engine: Arc<Engine>,
    pub(crate) resources: Arc<Resources>,
    /// Set if the engine has a cluster.
    pub(crate) wishes: Option<Wishes>,
    pub(crate) recording: Option<Arc<Recording>>,
}

impl Query {
    /// On a cluster a query takes no turn, since it only waits here.
    fn driver(&self) -> Option<Driver> {
        let (cluster, wishes) = (self.engine.cluster.get()?.clone(), self.wishes?);
        let (resources, recording) = (self.resources.clone(), self.recording.clone());
        Some(Driver::new(cluster, resources, wishes, recording))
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
        let turn = self.engine.turn().await?;
        let plan = gather(self.planner().plan(plan, Need::Order).await?, 1);
        drop(turn);
        // The text of `show` is made while its plan is resolved, by the query that matters.
        let recording = self.recording.as_deref();
        let recording = recording.filter(|recording| recording.is_empty() || !is_ready_made(&plan));
        let task = record(recording, &plan, sink, String::new());
        let batches = read(&plan, 0, &self.resources.context);
        let next = |(engine, task, mut batches): (Arc<Engine>, Task, Batches)| async move {
            let turn = engine.turn().await?;
            let batch = task.clone().carry(batches.try_next()).await?;
            drop(turn);
            Ok(batch.map(|batch| (batch, (engine, task, batches))))
        };
        Ok(stream::try_unfold((self.engine, task, batches), next).boxed())
    }

    pub(crate) async fn collect(self, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        self.stream(plan).await?.try_collect().await
    }

    pub(crate) async fn write(self, plan: LogicalPlan, request: WriteRequest) -> Result<()> {
        self.review(&plan);
        if let Some(driver) = self.driver() {
            return driver.write(plan, request).await;
        }
        let _turn = self.engine.turn().await?;
        let plan = self.planner().plan(plan, Need::Layout).await?;
        let task = record(self.recording.as_deref(), &plan, "Write", target(&request));
        let context = self.resources.context.clone();
        task.carry(files::write(plan, context, request)).await
    }

    pub(crate) async fn fill(self, cached: &Cached) -> Result<()> {
        if let Some(driver) = self.driver() {
            return driver.cache(cached).await.map(drop);
        }
        let _turn = self.engine.turn().await?;
        cached.table(&self.planner()).await.map(drop)
    }

    /// Tells the profile what only the job's own plan shows.
    fn review(&self, plan: &LogicalPlan) {
        if let Some(recording) = &self.recording {
            note_needless_repartitions(recording, plan);
        }
    }

    fn planner(&self) -> Planner<'_> {
        Planner::new(&self.resources).recorded(self.recording.as_deref())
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
