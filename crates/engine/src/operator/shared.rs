//! Gives several readers the rows of one run of a plan. They wait on disk if memory is short.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use futures::future::{self, BoxFuture};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use keyfold_operators::{Block, Spool};
use keyfold_types::{Error, Result};

use super::{Batches, Node, Operator, Plan, deferred, for_each_partition, partition_count};
use crate::resources::memory_of;

/// Unlike any other plan, this one may be executed many times.
pub(crate) fn shared(input: Plan) -> Plan {
    let (schema, partitions) = (input.schema(), partition_count(input.as_ref()));
    Shared::default().into_plan(vec![input], schema, partitions)
}

type Partitions = Vec<Arc<[Block]>>;

#[derive(Default)]
struct Shared {
    /// Any reader drives it, since the one that began it may stop early.
    run: OnceLock<future::Shared<BoxFuture<'static, Result<Partitions>>>>,
}

async fn keep(input: Plan, context: Arc<TaskContext>) -> Result<Partitions> {
    let memory = memory_of(&context)?;
    let spool = Arc::new(Spool::new(memory.share(memory.limit() / 8)));
    for_each_partition(&input, &context, |_, batches| {
        let spool = spool.clone();
        async move {
            let blocks = batches.map(|batch| spool.keep(&batch?));
            Ok(blocks.try_collect::<Vec<_>>().await?.into())
        }
    })
    .await
}

impl Operator for Shared {
    const NAME: &'static str = "Shared";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        Ok(deferred(async move {
            let Self { run } = node.operator.as_ref();
            let input = node.inputs[0].clone();
            let run = run.get_or_init(|| keep(input, context).boxed().shared());
            let blocks = run.clone().await?[partition].clone();
            super::step_aside().await;
            Ok(stream::iter((0..blocks.len()).map(move |at| blocks[at].read())).boxed())
        }))
    }
}

impl fmt::Display for Shared {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("runs once")
    }
}

/// What `explain` shows for the later readers of a step that is stored once.
pub(crate) fn reused(schema: SchemaRef) -> Plan {
    Reused.into_plan(Vec::new(), schema, 1)
}

struct Reused;

impl Operator for Reused {
    const NAME: &'static str = "Reused";

    fn execute(_: Node<Self>, _: usize, _: Arc<TaskContext>) -> Result<Batches> {
        Err(Error::internal("A plan that is only for show was run."))
    }
}

impl fmt::Display for Reused {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the stored rows of a repeated step")
    }
}
