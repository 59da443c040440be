//! Runs a session's queries on a cluster, and again whenever an executor took rows with it.
//!
//! No row goes to the client, and no file is committed, before all the rows that depend on the same
//! exchange are safe here. So a second attempt never has to undo anything.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan};
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_files::{Output, WriteRequest};
use keyfold_insight::{Recording, Role};
use keyfold_meter::Task;
use keyfold_operators::{Block, Spool};
use keyfold_resolve::{Arrange, Arrangement};
use keyfold_types::{Error, Result};

use super::cut::{Cut, Cutter, Draft, Wishes, extension};
use super::fragment::Ending;
use super::job::{Cluster, Job};
use super::kept::Kept;
use super::lasting::Lasting;
use super::loss::{Attempts, holder_of};
use super::reports::Reports;
use crate::files::blocking;
use crate::operator::Batches;
use crate::plan::{Need, optimize_apart};
use crate::plan_room::PlanClaim;
use crate::profile::described;
use crate::query::begin_commit;
use crate::resources::Resources;
use crate::source::{Rows, Source};
use crate::unstored::despite_failed_steps;

#[derive(Clone)]
pub(crate) struct Driver {
    pub(super) cluster: Arc<dyn Cluster>,
    /// What to cut for, if not the slots that the cluster has.
    slots: Option<usize>,
    pub(super) resources: Arc<Resources>,
    pub(super) wishes: Wishes,
    recording: Option<Arc<Recording>>,
    claim: PlanClaim,
    /// The position of its step in the recording.
    step: usize,
    /// Counts the tasks, for the query's progress.
    meter: Task,
}

/// What is wanted of a plan.
#[derive(Clone)]
pub(super) struct Goal<'a> {
    pub need: Need,
    pub ending: Ending,
    /// The partitions, if not all. Others may be computed too.
    pub only: Option<&'a [usize]>,
    pub rest: Rest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rest {
    OnExecutors,
    Here,
    /// Here, or not computed yet if each task can run by itself.
    OnDemand,
}

impl Goal<'_> {
    pub fn new(need: Need, ending: Ending) -> Self {
        Self {
            need,
            ending,
            only: None,
            rest: Rest::OnExecutors,
        }
    }
}

/// The rows of a plan, wherever its [`Rest`] has them.
pub(super) struct Made {
    pub kept: Kept,
    /// Whether another run would give the same partitions, if its files stay as they are.
    pub is_steady: bool,
    blocks: Vec<Block>,
    postponed: Option<Cut>,
}

impl Driver {
    pub(crate) fn new(
        cluster: Arc<dyn Cluster>,
        resources: Arc<Resources>,
        wishes: Wishes,
        recording: Option<Arc<Recording>>,
        claim: PlanClaim,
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
            claim,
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
        let goal = Goal {
            rest: Rest::OnDemand,
            ..Goal::new(Need::Order, Ending::GATHER)
        };
        let made = self.plan_and_run(plan, goal).await?;
        let blocks = match made.postponed {
            Some(cut) => self.clone().in_waves(cut).left_stream(),
            None => stream::iter([Ok(made.blocks)]).right_stream(),
        };
        let reader = self.recording.as_ref().map(|recording| {
            let describe = described(sink, String::new());
            let (_, reader) = recording.add(Role::Sink, vec![self.step], 1, describe);
            reader.task(0)
        });
        let (reader, meter) = (reader.unwrap_or_default(), self.meter.clone());
        let read = move |blocks: Vec<Block>| {
            let give = |block: &Block| meter.gave(block.rows() as u64, block.bytes() as u64);
            reader.run(|| blocks.iter().for_each(give));
            stream::iter(blocks).map(|block| block.read())
        };
        Ok(blocks.map_ok(read).try_flatten().boxed())
    }

    /// Runs the tasks a little ahead of the reader, and twice as many each time. So one who stops
    /// early has paid for a few times what they read, and one who reads all for few jobs.
    fn in_waves(self, cut: Cut) -> impl futures::Stream<Item = Result<Vec<Block>>> {
        let (tasks, first) = (cut.last.tasks, 0..cut.slots.min(cut.last.tasks));
        let next = move |last: &Range<usize>| {
            (last.end < tasks).then(|| last.end..tasks.min(last.end + 2 * last.len()))
        };
        let shared = Arc::new((self, cut));
        let run = move |wave: Range<usize>| {
            let shared = shared.clone();
            async move { shared.0.wave(&shared.1, &Vec::from_iter(wave)).await }
        };
        let later = stream::iter(std::iter::successors(next(&first), next));
        stream::once(run(first)).chain(later.map(run).buffered(2))
    }

    async fn wave(&self, cut: &Cut, tasks: &[usize]) -> Result<Vec<Block>> {
        let mut attempts = Attempts::default();
        loop {
            let attempt = async {
                self.bring(&self.submit(&cut.last, true, Some(tasks)).await?)
                    .await
            };
            match attempt.await {
                Err(error) => self.recover(error, &cut.caches, &mut attempts).await?,
                blocks => return blocks,
            }
        }
    }

