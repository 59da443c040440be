//! Reads the runs of one partition of a shuffle as one stream, on as many threads as it is given.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use keyfold_fold::Memory;
use keyfold_meter::Task;
use keyfold_operators::sort::{Merge, Round, Run, SortKey};
use keyfold_operators::{Block, Spool};
use keyfold_types::{Error, Result};
use tokio_util::task::AbortOnDropHandle;

use super::Batches;
use crate::turns::{carry, pause};

pub(super) fn rows_in(runs: &[Run]) -> usize {
    runs.iter().flatten().map(Block::rows).sum()
}

/// `budget` is the memory, and how much of it the merge may use.
pub(super) async fn merged(
    mut runs: Vec<Run>,
    order: &[SortKey],
    threads: usize,
    budget: (&Arc<Memory>, usize),
) -> Result<Batches> {
    if order.is_empty() {
        return Ok(in_turn(runs));
    }
    // Merges neighbours, which keeps the sort stable, until one pass can read the rest.
    let fan_in = Merge::fan_in(&runs, budget.1);
    let on_disk = || Spool::new(budget.0.share(0));
    let (mut next, mut spool) = (0, on_disk());
    while runs.len() > fan_in {
        let count = fan_in.min(runs.len() - fan_in + 1);
        if next + count > runs.len() {
            (next, spool) = (0, on_disk());
        }
        let neighbours = runs.drain(next..next + count).collect();
        let (mut batches, mut run) = (one_pass(neighbours, order, threads, budget)?, Run::new());
        while let Some(batch) = batches.try_next().await? {
            run.push(spool.keep(&batch)?);
            pause().await;
        }
        runs.insert(next, run);
        next += 1;
    }
    one_pass(runs, order, threads, budget)
}

fn in_turn(runs: Vec<Run>) -> Batches {
    stream::iter(runs.into_iter().flatten().map(|block| block.read())).boxed()
}

fn one_pass(
    runs: Vec<Run>,
    order: &[SortKey],
    threads: usize,
    budget: (&Arc<Memory>, usize),
) -> Result<Batches> {
    if runs.len() <= 1 {
        return Ok(in_turn(runs));
    }
    let is_alone = threads <= 1 || rows_in(&runs) <= Merge::ROUND_ROWS;
    // One more round is with the reader.
    let rounds = if is_alone { 1 } else { threads + 1 };
    let sort = move |round: Round| {
        if is_alone {
            return future::ready(round.sort()).left_future();
        }
        let work = Task::current().carry(async { round.sort() });
        let work = AbortOnDropHandle::new(tokio::spawn(carry(work)));
        work.map(|outcome| outcome.map_err(Error::internal)?)
            .right_future()
    };
    let sorted = stream::iter(Merge::new(order, runs, rounds, budget)?).map_ok(sort);
    let sorted = sorted.try_buffered(rounds);
    let batches = sorted.map_ok(|batches| stream::iter(batches.into_iter().map(Ok)));
    Ok(batches.try_flatten().boxed())
}
