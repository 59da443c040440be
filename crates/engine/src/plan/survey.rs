//! What a logical plan holds, found in one walk. It tells which rules have work, and what planning
//! will cost.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::utils::split_conjunction;
use keyfold_resolve::{PythonStep, is_fixed_per_query, is_python};
use keyfold_types::Result;

use super::derive::as_derive;
use super::null_safe::is_null_safe;

/// What a node costs to plan and to hold, in parts of expressions.
const NODE_PARTS: usize = 16;

/// A plan of fewer parts is optimised within a few milliseconds.
const LARGE_PARTS: usize = 4096;

/// What a part takes for as long as its query runs, as a message, an expression and an operator.
const PART_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Survey {
    /// The most columns that a projection has.
    pub width: usize,
    pub projections: usize,
    /// Those of all the filters' conditions.
    pub terms: usize,
    pub keyed_joins: usize,
    /// Whether a join has no condition.
    pub products: bool,
    pub limits: bool,
    pub clocks: bool,
    pub python: bool,
    pub chains: bool,
    pub null_safe: bool,
    /// Whether a group-by has a key, or a result, that is a struct or a list.
    pub nested_keys: bool,
    pub nested_results: bool,
    parts: usize,
}

impl Survey {
    pub fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut survey = Self::default();
        plan.apply(|node| {
            survey.note(node);
            node.apply_expressions(|expression| {
                expression.apply(|part| {
                    survey.parts += 1;
                    survey.clocks |= is_fixed_per_query(part);
                    survey.python |= is_python(part);
                    survey.null_safe |= is_null_safe(part);
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        Ok(survey)
    }

    fn note(&mut self, node: &LogicalPlan) {
        self.parts += NODE_PARTS;
        match node {
            LogicalPlan::Projection(projection) => {
                self.projections += 1;
                self.width = self.width.max(projection.expr.len());
            }
            LogicalPlan::Filter(filter) => self.terms += split_conjunction(&filter.predicate).len(),
            LogicalPlan::Join(join) if join.filter.is_some() => self.keyed_joins += 1,
            LogicalPlan::Join(_) => self.products = true,
            LogicalPlan::Limit(_) => self.limits = true,
            LogicalPlan::Aggregate(groups) => {
                let (keys, results) = groups.schema.fields().split_at(groups.group_expr.len());
                self.nested_keys |= keys.iter().any(|it| it.data_type().is_nested());
                self.nested_results |= results.iter().any(|it| it.data_type().is_nested());
            }
            _ => self.python |= PythonStep::of(node).is_some(),
        }
        if let Some(chain) = as_derive(node) {
            self.chains = true;
            self.parts += chain.values.len() * NODE_PARTS / 2;
        }
    }

    pub fn is_large(&self) -> bool {
        self.parts > LARGE_PARTS
    }

    pub fn bytes(&self) -> usize {
        self.parts * PART_BYTES
    }
}
