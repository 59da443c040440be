//! Holds a query to the limits while it is resolved.
//!
//! A short request can stand for a huge query, since a view counts at each use. So the resolver
//! counts the work that it does, and stops at the first count that is too high.

use datafusion_expr::LogicalPlan;
use keyfold_syntax::{Expr, Relation};
use keyfold_types::Result;
use keyfold_types::limits::{COLUMNS, EXPRESSION_DEPTH, PARTS, PLAN_DEPTH, PLAN_SIZE};

use crate::resolver::invalid;
use crate::steps::Steps;

/// DataFusion takes time cubic in the depth of an expression that reaches it whole.
const RIGID_DEPTH: usize = 200;

/// A column that is only listed again takes a pointer, so this many count as one part.
const LISTED_PER_PART: usize = 16;

/// What each thing adds to the peak of memory on the way from a message to running operators. They
/// are fitted to the shapes in `tests/limits`.
const RELATION_BYTES: usize = 2_000;
const LEVEL_BYTES: usize = 10_000;
const COLUMN_BYTES: usize = 200;
const VALUE_BYTES: usize = 1_000;
const CALL_BYTES: usize = 1_500;
const STEP_BYTES: usize = 2_000;
pub(crate) const ID_BYTES: usize = 800;

#[derive(Default)]
pub(crate) struct Extent {
    open_relations: usize,
    open_expressions: usize,
    open_rigid: usize,
    /// The most relations that have been open at once. Each level takes stack in every pass.
    levels: usize,
    relations: usize,
    parts: usize,
    /// Without those of levels, steps and ids.
    bytes: usize,
}

impl Extent {
    pub fn enter_relation(&mut self) -> Result<()> {
        PLAN_DEPTH.check(self.open_relations)?;
        self.relations += 1;
        PLAN_SIZE.check(self.relations)?;
        self.open_relations += 1;
        self.levels = self.levels.max(self.open_relations);
        Ok(())
    }

    /// `width` is the number of columns that the relation turned out to have.
    pub fn leave_relation(&mut self, relation: &Relation, width: usize) -> Result<()> {
        self.open_relations -= 1;
        COLUMNS.check(width)?;
        let columns = match relation {
            Relation::Filter { .. } | Relation::Sort { .. } | Relation::Limit { .. } => 0,
            Relation::Project { .. }
            | Relation::WithColumns { .. }
            | Relation::Drop { .. }
            | Relation::Rename { .. }
            | Relation::Join(_) => width / LISTED_PER_PART,
            _ => width,
        };
        self.parts += columns;
        self.bytes += RELATION_BYTES + columns * COLUMN_BYTES;
        PARTS.check(self.parts)
    }

    /// It is rigid if no part of it can be computed beforehand, as a column.
    pub fn enter_expression(&mut self, expr: &Expr, is_rigid: bool) -> Result<()> {
        if self.open_rigid > RIGID_DEPTH {
            return Err(invalid(
                "QUERY_TOO_LARGE.EXPRESSION_DEPTH",
                format!(
                    "A lambda or a join's condition nests more than {RIGID_DEPTH} levels deep."
                ),
                "Compute the inner parts first, as columns of their own.",
            ));
        }
        EXPRESSION_DEPTH.check(self.open_expressions)?;
        self.parts += 1;
        self.bytes += match expr {
            Expr::Call(_) | Expr::Window(_) => CALL_BYTES,
            _ => VALUE_BYTES,
        };
        PARTS.check(self.parts)?;
        self.open_expressions += 1;
        self.open_rigid += usize::from(is_rigid);
        Ok(())
    }

    pub fn leave_expression(&mut self, is_rigid: bool) {
        self.open_expressions -= 1;
        self.open_rigid -= usize::from(is_rigid);
    }

    /// What the plan of all that has been resolved will take.
    pub fn bytes(&self, steps: &Steps) -> usize {
        let (steps, ids) = steps.counts();
        self.bytes + self.levels * LEVEL_BYTES + steps * STEP_BYTES + ids * ID_BYTES
    }
}

/// Checks a finished plan, which may hold the plans of views that were finished before. Gives
/// what its nodes will take.
pub(crate) fn check_plan(plan: &LogicalPlan) -> Result<usize> {
    let (mut pending, mut nodes) = (vec![(plan, 0)], 0);
    let mut bytes = 0;
    while let Some((node, depth)) = pending.pop() {
        nodes += 1;
        check_nodes(nodes)?;
        PLAN_DEPTH.check(depth)?;
        bytes += carried_bytes(node);
        pending.extend(node.inputs().into_iter().map(|input| (input, depth + 1)));
    }
    Ok(bytes)
}

/// What a node and its operators take to list the columns that they give.
pub(crate) fn carried_bytes(node: &LogicalPlan) -> usize {
    let per_column = match node {
        LogicalPlan::Projection(_) => 300,
        LogicalPlan::Window(_) | LogicalPlan::Join(_) => 1_200,
        // A filter or a limit finds its schema by a walk down the plan.
        _ => return 0,
    };
    per_column * node.schema().fields().len()
}

/// An operation becomes a few nodes or steps.
pub(crate) fn check_nodes(nodes: usize) -> Result<()> {
    const PER_OPERATION: usize = 3;
    PLAN_SIZE.check(nodes / PER_OPERATION)
}
