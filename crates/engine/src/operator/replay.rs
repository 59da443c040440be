//! Gives blocks that were set aside, in no particular order.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use futures::{StreamExt, stream};
use keyfold_operators::Block;
use keyfold_types::Result;
use parking_lot::Mutex;

use super::{Batches, Node, Operator, Plan};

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
