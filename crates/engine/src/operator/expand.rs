//! Copies each row, for grouping sets and `unpivot`.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_operators::{batch_of, weave};
use keyfold_types::Result;

use super::{Batches, Node, Operator, Plan, evaluate, partition_count, read, split};

/// Each row once for each of `projections`. If `by_row`, those of one row are neighbours.
pub(crate) fn expand(
    input: Plan,
    projections: Vec<Vec<PhysicalExprRef>>,
    by_row: bool,
    schema: SchemaRef,
) -> Plan {
    // Rows are woven from all their copies at once, which should fit the cache.
    const WOVEN_ROWS: usize = 1 << 16;
    const LEAST_ROWS: usize = 256;
    let partitions = partition_count(input.as_ref());
    let input = match by_row {
        true => split(
            input,
            (WOVEN_ROWS / projections.len().max(1)).max(LEAST_ROWS),
        ),
        false => input,
    };
    Expand {
        projections,
        by_row,
    }
    .into_plan(vec![input], schema, partitions)
}

struct Expand {
    projections: Vec<Vec<PhysicalExprRef>>,
    by_row: bool,
}

impl Operator for Expand {
    const NAME: &'static str = "Expand";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (expand, schema) = (node.operator.clone(), node.schema());
        let batches =
            read(&node.inputs[0], partition, &context).map(move |batch| -> Result<Batches> {
                let (batch, by_row) = (batch?, expand.by_row);
                let (expand, schema) = (expand.clone(), schema.clone());
                let copies = (0..expand.projections.len()).map(move |index| {
                    batch_of(
                        &schema,
                        evaluate(&expand.projections[index], &batch)?,
                        batch.num_rows(),
                    )
                });
                Ok(if by_row {
                    stream::iter(weave(&copies.collect::<Result<Vec<_>>>()?)?).boxed()
                } else {
                    stream::iter(copies).boxed()
                })
            });
        Ok(batches.try_flatten().boxed())
    }
}

impl fmt::Display for Expand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} copies of each row", self.projections.len())
    }
}
