//! Holds one side of a join in memory, and streams the other past it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::JoinType;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use keyfold_fold::{Draft, Index, Reservation};
use keyfold_meter::Task;
use keyfold_operators::Block;
use keyfold_operators::join::{Columns, Held, Limit, Matching, Origin, Sieve, Spec, Test, Which};
use keyfold_types::{Error, Result};
use tokio_util::task::AbortOnDropHandle;

use super::{Bound, Formula, Join, Joining, Place};
use crate::operator::{Batches, Node, step_aside};
use crate::plan::estimate::is_small;

impl Join {
    /// The memory that it takes to hold `blocks`, which are copied into one batch.
    pub(super) fn build_cost(&self, blocks: &[Arc<Block>]) -> usize {
        let row_bytes = Index::BYTES_PER_ROW + self.bounds.len() * Sieve::BYTES_PER_ROW;
        let cost = |block: &Arc<Block>| 2 * block.bytes() + row_bytes * block.rows();
        blocks.iter().map(cost).sum()
    }
}

pub(super) struct Holding {
    held: Arc<Held>,
    /// Streams that have not ended. The last to end gives the held rows that stand alone.
    readers: AtomicUsize,
    _claim: Reservation,
}

impl Holding {
    /// Holds `blocks` of side `build`, for a join of `join_type` with so many streams.
    pub(super) async fn new(
        node: &Node<Joining>,
        (join_type, build): (JoinType, usize),
        (blocks, mut claim): (Vec<Arc<Block>>, Reservation),
        readers: usize,
        context: &TaskContext,
    ) -> Result<Arc<Self>> {
        let (join, schema) = (&node.operator.join, node.plain_schema(build));
        let (cost, rows) = (
            join.build_cost(&blocks),
            blocks.iter().map(|it| it.rows()).sum(),
        );
        let threads = match is_small(rows as f64) {
            true => 1,
            false => context.session_config().target_partitions(),
        };
        let width = schema.fields().len();
        let keys = join.sides[build].keys.clone();
        let column = move |at| {
            Held::column(
                &blocks,
                at,
                schema.field(at).data_type(),
                keys.contains(&at),
            )
        };
        let columns = each(width, threads, column).await?;
        claim.resize(cost);

        let keys = join.sides[build].keys.iter();
        let keys = keys.map(|&key| columns[key].clone()).collect();
        let spec = spec(join, join_type, build, node.schema());
        let mut draft = Draft::new(keys, rows, join.nulls_match)?;
        if spec.one_match_settles() && spec.conditions.is_empty() {
            draft.skip_repeats();
        }
        let draft = Arc::new(draft);
        for (round, jobs) in draft.rounds().into_iter().enumerate() {
            let draft = draft.clone();
            each(jobs, threads, move |job| draft.work(round, job)).await?;
        }
        let draft = Arc::into_inner(draft);
        let draft = draft.ok_or_else(|| Error::internal("An index is still being built."))?;

        let held = Held::new(spec, columns, rows, draft.finish()?);
        claim.resize(held.bytes());
        Ok(Arc::new(Self {
            held: Arc::new(held),
            readers: AtomicUsize::new(readers),
            _claim: claim,
        }))
    }

    pub(super) fn join(self: Arc<Self>, streamed: Batches) -> Batches {
        if self.held.gives_nothing() {
            return stream::empty().boxed();
        }
        let matching = Matching::new(self.held.clone());
        let matches = stream::try_unfold((matching, streamed), next_batch);
        let lone = future::lazy(move |_| {
            let is_last = self.readers.fetch_sub(1, Ordering::AcqRel) == 1;
            let rows = is_last.then(|| self.held.clone().lone_rows());
            // The claim lasts as long as the rows.
            stream::iter(rows.into_iter().flatten().inspect(move |_| _ = &self))
        });
        // Steps that gave no rows still count as work, so that the thread is shared.
        let has_rows = |batch: &RecordBatch| {
            let has_rows = batch.num_rows() > 0;
            crate::turns::pause().map(move |()| has_rows)
        };
        let batches = matches.chain(lone.flatten_stream());
        batches.try_filter(has_rows).boxed()
    }
}

