//! Keeps the last rows of its input. They wait on disk if memory is short.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_operators::Spool;
use keyfold_types::Result;

use super::{Batches, Node, Operator, Plan, deferred, gather, read};
use crate::resources::memory_of;

/// The last `rows` rows.
pub(crate) fn tail(input: Plan, rows: usize) -> Plan {
    let schema = input.schema();
    Tail { rows }.into_plan(vec![gather(input, 1)], schema, 1)
}

struct Tail {
    rows: usize,
}

impl Operator for Tail {
    const NAME: &'static str = "Tail";

    fn execute(node: Node<Self>, _: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (memory, wanted) = (memory_of(&context)?, node.operator.rows);
        let spool = Spool::new(memory.share(memory.limit() / 4));
        let mut batches = read(&node.inputs[0], 0, &context);
        Ok(deferred(async move {
            let (mut blocks, mut held) = (VecDeque::new(), 0);
            while let Some(batch) = batches.try_next().await? {
                let rows = batch.num_rows().min(wanted);
                blocks.push_back(spool.keep(&batch.slice(batch.num_rows() - rows, rows))?);
                held += rows;
                while let Some(first) = blocks.pop_front_if(|first| held - first.rows() >= wanted) {
                    held -= first.rows();
                }
            }
            let mut surplus = held.saturating_sub(wanted);
            let batches = blocks.into_iter().map(move |block| {
                let skipped = std::mem::take(&mut surplus);
                Ok(block.read()?.slice(skipped, block.rows() - skipped))
            });
            Ok(stream::iter(batches).boxed())
        }))
    }
}

impl fmt::Display for Tail {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "rows={}", self.rows)
    }
}
