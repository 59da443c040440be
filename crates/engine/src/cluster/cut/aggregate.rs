//! Cuts a group-by so that as little as can be crosses the network.
//!
//! | Aggregates | What is exchanged |
//! |---|---|
//! | Mergeable | Each task's states, by key. Without keys, they are merged in a tree. |
//! | Some over distinct values | Each task's distinct keys and values, by both, so that a whale spreads. Then states. |
//! | Any that is holistic | The rows' keys and arguments, by key. |

use std::ops::RangeInclusive;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, Projection, lit};
use itertools::Itertools;
use keyfold_resolve::Expand;
use keyfold_types::Result;

use super::flow::Flow;
use super::states::{Measure, State, schema_of};
use super::{Cutter, extension};
use crate::plan::{Need, estimate};

/// One task merges the states of at most this many others.
const FAN_IN: usize = 32;

impl Cutter<'_> {
    /// The groups are finished by a number of tasks that is `allowed`, or by one if there is no
    /// key.
    pub(super) async fn aggregate(
        &mut self,
        node: &Aggregate,
        allowed: RangeInclusive<usize>,
    ) -> Result<Flow> {
        let measures: Vec<_> = node.aggr_expr.iter().map(Measure::of).try_collect()?;
        let is_ordered = measures.iter().any(Measure::is_ordered);
        let need = if is_ordered { Need::Order } else { Need::Rows };
        let (flow, keys) = (self.cut(&node.input, need).await?, &node.group_expr);
        if self.stays(&flow, keys) && allowed.contains(&flow.tasks) {
            return flow.then(&LogicalPlan::Aggregate(node.clone()));
        }
        let tasks = self.partitions(estimate::rows(&node.input));
        let tasks = tasks.clamp(*allowed.start(), *allowed.end());
        let (flow, calls) = if let Some((starts, states)) = split(&measures)? {
            let flow = flow.grouped(keys.clone(), starts)?;
            self.merged(flow, keys.len(), &states, tasks)?
        } else if let Some(distinct) = Distinct::of(&measures)?.filter(|_| !is_ordered) {
            let (flow, states) = self.distinct(flow, keys, distinct, tasks)?;
            self.merged(flow, keys.len(), &states, tasks)?
        } else {
            self.whole_groups(flow, keys, &measures, tasks)?
        };
        let (input, keys) = (flow.plan.clone().into(), flow.columns(0..keys.len()));
        let last = Aggregate::try_new_with_schema(input, keys, calls, node.schema.clone())?;
        flow.then(&LogicalPlan::Aggregate(last))
    }

    /// Whether the rows of each key are in one task already, and no exchange was asked for.
    pub(super) fn stays(&self, flow: &Flow, keys: &[Expr]) -> bool {
        let is_asked = self.driver.wishes.shuffle_partitions.is_some() && !keys.is_empty();
        (flow.tasks == 1 && !is_asked) || flow.groups_by(keys)
    }

    /// Brings together the states of each key, which follow `keys` columns. Gives the calls that
    /// finish them.
    fn merged(
        &mut self,
        mut flow: Flow,
        keys: usize,
        states: &[State],
        tasks: usize,
    ) -> Result<(Flow, Vec<Expr>)> {
        while keys == 0 && flow.tasks > FAN_IN {
            let fewer = flow.tasks.div_ceil(FAN_IN);
            flow = self.gather(flow, fewer)?;
            let calls = merges(&flow, keys, states, false)?;
            flow = flow.grouped(Vec::new(), calls)?;
        }
        let key_columns = flow.columns(0..keys);
        let flow = self.by_keys(flow, &key_columns, tasks)?;
        let calls = merges(&flow, keys, states, true)?;
        Ok((flow, calls))
    }

    /// Gives the keys and then the state of each measure, for which no value was seen twice.
    fn distinct(
        &mut self,
        flow: Flow,
        keys: &[Expr],
        distinct: Distinct,
        tasks: usize,
    ) -> Result<(Flow, Vec<State>)> {
        let (flow, keys, distinct) = distinct.one_set_a_row(flow, keys)?;
        let values = distinct.0.iter().filter(|(_, is_distinct)| *is_distinct);
        let values = values.flat_map(|(measure, _)| measure.inputs()).unique();
        let finest = keys.iter().chain(values).cloned().collect_vec();
        let others = distinct.0.iter().filter(|(_, is_distinct)| !is_distinct);
        let others = others.map(|(measure, _)| measure.clone()).collect_vec();
        let (starts, other_states) = split(&others)?.unwrap_or_default();

        let flow = flow.grouped(finest.clone(), starts)?;
        let finest_columns = flow.columns(0..finest.len());
        let flow = self.by_keys(flow, &finest_columns, tasks)?;
        let calls = merges(&flow, finest.len(), &other_states, false)?;
        let flow = flow.grouped(finest_columns.clone(), calls)?;

        let places: std::collections::HashMap<_, _> = finest.iter().zip(&finest_columns).collect();
        let mut carried = flow
            .columns(finest.len()..flow.schema().fields().len())
            .into_iter();
        let (mut calls, mut states) = (Vec::new(), Vec::new());
        for (measure, is_distinct) in &distinct.0 {
            let measure = match is_distinct {
                true => measure.reading(|value| places[value].clone()),
                false => measure.clone(),
            };
            if let Some((starts, state)) = measure.split()? {
                calls.extend(match is_distinct {
                    true => starts,
                    false => state.merge(&mut carried, false)?,
                });
                states.push(state);
            }
        }
        let keys = flow.columns(0..keys.len());
        Ok((flow.grouped(keys, calls)?, states))
    }

    /// Brings together the rows of each key. Gives the calls over them.
    fn whole_groups(
        &mut self,
        flow: Flow,
        keys: &[Expr],
        measures: &[Measure],
        tasks: usize,
    ) -> Result<(Flow, Vec<Expr>)> {
        let values = measures.iter().flat_map(Measure::inputs);
        let values = values.filter(|value| !matches!(value, Expr::Literal(..)));
        let columns = keys.iter().chain(values.unique()).cloned().collect_vec();
        let once_will_do = |measure: &Measure| measure.ignores_repeats() && !measure.is_ordered();
        let flow = if measures.iter().all(once_will_do) && !columns.is_empty() {
            flow.grouped(columns.clone(), Vec::new())?
        } else {
            let (input, schema) = (
                flow.plan.clone().into(),
                schema_of(&columns, flow.schema())?,
            );
            let node = Projection::try_new_with_schema(columns.clone(), input, schema)?;
            flow.then(&LogicalPlan::Projection(node))?
        };
        let key_columns = flow.columns(0..keys.len());
        let flow = self.by_keys(flow, &key_columns, tasks)?;
        let carried = |value: &Expr| match columns.iter().rposition(|column| column == value) {
            Some(index) => flow.column(index),
            None => value.clone(),
        };
        let calls = measures
            .iter()
            .map(|measure| measure.reading(carried).expression());
        let calls = calls.collect();
        Ok((flow, calls))
    }
}

