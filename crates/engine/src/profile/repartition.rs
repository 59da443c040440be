//! Finds the calls of `repartition` that only a group-by reads. The planner leaves most of them
//! out, so no operator is there to tell of them.

use datafusion::logical_expr::{Aggregate, LogicalPlan};
use keyfold_insight::{Recording, Repartition};
use keyfold_resolve::{Arrange, Arrangement, Shared};

use super::readable;

pub(crate) fn note_needless_repartitions(recording: &Recording, plan: &LogicalPlan) {
    // Each is a node, and the group-by that is the first thing to look at its layout, if one is.
    let mut waiting = vec![(plan, None::<&Aggregate>)];
    while let Some((plan, reader)) = waiting.pop() {
        let passes_on = match plan {
            LogicalPlan::Aggregate(aggregate) => Some(aggregate),
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => {
                reader
            }
            LogicalPlan::Extension(extension) => {
                let node = extension.node.as_any();
                if node.is::<Shared>() {
                    continue;
                }
                if let Some((arrange, reader)) = node.downcast_ref::<Arrange>().zip(reader)
                    && let Some(call) = call(&arrange.arrangement)
                {
                    let keys = &reader.schema.fields()[..reader.group_expr.len()];
                    let key_ids = keys.iter().map(|key| key.name().clone()).collect();
                    recording.add_needless_repartition(Repartition { call, key_ids });
                }
                // It may depend on the layout, as the node behind `spark_partition_id` does.
                None
            }
            _ => None,
        };
        waiting.extend(plan.inputs().into_iter().map(|input| (input, passes_on)));
    }
}

/// `None` for one partition, which jobs ask for to keep an order.
fn call(arrangement: &Arrangement) -> Option<String> {
    let (keys, count) = match arrangement {
        Arrangement::RoundRobin(count) => (&[][..], count),
        Arrangement::Hash(keys, count) => (&keys[..], count),
        _ => return None,
    };
    let keys = keys.iter().map(|key| readable(&key.to_string()));
    let arguments: Vec<String> = count
        .map(|count| count.to_string())
        .into_iter()
        .chain(keys)
        .collect();
    (*count != Some(1)).then(|| format!("repartition({})", arguments.join(", ")))
}
