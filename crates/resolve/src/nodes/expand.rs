//! The node behind rollups, cubes, grouping sets, `unpivot` and `stack`.

use std::cmp::Ordering;
use std::fmt;

use datafusion_common::{DFSchemaRef, Result};
use datafusion_expr::{Expr, LogicalPlan, UserDefinedLogicalNodeCore};
use itertools::Itertools;

use super::{node_of_one_input, only_input};

/// Emits each input row once for each projection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expand {
    pub input: LogicalPlan,
    /// Each has one expression for each field of `schema`, of that field's type.
    pub projections: Vec<Vec<Expr>>,
    pub schema: DFSchemaRef,
}

impl PartialOrd for Expand {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.projections, &self.input)
            .partial_cmp(&(&other.projections, &other.input))
            .filter(|order| order.is_ne() || self == other)
    }
}

impl UserDefinedLogicalNodeCore for Expand {
    node_of_one_input!("Expand");

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.projections.concat()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let projections = self.projections.iter().format_with(", ", |row, write| {
            write(&format_args!("[{}]", row.iter().format(", ")))
        });
        write!(f, "Expand: {projections}")
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = only_input(inputs)?;
        let mut exprs = exprs.into_iter().map(Expr::unalias);
        let projections = self
            .projections
            .iter()
            .map(|row| exprs.by_ref().take(row.len()).collect())
            .collect();
        Ok(Self {
            input,
            projections,
            schema: self.schema.clone(),
        })
    }

    /// No column passes through by itself; the optimiser adds those that the projections read.
    fn necessary_children_exprs(&self, _output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![Vec::new()])
    }
}
