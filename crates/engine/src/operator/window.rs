//! Runs window functions over partitions that are already sorted.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use keyfold_operators::window::{Window, Windower};
use keyfold_types::Result;

use super::shuffle::allowance;
use super::{Batches, Node, Operator, Plan, partition_count, read};
use crate::resources::memory_of;

/// Each window partition must be whole and in order within one partition of `input`.
pub(crate) fn window(input: Plan, window: Window) -> Plan {
    let (schema, partitions) = (window.schema.clone(), partition_count(input.as_ref()));
    Windowed(Arc::new(window)).into_plan(vec![input], schema, partitions)
}

struct Windowed(Arc<Window>);

impl Operator for Windowed {
    const NAME: &'static str = "Window";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let memory = memory_of(&context)?;
        let allowance = allowance(&memory, partition_count(&node), &context);
        let windower = Windower::new(node.operator.0.clone(), memory, allowance);
        let input = Some(read(&node.inputs[0], partition, &context));
        Ok(stream::try_unfold((windower, input), next).boxed())
    }
}

/// The input is dropped as soon as it ends, with whatever it holds.
type State = (Windower, Option<Batches>);

async fn next((mut windower, mut input): State) -> Result<Option<(RecordBatch, State)>> {
    loop {
        if let Some(batch) = windower.next_batch()? {
            return Ok(Some((batch, (windower, input))));
        }
        let Some(batches) = &mut input else {
            return Ok(None);
        };
        match batches.try_next().await? {
            Some(batch) => windower.push(&batch)?,
            None => {
                input = None;
                windower.finish()?;
            }
        }
    }
}

impl fmt::Display for Windowed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Window {
            functions, schema, ..
        } = self.0.as_ref();
        let results = &schema.fields()[schema.fields().len() - functions.len()..];
        write!(
            f,
            "[{}]",
            results.iter().map(|field| field.name()).format(", ")
        )
    }
}
