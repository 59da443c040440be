//! Joins partitions end to end, so that rows keep the order that Spark would give them.
//!
//! As many partitions work at once as there are threads, each a few batches ahead of the reader.
//! Those that wait for their turn go further while memory is plentiful, or a selective filter would
//! run on one thread. When other queries leave no room, a batch is computed only once it is wanted.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::RecordBatch;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_insight::{Describe, Role};
use keyfold_meter::Task;
use keyfold_operators::tighten_batch;
use keyfold_types::{Error, Result};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::{Batches, Node, Operator, Plan, partition_count, read};
use crate::turns::{ReadAhead, carry};

/// Enough for a partition with a small result to finish without waiting for its turn.
const READ_AHEAD_BATCHES: usize = 8;
/// A batch of few rows takes far more memory than they weigh.
const MOST_EXTRA_BATCHES: usize = 1024;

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
    batches: mpsc::UnboundedReceiver<Queued>,
    demand: Arc<Demand>,
}

#[derive(Default)]
struct Demand {
    has_turn: AtomicBool,
    wanted: Notify,
}

struct Queued {
    batch: RecordBatch,
    _counted: Option<ReadAhead>,
    /// One of the partition's own places, unless it went past them.
    _place: Option<OwnedSemaphorePermit>,
}

impl Reader {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        loop {
            self.start_partitions();
            let Some(queue) = self.queues.front_mut() else {
                break;
            };
            queue.demand.has_turn.store(true, Relaxed);
            if queue.batches.is_empty() {
                queue.demand.wanted.notify_one();
            }
            tokio::select! {
                biased;
                Some(outcome) = self.tasks.join_next() => outcome.map_err(Error::internal)??,
                batch = queue.batches.recv() => match batch {
                    Some(Queued { batch, .. }) => return Ok(Some((batch, self))),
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
            let batches = read(&self.input, partition, &self.context);
            let (sender, queue) = mpsc::unbounded_channel();
            let demand = Arc::<Demand>::default();
            self.queues.push_back(Queue {
                batches: queue,
                demand: demand.clone(),
            });
            let work = Task::current().carry(read_ahead(batches, sender, demand));
            self.tasks.spawn(carry(work));
        }
    }
}

async fn read_ahead(
    mut batches: Batches,
    queue: mpsc::UnboundedSender<Queued>,
    demand: Arc<Demand>,
) -> Result<()> {
    let places = Arc::new(Semaphore::new(READ_AHEAD_BATCHES));
    let (mut has_sent, mut extra) = (true, 0..MOST_EXTRA_BATCHES);
    loop {
        if has_sent && !ReadAhead::has_room() {
            demand.wanted.notified().await;
        }
        let Some(mut batch) = batches.try_next().await? else {
            return Ok(());
        };
        has_sent = batch.num_rows() > 0;
        if !has_sent {
            continue;
        }
        let _counted = ReadAhead::of(&batch);
        let goes_past = places.available_permits() == 0
            && !demand.has_turn.load(Relaxed)
            && ReadAhead::has_plenty()
            && extra.next().is_some();
        let _place = if goes_past {
            // It is counted by its rows, so it must not keep their pages alive.
            batch = tighten_batch(&batch)?;
            None
        } else {
            places.clone().acquire_owned().await.ok()
        };
        let queued = Queued {
            batch,
            _counted,
            _place,
        };
        if queue.send(queued).is_err() {
            return Ok(());
        }
    }
}

impl fmt::Display for Gather {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "partitions={}", self.partitions)
    }
}
