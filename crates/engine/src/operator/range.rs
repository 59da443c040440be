//! Counts, as `spark.range` does.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use keyfold_insight::{Describe, Role};
use keyfold_operators::{BATCH_ROWS, batch_of, sequence};
use keyfold_types::Result;

use super::{Batches, Node, Operator, Plan, partition_count};
use crate::profile::described_source;

/// The numbers of `spark.range`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Series {
    pub(crate) start: i64,
    pub(crate) step: i64,
    pub(crate) rows: u64,
}

/// Each partition has one stretch of the series. `schema` has its one column, or none.
pub(crate) fn range(series: Series, schema: SchemaRef, partitions: usize) -> Plan {
    series.into_plan(Vec::new(), schema, partitions)
}

impl Operator for Series {
    const NAME: &'static str = "Range";

    fn describe(node: &Node<Self>) -> Option<(Role, Describe)> {
        Some(described_source(
            Self::NAME,
            node.operator.rows,
            node.schema(),
        ))
    }

    fn execute(node: Node<Self>, partition: usize, _: Arc<TaskContext>) -> Result<Batches> {
        let (Self { start, step, rows }, schema) = (*node.operator, node.schema());
        let boundary = |partition: usize| {
            (u128::from(rows) * partition as u128 / partition_count(&node) as u128) as u64
        };
        let Range { start: first, end } = boundary(partition)..boundary(partition + 1);
        let batch = move |first: u64| {
            let rows = (end - first).min(BATCH_ROWS as u64);
            let column = |_| Arc::new(sequence(start, step, first..first + rows)) as ArrayRef;
            batch_of(
                &schema,
                schema.fields().iter().map(column).collect(),
                rows as usize,
            )
        };
        Ok(stream::iter((first..end).step_by(BATCH_ROWS).map(batch)).boxed())
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "start={}, step={}, rows={}",
            self.start, self.step, self.rows
        )
    }
}