/// The calls that start all the states, if every measure has one.
fn split(measures: &[Measure]) -> Result<Option<(Vec<Expr>, Vec<State>)>> {
    let splits: Option<Vec<_>> = measures
        .iter()
        .map(Measure::split)
        .try_collect::<_, Vec<_>, _>()?
        .into_iter()
        .collect();
    Ok(splits.map(|splits| {
        let (starts, states): (Vec<_>, _) = splits.into_iter().unzip();
        (starts.concat(), states)
    }))
}

/// The calls that merge `states`, whose columns follow the first `keys`.
fn merges(flow: &Flow, keys: usize, states: &[State], finish: bool) -> Result<Vec<Expr>> {
    let mut columns = flow.columns(keys..flow.schema().fields().len()).into_iter();
    let calls = states.iter().map(|state| state.merge(&mut columns, finish));
    calls.flatten_ok().collect()
}

/// Mergeable measures, and whether each is to see only distinct values.
struct Distinct(Vec<(Measure, bool)>);

impl Distinct {
    fn of(measures: &[Measure]) -> Result<Option<Self>> {
        let mut found = Vec::new();
        for measure in measures {
            if measure.split()?.is_some() {
                found.push((measure.clone(), false));
            } else if let Some(plain) = measure.over_all_values()
                && plain.split()?.is_some()
                && !plain.arguments.is_empty()
            {
                found.push((plain, true));
            } else {
                return Ok(None);
            }
        }
        Ok(Some(Self(found)))
    }

    /// If the measures differ in what must be distinct, copies each row once for each such set of
    /// values, with nulls for the other sets. The other measures count the first copy.
    fn one_set_a_row(self, flow: Flow, keys: &[Expr]) -> Result<(Flow, Vec<Expr>, Self)> {
        let set_of = |measure: &Measure| (measure.arguments.clone(), measure.filter.clone());
        let sets = self.0.iter().filter(|(_, is_distinct)| *is_distinct);
        let sets = sets
            .map(|(measure, _)| set_of(measure))
            .unique()
            .collect_vec();
        if sets.len() == 1 {
            return Ok((flow, keys.to_vec(), self));
        }
        // Each column is a value, and the only copy that has it.
        let mut columns: Vec<(Expr, Option<usize>)> =
            keys.iter().map(|key| (key.clone(), None)).collect();
        let mut placed = Vec::new();
        for (measure, is_distinct) in self.0 {
            let copy = sets
                .iter()
                .position(|set| is_distinct && *set == set_of(&measure));
            let counted = Measure {
                filter: measure.filter.clone().or(Some(lit(true))),
                ..measure
            };
            let measure = counted.reading(|value| {
                let column = (value.clone(), copy.or(Some(0)));
                let index = columns.iter().position(|known| *known == column);
                let index = index.unwrap_or_else(|| {
                    columns.push(column);
                    columns.len() - 1
                });
                super::states::column(index, value)
            });
            placed.push((measure, is_distinct));
        }
        let in_copy = |copy: usize| {
            let value = |(value, only): &(Expr, Option<usize>)| match only {
                Some(only) if *only != copy => Ok(lit(ScalarValue::try_new_null(
                    &value.get_type(flow.schema())?,
                )?)),
                _ => Ok(value.clone().unalias()),
            };
            columns.iter().map(value).collect::<Result<Vec<_>>>()
        };
        let copies = extension(Expand {
            input: flow.plan.clone(),
            projections: (0..sets.len()).map(in_copy).try_collect()?,
            schema: schema_of(columns.iter().map(|(value, _)| value), flow.schema())?,
        });
        let flow = flow.then(&copies)?;
        let keys = flow.columns(0..keys.len());
        Ok((flow, keys, Self(placed)))
    }
}
