//! Cuts batches short, and changes nothing else.

use std::fmt;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_insight::{Describe, Role};
use keyfold_types::Result;

use super::{Batches, Node, Operator, Plan, partition_count, read};

/// The same rows in batches of at most `rows`.
pub(crate) fn split(input: Plan, rows: usize) -> Plan {
    let (schema, partitions) = (input.schema(), partition_count(input.as_ref()));
    Split { rows }.into_plan(vec![input], schema, partitions)
}

struct Split {
    rows: usize,
}

impl Operator for Split {
    const NAME: &'static str = "Split";

    fn describe(_: &Node<Self>) -> Option<(Role, Describe)> {
        None
    }

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let rows = node.operator.rows;
        let pieces = read(&node.inputs[0], partition, &context).map_ok(move |batch| {
            let starts = stream::iter((0..batch.num_rows()).step_by(rows));
            starts.map(move |start| Ok(batch.slice(start, rows.min(batch.num_rows() - start))))
        });
        Ok(pieces.try_flatten().boxed())
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "rows={}", self.rows)
    }
}
