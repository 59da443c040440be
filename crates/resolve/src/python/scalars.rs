//! Lifts calls of scalar functions out of any node, into steps beneath it.

use std::collections::{HashMap, HashSet};

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::utils::{conjunction, split_conjunction_owned};
use datafusion_expr::{Expr, Filter, Join, JoinType, LogicalPlan};
use itertools::Itertools;
use keyfold_workers::Shape;
use recursive::recursive;

use super::{Lifter, Pending, columns, is_python, restore};
use crate::resolver::invalid;

fn is_scalar(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(_)) && is_python(expr)
}

fn has(expr: &Expr, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    // The visitor never fails.
    expr.exists(|part| Ok(is_wanted(part))).unwrap_or(true)
}

fn has_scalar(expr: &Expr) -> bool {
    has(expr, is_scalar)
}

/// Calls that one worker can compute, from the input's columns and from each other's results.
#[derive(Default)]
struct Ready {
    numbers: HashMap<Expr, usize>,
    calls: Vec<Pending>,
}

impl Ready {
    #[recursive]
    fn gather(&mut self, expr: &Expr, input: &DFSchema) -> Result<TreeNodeRecursion> {
        expr.apply_children(|child| self.gather(child, input))?;
        if let Some(mut call) = Pending::of(expr).filter(|_| is_scalar(expr))
            && self
                .calls
                .first()
                .is_none_or(|first| first.goes_with(&call))
            && !self.numbers.contains_key(expr)
            && expr.column_refs().iter().all(|c| input.has_column(c))
        {
            for (position, argument) in std::mem::take(&mut call.arguments).into_iter().enumerate()
            {
                match self.numbers.get(&argument) {
                    Some(&earlier) => call.function.call.chained.push((position, earlier)),
                    None if has_scalar(&argument) => return Ok(TreeNodeRecursion::Continue),
                    None => call.arguments.push(argument),
                }
            }
            self.numbers.insert(expr.clone(), self.calls.len());
            self.calls.push(call);
        }
        Ok(TreeNodeRecursion::Continue)
    }
}

impl Lifter<'_> {
    /// A window's Python aggregates are lifted too, since its added columns must go last of all.
    pub(super) fn scalars(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        let mut exprs = node.expressions();
        if !exprs.iter().any(has_scalar) {
            return self.windows(node);
        }
        let schema = node.schema().clone();
        let lifted = match node {
            LogicalPlan::Filter(filter) => {
                let terms = split_conjunction_owned(filter.predicate);
                self.filter(filter.input.as_ref().clone(), terms)?
            }
            LogicalPlan::Join(join) => self.join(join)?,
            node => {
                let [input] = node.inputs()[..] else {
                    return Ok(node);
                };
                let is_narrowing =
                    matches!(node, LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_));
                let input = self.compute(input.clone(), &mut exprs, !is_narrowing)?;
                let node = node.with_new_exprs(exprs, vec![input])?;
                if is_narrowing {
                    return Ok(node);
                }
                self.windows(node)?
            }
        };
        restore(lifted, columns(&schema), &schema)
    }

    /// Adds the steps that compute the calls in `exprs`, which then read their columns. Calls that
    /// need more than `input` has stay. Unless `keeps_all`, so do only the columns that are read.
    pub(super) fn compute(
        &mut self,
        mut input: LogicalPlan,
        exprs: &mut [Expr],
        keeps_all: bool,
    ) -> Result<LogicalPlan> {
        loop {
            let mut ready = Ready::default();
            for expr in exprs.iter() {
                ready.gather(expr, input.schema())?;
            }
            let Ready { numbers, calls } = ready;
            if calls.is_empty() {
                return Ok(input);
            }
            let number = |part: &Expr| is_scalar(part).then(|| numbers.get(part).copied())?;

            let mut read = HashSet::new();
            for expr in exprs.iter() {
                expr.apply(|part| {
                    read.extend(part.try_as_col());
                    Ok(match number(part).is_some() {
                        true => TreeNodeRecursion::Jump,
                        false => TreeNodeRecursion::Continue,
                    })
                })?;
            }
            let mut kept = columns(input.schema());
            kept.retain(|kept| keeps_all || kept.try_as_col().is_some_and(|c| read.contains(c)));

            let results;
            (input, results) = self.step(input, Shape::Rows, &calls, (Vec::new(), kept))?;
            let replace = |part: Expr| match number(&part) {
                Some(number) => Ok(Transformed::yes(results[number].clone())),
                None => Ok(Transformed::no(part)),
            };
            for expr in exprs.iter_mut() {
                *expr = std::mem::take(expr).transform_down(replace)?.data;
            }
        }
    }

    /// A function sees only the rows that the terms before it let through, and those that plain
    /// comparisons do, wherever they stand.
    fn filter(&mut self, mut input: LogicalPlan, terms: Vec<Expr>) -> Result<LogicalPlan> {
        let is_call =
            |part: &Expr| matches!(part, Expr::ScalarFunction(_) | Expr::HigherOrderFunction(_));
        let (plain, others): (Vec<_>, Vec<_>) = terms.into_iter().partition(|t| !has(t, is_call));
        let mut terms = plain.into_iter().chain(others).peekable();
        while let Some(first) = terms.next() {
            let rest = terms.peeking_take_while(|term| !has_scalar(term));
            let mut run = [first].into_iter().chain(rest).collect_vec();
            input = self.compute(input, &mut run, true)?;
            if let Some(condition) = conjunction(run) {
                input = LogicalPlan::Filter(Filter::try_new(condition, input.into())?);
            }
        }
        Ok(input)
    }

    /// A call of one side's columns is computed on that side. One of both needs the joined rows.
    fn join(&mut self, join: Join) -> Result<LogicalPlan> {
        let terms = join.filter.map(split_conjunction_owned).unwrap_or_default();
        let is_later = |term: &Expr| join.join_type == JoinType::Inner && has_scalar(term);
        let (later, mut terms): (Vec<_>, Vec<_>) = terms.into_iter().partition(is_later);
        let (mut left_keys, mut right_keys): (Vec<_>, Vec<_>) = join.on.into_iter().unzip();
        let mut sides = Vec::new();
        for (side, keys) in [(join.left, &mut left_keys), (join.right, &mut right_keys)] {
            let side = self.compute(side.as_ref().clone(), keys, true)?;
            sides.push(self.compute(side, &mut terms, true)?);
        }
        if terms.iter().any(has_scalar) {
            return Err(invalid(
                "UNSUPPORTED_FEATURE.PYTHON_UDF_IN_ON_CLAUSE",
                format!(
                    "A Python function of both sides stands in the condition of a {} join.",
                    join.join_type
                ),
                "Only an inner join can do that. Join first, and filter afterwards.",
            )
            .into());
        }
        let joined = Join::try_new(
            sides.remove(0).into(),
            sides.remove(0).into(),
            left_keys.into_iter().zip(right_keys).collect(),
            conjunction(terms),
            join.join_type,
            join.join_constraint,
            join.null_equality,
            join.null_aware,
        )?;
        self.filter(LogicalPlan::Join(joined), later)
    }
}
