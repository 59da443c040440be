//! Finds the calls of `repartition` that only a group-by reads. The planner leaves most of them out,
//! so no operator is there to tell of them.

use datafusion::logical_expr::LogicalPlan;
use keyfold_insight::Recording;
use keyfold_resolve::{Arrange, Arrangement, Shared};

use super::readable;

pub(crate) fn note_needless_repartitions(recording: &Recording, plan: &LogicalPlan) {
    // Each is a node, and whether a group-by is the first thing to look at its layout.
    let mut waiting = vec![(plan, false)];
    while let Some((plan, is_grouped)) = waiting.pop() {
        let passes_on = match plan {
            LogicalPlan::Aggregate(aggregate) => !aggregate.group_expr.is_empty(),
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => {
                is_grouped
            }
            LogicalPlan::Extension(extension) => {
                let node = extension.node.as_any();
                if node.is::<Shared>() {
                    continue;
                }
                let arrange = node.downcast_ref::<Arrange>().filter(|_| is_grouped);
                if let Some(call) = arrange.and_then(|arrange| call(&arrange.arrangement)) {
                    recording.add_needless_repartition(call);
                }
                // It may depend on the layout, as the node behind `spark_partition_id` does.
                false
            }
            _ => false,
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
