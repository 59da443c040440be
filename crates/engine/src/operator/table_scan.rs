//! Reads a stored table: a cache, a checkpoint or uploaded rows.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use keyfold_fold::Domain;
use keyfold_insight::{Describe, Role};
use keyfold_operators::batch_of;
use keyfold_operators::table::Table;
use keyfold_types::Result;

use super::{Batches, Node, Operator, Plan, partition_count};
use crate::compact::CompactScan;
use crate::profile::described_source;

/// With `threads`, that many partitions take blocks as they come for them, so that all finish
/// together. Without, the partitions and their order are those that the table was written with.
pub(crate) fn stored_scan(
    table: Arc<Table>,
    columns: Vec<usize>,
    schema: SchemaRef,
    threads: Option<usize>,
) -> Plan {
    let partitions = threads.unwrap_or(table.partition_count());
    let next_block = threads.map(|_| AtomicUsize::new(0));
    StoredScan {
        table,
        columns,
        next_block,
    }
    .into_plan(Vec::new(), schema, partitions)
}

pub(crate) struct StoredScan {
    table: Arc<Table>,
    columns: Vec<usize>,
    next_block: Option<AtomicUsize>,
}

impl Operator for StoredScan {
    const NAME: &'static str = "InMemoryTableScan";

    fn describe(node: &Node<Self>) -> Option<(Role, Describe)> {
        let rows = node.operator.table.rows() as u64;
        Some(described_source(Self::NAME, rows, node.schema()))
    }

    fn execute(node: Node<Self>, partition: usize, _: Arc<TaskContext>) -> Result<Batches> {
        let (scan, schema) = (node.operator.clone(), node.schema());
        let mut own = if scan.next_block.is_some() {
            0..0
        } else {
            scan.table.partition(partition)
        };
        let batches = std::iter::from_fn(move || {
            let Self {
                table,
                columns,
                next_block,
            } = scan.as_ref();
            let block = match next_block {
                Some(next) => Some(next.fetch_add(1, Ordering::Relaxed))
                    .filter(|&block| block < table.block_count()),
                None => own.next(),
            }?;
            let columns = columns.iter().zip(schema.fields());
            let columns =
                columns.map(|(&column, field)| table.read(block, column, field.data_type()));
            let columns = columns.collect::<Result<_>>();
            Some(columns.and_then(|columns| batch_of(&schema, columns, table.block_rows(block))))
        });
        Ok(stream::iter(batches).boxed())
    }
}

impl CompactScan for Node<StoredScan> {
    fn compact(&self, _: bool) -> Result<Plan> {
        let StoredScan {
            table,
            columns,
            next_block,
        } = self.operator.as_ref();
        let mut fields = self.schema().fields().to_vec();
        for index in 0..fields.len() {
            let data_type = table.compact_type(columns[index]).clone();
            fields[index] = Arc::new(fields[index].as_ref().clone().with_data_type(data_type));
        }
        let threads = next_block.as_ref().map(|_| partition_count(self));
        Ok(stored_scan(
            table.clone(),
            columns.clone(),
            Arc::new(Schema::new(fields)),
            threads,
        ))
    }

    fn domain(&self, column: usize) -> Domain {
        self.operator
            .table
            .domain(self.operator.columns[column])
            .clone()
    }
}

impl fmt::Display for StoredScan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "rows={}, columns={:?}", self.table.rows(), self.columns)
    }
}
