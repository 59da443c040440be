//! What a query seems to need, before it has run. A wrong guess costs time, and nothing else.

use std::time::Duration;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan};
use keyfold_resolve::{PythonStep, is_python};

use crate::plan::estimate;
use crate::source::{Cached, Rows, Source};

/// A modest query's rows would fit in a sixteenth of the memory, at 32 bytes each.
const LIMIT_BYTES_PER_MODEST_ROW: f64 = 16.0 * 32.0;

/// A query lets later and smaller ones go first for this long a row, and at most for the longest
/// delay. So short queries pass long ones, and none waits for ever.
const DELAY_SECONDS_PER_ROW: f64 = 2e-7;
const LONGEST_DELAY: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Size {
    Tiny,
    Modest,
    /// Its input is large, and yet it may be quick, as a count or a group-by of few keys is.
    /// Nothing tells if it runs twice.
    Untried,
    Large,
}

#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub size: Size,
    pub delay: Duration,
}

impl Demand {
    /// Of a query that had the server to itself when it came, and so was not looked at.
    pub const UNKNOWN: Self = Self {
        size: Size::Modest,
        delay: Duration::ZERO,
    };

    pub fn of(plan: &LogicalPlan, only_reads: bool, memory_limit: usize) -> Self {
        let rows = rows_handled(plan);
        let size = if estimate::is_small(rows) {
            Size::Tiny
        } else if rows <= memory_limit as f64 / LIMIT_BYTES_PER_MODEST_ROW {
            Size::Modest
        } else if only_reads && !runs_python(plan) {
            Size::Untried
        } else {
            Size::Large
        };
        let delay = Duration::try_from_secs_f64(rows * DELAY_SECONDS_PER_ROW);
        Self {
            size,
            delay: delay.map_or(LONGEST_DELAY, |delay| delay.min(LONGEST_DELAY)),
        }
    }
}

fn rows_handled(plan: &LogicalPlan) -> f64 {
    let of_inputs = || plan.inputs().into_iter().map(rows_handled).sum::<f64>();
    match (plan, unfilled_cache(plan)) {
        (_, Some(cache)) if cache.is_repeat() => estimate::rows(plan),
        (_, Some(cache)) => rows_handled(&cache.origin),
        (LogicalPlan::TableScan(_) | LogicalPlan::Values(_), _) => estimate::rows(plan),
        (LogicalPlan::Limit(limit), _) => match limit.get_fetch_type() {
            Ok(FetchType::Literal(Some(fetch))) if streams(&limit.input) => {
                of_inputs().min(fetch as f64)
            }
            _ => of_inputs(),
        },
        (LogicalPlan::Join(join), _) if join.on.is_empty() && join.filter.is_none() => {
            rows_handled(&join.left).max(1.0) * rows_handled(&join.right).max(1.0)
        }
        _ => of_inputs(),
    }
}

/// Whether the first rows come before the input has been read.
fn streams(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::TableScan(_) => unfilled_cache(plan).is_none(),
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Union(_)
        | LogicalPlan::Unnest(_) => plan.inputs().into_iter().all(streams),
        _ => false,
    }
}

fn runs_python(plan: &LogicalPlan) -> bool {
    let found = plan.exists(|node| {
        let calls = |expression: &Expr| {
            expression
                .exists(|part| Ok(is_python(part)))
                .unwrap_or(true)
        };
        Ok(PythonStep::of(node).is_some()
            || node.expressions().iter().any(calls)
            || unfilled_cache(node).is_some_and(|it| it.is_repeat() || runs_python(&it.origin)))
    });
    found.unwrap_or(true)
}

/// What a scan must fill first. Repeated steps read each other too often to be looked into.
fn unfilled_cache(plan: &LogicalPlan) -> Option<&Cached> {
    let LogicalPlan::TableScan(scan) = plan else {
        return None;
    };
    match &scan.source.downcast_ref::<Source>()?.rows {
        Rows::Cached(cached) if cached.rows().is_none() => Some(cached),
        _ => None,
    }
}
