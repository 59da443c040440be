//! Operators without an input: local rows, a range, and blocks that were set aside.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use keyfold_insight::{Describe, Role};
use keyfold_operators::{BATCH_ROWS, Block, batch_of, sequence};
use keyfold_types::Result;
use parking_lot::Mutex;

use super::{Batches, Node, Operator, Plan, partition_count};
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

/// The partitions take the blocks as they come for them, and each is let go once it is read.
pub(super) fn replay(blocks: Vec<Arc<Block>>, schema: SchemaRef, partitions: usize) -> Plan {
    Replay {
        blocks: Mutex::new(blocks.into()),
    }
    .into_plan(Vec::new(), schema, partitions)
}

struct Replay {
    blocks: Mutex<VecDeque<Arc<Block>>>,
}

impl Operator for Replay {
    const NAME: &'static str = "Replay";

    fn execute(node: Node<Self>, _: usize, _: Arc<TaskContext>) -> Result<Batches> {
        let blocks = std::iter::from_fn(move || node.operator.blocks.lock().pop_front());
        Ok(stream::iter(blocks.map(|block| block.read())).boxed())
    }
}

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "blocks={}", self.blocks.lock().len())
    }
}
