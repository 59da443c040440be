//! Turns a logical plan into operators, in one pass from the top.
//!
//! None of DataFusion's physical rules runs. Each node is told what its consumer can observe of its
//! rows (a [`Need`]), and pays for nothing more: a `repartition` or a sort under a plain group-by
//! vanishes, and no exchange is added that an operator does not need.

mod branchless;
mod derive;
pub(crate) mod estimate;
mod expressions;
mod fences;
mod first_rows;
mod fold;
mod inequalities;
mod join;
mod null_safe;
mod optimize;
mod prune;
mod python;
mod scan;
mod sizes;
mod sort;
mod subtotals;
mod survey;
mod totals;
mod widened;
mod window;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, NullHandling};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Expr, FetchType, Filter, Limit, LogicalPlan, SkipType, Unnest, UserDefinedLogicalNode, lit,
    when,
};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use keyfold_fold::Reservation;
use keyfold_insight::Recording;
use keyfold_resolve::{Arrange, Expand, NumberRows, PythonStep, Shared};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;

pub(crate) use expressions::renumbered;
pub(crate) use fold::{below_selection, upper_bound};
pub(crate) use optimize::{optimize, optimize_apart};
pub(crate) use widened::{column, sort_columns};
pub(crate) use window::call as window_call;

use crate::compact::{Stage, fused};
use crate::fold::{Consumer, feeding_whales_to, followed_by, past_whales};
use crate::operator::{self, Plan, gather, partition_count};
use crate::plan_room::PlanClaim;
use crate::profile::metered;
use crate::resources::Resources;

/// What a consumer can tell about its input besides which rows it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Rows,
    /// Their order, with the partitions read one after another.
    Order,
    /// Also which partition each is in.
    Layout,
}

