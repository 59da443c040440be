//! Ends a fragment at an exchange, or runs it ahead of the rest.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, ExprSchemable};
use keyfold_functions::{Typed, normalize};
use keyfold_resolve::{Arrange, Arrangement};
use keyfold_types::{DataType, Result, Semantics, needs_normalizing};

use super::flow::Flow;
use super::leaves::{Leaf, Origin};
use super::{Cutter, Draft, extension};
use crate::cluster::fragment::Ending;
use crate::cluster::kept::Kept;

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
        let draft = Arc::new(Draft::new(flow, ending, self.driver)?);
        let origin = Origin::Stage { draft, broadcast };
        let mut flow = Leaf::flow(origin, &schema, tasks);
        (flow.steady, flow.leaf) = (steady, None);
        Ok(flow)
    }

    pub(super) async fn keep(&mut self, flow: Flow) -> Result<Arc<Kept>> {
        self.run_now(flow).await.map(Arc::new)
    }

    /// Runs `flow` as a job of its own.
    pub(super) async fn run_now(&mut self, flow: Flow) -> Result<Kept> {
        self.has_run = true;
        let draft = Draft::new(flow, Ending::GATHER, self.driver)?;
        self.driver.submit(&draft, self.repeatable, None).await
    }

    /// What an outline has in place of running `flow` now.
    pub(super) fn pending(&self, name: &'static str, flow: Flow) -> Result<Origin> {
        let draft = Draft::new(flow, Ending::GATHER, self.driver)?;
        Ok(Origin::Pending(name, Some(Arc::new(draft))))
    }
}