type Progress = (Matching, Batches);

async fn next_batch(
    (mut matching, mut input): Progress,
) -> Result<Option<(RecordBatch, Progress)>> {
    loop {
        if let Some(batch) = matching.take()? {
            return Ok(Some((batch, (matching, input))));
        }
        match input.try_next().await? {
            Some(batch) => matching.refill(&batch)?,
            None => return Ok(None),
        }
    }
}

/// Does `count` short jobs on up to `threads` threads, and gives their results in order.
async fn each<T: Send + 'static>(
    count: usize,
    threads: usize,
    job: impl Fn(usize) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    let (job, next) = (Arc::new(job), Arc::new(AtomicUsize::new(0)));
    let worker = || {
        let (job, next) = (job.clone(), next.clone());
        async move {
            let mut results = Vec::new();
            loop {
                let number = next.fetch_add(1, Ordering::Relaxed);
                if number >= count {
                    return Ok::<_, Error>(results);
                }
                if count > 1 && threads > 1 {
                    step_aside().await;
                }
                results.push((number, job(number)?));
                crate::turns::pause().await;
            }
        }
    };
    let helpers: Vec<_> = (1..threads.min(count))
        .map(|thread| Task::current().sibling(thread).carry(worker()))
        .map(|work| AbortOnDropHandle::new(tokio::spawn(crate::turns::carry(work))))
        .collect();
    let mut results = worker().await?;
    for helper in helpers {
        results.extend(helper.await.map_err(Error::internal)??);
    }
    results.sort_unstable_by_key(|(number, _)| *number);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

fn spec(join: &Join, join_type: JoinType, build: usize, schema: SchemaRef) -> Spec {
    use JoinType::*;
    use Which::{All, Matched, Unmatched};
    const NONE: Which = Which::None;
    let (pairs, lone) = match join_type {
        Inner => (true, [NONE, NONE]),
        Left => (true, [Unmatched, NONE]),
        Right => (true, [NONE, Unmatched]),
        Full => (true, [Unmatched, Unmatched]),
        LeftSemi => (false, [Matched, NONE]),
        RightSemi => (false, [NONE, Matched]),
        LeftAnti => (false, [Unmatched, NONE]),
        RightAnti => (false, [NONE, Unmatched]),
        LeftMark => (false, [All, NONE]),
        RightMark => (false, [NONE, All]),
    };
    let origin = |place: &Place| match *place {
        Place::Side(side, at) if side == build => Origin::Held(at),
        Place::Side(_, at) => Origin::Streamed(at),
        Place::Mark => Origin::Mark,
    };
    let columns = |places: &[Place], schema| Columns {
        origins: places.iter().map(origin).collect(),
        schema,
    };
    let formula = |formula: &Formula| {
        let expression = formula.expression.clone();
        let value: Test =
            Arc::new(move |rows| Ok(expression.evaluate(rows)?.into_array(rows.num_rows())?));
        (columns(&formula.places, formula.schema.clone()), value)
    };
    let limit = |bound: &Bound| {
        // A bucket may hold the other side.
        let is_swapped = build != join.build;
        let mut comparison = bound.comparison;
        comparison.is_greater ^= is_swapped;
        Limit {
            held: formula(&bound.operands[usize::from(is_swapped)]),
            streamed: formula(&bound.operands[usize::from(!is_swapped)]),
            comparison,
        }
    };
    let limits = |bounds: &Vec<Bound>| bounds.iter().map(limit).collect();
    Spec {
        streamed_keys: join.sides[1 - build].keys.clone(),
        conditions: join.conditions.iter().map(formula).collect(),
        limits: join.bounds.iter().map(limits).collect(),
        pairs,
        lone_streamed: lone[1 - build],
        lone_held: lone[build],
        result: columns(&join.result, schema),
    }
}
