//! Sorts rows, spreads them over partitions, or both. All the input is read before any comes out.
//!
//! A quarter of the budget gathers rows and later merges them. Another quarter keeps finished runs
//! from the disk. The rest stays free for the operators before and after.

use std::fmt;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use keyfold_fold::Memory;
use keyfold_operators::Spool;
use keyfold_operators::sort::{Merge, Run, SortKey, Sorter, Spread};
use keyfold_types::Result;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{
    Batches, Node, Operator, Plan, deferred, evaluate, for_each_partition, partition_count,
};
use crate::resources::memory_of;

#[derive(Clone)]
pub(crate) struct Shuffle {
    /// The order within each partition, if any. Rows that tie keep their order.
    pub(crate) order: Vec<SortKey>,
    pub(crate) spread: Spread,
    pub(crate) spread_keys: Vec<PhysicalExprRef>,
    pub(crate) partitions: usize,
}

impl Shuffle {
    pub(crate) fn plan(self, input: Plan) -> Plan {
        let (schema, partitions) = (input.schema(), self.partitions);
        Exchange {
            shuffle: self,
            runs: OnceCell::new(),
        }
        .into_plan(vec![input], schema, partitions)
    }

    /// Reads all of `input`, and gives the runs of each partition.
    pub(super) async fn run(
        &self,
        input: &Plan,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<Vec<Run>>> {
        let memory = memory_of(context)?;
        let allowance = allowance(&memory, partition_count(input.as_ref()), context);
        let spool = Arc::new(Spool::new(memory.share(memory.limit() / 4)));
        let by_source = for_each_partition(input, context, |source, mut batches| {
            let (spread, budget) = ((self.spread, self.partitions), (&memory, allowance));
            let sorter = Sorter::new(
                &input.schema(),
                &self.order,
                spread,
                source,
                budget,
                spool.clone(),
            );
            let keys = self.spread_keys.clone();
            async move {
                let mut sorter = sorter?;
                while let Some(batch) = batches.try_next().await? {
                    sorter.push(&batch, &evaluate(&keys, &batch)?)?;
                }
                sorter.finish()
            }
        });
        let mut partitions: Vec<Vec<Run>> = (0..self.partitions).map(|_| Vec::new()).collect();
        for source in by_source.await? {
            for (partition, runs) in partitions.iter_mut().zip(source) {
                partition.extend(runs);
            }
        }
        Ok(partitions)
    }
}

/// The working memory of each of `partitions`, as many of which run at once as there are threads.
pub(super) fn allowance(memory: &Memory, partitions: usize, context: &TaskContext) -> usize {
    memory.limit() / 4 / partitions.clamp(1, context.session_config().target_partitions())
}

pub(super) struct Exchange {
    pub(super) shuffle: Shuffle,
    runs: OnceCell<Result<Mutex<Vec<Vec<Run>>>>>,
}

impl Operator for Exchange {
    const NAME: &'static str = "Shuffle";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        Ok(deferred(async move {
            let Self { shuffle, runs } = node.operator.as_ref();
            let runs = runs.get_or_init(|| async {
                shuffle.run(&node.inputs[0], &context).await.map(Mutex::new)
            });
            let runs = runs.await.as_ref().map_err(Clone::clone)?;
            let mut runs = std::mem::take(&mut runs.lock()[partition]);

            let (memory, schema) = (memory_of(&context)?, node.schema());
            let merge = |runs| Merge::new(&schema, &shuffle.order, runs, &memory);
            let fan_in = Merge::fan_in(allowance(&memory, shuffle.partitions, &context));
            // Merges neighbours, which keeps the sort stable, until one pass can read the rest.
            let (mut next, mut spool) = (0, Spool::new(memory.share(0)));
            while runs.len() > fan_in && !shuffle.order.is_empty() {
                let count = fan_in.min(runs.len() - fan_in + 1);
                if next + count > runs.len() {
                    (next, spool) = (0, Spool::new(memory.share(0)));
                }
                let mut merged = Run::new();
                for batch in merge(runs.drain(next..next + count).collect())? {
                    merged.push(spool.keep(&batch?)?);
                    tokio::task::consume_budget().await;
                }
                runs.insert(next, merged);
                next += 1;
            }
            Ok(stream::iter(merge(runs)?).boxed())
        }))
    }
}

impl fmt::Display for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Shuffle {
            order,
            spread,
            spread_keys,
            partitions,
        } = &self.shuffle;
        write!(f, "partitions={partitions}")?;
        match spread {
            _ if *partitions == 1 => {}
            Spread::Stay => {}
            Spread::RoundRobin => f.write_str(", round-robin")?,
            Spread::Hash { .. } | Spread::Matches { .. } => {
                write!(f, ", hash=[{}]", spread_keys.iter().format(", "))?
            }
            Spread::Fraction => f.write_str(", by range")?,
            Spread::Id => f.write_str(", by id")?,
        }
        if !order.is_empty() {
            let keys = order
                .iter()
                .map(|key| format!("@{} {}", key.column, key.options));
            write!(f, ", sort=[{}]", keys.format(", "))?;
        }
        Ok(())
    }
}
