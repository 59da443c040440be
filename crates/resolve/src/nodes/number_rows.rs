//! The node behind `monotonically_increasing_id`, `spark_partition_id` and seeded random numbers.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion_common::{DFSchema, DFSchemaRef, Result};
use datafusion_expr::{Expr, LogicalPlan, UserDefinedLogicalNodeCore};

use super::{node_of_one_input, only_input};

/// Adds a last column with each row's place: `partition << 33 | row in the partition`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NumberRows {
    pub input: LogicalPlan,
    /// The name of the new column, a long that is never null.
    pub column: String,
    schema: DFSchemaRef,
}

impl NumberRows {
    pub fn try_new(input: LogicalPlan, column: String) -> Result<Self> {
        let number = vec![Field::new(&column, DataType::Int64, false)];
        let number = DFSchema::from_unqualified_fields(number.into(), Default::default())?;
        let schema = Arc::new(input.schema().join(&number)?);
        Ok(Self {
            input,
            column,
            schema,
        })
    }
}

impl PartialOrd for NumberRows {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.column, &self.input).partial_cmp(&(&other.column, &other.input))
    }
}

impl UserDefinedLogicalNodeCore for NumberRows {
    node_of_one_input!("NumberRows");

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "NumberRows: {}", self.column)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = only_input(inputs)?;
        Self::try_new(input, self.column.clone())
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        let width = self.input.schema().fields().len();
        let passed = output_columns
            .iter()
            .copied()
            .filter(|&column| column < width);
        Some(vec![passed.collect()])
    }
}
