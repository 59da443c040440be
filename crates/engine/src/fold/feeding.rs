//! Takes a fold from its input to the exchange, with one task for each thread. Dropping the future
//! stops the tasks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::execution::TaskContext;
use futures::future::try_join_all;
use futures::{FutureExt, TryStreamExt};
use keyfold_fold::{Exchange, Finisher, Folder, Query};
use keyfold_meter::Task;
use keyfold_types::{Error, Result};
use tokio_util::task::AbortOnDropHandle;

use crate::compact::Pipeline;
use crate::operator::{Plan, partition_count, read};
use crate::resources::memory_of;
use crate::turns::{carry, pause};

pub(super) async fn feed(
    input: Plan,
    pipeline: Arc<Pipeline>,
    query: Arc<Query>,
    threads: usize,
    context: Arc<TaskContext>,
) -> Result<Vec<Finisher>> {
    let partitions = partition_count(input.as_ref());
    let has_enough = Arc::new(AtomicBool::new(false));
    let scan = |(thread, mut folder): (usize, Folder)| {
        let (input, pipeline, context) = (input.clone(), pipeline.clone(), context.clone());
        let has_enough = has_enough.clone();
        async move {
            let (mut run, mut portions) = (pipeline.start(), pipeline.portions());
            // Neighbouring partitions go to one folder, which keeps the order of their rows.
            let first = |thread: usize| (thread * partitions).div_ceil(threads);
            for partition in first(thread)..first(thread + 1) {
                let mut batches = read(&input, partition, &context);
                while !has_enough.load(Ordering::Relaxed)
                    && let Some(batch) = batches.try_next().await?
                {
                    portions.refill(batch);
                    while let Some(portion) = portions.take() {
                        let (columns, rows) = run.apply(&portion)?;
                        portions.gave(&columns, rows);
                        folder.push(&columns, rows)?;
                    }
                    if folder.has_enough() {
                        has_enough.store(true, Ordering::Relaxed);
                    }
                }
            }
            step_through(folder).await
        }
    };
    let folders = Folder::for_query(&query, &memory_of(&context)?, threads)?;
    let mut folders = in_parallel(folders.into_iter().enumerate().map(scan)).await?;
    loop {
        match Folder::exchange(folders) {
            Exchange::Again(again) => {
                folders = in_parallel(again.into_iter().map(step_through)).await?
            }
            Exchange::Done(finishers) => return Ok(finishers),
        }
    }
}

async fn step_through(mut folder: Folder) -> Result<Folder> {
    while folder.step()? {
        pause().await;
    }
    Ok(folder)
}

async fn in_parallel<F>(work: impl Iterator<Item = F>) -> Result<Vec<Folder>>
where
    F: Future<Output = Result<Folder>> + Send + 'static,
{
    let fold = Task::current();
    let start = |(thread, work)| {
        AbortOnDropHandle::new(tokio::spawn(carry(fold.sibling(thread).carry(work))))
            .map(|outcome| outcome.map_err(Error::internal)?)
    };
    try_join_all(work.enumerate().map(start)).await
}
