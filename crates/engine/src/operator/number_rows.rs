//! Numbers rows as Spark does: by their partition, and by their position in it.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;
use keyfold_functions::ROW_BITS;
use keyfold_operators::{batch_of, sequence};
use keyfold_types::Result;

use super::{Batches, Node, Operator, Plan, partition_count, read};
use crate::cluster::partition_number;

/// Adds the column of `monotonically_increasing_id`.
pub(crate) fn number_rows(input: Plan, schema: SchemaRef) -> Plan {
    let partitions = partition_count(input.as_ref());
    NumberRows.into_plan(vec![input], schema, partitions)
}

/// The partition and the position of the row that has this number.
pub(super) fn place_of_row(number: i64, context: &TaskContext) -> (usize, usize) {
    let partition = (number >> ROW_BITS) as usize - partition_number(context, 0);
    (partition, (number & ((1 << ROW_BITS) - 1)) as usize)
}

struct NumberRows;

impl Operator for NumberRows {
    const NAME: &'static str = "NumberRows";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (schema, mut seen) = (node.schema(), 0);
        let first = (partition_number(&context, partition) as i64) << ROW_BITS;
        let batches = read(&node.inputs[0], partition, &context).map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            columns.push(Arc::new(sequence(first, 1, seen..seen + rows as u64)));
            seen += rows as u64;
            batch_of(&schema, columns, rows)
        });
        Ok(batches.boxed())
    }
}

impl fmt::Display for NumberRows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("numbers the rows of each partition")
    }
}
