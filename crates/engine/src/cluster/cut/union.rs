//! Cuts unions. The inputs' tasks follow one another, and each sees no rows of the other inputs.

use std::sync::Arc;

use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::{LogicalPlan, Union};
use keyfold_types::Result;

use super::Cutter;
use super::flow::Flow;
use super::leaves::{Leaf, Origin};
use crate::cluster::fragment::Ending;
use crate::cluster::kept::Kept;
use crate::plan::Need;

/// Each task plans all the inputs of its stage, so more would cost the square of their number.
const MOST_INPUTS_IN_TURN: usize = 32;

impl Cutter<'_> {
    pub(super) async fn union(&mut self, union: &Union, need: Need) -> Result<Flow> {
        let mut flows = Vec::new();
        for input in &union.inputs {
            flows.push(self.cut(input, need).await?);
        }
        let (widest, all) = (flows.iter().map(|flow| flow.tasks).max(), tasks_of(&flows));
        let tasks = match (widest.unwrap_or(1), need) {
            (1, _) => 1,
            (widest, Need::Rows) => all.min(widest.max(self.slots)),
            _ if flows.len() > MOST_INPUTS_IN_TURN && !self.is_dry => {
                return self.in_several_jobs(flows, &union.schema).await;
            }
            _ => all,
        };
        self.side_by_side(flows, tasks, &union.schema)
    }

    async fn in_several_jobs(&mut self, flows: Vec<Flow>, schema: &DFSchemaRef) -> Result<Flow> {
        let (tasks, mut flows, mut kept) = (tasks_of(&flows), flows.into_iter(), Vec::new());
        while flows.len() > 0 {
            let some = Vec::from_iter(flows.by_ref().take(MOST_INPUTS_IN_TURN));
            let tasks = tasks_of(&some);
            let flow = self.side_by_side(some, tasks, schema)?;
            kept.push(self.run_now(flow).await?);
        }
        let origin = Origin::Kept(Arc::new(Kept::joined(kept)), None);
        Ok(Leaf::flow(origin, schema, tasks))
    }

    /// With fewer `tasks` than the flows have in all, they start again from the first.
    fn side_by_side(
        &mut self,
        flows: Vec<Flow>,
        tasks: usize,
        schema: &DFSchemaRef,
    ) -> Result<Flow> {
        let steady = flows.iter().all(|flow| flow.steady);
        let (mut inputs, mut next) = (Vec::new(), 0);
        for mut flow in flows {
            let count = flow.tasks;
            let first = if next + count > tasks { 0 } else { next };
            if count < tasks && !flow.start_at(first) {
                flow = self.exchange(flow, Ending::Move { first, count }, count)?;
            }
            next = first + count;
            inputs.push(flow.plan.into());
        }
        let schema = schema.clone();
        Ok(Flow {
            steady,
            ..Flow::new(LogicalPlan::Union(Union { inputs, schema }), tasks)
        })
    }
}

fn tasks_of(flows: &[Flow]) -> usize {
    flows.iter().map(|flow| flow.tasks).sum()
}
