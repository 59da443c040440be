//! Plans a repeated step at each of its uses after all, if its rows cannot be stored.
//!
//! Storing computes every row and column, so it may fail on one that no reader wants. In place, the
//! step gets its readers' filters and columns, and fails only if the query would without storing.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use keyfold_resolve::build::project;
use keyfold_types::Result;

use crate::operator::Plan;
use crate::plan::{Need, Planner};
use crate::source::{Cached, Rows, Source};

/// The steps of a loop double in place. Past this many nodes, the failure stands.
const MOST_NODES: usize = 4096;

impl Planner<'_> {
    /// As [`Self::plan`], for a plan that may read repeated steps.
    pub(crate) async fn plan_query(&self, plan: LogicalPlan, need: Need) -> Result<Plan> {
        // The optimiser must copy a plan that is kept for another attempt.
        if !plan.exists(|node| Ok(repeat_in(node).is_some()))? {
            return self.plan(plan, need).await;
        }
        let mut plan = with_failed_in_place(&plan)?.unwrap_or(plan);
        loop {
            match self.plan(plan.clone(), need).await {
                Err(error) => plan = with_failed_in_place(&plan)?.ok_or(error)?,
                planned => return planned,
            }
        }
    }
}

/// `None` if no step has failed, or if the plan would be too large.
fn with_failed_in_place(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let mut nodes = 0;
    let changed = plan.clone().transform_down(|node| {
        nodes += 1;
        if nodes > MOST_NODES {
            return Ok(Transformed::new(node, false, TreeNodeRecursion::Stop));
        }
        let Some(step) = repeat_in(&node).filter(|step| step.has_failed_on_a_value()) else {
            return Ok(Transformed::no(node));
        };
        let columns = step.origin.schema().iter().zip(node.schema().columns());
        let columns = columns
            .map(|(column, name)| Expr::from(column).alias_qualified(name.relation, name.name));
        let in_place = project(step.origin.clone(), columns.collect())?;
        Ok(Transformed::yes(in_place))
    })?;
    Ok((changed.transformed && nodes <= MOST_NODES).then_some(changed.data))
}

fn repeat_in(node: &LogicalPlan) -> Option<&Cached> {
    let LogicalPlan::TableScan(scan) = node else {
        return None;
    };
    match &scan.source.downcast_ref::<Source>()?.rows {
        Rows::Cached(step) if step.is_repeat() => Some(step),
        _ => None,
    }
}
