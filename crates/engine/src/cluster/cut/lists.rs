//! A whale's list cannot be exchanged. So where a job lays out groups that may have one, they are
//! finished by the right number of tasks in the first place.

use std::ops::RangeInclusive;

use datafusion::logical_expr::{Aggregate, Filter, LogicalPlan, Projection};
use keyfold_resolve::{Arrange, Arrangement};
use keyfold_types::Result;

use super::Cutter;
use super::flow::Flow;
use super::states::Measure;

/// A group-by that gives lists, under nodes that work row by row or only lay rows out.
pub(super) struct Lists<'a> {
    groups: &'a Aggregate,
    /// The nodes that work row by row, topmost first.
    above: Vec<&'a LogicalPlan>,
    /// How many tasks the job asks for.
    tasks: RangeInclusive<usize>,
    /// Whether it asks to repartition, which this does only as to the number of partitions.
    pub is_repartitioned: bool,
}

impl<'a> Lists<'a> {
    pub fn of(mut plan: &'a LogicalPlan) -> Option<Self> {
        let (mut above, mut most, mut asked) = (Vec::new(), usize::MAX, None);
        let groups = loop {
            plan = match plan {
                LogicalPlan::Aggregate(groups) => break groups,
                LogicalPlan::Projection(Projection { input, .. })
                | LogicalPlan::Filter(Filter { input, .. }) => {
                    above.push(plan);
                    input
                }
                LogicalPlan::Extension(extension) => {
                    let Arrange { input, arrangement } = extension.node.as_any().downcast_ref()?;
                    match arrangement {
                        Arrangement::Coalesce(tasks) if asked.is_none() => most = most.min(*tasks),
                        Arrangement::Coalesce(_) => {}
                        Arrangement::RoundRobin(tasks) | Arrangement::Hash(_, tasks) => {
                            asked.get_or_insert(*tasks);
                        }
                        _ => return None,
                    }
                    input
                }
                _ => return None,
            };
        };
        let exactly = |tasks: usize| tasks.min(most)..=tasks.min(most);
        gives_lists(groups).then(|| Self {
            groups,
            above,
            tasks: asked.flatten().map_or(1..=most, exactly),
            is_repartitioned: asked.is_some_and(|tasks| tasks != Some(1)),
        })
    }
}

pub(super) fn gives_lists(groups: &Aggregate) -> bool {
    let streams = |measure: Measure| measure.function.aggregate.streams_whales();
    let mut calls = groups.aggr_expr.iter();
    calls.any(|call| Measure::of(call).is_ok_and(streams))
}

impl Cutter<'_> {
    pub(super) async fn lists(&mut self, lists: Lists<'_>) -> Result<Flow> {
        let groups = self.aggregate(lists.groups, lists.tasks).await?;
        lists.above.into_iter().try_rfold(groups, Flow::then)
    }
}
