//! Runs all partitions of a plan at once, into part files or into nothing.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::TryStreamExt;
use keyfold_files::Output;
use keyfold_types::{Error, Result};
use tokio::task::JoinSet;

/// What the writers of a query buffer between them, and so the size of their row groups.
const BUFFER_BYTES: usize = 48 << 20;
/// Smaller row groups would be slow to read.
const LEAST_BUFFER_BYTES: usize = 4 << 20;

/// Without an output, the rows are dropped.
pub(super) async fn drain(
    plan: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    output: Option<&Arc<Output>>,
) -> Result<()> {
    let partitions = plan.output_partitioning().partition_count();
    let budget = (BUFFER_BYTES / partitions.max(1)).max(LEAST_BUFFER_BYTES);
    let mut tasks = JoinSet::new();
    for partition in 0..partitions {
        let mut batches = plan.execute(partition, context.clone())?;
        let mut part = output.map(|output| output.part(partition, budget));
        tasks.spawn(async move {
            while let Some(batch) = batches.try_next().await? {
                if let Some(part) = &mut part {
                    part.write(&batch)?;
                }
                tokio::task::coop::consume_budget().await;
            }
            part.map_or(Ok(()), |part| part.finish())
        });
    }
    while let Some(finished) = tasks.join_next().await {
        if let Err(error) = finished.map_err(Error::internal).flatten() {
            // The stage goes with the last writer, and should be gone when the client hears.
            tasks.shutdown().await;
            return Err(error);
        }
    }
    Ok(())
}
