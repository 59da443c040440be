//! `UNION ALL` that reads one input after another, so that few hold memory at a time.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, stream};
use keyfold_operators::batch_of;
use keyfold_types::Result;

use super::{Batches, Node, Operator, Plan, partition_count, read};

/// Partition `n` has partition `n` of each input. If that would not keep the order and
/// `in_order` asks for it, the inputs' partitions follow one another instead.
pub(crate) fn union(inputs: Vec<Plan>, schema: SchemaRef, in_order: bool) -> Plan {
    let counts: Vec<_> = inputs
        .iter()
        .map(|input| partition_count(input.as_ref()))
        .collect();
    let in_turn = in_order && counts.iter().any(|&count| count > 1);
    let mut sources: Vec<Vec<(usize, usize)>> = Vec::new();
    for (input, count) in counts.into_iter().enumerate() {
        let first = if in_turn { sources.len() } else { 0 };
        sources.resize(sources.len().max(first + count), Vec::new());
        for partition in 0..count {
            sources[first + partition].push((input, partition));
        }
    }
    let partitions = sources.len();
    Union { sources }.into_plan(inputs, schema, partitions)
}

struct Union {
    /// For each partition, the inputs that it reads and which partition of each.
    sources: Vec<Vec<(usize, usize)>>,
}

impl Operator for Union {
    const NAME: &'static str = "Union";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let schema = node.schema();
        let sources = stream::iter(node.operator.sources[partition].clone());
        let batches = sources
            .flat_map(move |(input, partition)| read(&node.inputs[input], partition, &context));
        let renamed = batches.map(move |batch| {
            let batch = batch?;
            batch_of(&schema, batch.columns().to_vec(), batch.num_rows())
        });
        Ok(renamed.boxed())
    }
}

impl fmt::Display for Union {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "partitions={}", self.sources.len())
    }
}
