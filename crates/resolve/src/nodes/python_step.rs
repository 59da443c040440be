//! The node that sends each partition of its input through a Python worker.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion_common::{DFSchema, DFSchemaRef, Result};
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan, UserDefinedLogicalNodeCore};
use keyfold_workers::Stage;

use super::{node_of_one_input, only_input};

/// Gives the columns of `kept`, and then the stage's results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PythonStep {
    pub input: LogicalPlan,
    pub stage: Arc<Stage>,
    pub keys: Vec<Expr>,
    /// Those of all the stage's calls, one after another.
    pub arguments: Vec<Expr>,
    /// Plain columns.
    pub kept: Vec<Expr>,
    pub schema: DFSchemaRef,
    /// Whether each group's rows are still to be brought together, which `lift_python` sees to.
    pub needs_grouping: bool,
}

impl PythonStep {
    pub(crate) fn try_new(
        input: LogicalPlan,
        stage: Stage,
        [keys, arguments, kept]: [Vec<Expr>; 3],
        results: Vec<FieldRef>,
    ) -> Result<Self> {
        let mut fields = Vec::new();
        for column in &kept {
            let (table, field) = column.to_field(input.schema())?;
            fields.push((table, Arc::new(field.as_ref().clone().with_nullable(true))));
        }
        fields.extend(results.into_iter().map(|field| (None, field)));
        Ok(Self {
            input,
            stage: Arc::new(stage),
            keys,
            arguments,
            kept,
            schema: Arc::new(DFSchema::new_with_metadata(fields, Default::default())?),
            needs_grouping: false,
        })
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }
}

impl PartialOrd for PythonStep {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for PythonStep {
    node_of_one_input!("Python");

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        [&self.keys[..], &self.arguments, &self.kept].concat()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Python: {}", self.stage)
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = only_input(inputs)?;
        let mut exprs = exprs.into_iter().map(Expr::unalias);
        let mut next = |like: &[Expr]| exprs.by_ref().take(like.len()).collect();
        Ok(Self {
            input,
            stage: self.stage.clone(),
            keys: next(&self.keys),
            arguments: next(&self.arguments),
            kept: next(&self.kept),
            schema: self.schema.clone(),
            needs_grouping: self.needs_grouping,
        })
    }

    /// It reads only what its expressions do.
    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![Vec::new()])
    }
}
