//! Plans aggregates over whole window partitions without a sort: the rows are grouped, and each
//! then looks up the results of its group.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::{Column, NullEquality};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, Extension, Join, JoinConstraint, JoinType, LogicalPlan, Projection, Window,
    WindowFunctionDefinition,
};
use keyfold_resolve::{FoldFunction, Shared, frames_python};
use keyfold_types::Result;

use super::estimate::{is_cheap_to_repeat, is_small, rows};
use super::window::{call, last_ordered};
use super::{Need, Planner, optimize};
use crate::operator::{Plan, gather};
use crate::profile::metered;

impl Planner<'_> {
    /// `None` if the window has other functions, or if its rows should be sorted anyway.
    pub(super) async fn joined_totals(&self, node: &Window, need: Need) -> Result<Option<Plan>> {
        let keys = &call(&node.window_expr[0])?.params.partition_by;
        // Spark gives a small result in the order of the keys. Of a large one, a job cannot know
        // which keys will come first. Without keys it has the order of the input, as a join does.
        let order_shows = match need {
            Need::Rows => false,
            _ if keys.is_empty() => !is_cheap_to_repeat(&node.input),
            _ => !has_all_rows_of_a_table(&node.input),
        };
        let is_nearly_sorted = last_ordered(&node.input, &HashSet::new()).is_some_and(|below| {
            !below.partition_by.is_empty() && keys.starts_with(&below.partition_by)
        });
        if order_shows
            || is_nearly_sorted
            || frames_python(node)
            || is_small(rows(&node.input))
            || keys.iter().any(Expr::is_volatile)
        {
            return Ok(None);
        }
        let results = &node.schema.fields()[node.input.schema().fields().len()..];
        let totals = node.window_expr.iter().zip(results);
        let totals = totals.map(|(call, result)| Some(total(call)?.alias(result.name())));
        let Some(totals) = totals.collect() else {
            return Ok(None);
        };

        let is_read_twice = is_cheap_to_repeat(&node.input);
        let input = match is_read_twice {
            true => node.input.clone(),
            false => Arc::new(LogicalPlan::Extension(Extension {
                node: Arc::new(Shared {
                    id: usize::MAX,
                    input: node.input.as_ref().clone(),
                }),
            })),
        };
        let name = |place: usize| Column::new_unqualified(format!("key_{place}"));
        let places = || keys.iter().cloned().enumerate();
        let named = places().map(|(place, key)| key.alias(name(place).name));
        let groups = Aggregate::try_new(input.clone(), named.collect(), totals)?;
        let mut groups = LogicalPlan::Aggregate(groups);
        if is_read_twice {
            groups = optimize(groups, &self.resources.state)?;
        }
        let join = Join::try_new(
            input,
            groups.into(),
            places()
                .map(|(place, key)| (key, name(place).into()))
                .collect(),
            None,
            JoinType::Inner,
            JoinConstraint::On,
            NullEquality::NullEqualsNull,
            false,
        )?;
        if keys.is_empty() && need > Need::Rows {
            let joined = self.joined(&join, &node.schema, Need::Order).await?;
            return Ok(Some(gather(metered(joined), 1)));
        }
        let columns = node.schema.columns().into_iter().map(Expr::Column);
        let joined = Projection::try_new(columns.collect(), LogicalPlan::Join(join).into())?;
        let joined = LogicalPlan::Projection(joined);
        self.stage(&joined, Need::Rows).await.map(Some)
    }
}

/// A window's function as a group-by's, if it has one small result for a whole partition.
fn total(expression: &Expr) -> Option<Expr> {
    let call = call(expression).ok()?;
    let (WindowFunctionDefinition::AggregateUDF(function), over) = (&call.fun, &call.params) else {
        return None;
    };
    let (aggregate, frame) = (&FoldFunction::of(function)?.aggregate, &over.window_frame);
    let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
    let is_small = aggregate.is_mergeable() || aggregate.data_type().is_primitive();
    (is_whole && is_small && over.order_by.is_empty() && !aggregate.depends_on_order()).then(|| {
        let (arguments, filter) = (over.args.clone(), over.filter.clone());
        let call =
            AggregateFunction::new_udf(function.clone(), arguments, false, filter, vec![], None);
        Expr::AggregateFunction(call)
    })
}

/// Whether the estimate of its rows can be trusted not to be far too high.
fn has_all_rows_of_a_table(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::TableScan(scan) => scan.filters.is_empty(),
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Window(_) => {
            has_all_rows_of_a_table(plan.inputs()[0])
        }
        _ => false,
    }
}
