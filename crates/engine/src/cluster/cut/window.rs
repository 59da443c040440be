//! Cuts window functions. Of a top N per key, only each task's own leaders are exchanged.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Filter, LogicalPlan, Projection, Window, lit};
use keyfold_types::Result;

use super::Cutter;
use super::flow::Flow;
use crate::plan::{Need, below_selection, estimate, upper_bound, window_call};

impl Cutter<'_> {
    /// The input of `filter`, less most rows that it will reject for their rank. `None` if it
    /// doesn't bound one.
    pub(super) async fn top_rows(&mut self, filter: &Filter) -> Result<Option<Flow>> {
        let LogicalPlan::Window(node) = below_selection(&filter.input) else {
            return Ok(None);
        };
        let [call] = node.window_expr.as_slice() else {
            return Ok(None);
        };
        let is_rank = ["row_number", "rank", "dense_rank"].contains(&window_call(call)?.fun.name());
        let terms = split_conjunction(&filter.predicate).into_iter();
        let limit = terms
            .filter_map(|term| upper_bound(term, &node.schema))
            .min();
        let Some(limit) = limit.filter(|&limit| is_rank && limit > 0) else {
            return Ok(None);
        };
        let ranked = self.window(node, Some(limit)).await?;
        Ok(Some(match filter.input.as_ref() {
            selection @ LogicalPlan::Projection(_) => ranked.then(selection)?,
            _ => ranked,
        }))
    }

    /// With `limit`, the one function is a rank, and rows beyond it may be left out.
    pub(super) async fn window(&mut self, node: &Window, limit: Option<i64>) -> Result<Flow> {
        let keys = &window_call(&node.window_expr[0])?.params.partition_by;
        let mut flow = self.cut(&node.input, Need::Order).await?;
        let window = LogicalPlan::Window(node.clone());
        if self.stays(&flow, keys) {
            return flow.then(&window);
        }
        if let Some(limit) = limit {
            let (schema, width) = (node.input.schema(), flow.schema().fields().len());
            flow = flow.then_partial(&window)?;
            let limit = ScalarValue::from(limit).cast_to(flow.schema().field(width).data_type())?;
            let leads = flow.column(width).lt_eq(lit(limit));
            let leaders = LogicalPlan::Filter(Filter::try_new(leads, window.clone().into())?);
            let columns = flow.columns(0..width);
            let unranked =
                Projection::try_new_with_schema(columns, leaders.clone().into(), schema.clone())?;
            flow = flow
                .then(&leaders)?
                .then(&LogicalPlan::Projection(unranked))?;
        }
        let tasks = self.partitions(estimate::rows(&node.input));
        self.by_keys(flow, keys, tasks)?.then(&window)
    }
}
