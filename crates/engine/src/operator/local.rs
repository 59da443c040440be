//! Gives rows that the plan itself holds.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use keyfold_insight::{Describe, Role};
use keyfold_operators::batch_of;
use keyfold_types::Result;

use super::{Batches, Node, Operator, Plan};
use crate::profile::described_source;

/// One partition with these `columns` of `batches`.
pub(crate) fn local(batches: &[RecordBatch], columns: &[usize], schema: SchemaRef) -> Result<Plan> {
    let project = |batch: &RecordBatch| {
        batch_of(
            &schema,
            columns
                .iter()
                .map(|&column| batch.column(column).clone())
                .collect(),
            batch.num_rows(),
        )
    };
    let batches = batches.iter().map(project).collect::<Result<_>>()?;
    Ok(Local { batches }.into_plan(Vec::new(), schema, 1))
}

struct Local {
    batches: Vec<RecordBatch>,
}

impl Operator for Local {
    const NAME: &'static str = "LocalTableScan";

    fn describe(node: &Node<Self>) -> Option<(Role, Describe)> {
        let rows = node
            .operator
            .batches
            .iter()
            .map(|batch| batch.num_rows() as u64);
        Some(described_source(Self::NAME, rows.sum(), node.schema()))
    }

    fn execute(node: Node<Self>, _: usize, _: Arc<TaskContext>) -> Result<Batches> {
        Ok(stream::iter(node.operator.batches.clone()).map(Ok).boxed())
    }
}

impl fmt::Display for Local {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "rows={}",
            self.batches
                .iter()
                .map(RecordBatch::num_rows)
                .sum::<usize>()
        )
    }
}
