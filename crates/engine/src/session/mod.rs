//! One client's state: its settings, views, caches and uploaded rows.

mod arrow_stream;
mod cache;
mod commands;
mod definitions;
mod environment;
mod listings;
mod local;
mod options;
mod pivots;
mod python;
mod repeats;
mod steady;
mod tables;
mod views;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use futures::stream::BoxStream;
use keyfold_insight::{History, Recording};
use keyfold_resolve::Resolved;
use keyfold_syntax::{ExplainMode, Plan};
use keyfold_types::{Result, Schema};
use parking_lot::Mutex;
use uuid::Uuid;

pub use cache::StorageLevel;
pub(crate) use views::Views;

use crate::cluster::{Layouts, Wishes};
use crate::engine::Engine;
use crate::overflow::Overflow;
use crate::plan_room::PlanClaim;
use crate::query::Query;
use crate::resources::Resources;
use crate::settings::Settings;
use crate::source::{Cached, Rows, Source};
use cache::Caches;
use definitions::Definitions;
use local::Uploads;
use pivots::Pivots;
use python::Python;

/// A cheap handle: its clones are the same session.
#[derive(Clone)]
pub struct Session(Arc<State>, Option<Arc<Recording>>, PlanClaim);

struct State {
    engine: Arc<Engine>,
    settings: Settings,
    /// The engine's, unless the session has lowered its memory limit.
    resources: Mutex<Arc<Resources>>,
    views: Views,
    caches: Caches,
    uploads: Uploads,
    pivots: Pivots,
    layouts: Layouts,
    python: Python,
    definitions: Definitions,
    checkpoints: Mutex<HashMap<String, Resolved>>,
}

/// The rows of a query or a command.
pub struct Output {
    pub schema: Schema,
    /// Columns match `schema` by position. Dropping the stream stops the query.
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Session {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self(
            Arc::new(State {
                resources: Mutex::new(engine.resources.clone()),
                settings: Settings::new(engine.parallelism()),
                engine,
                views: Views::default(),
                caches: Caches::default(),
                uploads: Uploads::default(),
                python: Python::new(),
                layouts: Layouts::default(),
                definitions: Definitions::default(),
                pivots: Pivots::default(),
                checkpoints: Mutex::default(),
            }),
            None,
            PlanClaim::default(),
        )
    }

    /// A session that starts with all that this one has, and then goes its own way.
    pub fn fork(&self) -> Result<Arc<Self>> {
        let state = &self.0;
        Ok(Arc::new(Self(
            Arc::new(State {
                engine: state.engine.clone(),
                settings: state.settings.copy(),
                resources: Mutex::new(state.resources.lock().clone()),
                views: state.views.copy(),
                caches: state.caches.copy(),
                uploads: state.uploads.copy(),
                python: state.python.copy()?,
                layouts: state.layouts.clone(),
                definitions: state.definitions.copy(),
                pivots: Pivots::default(),
                checkpoints: Mutex::new(state.checkpoints.lock().clone()),
            }),
            None,
            PlanClaim::default(),
        )))
    }

    /// The same session, for one request. Its plan's memory is claimed while the handle lasts.
    pub fn for_request(&self) -> Self {
        Self(self.0.clone(), None, self.0.engine.plan_room.claim())
    }

    /// As [`Self::for_request`], with the queries that it runs going into `recording`.
    pub fn recorded(&self, recording: Arc<Recording>) -> Self {
        let claim = self.0.engine.plan_room.claim();
        Self(self.0.clone(), Some(recording), claim)
    }

    /// Whether a plan of this size may have to wait for others.
    pub fn is_large_plan(&self, bytes: usize) -> bool {
        self.0.engine.plan_room.is_large(bytes)
    }

    /// Waits until this request's plan may take `bytes`.
    pub async fn claim_for_plan(&self, bytes: usize) -> Result<()> {
        self.2.grow(bytes).await
    }

    /// Asks the query that this handle records to stop. A write that is committing goes on.
    pub fn interrupt(&self) {
        if let Some(recording) = &self.1 {
            recording.cancel();
        }
    }

