//! A resolved query as steps over column ids.
//!
//! A step only adds columns: all that its input had are still there, unless it is an aggregation
//! or a union. So selecting, dropping and renaming cost nothing, and a later sort can still read a
//! dropped column. Which columns are really carried is settled once, in `lower`.

mod lower;
mod projection;
mod shallow;
mod sharing;

use std::collections::{HashMap, HashSet};
use std::ops::{Index, IndexMut};

use datafusion_common::Column;
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::{Expr, JoinType, LogicalPlan, SortExpr};

pub use projection::is_fixed_per_query;
pub(crate) use projection::is_rewritten;
pub(crate) use shallow::is_deep;
pub(crate) use sharing::StandIn;

use crate::Arrangement;

/// A column's name in the plan. It is unique within a query.
pub(crate) type Id = String;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StepId(usize);

#[derive(Clone)]
pub(crate) enum Step {
    OneRow,
    /// A finished plan, and an id for each of its columns.
    Source {
        plan: Box<LogicalPlan>,
        ids: Vec<Id>,
    },
    Compute {
        input: StepId,
        id: Id,
        value: Expr,
    },
    /// One of the values that a subquery at some depth takes from the query around it.
    Outer {
        input: StepId,
        id: Id,
        depth: usize,
        value: usize,
    },
    NumberRows {
        input: StepId,
        id: Id,
    },
    /// Window functions that share their partitioning and order.
    Window {
        input: StepId,
        values: Vec<(Id, Expr)>,
    },
    /// Repeats each row for each projection, which gives the values of `ids`.
    Expand {
        input: StepId,
        ids: Vec<Id>,
        projections: Vec<Vec<Expr>>,
    },
    /// Replaces lists of equal length by their elements. If `outer`, an empty list gives a null.
    Unnest {
        input: StepId,
        lists: Vec<Id>,
        outer: bool,
    },
    Filter {
        input: StepId,
        condition: Expr,
    },
    Sort {
        input: StepId,
        order: Vec<SortExpr>,
    },
    Limit {
        input: StepId,
        skip: usize,
        fetch: Option<usize>,
    },
    Arrange {
        input: StepId,
        arrangement: Arrangement,
    },
    Aggregate {
        input: StepId,
        keys: Vec<Id>,
        values: Vec<(Id, Expr)>,
    },
    Join {
        left: StepId,
        right: StepId,
        join_type: JoinType,
        condition: Option<Expr>,
        /// Whether this only brings a subquery's answer to the rows of `left`.
        is_subquery: bool,
    },
    /// Each input comes with its values for `ids`.
    Union {
        ids: Vec<Id>,
        inputs: Vec<(StepId, Vec<Expr>)>,
    },
}

impl Step {
    /// Whether the step computes this column.
    pub fn defines(&self, column: &str) -> bool {
        match self {
            Self::Compute { id, .. } | Self::Outer { id, .. } | Self::NumberRows { id, .. } => {
                id == column
            }
            Self::Window { values, .. } => values.iter().any(|(id, _)| id == column),
            _ => false,
        }
    }

    /// The input whose rows the step works on: its only one, or the left of a join.
    pub fn rows_mut(&mut self) -> Option<&mut StepId> {
        match self {
            Self::Join { left, .. } => Some(left),
            _ => self.input_mut(),
        }
    }

    /// The input of a step that has exactly one.
    pub fn input_mut(&mut self) -> Option<&mut StepId> {
        match self {
            Self::OneRow | Self::Source { .. } | Self::Join { .. } | Self::Union { .. } => None,
            Self::Compute { input, .. }
            | Self::Outer { input, .. }
            | Self::NumberRows { input, .. }
            | Self::Window { input, .. }
            | Self::Expand { input, .. }
            | Self::Unnest { input, .. }
            | Self::Filter { input, .. }
            | Self::Sort { input, .. }
            | Self::Limit { input, .. }
            | Self::Arrange { input, .. }
            | Self::Aggregate { input, .. } => Some(input),
        }
    }
}

/// Every step of a query. One may be the input of several, and then runs once for each.
#[derive(Default)]
pub(crate) struct Steps {
    steps: Vec<Step>,
    ids: usize,
    /// The steps that run only once, however many read them.
    shared: HashSet<StepId>,
    stand_ins: HashMap<StepId, StandIn>,
    /// The results of window functions.
    pub windowed: HashSet<Id>,
}

impl Steps {
    pub fn push(&mut self, mut step: Step) -> StepId {
        match &mut step {
            Step::Compute { input, value, .. } => self.make_shallow(input, value),
            Step::Filter { input, condition } => self.make_shallow(input, condition),
            Step::Sort { input, order } => {
                for key in order {
                    self.make_shallow(input, &mut key.expr);
                }
            }
            _ => {}
        }
        self.add(step)
    }

    fn add(&mut self, step: Step) -> StepId {
        self.steps.push(step);
        StepId(self.steps.len() - 1)
    }

    /// How many steps and how many ids there are.
    pub fn counts(&self) -> (usize, usize) {
        (self.steps.len(), self.ids)
    }

    pub fn new_id(&mut self, name: &str) -> Id {
        self.ids += 1;
        crate::column_id(name, self.ids)
    }

    /// Takes the windows out of the steps from `top` down to `base`, with all that reads them.
    /// Gives the top of what stays, and the steps taken, lowest first.
    pub fn lift_windows(&mut self, top: StepId, base: StepId) -> (StepId, Vec<Step>) {
        let mut chain = Vec::new();
        let mut at = top;
        while at != base {
            let mut step = self[at].clone();
            let Some(&mut input) = step.rows_mut() else {
                break;
            };
            chain.push(step);
            at = input;
        }
        let mut lifted: Vec<Step> = Vec::new();
        for mut step in chain.into_iter().rev() {
            let is_lifted = |id: &str| lifted.iter().any(|step| step.defines(id));
            let lifts = match &step {
                Step::Window { .. } => true,
                Step::Compute { value, .. }
                | Step::Join {
                    condition: Some(value),
                    ..
                } => reads(value).into_iter().any(is_lifted),
                Step::Unnest { lists, .. } => lists.iter().any(|id| is_lifted(id)),
                _ => false,
            };
            if lifts {
                lifted.push(step);
            } else if let Some(input) = step.rows_mut() {
                *input = at;
                at = self.push(step);
            }
        }
        (at, lifted)
    }

    /// The nearest step at or beneath `step` that does more than compute a column.
    pub fn beneath_computed(&self, mut step: StepId) -> &Step {
        while let Step::Compute { input, .. } | Step::Outer { input, .. } = &self[step] {
            step = *input;
        }
        &self[step]
    }
}

impl Index<StepId> for Steps {
    type Output = Step;

    fn index(&self, step: StepId) -> &Step {
        &self.steps[step.0]
    }
}

impl IndexMut<StepId> for Steps {
    fn index_mut(&mut self, step: StepId) -> &mut Step {
        &mut self.steps[step.0]
    }
}

/// The expression that reads a column.
pub(crate) fn read(id: &str) -> Expr {
    Expr::Column(Column::new_unqualified(id))
}

/// The ids of the columns that an expression reads, with repeats.
pub(crate) fn reads(expr: &Expr) -> Vec<&str> {
    let mut ids = Vec::new();
    // The visitor never fails.
    let _ = expr.apply(|part| {
        if let Expr::Column(column) = part {
            ids.push(column.name.as_str());
        }
        Ok(TreeNodeRecursion::Continue)
    });
    ids
}
