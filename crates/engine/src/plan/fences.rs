//! Keeps the optimiser's work in proportion to the plan.
//!
//! It inlines each formula into those that read it, and carries each filter down through every
//! node, comparing each term with all others. A fence is a [`Derive`] that gives some columns
//! anew: nothing is merged through it, and no filter on those columns passes it. Plans of the usual
//! size get none.

use std::collections::HashMap;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Case, Expr, Filter, LogicalPlan, Operator, Projection, ident, lit};
use itertools::Itertools;
use keyfold_resolve::build::extension;
use keyfold_resolve::{Derive, is_python};
use keyfold_types::Result;

use super::calls_function;

/// So few projections cannot grow much when they are inlined.
const FEW_PROJECTIONS: usize = 4;

/// Merging consecutive projections takes time cubic in their number.
const MAX_MERGED_PROJECTIONS: usize = 16;

/// How many parts inlining may add to a formula. Each filter above it gets a copy.
const MAX_INLINED_PARTS: usize = 96;

/// What a `CASE` counts as. Each doubles the time that planning takes for those inside it.
const CASE_PARTS: usize = 8;

/// How many terms of conditions may travel together.
pub(super) const MAX_TERMS: usize = 64;

/// `projections` and `terms` are how many the plan has.
pub(super) fn fenced(plan: LogicalPlan, projections: usize, terms: usize) -> Result<LogicalPlan> {
    if projections <= FEW_PROJECTIONS && terms <= MAX_TERMS {
        return Ok(plan);
    }
    let mut below = Below::default();
    Ok(plan.transform_up(|node| Ok(below.pass(node)?))?.data)
}

/// What has gathered since the last fence, on the way up.
#[derive(Default)]
struct Below {
    /// The size that each computed column has once those that it reads are inlined.
    sizes: HashMap<String, usize>,
    projections: usize,
    terms: usize,
}

impl Below {
    fn pass(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let projections = std::mem::take(&mut self.projections) + 1;
        match &node {
            LogicalPlan::Projection(projection) => {
                let grown = grown_columns(projection, &mut self.sizes)?;
                if !grown.is_empty() || projections == MAX_MERGED_PROJECTIONS {
                    return Ok(fence(node, grown));
                }
                self.projections = projections;
            }
            LogicalPlan::Filter(filter) => {
                let terms = split_conjunction(&filter.predicate);
                if terms.len() > MAX_TERMS && !filter.predicate.exists(|it| Ok(is_python(it)))? {
                    let filter = Filter::try_new(shortened(&terms)?, filter.input.clone())?;
                    return Ok(Transformed::yes(LogicalPlan::Filter(filter)));
                }
                self.terms += terms.len();
                if self.terms > MAX_TERMS {
                    self.terms = 0;
                    let names = node.schema().fields().iter().map(|it| it.name().clone());
                    let names = names.collect();
                    return Ok(fence(node, names));
                }
            }
            leaf if leaf.inputs().is_empty() => self.terms = 0,
            _ => {}
        }
        Ok(Transformed::no(node))
    }
}

/// The same condition, with only its first terms and the keys of joins in the optimiser's sight.
fn shortened(terms: &[&Expr]) -> Result<Expr> {
    let (mut seen, mut hidden) = (Vec::new(), Vec::new());
    for &term in terms {
        let may_be_key = matches!(term, Expr::BinaryExpr(test) if test.op == Operator::Eq
            && test.left.any_column_refs()
            && test.right.any_column_refs());
        match seen.len() < MAX_TERMS / 2 || (may_be_key && !calls_function(term)?) {
            true => seen.push(term.clone()),
            false => hidden.push(term),
        }
    }
    if !hidden.is_empty() {
        seen.push(one_by_one(&hidden)?);
    }
    Ok(conjunction(seen).unwrap_or(lit(true)))
}

fn fence(input: LogicalPlan, columns: Vec<String>) -> Transformed<LogicalPlan> {
    let values = columns.into_iter().map(|name| (name.clone(), ident(name)));
    Transformed::yes(extension(Derive {
        values: values.collect(),
        schema: input.schema().clone(),
        input,
    }))
}

/// One flat term that holds if all of `terms` do. A function sees only the rows that the terms
/// before it let through.
pub(super) fn one_by_one(terms: &[&Expr]) -> Result<Expr> {
    let mut runs: Vec<Vec<Expr>> = Vec::new();
    for &term in terms {
        match runs.last_mut() {
            Some(run) if run.len() < MAX_TERMS && !calls_function(term)? => run.push(term.clone()),
            _ => runs.push(vec![term.clone()]),
        }
    }
    let tests = runs
        .into_iter()
        .filter_map(|run| run.into_iter().reduce(Expr::and));
    let branches = tests.map(|test| (test.is_not_true().into(), lit(false).into()));
    // Without an operand, the optimiser would turn it back into `AND`s.
    let (operand, otherwise) = (Some(lit(true).into()), Some(lit(true).into()));
    Ok(Expr::Case(Case::new(
        operand,
        branches.collect_vec(),
        otherwise,
    )))
}

/// The columns that inlining would make too large. Notes the sizes of the others.
fn grown_columns(
    projection: &Projection,
    sizes: &mut HashMap<String, usize>,
) -> Result<Vec<String>> {
    let (mut grown, mut defined) = (Vec::new(), Vec::new());
    for value in &projection.expr {
        let Expr::Alias(alias) = value else { continue };
        let (mut own, mut inlined) = (0, 0);
        alias.expr.apply(|part| {
            match part.try_as_col() {
                Some(column) => inlined += sizes.get(&column.name).unwrap_or(&0),
                None if matches!(part, Expr::Case(_)) => own += CASE_PARTS,
                None => own += 1,
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let has_grown = inlined > MAX_INLINED_PARTS;
        grown.extend(has_grown.then(|| alias.name.clone()));
        defined.push((
            alias.name.clone(),
            if has_grown { 0 } else { own + inlined },
        ));
    }
    sizes.extend(defined);
    Ok(grown)
}