    /// A place for the rest of that query's result, should its reader be slow.
    pub fn overflow(&self, recording: Arc<Recording>) -> Overflow {
        Overflow::new(self.0.engine.clone(), recording)
    }

    pub fn history(&self) -> &Arc<History> {
        self.0.engine.history()
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub async fn schema(&self, plan: &Plan) -> Result<Schema> {
        Ok(self.resolve(plan).await?.schema)
    }

    pub async fn explain(&self, plan: &Plan, mode: ExplainMode) -> Result<String> {
        crate::explain::explain(self.query()?, self.resolve(plan).await?.plan, mode).await
    }

    pub async fn execute(&self, plan: &Plan) -> Result<Output> {
        let Resolved { plan, schema, .. } = self.resolve(plan).await?;
        Ok(Output {
            schema,
            batches: self.query()?.stream(plan).await?,
        })
    }

    /// The files that a plan reads, as URIs.
    pub async fn input_files(&self, plan: &Plan) -> Result<Vec<String>> {
        let mut files = Vec::new();
        let plan = self.resolve(plan).await?.plan;
        list_files(&plan, &mut files, &mut HashSet::new())?;
        files.sort_unstable();
        files.dedup();
        Ok(files)
    }

    /// Fixes the rows of a plan, now if `eager` and else at their first use. Gives the id of a
    /// `CachedRemote` relation.
    pub async fn checkpoint(&self, plan: &Plan, eager: bool) -> Result<String> {
        let may_stay = steady::is_asked_for(plan);
        let Resolved { plan, schema, .. } = self.resolve(plan).await?;
        let rows = if may_stay && steady::is_steady(&plan, &self.resources()?.state)? {
            Resolved::new(plan, schema)
        } else {
            let cached = Cached::checkpoint(plan);
            if eager {
                self.query()?.fill(&cached).await?;
            }
            Rows::Cached(cached).resolved(schema)?
        };
        let id = Uuid::new_v4().to_string();
        self.0.checkpoints.lock().insert(id.clone(), rows);
        Ok(id)
    }

    pub fn drop_checkpoint(&self, id: &str) {
        self.0.checkpoints.lock().remove(id);
        self.0.engine.trim_when_idle();
    }

    async fn resolve(&self, plan: &Plan) -> Result<Resolved> {
        Ok(environment::resolve(self, plan).await?.0)
    }

    fn query(&self) -> Result<Query> {
        let is_remote = self.0.engine.cluster.get().is_some();
        Ok(Query {
            wishes: is_remote.then(|| Wishes::of(self.settings(), &self.0.layouts)),
            engine: self.0.engine.clone(),
            resources: self.resources()?,
            recording: self.1.clone(),
            claim: self.2.clone(),
        })
    }

    fn resources(&self) -> Result<Arc<Resources>> {
        let whole = &self.0.engine.resources;
        let mut limits = self
            .settings()
            .memory_limit()
            .map_or(whole.limits, |memory| whole.limits.lowered(memory));
        limits.batch_rows = self.settings().batch_rows();
        let mut current = self.0.resources.lock();
        if limits == whole.limits {
            *current = whole.clone();
        } else if limits != current.limits {
            *current = Resources::new(limits, whole.memory.share(limits.budget()))?;
        }
        Ok(current.clone())
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.engine.trim_when_idle();
    }
}

fn list_files(
    plan: &LogicalPlan,
    files: &mut Vec<String>,
    listed: &mut HashSet<*const Cached>,
) -> datafusion::error::Result<()> {
    plan.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            match scan
                .source
                .downcast_ref::<Source>()
                .map(|source| &source.rows)
            {
                Some(Rows::Cached(cached)) if listed.insert(Arc::as_ptr(cached)) => {
                    list_files(&cached.origin, files, listed)?;
                }
                Some(_) => {}
                None => files.extend(crate::files::uris(
                    source_as_provider(&scan.source)?.as_ref(),
                )),
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}
