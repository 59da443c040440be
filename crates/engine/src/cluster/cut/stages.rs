//! Ends a fragment at an exchange, and makes jobs of the stages.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, ExprSchemable};
use keyfold_functions::{Typed, normalize};
use keyfold_resolve::{Arrange, Arrangement};
use keyfold_types::{DataType, Error, Result, Semantics, needs_normalizing};

use super::flow::Flow;
use super::leaves::{Leaf, Origin};
use super::{Cutter, extension};
use crate::cluster::driver::Kept;
use crate::cluster::fragment::{Ending, Fragment};
use crate::cluster::job::{Input, Job, Stage};
use crate::cluster::wire::{PackedPlan, encode};

impl Cutter<'_> {
    /// The rows of `flow`, as `tasks` new tasks read them once `ending` has placed them.
    pub(super) fn exchange(&mut self, flow: Flow, ending: Ending, tasks: usize) -> Result<Flow> {
        self.read(flow, ending, tasks, false)
    }

    /// The rows in at most `tasks` tasks, and in the same order.
    pub(super) fn gather(&mut self, flow: Flow, tasks: usize) -> Result<Flow> {
        if flow.tasks <= tasks {
            return Ok(flow);
        }
        let ending = Ending::Move {
            first: 0,
            count: tasks,
        };
        self.exchange(flow, ending, tasks)
    }

    /// All the rows, for each of `tasks` tasks.
    pub(super) fn broadcast(&mut self, flow: Flow, tasks: usize) -> Result<Flow> {
        self.repeatable &= flow.steady;
        self.read(flow, Ending::GATHER, tasks, true)
    }

    /// The rows in `tasks` tasks, with equal keys together. Without keys, that is one task.
    pub(super) fn by_keys(&mut self, flow: Flow, keys: &[Expr], tasks: usize) -> Result<Flow> {
        if keys.is_empty() || tasks == 1 {
            return self.gather(flow, 1);
        }
        let columns: Option<_> = keys.iter().map(|key| flow.index(key)).collect();
        let comparable = |key: &Expr| {
            let (key, data_type) = (key.clone().unalias(), key.get_type(flow.schema())?);
            if !needs_normalizing(&data_type) {
                return Ok(key);
            }
            let key = Typed::new(key, DataType::from_arrow(&data_type)?, true, "");
            Ok(normalize(key, &Semantics::default())?.expr)
        };
        let keys = keys.iter().map(comparable).collect::<Result<_>>()?;
        let mut flow = self.spread(flow, Arrangement::Hash(keys, Some(tasks)), tasks)?;
        flow.keys = columns.unwrap_or_default();
        Ok(flow)
    }

    /// The rows in the `tasks` partitions that `arrangement` makes of them.
    pub(super) fn spread(
        &mut self,
        mut flow: Flow,
        arrangement: Arrangement,
        tasks: usize,
    ) -> Result<Flow> {
        let takes_turns = matches!(arrangement, Arrangement::RoundRobin(_));
        let input = flow.plan;
        flow.plan = extension(Arrange { input, arrangement });
        self.repeatable &= flow.steady && !takes_turns && !super::flow::is_volatile(&flow.plan);
        let ending = if takes_turns {
            Ending::Deal
        } else {
            Ending::Spread
        };
        self.exchange(flow, ending, tasks)
    }

    fn read(&mut self, flow: Flow, ending: Ending, tasks: usize, broadcast: bool) -> Result<Flow> {
        let (schema, steady) = (flow.plan.schema().clone(), flow.steady);
        let stage = self.seal(flow, ending)?;
        let origin = Origin::Stage(Input { stage, broadcast });
        let mut flow = Leaf::flow(origin, &schema, tasks);
        (flow.steady, flow.leaf) = (steady, None);
        Ok(flow)
    }

    /// Runs `flow` now, as a job of its own, and holds its rows until the query ends.
    pub(super) async fn keep(&mut self, flow: Flow) -> Result<Arc<Kept>> {
        let kept = Arc::new(self.submit(flow, Ending::GATHER).await?);
        self.kept.push(kept.clone());
        Ok(kept)
    }

    pub(super) async fn submit(&mut self, flow: Flow, ending: Ending) -> Result<Kept> {
        let (last, mut stages) = (self.seal(flow, ending)?, Vec::new());
        self.take(last, &mut stages)?;
        let repeatable = self.repeatable;
        self.driver.submit(Job { stages, repeatable }).await
    }

    /// Moves a stage into a job after all that it reads, and gives its number there.
    fn take(&mut self, stage: usize, job: &mut Vec<Stage>) -> Result<usize> {
        let stage = self.stages[stage].take();
        let mut stage = stage.ok_or_else(|| Error::internal("A stage has two readers."))?;
        for input in &mut stage.inputs {
            input.stage = self.take(input.stage, job)?;
        }
        job.push(stage);
        Ok(job.len() - 1)
    }

    fn seal(&mut self, flow: Flow, ending: Ending) -> Result<usize> {
        let mut sources = Vec::new();
        let plan = PackedPlan::new(&flow.plan, |scan| sources.push(scan.source.clone()))?;
        let (mut shares, mut inputs) = (Vec::new(), Vec::new());
        shares.resize_with(flow.tasks, Vec::new);
        for source in &sources {
            let leaf = source.downcast_ref::<Leaf>();
            let leaf = leaf.ok_or_else(|| Error::internal("A scan was not cut."))?;
            for (of_task, share) in shares.iter_mut().zip(leaf.shares(flow.tasks, &mut inputs)?) {
                of_task.push(share);
            }
        }
        let fragment = Fragment {
            plan,
            ending,
            tasks: flow.tasks,
            memory: self.driver.wishes.memory,
            batch_rows: self.driver.resources.limits.batch_rows,
        };
        self.stages.push(Some(Stage {
            fragment: encode(&fragment)?,
            tasks: shares.iter().map(encode).collect::<Result<_>>()?,
            inputs,
        }));
        Ok(self.stages.len() - 1)
    }
}
