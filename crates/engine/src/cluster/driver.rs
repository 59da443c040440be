//! Runs a session's queries on a cluster, and again whenever an executor took rows with it.
//!
//! No row goes to the client, and no file is committed, before the whole result is safe here. So a
//! second attempt never has to undo anything.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::AsArray;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use keyfold_files::{Output, WriteRequest};
use keyfold_insight::{Recording, Role};
use keyfold_meter::{Figure, Task};
use keyfold_operators::{Block, Spool};
use keyfold_resolve::{Arrange, Arrangement};
use keyfold_types::{Error, Result};

use super::cut::{Cutter, Wishes, extension};
use super::fragment::Ending;
use super::job::{Cluster, Job, Outcome, Part, Report, is_lost};
use crate::files::blocking;
use crate::operator::Batches;
use crate::plan::{Need, optimize};
use crate::profile::described;
use crate::resources::Resources;
use crate::source::{Cached, Rows, Source};

/// A query that loses an executor this often is likely to be what kills them.
const MOST_ATTEMPTS: usize = 4;

#[derive(Clone)]
pub(crate) struct Driver {
    cluster: Arc<dyn Cluster>,
    /// What to cut for, if not the slots that the cluster has at each attempt.
    slots: Option<usize>,
    pub(super) resources: Arc<Resources>,
    pub(super) wishes: Wishes,
    recording: Option<Arc<Recording>>,
    /// The position of its step in the recording.
    step: usize,
    /// Counts the tasks, for the query's progress.
    meter: Task,
}

/// Rows that stay on the executors for as long as this lives.
pub(crate) struct Kept {
    pub(super) parts: Vec<Part>,
    pub(super) partitions: usize,
    _lease: Box<dyn Any + Send + Sync>,
}

impl Kept {
    pub(crate) fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.rows).sum()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rest {
    OnExecutors,
    Here,
}

impl Driver {
    pub(crate) fn new(
        cluster: Arc<dyn Cluster>,
        resources: Arc<Resources>,
        wishes: Wishes,
        recording: Option<Arc<Recording>>,
    ) -> Self {
        let added = recording.as_ref().map(|recording| {
            let describe = described("Cluster", "what the executors computed".into());
            let (step, meter) = recording.add(Role::Remote, Vec::new(), 1, describe);
            (step, meter.task(0))
        });
        let (step, meter) = added.unwrap_or_default();
        Self {
            cluster,
            slots: None,
            resources,
            wishes,
            recording,
            step,
            meter,
        }
    }

    /// Whether `plan` does more than hand back rows that the driver holds, as the end of `show`
    /// and of every command does.
    pub(crate) fn has_work(plan: &LogicalPlan) -> bool {
        let is_column = |value: &Expr| matches!(value.clone().unalias(), Expr::Column(_));
        let works = |node: &LogicalPlan| {
            Ok(match node {
                LogicalPlan::Projection(projection) => !projection.expr.iter().all(is_column),
                LogicalPlan::TableScan(scan) => {
                    let source = scan.source.downcast_ref::<Source>();
                    !source.is_some_and(|source| matches!(source.rows, Rows::Local(_)))
                }
                _ => true,
            })
        };
        plan.exists(works).unwrap_or(true)
    }

    /// `sink` is what the profile calls the reader of the rows.
    pub(crate) async fn stream(&self, plan: LogicalPlan, sink: &'static str) -> Result<Batches> {
        let (_, blocks) = self
            .run(plan, Need::Order, Ending::GATHER, Rest::Here)
            .await?;
        if let Some(recording) = &self.recording {
            let (_, reader) = recording.add(
                Role::Sink,
                vec![self.step],
                1,
                described(sink, String::new()),
            );
            let give = |block: &Block| self.meter.gave(block.rows() as u64, block.bytes() as u64);
            reader.task(0).run(|| blocks.iter().for_each(give));
        }
        Ok(stream::iter(blocks).map(|block| block.read()).boxed())
    }

    pub(crate) async fn write(&self, mut plan: LogicalPlan, request: WriteRequest) -> Result<()> {
        if request.format.eq_ignore_ascii_case("noop") {
            let ran = self.run(plan, Need::Layout, Ending::Write(None), Rest::OnExecutors);
            return ran.await.map(drop);
        }
        let memory = self.resources.memory.clone();
        let Some(output) = blocking(move || Output::create(&request, memory)).await? else {
            return Ok(());
        };
        if output.is_single_file() {
            let (input, arrangement) = (plan, Arrangement::Coalesce(1));
            plan = extension(Arrange { input, arrangement });
        }
        let ending = Ending::Write(Some(output.ticket()?.into()));
        let (_, blocks) = self.run(plan, Need::Layout, ending, Rest::Here).await?;
        let receipt = |block: &Block| Ok(block.column(0)?.as_binary::<i64>().value(0).to_vec());
        let receipts = blocks.iter().map(receipt).collect::<Result<Vec<_>>>()?;
        blocking(move || output.commit_receipts(&receipts)).await
    }

