//! The few logical rules that keep Spark's answers, each run only if the plan has work for it.
//!
//! The resolver has already coerced types, removed subqueries and pruned all but the scans.

mod chance;
mod guards;
mod keys;
mod lists;

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{
    ApplyOrder, Optimizer, OptimizerConfig, OptimizerContext, OptimizerRule,
};
use keyfold_resolve::lift_python;
use keyfold_types::{Error, Result};
use tokio_util::sync::CancellationToken;

use self::chance::past_chance;
use self::guards::with_bare_keys;
use super::derive::prune_chains;
use super::fences::fenced;
use super::null_safe::StrictKeys;
use super::prune::pruned;
use super::python::grouped;
use super::survey::Survey;
use crate::files::narrow_structs;

/// Finding keys for joins takes time cubic in their number, and those with a condition have theirs.
const MAX_REORDERED_JOINS: usize = 32;

/// It also takes time quadratic in the columns above a join.
const MAX_REORDERED_WIDTH: usize = 1024;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// Optimises on this thread, and to the end.
pub(crate) fn optimize(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let survey = Survey::of(&plan)?;
    apply_rules(plan, &survey, state.config_options(), &Stop(None))
}

/// As [`optimize`]. A large plan keeps no other query from its thread, and dropping the future
/// stops the work. Also tells how many bytes such a plan holds, which is zero for any other.
pub(crate) async fn optimize_apart(
    plan: LogicalPlan,
    state: &SessionState,
) -> Result<(LogicalPlan, usize)> {
    let (survey, options) = (Survey::of(&plan)?, state.config_options());
    if !survey.is_large() {
        return Ok((apply_rules(plan, &survey, options, &Stop(None))?, 0));
    }
    let (cancellation, options, bytes) =
        (CancellationToken::new(), options.clone(), survey.bytes());
    let _cancel_on_drop = cancellation.clone().drop_guard();
    let work = move || apply_rules(plan, &survey, &options, &Stop(Some(cancellation)));
    let plan = tokio::task::spawn_blocking(work).await;
    Ok((plan.map_err(Error::internal)??, bytes))
}

fn apply_rules(
    plan: LogicalPlan,
    survey: &Survey,
    options: &Arc<ConfigOptions>,
    stop: &Stop,
) -> Result<LogicalPlan> {
    let run = |rules: Vec<Rule>, plan| {
        if rules.is_empty() {
            return Ok(plan);
        }
        let context = OptimizerContext::new_with_config_options(options.clone());
        let rules = rules.into_iter().map(|rule| stop.guard(rule)).collect();
        Optimizer::with_rules(rules).optimize(plan, &context, |_, _| {})
    };
    let is_joined = survey.keyed_joins > 0 || survey.products;
    let plan = match is_joined && survey.terms > 1 {
        true => with_bare_keys(plan)?,
        false => plan,
    };
    let plan = fenced(plan, survey.projections, survey.terms)?;
    let mut plan = pruned(run(rules_for(survey), plan)?, stop)?;
    if survey.null_safe && is_joined {
        plan = run(vec![Arc::new(ExtractEquijoinPredicate::new())], plan)?;
    }
    if survey.chains {
        plan = prune_chains(plan)?;
    }
    if survey.nested_keys && !survey.python {
        let regrouped = keys::by_parts(plan)?;
        plan = match regrouped.transformed {
            true => pruned(regrouped.data, stop)?,
            false => regrouped.data,
        };
    }
    if survey.nested_results {
        plan = lists::shortened(plan)?;
    }
    let plan = narrow_structs(plan)?;
    if !survey.python {
        return Ok(plan);
    }
    let threads = options.execution.target_partitions;
    lift_python(plan, &|input, keys| grouped(input, keys, threads))
}

fn rules_for(survey: &Survey) -> Vec<Rule> {
    let (filters, joins) = (survey.terms > 0, survey.keyed_joins > 0 || survey.products);
    let conditions = filters || joins;
    let is_cheap = survey.keyed_joins <= MAX_REORDERED_JOINS && survey.width <= MAX_REORDERED_WIDTH;
    let reorders = survey.products || (joins && is_cheap);
    let rules: [(bool, Rule); _] = [
        // Constants and bare columns in conditions are what lets a scan skip row groups.
        (
            conditions || survey.clocks,
            Arc::new(SimplifyExpressions::new()),
        ),
        (filters, Arc::new(EliminateFilter::new())),
        (joins, Arc::new(StrictKeys)),
        (reorders, Arc::new(EliminateCrossJoin::new())),
        (
            conditions,
            wrapped(Arc::new(PushDownFilter::new()), past_chance),
        ),
        (joins, Arc::new(StrictKeys)),
        (survey.limits, Arc::new(PushDownLimit::new())),
    ];
    let wanted = rules.into_iter().filter(|(is_wanted, _)| *is_wanted);
    wanted.map(|(_, rule)| rule).collect()
}

/// Tells the rules, at each node, whether anybody still waits for the plan.
#[derive(Clone, Debug)]
pub(super) struct Stop(Option<CancellationToken>);

impl Stop {
    pub fn check(&self) -> Result<()> {
        match self.0.as_ref().is_some_and(CancellationToken::is_cancelled) {
            true => Err(crate::interrupted()),
            false => Ok(()),
        }
    }

    fn guard(&self, rule: Rule) -> Rule {
        if self.0.is_none() {
            return rule;
        }
        let stop = self.clone();
        wrapped(rule, move |plan, rule| {
            stop.check()?;
            rule(plan)
        })
    }
}

type Rewritten = datafusion::error::Result<Transformed<LogicalPlan>>;

/// What a rule does to one node.
type Rewrite<'a> = &'a dyn Fn(LogicalPlan) -> Rewritten;

/// `rule`, but `around` gets each node first and decides whether to hand it on.
fn wrapped(
    rule: Rule,
    around: impl Fn(LogicalPlan, Rewrite) -> Rewritten + Send + Sync + 'static,
) -> Rule {
    Arc::new(Wrapped(rule, around))
}

struct Wrapped<F>(Rule, F);

impl<F> fmt::Debug for Wrapped<F> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<F: Fn(LogicalPlan, Rewrite) -> Rewritten> OptimizerRule for Wrapped<F> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
        self.1(plan, &|plan| self.0.rewrite(plan, config))
    }
}
