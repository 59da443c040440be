//! Takes the guard from a condition that is the key of a join.
//!
//! In `WHERE a.x > 0 AND a.id + 1 = b.id`, the `AND` guards the equality, which can fail. The join
//! must see it all the same, or else compare all pairs of rows.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::find_valid_equijoin_key_pair;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, lit};
use keyfold_types::Result;

pub(super) fn with_bare_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    let bared = plan.transform_up(|mut node| {
        if let LogicalPlan::Filter(filter) = &mut node {
            bare_keys(&mut filter.predicate, &filter.input)?;
        }
        Ok(Transformed::no(node))
    });
    Ok(bared?.data)
}

fn bare_keys(condition: &mut Expr, input: &LogicalPlan) -> Result<()> {
    match condition {
        Expr::BinaryExpr(both) if both.op == Operator::And => {
            bare_keys(&mut both.left, input)?;
            bare_keys(&mut both.right, input)?;
        }
        Expr::Case(guard) if guard.expr.as_deref() == Some(&lit(false)) => {
            let is_null = |value: &Expr| value.as_literal().is_some_and(|value| value.is_null());
            if guard.when_then_expr.iter().all(|(_, value)| is_null(value))
                && let Some(Expr::BinaryExpr(test)) = guard.else_expr.as_deref()
                && is_key(test, input)?
            {
                *condition = Expr::BinaryExpr(test.clone());
            }
        }
        _ => {}
    }
    Ok(())
}

fn is_key(BinaryExpr { left, op, right }: &BinaryExpr, input: &LogicalPlan) -> Result<bool> {
    let has_it = |node: &LogicalPlan| match node {
        LogicalPlan::Join(join) => {
            let (first, second) = (join.left.schema(), join.right.schema());
            Ok(find_valid_equijoin_key_pair(left, right, first, second)?.is_some())
        }
        _ => Ok(false),
    };
    Ok(*op == Operator::Eq && input.exists(has_it)?)
}
