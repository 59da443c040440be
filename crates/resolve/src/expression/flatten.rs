//! Makes the `WHERE` of a correlated subquery the condition of a semi-join, if nothing else in it
//! reads the query around it. That needs no domain, and a row is settled by its first match.

use std::collections::HashMap;

use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, Operator};
use keyfold_functions::Typed;
use keyfold_types::{DataType, Result};
use recursive::recursive;

use crate::python::is_python;
use crate::resolver::{Resolver, Rows};
use crate::scope::ColumnRef;
use crate::steps::{Step, StepId, reads};

impl Resolver<'_> {
    /// Takes the last filter from `rows`, a subquery that reads `outer`, and gives its condition
    /// over those columns themselves. `None`, with no change, if more than that is correlated.
    pub(super) fn flatten(
        &mut self,
        rows: &mut Rows,
        outer: &[ColumnRef],
        needs_columns: bool,
    ) -> Result<Option<Typed>> {
        let own_depth = self.enclosing.len();
        let (mut step, mut dropped) = (rows.step, Vec::new());
        while let Step::Compute { input, id, .. } = &self.steps[step] {
            dropped.push(id);
            step = *input;
        }
        let Step::Filter { input, condition } = &self.steps[step] else {
            return Ok(None);
        };
        let mut values = HashMap::new();
        step = *input;
        while let Step::Outer {
            input,
            id,
            depth,
            value,
        } = &self.steps[step]
            && *depth == own_depth
        {
            dropped.push(id);
            values.insert(id.as_str(), outer[*value].expr());
            step = *input;
        }
        let is_dropped = |column: &ColumnRef| dropped.contains(&&column.id);
        if !reads(condition).iter().any(|id| values.contains_key(id))
            || needs_columns && rows.scope.columns.iter().any(is_dropped)
            || !suits_a_join(condition)?
            || self.is_correlated(step, own_depth)
        {
            return Ok(None);
        }
        let condition = condition.clone().transform_up(|part| {
            let value = part.try_as_col().and_then(|it| values.get(it.name()));
            Ok(value
                .cloned()
                .map_or(Transformed::no(part), Transformed::yes))
        })?;
        rows.step = step;
        Ok(Some(Typed::new(
            condition.data,
            DataType::Boolean,
            true,
            "",
        )))
    }

    #[recursive]
    fn is_correlated(&self, step: StepId, own_depth: usize) -> bool {
        let is_correlated = |input| self.is_correlated(input, own_depth);
        match self.steps[step].clone() {
            Step::Outer { depth, .. } if depth == own_depth => true,
            Step::Join { left, right, .. } => is_correlated(left) || is_correlated(right),
            Step::Union { inputs, .. } => inputs.iter().any(|(input, _)| is_correlated(*input)),
            mut other => other.input_mut().is_some_and(|input| is_correlated(*input)),
        }
    }
}

/// A join would not see a key in an equality that is guarded against failing.
fn suits_a_join(condition: &Expr) -> Result<bool> {
    let is_equality = |it: &Expr| matches!(it, Expr::BinaryExpr(test) if test.op == Operator::Eq);
    let mut hides_key = false;
    for term in split_conjunction(condition) {
        if let Expr::Case(guard) = term
            && let Some(guarded) = &guard.else_expr
        {
            hides_key |= guarded.exists(|part| Ok(is_equality(part)))?;
        }
    }
    Ok(!hides_key && !condition.is_volatile() && !condition.exists(|part| Ok(is_python(part)))?)
}