pub(crate) struct Planner<'a> {
    pub(crate) resources: &'a Resources,
    /// Where the filling of a cache is recorded.
    pub(crate) recording: Option<&'a Recording>,
    /// Whether a cache that is still empty may be filled on the way.
    fills_caches: bool,
    shared: Mutex<HashMap<Shared, Plan>>,
    /// The addresses of the repeated steps that a dry plan has spelled out.
    spelled_out: Mutex<HashSet<usize>>,
    claim: Mutex<Option<Reservation>>,
    /// Is told when the plan is made.
    request: PlanClaim,
    /// Of all its plans. That of a cache which is filled on the way is the first to be made.
    bytes: AtomicUsize,
    /// When it began, or last gave way.
    resumed: Mutex<Instant>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(resources: &'a Resources) -> Self {
        Self {
            resources,
            recording: None,
            fills_caches: true,
            shared: Mutex::default(),
            spelled_out: Mutex::default(),
            claim: Mutex::default(),
            request: PlanClaim::default(),
            bytes: AtomicUsize::new(0),
            resumed: Mutex::new(Instant::now()),
        }
    }

    pub(crate) fn of_request(self, recording: Option<&'a Recording>, request: PlanClaim) -> Self {
        Self {
            recording,
            request,
            ..self
        }
    }

    /// A planner that runs nothing.
    pub(crate) fn dry(resources: &'a Resources) -> Self {
        Self {
            fills_caches: false,
            ..Self::new(resources)
        }
    }

    pub(crate) fn plan(&self, plan: LogicalPlan, need: Need) -> BoxFuture<'_, Result<Plan>> {
        async move {
            let (plan, bytes) = optimize_apart(plan, &self.resources.state).await?;
            if bytes > 0 {
                let all = bytes + self.bytes.fetch_add(bytes, Relaxed);
                let (memory, mut claim) = (&self.resources.memory, self.claim.lock());
                let claim = claim.get_or_insert_with(|| memory.reservation());
                // The operators must be left room to work in.
                claim.resize(all.min(memory.limit() / 2));
            }
            let plan = self.node(&plan, need).await?;
            self.request.made(self.bytes.load(Relaxed));
            Ok(plan)
        }
        .boxed()
    }

    /// What the plans so far take from the budget, if they are large. Hold it while they run.
    pub(crate) fn into_claim(self) -> Option<Reservation> {
        self.claim.into_inner()
    }

    /// Plans `plan` as it is.
    pub(crate) fn node<'b>(
        &'b self,
        plan: &'b LogicalPlan,
        need: Need,
    ) -> BoxFuture<'b, Result<Plan>> {
        let is_long = || !estimate::is_small(estimate::rows(plan));
        async move { fused(self.stage(plan, need).await?, is_long) }.boxed()
    }

    /// As [`Self::node`], for a reader that takes in the projections and filters at the top.
    fn stage<'b>(&'b self, plan: &'b LogicalPlan, need: Need) -> BoxFuture<'b, Result<Plan>> {
        self.translate(plan, need).map_ok(metered).boxed()
    }

    /// Lets a long planning be cancelled, and other queries have the thread.
    async fn give_way(&self) {
        /// Resuming walks down all of a deep plan again, so it must be rare.
        const SLICE: Duration = Duration::from_millis(50);
        if self.resumed.lock().elapsed() >= SLICE {
            operator::step_aside().await;
            *self.resumed.lock() = Instant::now();
        }
    }

    async fn translate(&self, plan: &LogicalPlan, need: Need) -> Result<Plan> {
        self.give_way().await;
        let schema = plan.schema().inner().clone();
        Ok(match plan {
            LogicalPlan::TableScan(scan) => {
                let scan = self.scan(scan, need).await?;
                match self.resources.limits.batch_rows {
                    Some(rows) => operator::split(scan, rows),
                    None => scan,
                }
            }
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => {
                Arc::new(PlaceholderRowExec::new(schema))
            }
            LogicalPlan::EmptyRelation(_) => Arc::new(EmptyExec::new(schema)),
            LogicalPlan::Values(values) => {
                let rows = values
                    .values
                    .iter()
                    .map(|row| self.expressions(row, &DFSchema::empty()));
                MemorySourceConfig::try_new_as_values(schema, rows.collect::<Result<_>>()?)?
            }
            LogicalPlan::SubqueryAlias(alias) => self.stage(&alias.input, need).await?,
            LogicalPlan::Projection(projection) => {
                if let Some(counted) = sizes::counted(projection)? {
                    return self.stage(&counted, need).await;
                }
                if let LogicalPlan::Join(join) = projection.input.as_ref() {
                    return self.join_under(projection, join).await;
                }
                let input = self.stage(&projection.input, need).await?;
                let expressions = self.expressions(&projection.expr, projection.input.schema())?;
                if let Some(fused) =
                    followed_by(&input, Stage::Project(expressions.clone()), schema.clone())
                {
                    return Ok(fused);
                }
                let names = schema.fields().iter().map(|field| field.name().clone());
                operator::project(input, expressions.into_iter().zip(names))?
            }
            LogicalPlan::Filter(filter) => self.filter(filter, need).await?,
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate, None).await?,
            LogicalPlan::Window(window) => self.window(window, need).await?,
            LogicalPlan::Join(join) => self.join(join).await?,
            LogicalPlan::Sort(sort) => self.sort(sort, need).await?,
            LogicalPlan::Limit(limit) => self.limit(limit).await?,
            LogicalPlan::Unnest(unnest) => self.unnest(unnest, need).await?,
            LogicalPlan::Union(union) => {
                let mut inputs = Vec::new();
                for input in &union.inputs {
                    inputs.push(self.node(input, need).await?);
                }
                operator::union(inputs, schema, need == Need::Order)
            }
            LogicalPlan::Extension(extension) => {
                self.extension(extension.node.as_ref(), need).await?
            }
            other => {
                return Err(Error::internal(format_args!(
                    "No operator runs {}.",
                    other.display()
                )));
            }
        })
    }

    async fn extension(&self, node: &dyn UserDefinedLogicalNode, need: Need) -> Result<Plan> {
        let schema = node.schema().inner().clone();
        if let Some(arrange) = node.as_any().downcast_ref::<Arrange>() {
            self.arrange(arrange, need).await
        } else if let Some(derive) = node.as_any().downcast_ref() {
            self.derive(derive, need).await
        } else if let Some(step) = node.as_any().downcast_ref::<PythonStep>() {
            self.python(step).await
        } else if let Some(expand) = node.as_any().downcast_ref::<Expand>() {
            let projections = expand
                .projections
                .iter()
                .map(|row| self.expressions(row, expand.input.schema()));
            let projections = projections.collect::<Result<_>>()?;
            Ok(operator::expand(
                self.node(&expand.input, need).await?,
                projections,
                need > Need::Rows,
                schema,
            ))
        } else if let Some(shared) = node.as_any().downcast_ref::<Shared>() {
            if let Some(planned) = self.shared.lock().get(shared) {
                return Ok(planned.clone());
            }
            let planned = operator::shared(self.node(&shared.input, Need::Layout).await?);
            self.shared.lock().insert(shared.clone(), planned.clone());
            Ok(planned)
        } else if let Some(numbers) = node.as_any().downcast_ref::<NumberRows>() {
            // Jobs number sorted rows to rank them, which takes one partition.
            let is_sorted = sort::is_sorted(&numbers.input);
            let need = if is_sorted { Need::Order } else { Need::Layout };
            Ok(operator::number_rows(
                self.node(&numbers.input, need).await?,
                schema,
            ))
        } else {
            Err(Error::internal(format_args!(
                "No operator runs {}.",
                node.name()
            )))
        }
    }

    async fn filter(&self, filter: &Filter, need: Need) -> Result<Plan> {
        let mut input = match self.top_rows(filter).await? {
            Some(top) => top,
            None => self.stage(&filter.input, need).await?,
        };
        for condition in in_turn(&filter.predicate)? {
            let predicate = self.expression(&condition, filter.input.schema())?;
            input = match followed_by(&input, Stage::Filter(predicate.clone()), input.schema()) {
                Some(fused) => fused,
                None => filtered(input, predicate)?,
            };
        }
        Ok(input)
    }

    async fn limit(&self, limit: &Limit) -> Result<Plan> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return Err(Error::internal("A limit is not a constant."));
        };
        let input = match limit.input.as_ref() {
            LogicalPlan::Aggregate(aggregate) => {
                self.aggregate(aggregate, fetch.map(|rows| rows.saturating_add(skip)))
                    .await?
            }
            input => self.node(input, Need::Order).await?,
        };
        past_whales(input, [], |input| Ok(limited(input, skip, fetch)))
    }

    async fn unnest(&self, unnest: &Unnest, need: Need) -> Result<Plan> {
        let lists = Vec::from_iter(unnest.list_type_columns.iter().map(|(index, _)| *index));
        let input = self.node(&unnest.input, need).await?;
        let input = feeding_whales_to(input, Consumer::Explode(lists.clone()));
        let is_outer = unnest.options.null_handling != NullHandling::Drop;
        let schema = unnest.schema.inner().clone();
        Ok(operator::explode(input, lists, is_outer, schema))
    }

    /// How many partitions are worth making of the rows of `plan`.
    fn parallelism(&self, plan: &LogicalPlan) -> usize {
        if estimate::is_small(estimate::rows(plan)) {
            1
        } else {
            self.resources.limits.threads
        }
    }
}

