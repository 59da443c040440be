//! A fragment in the making, and what is known of how its rows lie among its tasks.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan};
use keyfold_resolve::{Derive, Expand};
use keyfold_types::Result;

use super::leaves::Leaf;

pub(super) struct Flow {
    /// Its scans are [`Leaf`]s.
    pub plan: LogicalPlan,
    pub tasks: usize,
    /// Rows that are equal in these columns are in one task. Empty if nothing is known.
    pub keys: Vec<usize>,
    /// Whether a task that runs again gives the same rows.
    pub steady: bool,
    /// The only leaf, as long as every node works row by row.
    pub leaf: Option<Arc<Leaf>>,
}

impl Flow {
    pub fn new(plan: LogicalPlan, tasks: usize) -> Self {
        Self {
            plan,
            tasks,
            keys: Vec::new(),
            steady: true,
            leaf: None,
        }
    }

    /// Adds a copy of `node`, which has one input, to be run by each task on its own rows.
    pub fn then(self, node: &LogicalPlan) -> Result<Self> {
        let keys_among = |columns: &[Expr]| {
            let place = |&key| {
                columns
                    .iter()
                    .position(|column| self.index(column) == Some(key))
            };
            let places: Option<_> = self.keys.iter().map(place).collect();
            places.unwrap_or_default()
        };
        let keys = match node {
            LogicalPlan::Projection(projection) => keys_among(&projection.expr),
            LogicalPlan::Aggregate(aggregate) => keys_among(&aggregate.group_expr),
            LogicalPlan::Filter(_) | LogicalPlan::Window(_) => self.keys.clone(),
            _ => Vec::new(),
        };
        let by_row = match node {
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::SubqueryAlias(_) => true,
            LogicalPlan::Extension(extension) => {
                let node = extension.node.as_any();
                node.is::<Expand>() || node.is::<Derive>()
            }
            _ => false,
        };
        let steady = self.steady && by_row && !is_volatile(node);
        let plan = node.clone();
        let plan = plan.map_children(|_| Ok(Transformed::yes(self.plan.clone())))?;
        Ok(Self {
            plan: plan.data,
            tasks: self.tasks,
            keys,
            steady,
            leaf: self.leaf.filter(|_| by_row),
        })
    }

    /// As [`Self::then`], for a node that only sums up a task's rows of each key for the one task
    /// that will finish that key. Whichever run of it that task reads will do.
    pub fn then_partial(self, node: &LogicalPlan) -> Result<Self> {
        let steady = self.steady;
        Ok(Self {
            steady,
            ..self.then(node)?
        })
    }

    /// Whether rows that are equal in `keys` are known to be in one task.
    pub fn groups_by(&self, keys: &[Expr]) -> bool {
        let is_key = |&known| keys.iter().any(|key| self.index(key) == Some(known));
        !self.keys.is_empty() && self.keys.iter().all(is_key)
    }

    /// The position of the column that `value` is, if it is one.
    pub fn index(&self, value: &Expr) -> Option<usize> {
        match value {
            Expr::Alias(alias) => self.index(&alias.expr),
            Expr::Column(column) => self.schema().maybe_index_of_column(column),
            _ => None,
        }
    }

    pub fn schema(&self) -> &DFSchema {
        self.plan.schema()
    }

    pub fn column(&self, index: usize) -> Expr {
        Expr::from(self.schema().qualified_field(index))
    }

    pub fn columns(&self, indices: std::ops::Range<usize>) -> Vec<Expr> {
        indices.map(|index| self.column(index)).collect()
    }

    /// Makes its tasks those from `first` on in a larger stage, whose other tasks get no rows from
    /// it. Tells whether it could.
    pub fn start_at(&self, first: usize) -> bool {
        self.leaf
            .as_ref()
            .map(|leaf| leaf.start_at(first))
            .is_some()
    }
}

pub(super) fn is_volatile(node: &LogicalPlan) -> bool {
    node.expressions().iter().any(Expr::is_volatile)
}
