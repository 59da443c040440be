//! Guesses how many rows a plan gives. A wrong guess costs time, never memory or an answer.

use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, FetchType, JoinType, LogicalPlan, TableScan};

use crate::source::{Rows, Source};

/// For a table that does not know its size, and so must not be taken for a small one.
const UNKNOWN_ROWS: f64 = 1e7;

/// Whether one thread is through so many rows before a second would be of help.
pub(crate) fn is_small(rows: f64) -> bool {
    rows <= 50_000.0
}

pub(crate) fn rows(plan: &LogicalPlan) -> f64 {
    match plan {
        LogicalPlan::TableScan(scan) => scanned(scan),
        LogicalPlan::Values(values) => values.values.len() as f64,
        LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => 1.0,
        LogicalPlan::Aggregate(aggregate) => rows(&aggregate.input) / 4.0,
        LogicalPlan::Filter(filter) => rows(&filter.input) / 2.0,
        LogicalPlan::Unnest(unnest) => rows(&unnest.input) * 8.0,
        LogicalPlan::Limit(limit) => match limit.get_fetch_type() {
            Ok(FetchType::Literal(Some(fetch))) => rows(&limit.input).min(fetch as f64),
            _ => rows(&limit.input),
        },
        LogicalPlan::Join(join) => match join.join_type {
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => rows(&join.left),
            _ if join.on.is_empty() => rows(&join.left) * rows(&join.right),
            _ => rows(&join.left).max(rows(&join.right)),
        },
        other => other.inputs().into_iter().map(rows).sum::<f64>().max(1.0),
    }
}

/// Whether a table is in memory or in Parquet, and so knows its rows and is quick to read.
pub(super) fn is_columnar(scan: &TableScan) -> bool {
    match scan.source.downcast_ref::<Source>().map(|it| &it.rows) {
        Some(Rows::Cached(cached)) => cached.rows().is_some(),
        Some(_) => true,
        None => source_as_provider(&scan.source).is_ok_and(|it| crate::files::is_parquet(&*it)),
    }
}

fn scanned(scan: &TableScan) -> f64 {
    let Some(source) = scan.source.downcast_ref::<Source>() else {
        let statistics = source_as_provider(&scan.source)
            .ok()
            .and_then(|table| table.statistics());
        let known = statistics.and_then(|statistics| statistics.num_rows.get_value().copied());
        return known.map_or(UNKNOWN_ROWS, |rows| rows as f64);
    };
    match &source.rows {
        Rows::Local(batches) => batches.iter().map(|batch| batch.num_rows() as f64).sum(),
        Rows::Range(series, _) => series.rows as f64,
        Rows::Stored(table) => table.rows() as f64,
        Rows::Cached(cached) => match cached.rows() {
            Some(rows) => rows as f64,
            None => *cached.expected_rows.get_or_init(|| rows(&cached.origin)),
        },
    }
}

/// Whether it gives the same rows again, for less than keeping them costs.
pub(super) fn is_cheap_to_repeat(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::TableScan(scan) => is_columnar(scan),
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Filter(_) => {
            !plan.expressions().iter().any(Expr::is_volatile)
                && is_cheap_to_repeat(plan.inputs()[0])
        }
        _ => false,
    }
}