    pub(crate) async fn write(&self, mut plan: LogicalPlan, request: WriteRequest) -> Result<()> {
        if request.format.eq_ignore_ascii_case("noop") {
            let goal = Goal::new(Need::Layout, Ending::Write(None));
            return self.plan_and_run(plan, goal).await.map(drop);
        }
        let memory = self.resources.memory.clone();
        let Some(output) = blocking(move || Output::create(&request, memory)).await? else {
            return Ok(());
        };
        if output.is_single_file() {
            let (input, arrangement) = (plan, Arrangement::Coalesce(1));
            plan = extension(Arrange { input, arrangement });
        }
        let goal = Goal {
            rest: Rest::Here,
            ..Goal::new(Need::Layout, Ending::Write(Some(output.ticket()?.into())))
        };
        let blocks = self.plan_and_run(plan, goal).await?.blocks;
        let receipt = |block: &Block| Ok(block.column(0)?.as_binary::<i64>().value(0).to_vec());
        let receipts = blocks.iter().map(receipt).collect::<Result<Vec<_>>>()?;
        begin_commit(self.recording.as_deref())?;
        blocking(move || output.commit_receipts(&receipts)).await
    }

    /// The same driver, with the slots and settings of an earlier cut.
    pub(super) fn cutting_for(&self, slots: usize, wishes: &Wishes) -> Self {
        Self {
            slots: Some(slots),
            wishes: wishes.with_memory_of(&self.wishes),
            ..self.clone()
        }
    }

    pub(super) async fn slots(&self) -> Result<usize> {
        match self.slots {
            Some(slots) => Ok(slots),
            None => Ok(self.cluster.members().await?.slots),
        }
    }

    pub(super) async fn optimize(&self, plan: LogicalPlan, slots: usize) -> Result<LogicalPlan> {
        let mut state = self.resources.state.clone();
        state.config_mut().options_mut().execution.target_partitions = slots;
        let (plan, bytes) = optimize_apart(plan, &state).await?;
        self.claim.made(bytes);
        Ok(plan)
    }

    async fn plan_and_run(&self, plan: LogicalPlan, goal: Goal<'_>) -> Result<Made> {
        let slots = self.slots().await?;
        let driver = self.cutting_for(slots, &self.wishes);
        let attempt = |plan| async {
            let plan = self.optimize(plan, slots).await?;
            driver.run(&plan, goal.clone()).await
        };
        despite_failed_steps(plan, &self.resources.state, attempt).await
    }

    /// `plan` is optimised.
    pub(super) async fn run(&self, plan: &LogicalPlan, goal: Goal<'_>) -> Result<Made> {
        let (mut attempts, mut spares_whales) = (Attempts::default(), false);
        loop {
            let mut cutter = Cutter::new(self, self.slots().await?);
            cutter.spares_whales = spares_whales;
            match self.attempt(&mut cutter, plan, &goal).await {
                Err(error) if error.condition() == "GROUP_TOO_LARGE" && cutter.exchanges_lists => {
                    spares_whales = true;
                }
                Err(error) => self.recover(error, &cutter.caches, &mut attempts).await?,
                made => return made,
            }
        }
    }

    async fn attempt(
        &self,
        cutter: &mut Cutter<'_>,
        plan: &LogicalPlan,
        goal: &Goal<'_>,
    ) -> Result<Made> {
        let mut made = Made {
            kept: Kept::empty(0),
            is_steady: true,
            blocks: Vec::new(),
            postponed: None,
        };
        if let (Ending::Keep, Some(scan)) = (&goal.ending, Cutter::upload(plan)) {
            made.kept = cutter.send(scan, goal.only).await?;
            return Ok(made);
        }
        let cut = cutter.whole(plan, goal.need, goal.ending.clone()).await?;
        made.is_steady = cut.is_steady;
        if goal.rest == Rest::OnDemand && cut.is_divisible {
            made.postponed = Some(cut);
            return Ok(made);
        }
        made.kept = self.submit(&cut.last, cut.repeatable, goal.only).await?;
        if goal.rest != Rest::OnExecutors {
            made.blocks = self.bring(&made.kept).await?;
        }
        Ok(made)
    }

    /// Readies another attempt after `error`, or gives it back. An executor that could not be read
    /// may still count as a member, so these caches stop relying on it.
    async fn recover(
        &self,
        error: Error,
        caches: &[Arc<Lasting>],
        attempts: &mut Attempts,
    ) -> Result<()> {
        let suspect = holder_of(&error).map(String::from);
        attempts.survive(error)?;
        for cache in caches {
            self.restore(cache, suspect.as_deref()).await?;
        }
        Ok(())
    }

    async fn bring(&self, kept: &Kept) -> Result<Vec<Block>> {
        let memory = &self.resources.memory;
        let spool = Spool::new(memory.share(memory.limit() / 8));
        let blocks = self.fetch(kept).map(|batch| spool.keep(&batch?));
        blocks.try_collect().await
    }

    pub(super) fn fetch(&self, kept: &Kept) -> Batches {
        self.cluster.fetch(kept.parts(0..kept.partitions()), None)
    }

    /// Runs `last` and the stages that it reads as one job.
    pub(super) async fn submit(
        &self,
        last: &Draft,
        repeatable: bool,
        only: Option<&[usize]>,
    ) -> Result<Kept> {
        let (mut stages, mut names) = (Vec::new(), Vec::new());
        last.add_to(&mut stages, &mut names, only)?;
        let job = Job { stages, repeatable };
        let mut reports = Reports::new(&job, names, self.recording.clone(), self.meter.clone());
        let outcome = self
            .cluster
            .run(job, &mut |report| reports.add(report))
            .await?;
        reports.settle();
        let kept = Kept::empty(last.tasks);
        kept.add(outcome);
        Ok(kept)
    }
}
