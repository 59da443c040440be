//! Plans the leaves: files, local rows, ranges and caches.

use std::sync::Arc;

use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, TableScan};
use keyfold_operators::table::Table;
use keyfold_types::Result;

use super::estimate::is_small;
use super::{Need, Planner};
use crate::operator::{Plan, gather, local, range, reused, stored_scan};
use crate::source::{Rows, Source};

impl Planner<'_> {
    pub(crate) async fn scan(&self, scan: &TableScan, need: Need) -> Result<Plan> {
        let Some(source) = scan.source.downcast_ref::<Source>() else {
            let (table, filters) = (
                source_as_provider(&scan.source)?,
                unnormalize_cols(scan.filters.clone()),
            );
            return Ok(table
                .scan(
                    &self.resources.state,
                    scan.projection.as_ref(),
                    &filters,
                    scan.fetch,
                )
                .await?);
        };
        let schema = scan.projected_schema.inner().clone();
        let columns = scan
            .projection
            .clone()
            .unwrap_or_else(|| (0..schema.fields().len()).collect());
        let threads = self.resources.limits.threads;
        let stored = |table: Arc<Table>| {
            let small = is_small(table.rows() as f64);
            let sharing = (need == Need::Rows).then_some(if small { 1 } else { threads });
            let plan = stored_scan(table, columns.clone(), schema.clone(), sharing);
            if small && need == Need::Order {
                gather(plan, 1)
            } else {
                plan
            }
        };
        match &source.rows {
            Rows::Local(batches) => local(batches, &columns, schema),
            Rows::Range(series, asked) => {
                let useful = if is_small(series.rows as f64) {
                    1
                } else {
                    threads
                };
                Ok(range(
                    *series,
                    schema,
                    asked.filter(|_| need == Need::Layout).unwrap_or(useful),
                ))
            }
            Rows::Stored(table) => Ok(stored(table.clone())),
            Rows::Cached(cached) => {
                let table = if self.fills_caches {
                    cached.table(self).await?
                } else {
                    cached.filled()
                };
                if let Some(table) = table {
                    return Ok(stored(table));
                }
                let address = Arc::as_ptr(cached).addr();
                if cached.is_repeat() && !self.spelled_out.lock().insert(address) {
                    return Ok(reused(schema));
                }
                let column = |(&index, field): (&usize, &Arc<arrow::datatypes::Field>)| {
                    Expr::from(cached.origin.schema().qualified_field(index)).alias(field.name())
                };
                let columns = columns.iter().zip(schema.fields()).map(column).collect();
                let origin = Projection::try_new(columns, Arc::new(cached.origin.clone()))?;
                self.plan(LogicalPlan::Projection(origin), need).await
            }
        }
    }
}
