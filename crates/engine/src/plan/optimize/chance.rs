//! Keeps a condition that depends on chance, such as `rand() < 0.5`, where the job put it.
//!
//! DataFusion moves a condition down past any node that leaves its columns alone, and this one may
//! read none. Beneath a group-by it would then drop rows, where the job meant to drop groups.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};
use keyfold_resolve::is_python;

use super::{Rewrite, Rewritten};

/// Lets `push_down` move all other conditions.
pub(super) fn past_chance(plan: LogicalPlan, push_down: Rewrite) -> Rewritten {
    match plan {
        LogicalPlan::Filter(filter) if is_chance(&filter.predicate) => split(filter),
        plan if has_chance(&plan) => Ok(Transformed::no(plan)),
        plan => push_down(plan),
    }
}

/// Gives the certain terms a filter of their own beneath, which is free to move.
fn split(filter: Filter) -> Rewritten {
    let terms = split_conjunction_owned(filter.predicate.clone());
    let (chance, certain): (Vec<_>, Vec<_>) = terms.into_iter().partition(is_chance);
    let Some((chance, certain)) = conjunction(chance).zip(conjunction(certain)) else {
        return Ok(Transformed::no(LogicalPlan::Filter(filter)));
    };
    let beneath = LogicalPlan::Filter(Filter::try_new(certain, filter.input)?);
    let above = Filter::try_new(chance, beneath.into())?;
    Ok(Transformed::yes(LogicalPlan::Filter(above)))
}

/// Looks through a run of filters and the join beneath it, whose conditions all move together.
fn has_chance(mut node: &LogicalPlan) -> bool {
    loop {
        match node {
            LogicalPlan::Filter(filter) if is_chance(&filter.predicate) => return true,
            LogicalPlan::Filter(filter) => node = &filter.input,
            LogicalPlan::Join(join) => return join.filter.as_ref().is_some_and(is_chance),
            _ => return false,
        }
    }
}

/// Python counts as volatile only so that it is not copied. A call that does vary reads its row's
/// number, which keeps it in place.
fn is_chance(condition: &Expr) -> bool {
    // The visitor never fails.
    let varies = condition.exists(|part| Ok(part.is_volatile_node() && !is_python(part)));
    varies.unwrap_or(true)
}
