//! Joins on `<=>` beside `=`.
//!
//! A DataFusion join says once, for all its keys, whether nulls match, and its rules add keys to a
//! join without regard to that. So `<=>` stays a condition until they are done.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{NullEquality, Result as RuleResult};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Operator, lit};
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerContext, OptimizerRule};
use keyfold_types::Result;

pub(super) fn is_null_safe(expression: &Expr) -> bool {
    matches!(expression, Expr::BinaryExpr(test) if test.op == Operator::IsNotDistinctFrom)
}

/// Makes keys of `=` only.
#[derive(Debug)]
pub(super) struct StrictKeys;

impl OptimizerRule for StrictKeys {
    fn name(&self) -> &str {
        "strict_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> RuleResult<Transformed<LogicalPlan>> {
        if !matches!(plan, LogicalPlan::Join(_)) {
            return Ok(Transformed::no(plan));
        }
        let keyed = ExtractEquijoinPredicate::new().rewrite(plan.clone(), config)?;
        Ok(match &keyed.data {
            LogicalPlan::Join(join) if nulls_match(join) => Transformed::no(plan),
            _ => keyed,
        })
    }
}

pub(super) fn nulls_match(join: &Join) -> bool {
    join.null_equality == NullEquality::NullEqualsNull
}

/// The same join, with the `<=>`s of its condition among its keys.
pub(super) fn with_null_safe_keys(join: Join) -> Result<Join> {
    if join.filter.is_none() || nulls_match(&join) {
        return Ok(join);
    }
    let keyless = LogicalPlan::Join(Join {
        on: Vec::new(),
        ..join.clone()
    });
    let keyed = ExtractEquijoinPredicate::new().rewrite(keyless, &OptimizerContext::new())?;
    Ok(match keyed.data {
        LogicalPlan::Join(mut keyed) if nulls_match(&keyed) => {
            // Nulls now match in all keys, so one more keeps out the rows that `=` would.
            let nulls = join.on.iter().map(|(left, _)| left.clone().is_null());
            let has_null = nulls.reduce(Expr::or);
            keyed.on.extend(has_null.map(|left| (left, lit(false))));
            keyed.on.extend(join.on);
            keyed
        }
        _ => join,
    })
}
