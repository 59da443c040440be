//! Joins partitions end to end, so that rows keep the order that Spark would give them.
//!
//! As many partitions work at once as there are threads, each a few batches ahead of the reader.
//! When other queries leave no room for that, a batch is computed only once it is wanted.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_insight::{Describe, Role};
use keyfold_meter::Task;
use keyfold_types::{Error, Result};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;

use super::{Batches, Node, Operator, Plan, partition_count, read};
use crate::turns::{ReadAhead, carry};

/// Enough for a partition with a small result to finish without waiting for its turn.
const READ_AHEAD_BATCHES: usize = 8;

/// The rows of `input` in at most `partitions` partitions.
pub(crate) fn gather(input: Plan, partitions: usize) -> Plan {
    if partition_count(input.as_ref()) <= partitions {
        return input;
    }
    let schema = input.schema();
    Gather { partitions }.into_plan(vec![input], schema, partitions)
}

pub(super) struct Gather {
    partitions: usize,
}

impl Operator for Gather {
    const NAME: &'static str = "Gather";

    fn describe(_: &Node<Self>) -> Option<(Role, Describe)> {
        None
    }

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (inputs, outputs) = (
            partition_count(node.inputs[0].as_ref()),
            partition_count(&node),
        );
        let reader = Reader {
            input: node.inputs[0].clone(),
            waiting: partition * inputs / outputs..(partition + 1) * inputs / outputs,
            context,
            tasks: JoinSet::new(),
            queues: VecDeque::new(),
        };
        Ok(stream::try_unfold(reader, Reader::next).boxed())
    }
}

struct Reader {
    input: Plan,
    context: Arc<TaskContext>,
    /// The partitions that are yet to start.
    waiting: Range<usize>,
    tasks: JoinSet<Result<()>>,
    queues: VecDeque<Queue>,
}

struct Queue {
    batches: mpsc::Receiver<(RecordBatch, Option<ReadAhead>)>,
    wanted: Arc<Notify>,
}

impl Reader {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        loop {
            self.start_partitions();
            let Some(queue) = self.queues.front_mut() else {
                break;
            };
            if queue.batches.is_empty() {
                queue.wanted.notify_one();
            }
            tokio::select! {
                biased;
                Some(outcome) = self.tasks.join_next() => outcome.map_err(Error::internal)??,
                batch = queue.batches.recv() => match batch {
                    Some((batch, _)) => return Ok(Some((batch, self))),
                    None => drop(self.queues.pop_front()),
                },
            }
        }
        // A queue also ends when its task fails.
        while let Some(outcome) = self.tasks.join_next().await {
            outcome.map_err(Error::internal)??;
        }
        Ok(None)
    }

    fn start_partitions(&mut self) {
        while self.queues.len() < self.context.session_config().target_partitions()
            && let Some(partition) = self.waiting.next()
        {
            let mut batches = read(&self.input, partition, &self.context);
            let (sender, queue) = mpsc::channel(READ_AHEAD_BATCHES);
            let wanted = Arc::new(Notify::new());
            self.queues.push_back(Queue {
                batches: queue,
                wanted: wanted.clone(),
            });
            let work = Task::current().carry(async move {
                let mut has_sent = true;
                loop {
                    if has_sent && !ReadAhead::has_room() {
                        wanted.notified().await;
                    }
                    let Some(batch) = batches.try_next().await? else {
                        return Ok(());
                    };
                    has_sent = batch.num_rows() > 0;
                    let counted = ReadAhead::of(&batch);
                    if has_sent && sender.send((batch, counted)).await.is_err() {
                        return Ok(());
                    }
                }
            });
            self.tasks.spawn(carry(work));
        }
    }
}

impl fmt::Display for Gather {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "partitions={}", self.partitions)
    }
}
