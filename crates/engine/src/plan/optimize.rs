//! The few logical rules that keep Spark's answers, each run only if the plan has work for it.
//!
//! The resolver has already coerced types, removed subqueries and pruned all but the scans.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{Optimizer, OptimizerContext, OptimizerRule};
use keyfold_resolve::{PythonStep, is_fixed_per_query, is_python, lift_python};
use keyfold_types::Result;

use super::derive::{as_derive, prune_chains};
use super::fences::fenced;
use super::null_safe::{StrictKeys, is_null_safe};
use super::python::grouped;
use crate::files::narrow_structs;

/// Finding keys for joins takes time cubic in their number, and those with a condition have theirs.
const MAX_REORDERED_JOINS: usize = 32;

pub(crate) fn optimize(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let (mut filters, mut joins, mut limits, mut clocks) = (false, false, false, false);
    let (mut projections, mut python, mut chains) = (0, false, false);
    let (mut terms, mut keyed_joins, mut products) = (0, 0, false);
    let mut null_safe = false;
    plan.apply(|node| {
        projections += usize::from(matches!(node, LogicalPlan::Projection(_)));
        if let LogicalPlan::Filter(filter) = node {
            terms += split_conjunction(&filter.predicate).len();
        }
        if let LogicalPlan::Join(join) = node {
            keyed_joins += usize::from(join.filter.is_some());
            products |= join.filter.is_none();
        }
        chains |= as_derive(node).is_some();
        python |= PythonStep::of(node).is_some();
        filters |= matches!(node, LogicalPlan::Filter(_));
        joins |= matches!(node, LogicalPlan::Join(_));
        limits |= matches!(node, LogicalPlan::Limit(_));
        node.apply_expressions(|expression| {
            expression.apply(|part| {
                clocks |= is_fixed_per_query(part);
                python |= is_python(part);
                null_safe |= is_null_safe(part);
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    let plan = fenced(plan, projections, terms)?;
    let conditions = filters || joins;
    let reorders = products || (joins && keyed_joins <= MAX_REORDERED_JOINS);
    let rules: [(bool, Arc<dyn OptimizerRule + Send + Sync>); _] = [
        // Constants and bare columns in conditions are what lets a scan skip row groups.
        (conditions || clocks, Arc::new(SimplifyExpressions::new())),
        (filters, Arc::new(EliminateFilter::new())),
        (joins, Arc::new(StrictKeys)),
        (reorders, Arc::new(EliminateCrossJoin::new())),
        (conditions, Arc::new(PushDownFilter::new())),
        (joins, Arc::new(StrictKeys)),
        (limits, Arc::new(PushDownLimit::new())),
        (true, Arc::new(OptimizeProjections::new())),
    ];
    let rules = rules
        .into_iter()
        .filter_map(|(wanted, rule)| wanted.then_some(rule));
    let context = OptimizerContext::new_with_config_options(state.config_options().clone());
    let run = |rules, plan| Optimizer::with_rules(rules).optimize(plan, &context, |_, _| {});
    let mut plan = run(rules.collect(), plan)?;
    if joins && null_safe {
        plan = run(vec![Arc::new(ExtractEquijoinPredicate::new())], plan)?;
    }
    let plan = if chains { prune_chains(plan)? } else { plan };
    let plan = narrow_structs(plan)?;
    if !python {
        return Ok(plan);
    }
    let threads = state.config().target_partitions();
    lift_python(plan, &|input, keys| grouped(input, keys, threads))
}