    /// The rows of a cache, computed now if the executors do not have them.
    ///
    /// Row numbers and random values depend on the partitions. So rows that were lost are cut as
    /// they were the first time, whatever executors and settings there are by now.
    pub(crate) fn cache<'a>(&'a self, cached: &'a Cached) -> BoxFuture<'a, Result<Arc<Kept>>> {
        let compute = async {
            let (slots, wishes) = match cached.first_cut.get() {
                Some(&(slots, wishes)) => (slots, wishes.with_memory_of(self.wishes)),
                None => (self.cluster.slots().await?, self.wishes),
            };
            let driver = Self {
                slots: Some(slots),
                wishes,
                ..self.clone()
            };
            let origin = cached.origin.clone();
            let ran = driver.run(origin, Need::Layout, Ending::GATHER, Rest::OnExecutors);
            let (kept, _) = ran.await?;
            cached.first_cut.get_or_init(|| (slots, wishes));
            Ok(kept)
        };
        cached.kept(compute).boxed()
    }

    async fn run(
        &self,
        plan: LogicalPlan,
        need: Need,
        ending: Ending,
        rest: Rest,
    ) -> Result<(Kept, Vec<Block>)> {
        let mut attempts = 1;
        loop {
            let slots = match self.slots {
                Some(slots) => slots,
                None => self.cluster.slots().await?,
            };
            let mut state = self.resources.state.clone();
            state.config_mut().options_mut().execution.target_partitions = slots;
            let (plan, mut cutter) = (optimize(plan.clone(), &state)?, Cutter::new(self, slots));
            let attempt = async {
                let kept = cutter.run(&plan, need, ending.clone()).await?;
                let blocks = match rest {
                    Rest::OnExecutors => Vec::new(),
                    Rest::Here => self.bring(&kept).await?,
                };
                Ok((kept, blocks))
            };
            match attempt.await {
                Err(error) if is_lost(&error) && attempts == MOST_ATTEMPTS => {
                    return Err(given_up(&error));
                }
                Err(error) if is_lost(&error) => {
                    tracing::warn!("{} The query runs again.", error.message());
                    cutter.caches.iter().for_each(|cached| cached.forget_kept());
                    attempts += 1;
                }
                outcome => return outcome,
            }
        }
    }

    async fn bring(&self, kept: &Kept) -> Result<Vec<Block>> {
        let memory = &self.resources.memory;
        let spool = Spool::new(memory.share(memory.limit() / 4));
        let blocks = self.fetch(kept).map(|batch| spool.keep(&batch?));
        blocks.try_collect().await
    }

    pub(super) fn fetch(&self, kept: &Kept) -> Batches {
        self.cluster.fetch(kept.parts.clone())
    }

    pub(super) async fn submit(&self, job: Job) -> Result<Kept> {
        let partitions = job.stages.last().map_or(1, |stage| stage.tasks.len());
        let mut on_report = self.recorder(&job);
        let Outcome { parts, lease } = self.cluster.run(job, &mut on_report).await?;
        Ok(Kept {
            parts,
            partitions,
            _lease: lease,
        })
    }

    /// Adds the figures of each of the job's tasks to the query's profile, once.
    fn recorder(&self, job: &Job) -> impl FnMut(Report) + Send + use<> {
        static STAGES: AtomicUsize = AtomicUsize::new(0);
        let first = STAGES.fetch_add(job.stages.len(), Ordering::Relaxed);
        let name = move |stage: usize| (first + stage).to_string();
        let inputs = job.stages.iter().map(|stage| stage.inputs.iter());
        let reads: Vec<Vec<_>> = inputs
            .map(|inputs| inputs.map(|input| name(input.stage)).collect())
            .collect();
        let (recording, mut seen) = (self.recording.clone(), HashSet::new());
        let tasks = job.stages.iter().map(|stage| stage.tasks.len() as u64);
        let meter = self.meter.clone();
        meter.add(Figure::Work, tasks.sum());
        move |report| {
            if let Some(recording) = &recording
                && seen.insert((report.stage, report.task))
                && let Ok(steps) = serde_json::from_slice(&report.figures)
            {
                meter.add(Figure::WorkDone, 1);
                recording.absorb(&name(report.stage), &reads[report.stage], steps);
            }
        }
    }
}

/// Not itself a loss, or each query that waits for this one would try it again.
fn given_up(last: &Error) -> Error {
    let message = format!("The query failed {MOST_ATTEMPTS} times. {}", last.message());
    Error::execution("JOB_ABORTED", message)
        .with_hint("See why in the executors' logs, and check that they can reach one another.")
}
