//! Runs the partitions of a plan, one on each thread, into part files or into nothing.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;
use keyfold_files::{Output, PartWriter};
use keyfold_fold::Reservation;
use keyfold_meter::Task;
use keyfold_types::{Error, Result};
use tokio::task::JoinSet;

use crate::fold::{Detour, Piece};
use crate::operator::{partition_count, read};
use crate::resources::memory_of;
use crate::turns::{carry, pause};

/// The most that a writer buffers, and so the size of its row groups.
const BUFFER_BYTES: usize = 48 << 20;
/// Smaller row groups would be slow to read.
const LEAST_BUFFER_BYTES: usize = 4 << 20;

/// Each partition comes with the number that its files bear. Without an output, the rows are
/// dropped. A whale that comes by `detour` gets a file between those of the rows before and after
/// it.
pub(super) async fn drain(
    plan: Arc<dyn ExecutionPlan>,
    detour: Option<Detour>,
    partitions: Vec<(usize, usize)>,
    context: Arc<TaskContext>,
    output: Option<&Arc<Output>>,
) -> Result<()> {
    let memory = memory_of(&context)?;
    let threads = context.session_config().target_partitions();
    let writers = partitions.len().clamp(1, threads);
    let budget = (memory.limit() / 6 / writers).clamp(LEAST_BUFFER_BYTES, BUFFER_BYTES);
    let mut in_flight = memory.reservation();
    in_flight.resize(output.map_or(0, |output| output.bytes_in_flight()));
    // A job that has one partition expects one file.
    let prefers_whole = partition_count(plan.as_ref()) == 1;
    let write = |(partition, number)| {
        let mut batches = read(&plan, partition, &context);
        let (output, detour) = (output.cloned(), detour.clone());
        let mut claim = memory.reservation();
        Task::current().sibling(partition).carry(async move {
            let Some(output) = output else {
                while batches.try_next().await?.is_some() {
                    pause().await;
                }
                return Ok(());
            };
            let new_part = || output.part(number, budget, threads / writers);
            let mut part = new_part();
            while let Some(batch) = batches.try_next().await? {
                let pieces = match &detour {
                    Some(detour) => detour.pieces(batch),
                    None => vec![Piece::Rows(batch)],
                };
                for piece in pieces {
                    match piece.loaded_if(prefers_whole)? {
                        Piece::Rows(rows) => part.write(&rows)?,
                        Piece::Whale(row) => {
                            finish(std::mem::replace(&mut part, new_part()), &mut claim).await?;
                            row.write(&output, number)?;
                        }
                    }
                    catch_up(&mut part, &mut claim).await?;
                    pause().await;
                }
            }
            drop(batches);
            finish(part, &mut claim).await
        })
    };
    let mut waiting = partitions.into_iter().map(write).map(carry);
    let mut tasks: JoinSet<_> = waiting.by_ref().take(writers).collect();
    while let Some(finished) = tasks.join_next().await {
        if let Err(error) = finished.map_err(Error::internal).flatten() {
            // The stage goes with the last writer, and should be gone when the client hears.
            tasks.shutdown().await;
            return Err(error);
        }
        tasks.extend(waiting.next());
    }
    Ok(())
}

async fn finish(mut part: PartWriter, claim: &mut Reservation) -> Result<()> {
    part.end()?;
    catch_up(&mut part, claim).await?;
    part.finish()
}

/// Lets a part write the rows that it has set aside, in steps between which it can be cancelled.
async fn catch_up(part: &mut PartWriter, claim: &mut Reservation) -> Result<()> {
    loop {
        claim.resize(part.buffered());
        if !part.catch_up()? {
            return Ok(());
        }
        pause().await;
    }
}
