//! Sorts, limits and joins rows that may hold a whale's list, which cannot be exchanged. One task
//! finishes their groups, and does all that follows.

use datafusion::logical_expr::{Join, LogicalPlan};
use futures::FutureExt;
use futures::future::BoxFuture;
use keyfold_resolve::{Arrange, Arrangement, Derive};
use keyfold_types::Result;

use super::flow::Flow;
use super::join::joined;
use super::lists::gives_lists;
use super::{Cutter, extension};
use crate::plan::Need;

/// Whether `plan` ends in a node that may send a whale's row to another task.
pub(super) fn moves_whales(plan: &LogicalPlan, need: Need) -> bool {
    let moves_rows = match plan {
        LogicalPlan::Sort(sort) => sort.fetch.is_some() || need != Need::Rows,
        LogicalPlan::Limit(_) | LogicalPlan::Join(_) => true,
        _ => arrange_of(plan).is_some_and(|it| matches!(it.arrangement, Arrangement::Range(..))),
    };
    moves_rows && plan.inputs().into_iter().any(may_hold_whales)
}

fn may_hold_whales(plan: &LogicalPlan) -> bool {
    let passes_rows = match plan {
        LogicalPlan::Aggregate(groups) => return gives_lists(groups),
        LogicalPlan::Extension(extension) => {
            let node = extension.node.as_any();
            node.is::<Arrange>() || node.is::<Derive>()
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Join(_) => true,
        _ => false,
    };
    let mut fields = plan.schema().fields().iter();
    passes_rows
        && fields.any(|field| field.data_type().is_nested())
        && plan.inputs().into_iter().any(may_hold_whales)
}

fn arrange_of(plan: &LogicalPlan) -> Option<&Arrange> {
    match plan {
        LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
        _ => None,
    }
}

impl Cutter<'_> {
    /// `plan` moves or holds whales.
    pub(super) fn in_one_task<'b>(
        &'b mut self,
        plan: &'b LogicalPlan,
    ) -> BoxFuture<'b, Result<Flow>> {
        let cut = async move {
            match plan {
                LogicalPlan::Aggregate(groups) => self.aggregate(groups, 1..=1).await,
                LogicalPlan::Join(join @ Join { left, right, .. }) => {
                    let (left, right) = (self.side(left).await?, self.side(right).await?);
                    Ok(joined(join, left, right))
                }
                _ => {
                    let flow = self.in_one_task(plan.inputs()[0]).await?;
                    let Some(Arrange { input, arrangement }) = arrange_of(plan) else {
                        return flow.then(plan);
                    };
                    match arrangement {
                        Arrangement::Tail(_) => flow.then(plan),
                        Arrangement::Range(order, _) | Arrangement::SortPartitions(order) => flow
                            .then(&extension(Arrange {
                                input: input.clone(),
                                arrangement: Arrangement::SortPartitions(order.clone()),
                            })),
                        _ => Ok(flow),
                    }
                }
            }
        };
        cut.boxed()
    }

    async fn side(&mut self, plan: &LogicalPlan) -> Result<Flow> {
        if may_hold_whales(plan) {
            return self.in_one_task(plan).await;
        }
        let flow = self.cut(plan, Need::Rows).await?;
        self.gather(flow, 1)
    }
}
