//! `UNION ALL` that reads one input after another, so that only one holds memory at a time.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use keyfold_operators::batch_of;
use keyfold_types::Result;

use super::{Batches, Node, Operator, Plan, partition_count, read};

/// Partition `n` has partition `n` of each input. Inputs of one partition so keep their order.
pub(crate) fn union(inputs: Vec<Plan>, schema: SchemaRef) -> Plan {
    let partitions = inputs
        .iter()
        .map(|input| partition_count(input.as_ref()))
        .max();
    Union {
        inputs: inputs.len(),
    }
    .into_plan(inputs, schema, partitions.unwrap_or(1))
}

struct Union {
    inputs: usize,
}

impl Operator for Union {
    const NAME: &'static str = "Union";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let schema = node.schema();
        let mut inputs = node.inputs;
        inputs.retain(|input| partition < partition_count(input.as_ref()));
        let batches = stream::iter(inputs).flat_map(move |input| read(&input, partition, &context));
        let renamed = batches.map(move |batch| {
            let batch = batch?;
            batch_of(&schema, batch.columns().to_vec(), batch.num_rows())
        });
        Ok(renamed.boxed())
    }
}

impl fmt::Display for Union {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "inputs={}", self.inputs)
    }
}
