//! Finds another way to read a repeated step whose rows cannot be stored.
//!
//! Storing computes every row and column, so it may fail on one that no reader wants. In place, the
//! step gets its readers' filters and columns, and fails only if the query would without storing.
//! Where that would make too large a plan, just the rows and columns of each reader are stored.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, TableScan, lit};
use keyfold_resolve::build::project;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;

use crate::operator::Plan;
use crate::plan::{Need, Planner, optimize_apart};
use crate::source::{Cached, Rows, Source};

/// The steps of a loop double in place, so only up to this many nodes.
const MOST_NODES: usize = 4096;

/// What readers want of a loop's steps may double too. A step is stored in at most so many parts.
const MOST_PARTS: usize = 16;

/// What a reader wants of a step.
#[derive(Clone, PartialEq)]
struct Demand {
    /// Ascending. `None` stands for all.
    columns: Option<Vec<usize>>,
    condition: Option<Expr>,
}

/// The steps that store only some of another's rows and columns.
#[derive(Default)]
pub(crate) struct Parts(Mutex<Vec<(Demand, Arc<Cached>)>>);

impl Planner<'_> {
    /// As [`Self::plan`], for a plan that may read repeated steps.
    pub(crate) async fn plan_query(&self, plan: LogicalPlan, need: Need) -> Result<Plan> {
        despite_failed_steps(plan, &self.resources.state, |plan| self.plan(plan, need)).await
    }
}

/// What `attempt` makes of `plan`, or of an equal one if a repeated step cannot be stored.
pub(crate) async fn despite_failed_steps<T, F: Future<Output = Result<T>>>(
    plan: LogicalPlan,
    state: &SessionState,
    attempt: impl Fn(LogicalPlan) -> F,
) -> Result<T> {
    // The optimiser must copy a plan that is kept for another attempt.
    if !plan.exists(|node| Ok(repeat_in(node).is_some()))? {
        return attempt(plan).await;
    }
    let mut plan = around_failed(&plan, state).await?.unwrap_or(plan);
    loop {
        let error = match attempt(plan.clone()).await {
            Err(error) if may_be_avoided(&error) => error,
            outcome => return outcome,
        };
        plan = around_failed(&plan, state).await?.ok_or(error)?;
    }
}

/// Whether reading fewer rows or columns might not meet `error`.
pub(crate) fn may_be_avoided(error: &Error) -> bool {
    !matches!(error.condition(), "OPERATION_CANCELED" | "JOB_ABORTED")
}

/// `None` if no step has failed, or if there is no other way to read it.
async fn around_failed(plan: &LogicalPlan, state: &SessionState) -> Result<Option<LogicalPlan>> {
    if !plan.exists(|node| Ok(failed_in(node).is_some()))? {
        return Ok(None);
    }
    match with_failed_in_place(plan)? {
        Some(plan) => Ok(Some(plan)),
        None => with_failed_in_parts(plan, state).await,
    }
}

/// `None` if the plan would be too large.
fn with_failed_in_place(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let mut nodes = 0;
    let changed = plan.clone().transform_down(|node| {
        nodes += 1;
        if nodes > MOST_NODES {
            return Ok(Transformed::new(node, false, TreeNodeRecursion::Stop));
        }
        Ok(match failed_in(&node) {
            Some((scan, _, step)) => Transformed::yes(in_place(scan, step)?),
            None => Transformed::no(node),
        })
    })?;
    Ok((nodes <= MOST_NODES).then_some(changed.data))
}

/// The origin of `step` under the names of its `scan`.
fn in_place(scan: &TableScan, step: &Cached) -> Result<LogicalPlan> {
    let names = scan.projected_schema.columns();
    let columns = (step.origin.schema().iter().zip(names))
        .map(|(column, name)| Expr::from(column).alias_qualified(name.relation, name.name));
    project(step.origin.clone(), columns.collect())
}

