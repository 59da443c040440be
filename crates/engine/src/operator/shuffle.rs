//! Sorts rows, spreads them over partitions, or both. All the input is read before any comes out.
//!
//! A quarter of the budget gathers rows and later merges them. Another quarter keeps finished runs
//! from the disk. The rest stays free for the operators before and after.

use std::fmt;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;
use keyfold_fold::{Memory, Probe};
use keyfold_insight::{Describe, Role, Step};
use keyfold_meter::{Figure, Task};
use keyfold_operators::sort::{Run, SortKey, Sorter, Spread, divide};
use keyfold_operators::{Spool, weight};
use keyfold_types::Result;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::merge::{merged, rows_in};
use super::{
    Batches, Node, Operator, Plan, Project, deferred, evaluate, for_each_partition, partition_count,
};
use crate::profile::{column_name, listed, written};
use crate::resources::memory_of;

/// So few rows are not spread over ranges, as Spark too leaves a small result in one partition.
const UNDIVIDED_ROWS: usize = 1 << 17;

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
        self.plan_first(input, usize::MAX)
    }

    /// For a sort into one partition, whose reader wants only the first `limit` rows.
    pub(crate) fn plan_first(self, input: Plan, limit: usize) -> Plan {
        let (schema, partitions) = (input.schema(), self.partitions);
        Exchange {
            shuffle: self,
            limit,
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
        self.run_first(input, usize::MAX, context).await
    }

    async fn run_first(
        &self,
        input: &Plan,
        limit: usize,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<Vec<Run>>> {
        let memory = memory_of(context)?;
        let allowance = allowance(&memory, partition_count(input.as_ref()), context);
        // The system lets one thread at a time write to a file.
        let kept = memory.share(memory.limit() / 4);
        let spools = (0..context.session_config().target_partitions())
            .map(|_| Spool::shrinking(kept.clone()));
        let spools = Vec::from_iter(spools.map(Arc::new));
        let by_source = for_each_partition(input, context, |source, mut batches| {
            let (spread, budget) = ((self.spread, self.partitions), (&memory, allowance));
            let sorter = Sorter::new(
                input.schema(),
                &self.order,
                spread,
                source,
                budget,
                spools[source % spools.len()].clone(),
            );
            let mut sorter = sorter.limited(limit);
            let keys = self.spread_keys.clone();
            let stays = self.partitions > 1 && matches!(self.spread, Spread::Stay);
            let moves = !stays && limit == usize::MAX;
            // A join's splits have seeds, and would count a row each time.
            let by_key = matches!(self.spread, Spread::Hash { seed: 0 } | Spread::Range { .. });
            let by_key = by_key && !keys.is_empty();
            async move {
                let (task, mut probe) = (Task::current(), None);
                while let Some(batch) = batches.try_next().await? {
                    let keys = evaluate(&keys, &batch)?;
                    if by_key {
                        let types = keys.iter().map(|key| key.data_type().clone());
                        let probe = probe.get_or_insert_with(|| Probe::attach(types));
                        probe.saw(&keys, batch.num_rows());
                    }
                    if moves {
                        task.add(Figure::ShuffledBytes, weight(&batch));
                    }
                    sorter.push(&batch, &keys)?;
                }
                probe.iter().for_each(Probe::close);
                sorter.finish()
            }
        });
        let mut partitions: Vec<Vec<Run>> = (0..self.partitions).map(|_| Vec::new()).collect();
        for source in by_source.await? {
            for (partition, runs) in partitions.iter_mut().zip(source) {
                partition.extend(runs);
            }
        }
        match self.spread {
            Spread::Range { keys }
                if self.partitions > 1 && rows_in(&partitions[0]) > UNDIVIDED_ROWS =>
            {
                let runs = partitions.swap_remove(0);
                divide(runs, &self.order[..keys], self.partitions, &spools[0])
            }
            _ => Ok(partitions),
        }
    }
}

/// The working memory of each of `partitions`, as many of which run at once as there are threads.
pub(super) fn allowance(memory: &Memory, partitions: usize, context: &TaskContext) -> usize {
    memory.limit() / 4 / partitions.clamp(1, context.session_config().target_partitions())
}

pub(super) struct Exchange {
    pub(super) shuffle: Shuffle,
    limit: usize,
    /// With the number of rows in all of them.
    runs: OnceCell<Result<(RunsOfPartitions, usize)>>,
}

type RunsOfPartitions = Mutex<Vec<Vec<Run>>>;

impl Operator for Exchange {
    const NAME: &'static str = "Shuffle";

    fn describe(node: &Node<Self>) -> Option<(Role, Describe)> {
        let (shuffle, schema) = (node.operator.shuffle.clone(), node.schema());
        let project = node.inputs[0].downcast_ref::<Node<Project>>();
        let project = project.map(|project| project.operator.clone());
        let describe = move || {
            let name = |column: usize| match (schema.field(column).name(), &project) {
                (id, Some(project)) if id.starts_with("computed_") => {
                    written(&project.expressions[column])
                }
                (id, _) => column_name(id),
            };
            Step::new(Self::NAME, shuffle.wording(name))
        };
        Some((Role::Blocking, Box::new(describe)))
    }

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        Ok(deferred(async move {
            let Self {
                shuffle,
                limit,
                runs,
            } = node.operator.as_ref();
            let runs = runs.get_or_init(|| async {
                let runs = shuffle.run_first(&node.inputs[0], *limit, &context).await?;
                let rows = runs.iter().map(|runs| rows_in(runs)).sum();
                Ok((Mutex::new(runs), rows))
            });
            let (runs, all_rows) = runs.await.as_ref().map_err(Clone::clone)?;
            let runs = std::mem::take(&mut runs.lock()[partition]);
            if shuffle.partitions > 1 {
                super::step_aside().await;
            }
            // A partition gets threads in proportion to its rows, so a hot key is merged on all.
            let threads = context.session_config().target_partitions();
            let threads = (threads * rows_in(&runs) + all_rows / 2) / all_rows.max(&1);
            let memory = memory_of(&context)?;
            let allowance = allowance(&memory, shuffle.partitions, &context);
            merged(runs, &shuffle.order, threads, (&memory, allowance)).await
        }))
    }
}

impl Shuffle {
    /// `name` gives that of a column by its position.
    fn wording(&self, name: impl Fn(usize) -> String) -> String {
        let order = listed(
            self.order
                .iter()
                .map(|key| name(key.column) + if key.options.descending { " DESC" } else { "" }),
        );
        let how = match self.spread {
            _ if self.partitions == 1 && !order.is_empty() => return format!("sort by {order}"),
            Spread::Range { .. } if self.spread_keys.is_empty() => {
                return format!("sort by {order}");
            }
            Spread::Stay if !order.is_empty() => return format!("sort each partition by {order}"),
            Spread::Stay | Spread::RoundRobin => "round-robin".to_owned(),
            Spread::Fraction => "by range".to_owned(),
            _ => format!("by {}", listed(self.spread_keys.iter().map(written))),
        };
        let then = if order.is_empty() {
            ""
        } else {
            ", each sorted by "
        };
        format!("{how} into {} partitions{then}{order}", self.partitions)
    }
}

impl fmt::Display for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.shuffle.wording(|column| format!("@{column}")))
    }
}