/// DataFusion's filter gathers its output by the number of rows, and a binary value can be a
/// megabyte. So batches with those pass on as they come. So do Python's, which are too slow to
/// keep a limit waiting for.
fn filtered(input: Plan, predicate: PhysicalExprRef) -> Result<Plan> {
    /// It sets aside room for so many values at once, which nothing claims.
    const CELLS: usize = 1 << 20;
    let (schema, is_slow) = (input.schema(), operator::is_python(&input));
    let filter = FilterExec::try_new(predicate, input)?;
    let fields = schema.fields();
    let rows = if is_slow || fields.iter().any(|field| field.data_type().is_binary()) {
        1
    } else {
        (CELLS / fields.len().max(1)).clamp(1, filter.batch_size())
    };
    Ok(Arc::new(filter.with_batch_size(rows)?))
}

fn limited(mut input: Plan, skip: usize, fetch: Option<usize>) -> Plan {
    if let Some(fetch) = fetch.filter(|_| partition_count(input.as_ref()) > 1) {
        input = Arc::new(LocalLimitExec::new(input, fetch.saturating_add(skip)));
    }
    Arc::new(GlobalLimitExec::new(gather(input, 1), skip, fetch))
}

/// Conditions to filter by one after another, with the effect of the [`guarded`] one.
fn in_turn(condition: &Expr) -> Result<Vec<Expr>> {
    /// Each is an operator, and a generated condition can have thousands of terms.
    const MAX_FILTERS: usize = 8;
    let mut conditions: Vec<Expr> = Vec::new();
    for term in split_conjunction(condition) {
        let joins_last = conditions.len() == MAX_FILTERS || !calls_function(term)?;
        let last = conditions.pop_if(|_| joins_last);
        conditions.push(last.map_or_else(|| term.clone(), |last| last.and(term.clone())));
    }
    conditions.iter().map(guarded).collect()
}

/// The same condition, in which a function sees only the rows that the terms before it let through.
///
/// DataFusion merges consecutive filters and computes both sides of an `AND`, so `x != 0` would not
/// keep `1 / x > 2` from failing.
fn guarded(condition: &Expr) -> Result<Expr> {
    let terms = split_conjunction(condition);
    if terms.len() > fences::MAX_TERMS / 4 {
        return fences::one_by_one(&terms);
    }
    let mut guarded: Option<Expr> = None;
    for term in terms {
        guarded = Some(match guarded {
            None => term.clone(),
            Some(before) if calls_function(term)? => {
                when(before, term.clone()).otherwise(lit(false))?
            }
            Some(before) => before.and(term.clone()),
        });
    }
    Ok(guarded.unwrap_or(lit(true)))
}

fn calls_function(expression: &Expr) -> Result<bool> {
    Ok(expression.exists(|part| {
        Ok(matches!(
            part,
            Expr::ScalarFunction(_) | Expr::HigherOrderFunction(_)
        ))
    })?)
}