/// `None` if a reader wants all of a step that has failed.
async fn with_failed_in_parts(
    plan: &LogicalPlan,
    state: &SessionState,
) -> Result<Option<LogicalPlan>> {
    // With a source of its own, each reader can be found again in the optimised plan.
    let apart = plan.clone().transform_up(|node| {
        Ok(match failed_in(&node) {
            Some((scan, source, step)) => Transformed::yes(reading(scan, source, step.clone())),
            None => Transformed::no(node),
        })
    });
    let plan = apart?.data;
    let demands = demands_in(&optimize_apart(plan.clone(), state).await?.0)?;
    let mut is_hopeless = false;
    let changed = plan.transform_up(|node| {
        let Some((scan, source, step)) = failed_in(&node) else {
            return Ok(Transformed::no(node));
        };
        let Some(demand) = demands.get(&address(source)) else {
            return Ok(Transformed::no(node));
        };
        let part = part(scan, step, demand)?.filter(|part| !part.has_failed());
        is_hopeless |= part.is_none();
        Ok(match part {
            Some(part) => Transformed::yes(reading(scan, source, part)),
            None => Transformed::no(node),
        })
    })?;
    Ok((changed.transformed && !is_hopeless).then_some(changed.data))
}

/// By the address of each source that reads a failed step.
fn demands_in(optimized: &LogicalPlan) -> Result<HashMap<usize, Demand>> {
    let mut demands = HashMap::new();
    optimized.apply(|node| {
        let (input, terms) = match node {
            LogicalPlan::Filter(filter) => (&*filter.input, split_conjunction(&filter.predicate)),
            other => (other, Vec::new()),
        };
        let Some((scan, source, step)) = failed_in(input) else {
            return Ok(TreeNodeRecursion::Continue);
        };
        let width = step.origin.schema().fields().len();
        let demand = Demand {
            columns: scan.projection.clone().filter(|some| some.len() < width),
            condition: conjunction(terms.into_iter().filter(|it| !it.is_volatile()).cloned()),
        };
        demands.insert(address(source), demand);
        Ok(TreeNodeRecursion::Jump)
    })?;
    Ok(demands)
}

/// A step with the rows that `demand` wants of `step`, and nulls in the columns that it does not.
fn part(scan: &TableScan, step: &Cached, demand: &Demand) -> Result<Option<Arc<Cached>>> {
    let mut parts = step.parts.0.lock();
    if let Some((_, known)) = parts.iter().find(|(known, _)| known == demand) {
        return Ok(Some(known.clone()));
    }
    let wants_all = demand.columns.is_none() && demand.condition.is_none();
    if wants_all || step.is_part() || parts.len() == MOST_PARTS {
        return Ok(None);
    }
    let mut rows = in_place(scan, step)?;
    if let Some(condition) = demand.condition.clone() {
        rows = LogicalPlan::Filter(Filter::try_new(condition, rows.into())?);
    }
    let mut columns = Vec::new();
    for (at, (table, field)) in scan.projected_schema.iter().enumerate() {
        let is_wanted = (demand.columns.as_ref()).is_none_or(|it| it.binary_search(&at).is_ok());
        columns.push(match is_wanted {
            true => Expr::from((table, field)),
            false => lit(ScalarValue::try_from(field.data_type())?).alias(field.name()),
        });
    }
    let part = Cached::part(project(rows, columns)?);
    parts.push((demand.clone(), part.clone()));
    Ok(Some(part))
}

pub(crate) fn reading(scan: &TableScan, source: &Source, step: Arc<Cached>) -> LogicalPlan {
    LogicalPlan::TableScan(TableScan {
        source: Arc::new(source.with_rows(Rows::Cached(step))),
        ..scan.clone()
    })
}

fn address(source: &Source) -> usize {
    std::ptr::from_ref(source).addr()
}

fn failed_in(node: &LogicalPlan) -> Option<(&TableScan, &Source, &Arc<Cached>)> {
    repeat_in(node).filter(|(_, _, step)| step.has_failed())
}

pub(crate) fn repeat_in(node: &LogicalPlan) -> Option<(&TableScan, &Source, &Arc<Cached>)> {
    let LogicalPlan::TableScan(scan) = node else {
        return None;
    };
    let source = scan.source.downcast_ref::<Source>()?;
    match &source.rows {
        Rows::Cached(step) if step.is_repeat() => Some((scan, source, step)),
        _ => None,
    }
}
