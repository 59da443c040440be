//! Rows that every query finds in the same partitions and order, as the stages of an RDD must.
//!
//! Scans, and steps that take each partition by itself, put a row in the same place whichever of
//! its columns are read. Aggregates, joins, sorts and windows lay out their rows as suits the
//! query.

use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use keyfold_resolve::{Derive, NumberRows, PythonStep};
use keyfold_syntax::{Plan, Relation};
use keyfold_types::Result;

use crate::plan::optimize;

/// A checkpoint of a plan with this hint need only be steady, so it stores no rows that are.
const HINT: &str = "keyfold_steady";

pub(super) fn is_asked_for(plan: &Plan) -> bool {
    matches!(plan.relation(), Relation::Hint { name, .. } if name == HINT)
}

pub(super) fn is_steady(plan: &LogicalPlan, state: &SessionState) -> Result<bool> {
    Ok(!optimize(plan.clone(), state)?.exists(|node| Ok(!keeps_places(node)))?)
}

fn keeps_places(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::TableScan(_)
        | LogicalPlan::EmptyRelation(_)
        | LogicalPlan::Values(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Unnest(_)
        | LogicalPlan::Union(_) => true,
        LogicalPlan::Extension(extension) => {
            let node = extension.node.as_any();
            node.is::<Derive>() || node.is::<PythonStep>() || node.is::<NumberRows>()
        }
        _ => false,
    }
}
