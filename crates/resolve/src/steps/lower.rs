//! Steps to a DataFusion plan. Nothing is computed or carried that the result does not need.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion_common::{Column, NullEquality, NullHandling, UnnestOptions};
use datafusion_expr::{
    Expr, Filter, Join, JoinConstraint, JoinType, Limit, LogicalPlan, Sort, Union, Unnest, lit,
};
use keyfold_types::{Error, Result};
use recursive::recursive;

use super::projection::schema_of;
use super::{Id, Step, StepId, Steps, read, reads};
use crate::build::{aggregate, extension, one_row, project, window};
use crate::extent::{carried_bytes, check_nodes, check_plan};
use crate::scope::ColumnRef;
use crate::{Arrange, Catalog, Expand, Fields, NumberRows, Shared};

impl Steps {
    /// The plan that gives exactly `columns` of a step's rows.
    pub fn lower(
        &self,
        step: StepId,
        columns: &[ColumnRef],
        catalog: &dyn Catalog,
    ) -> Result<LogicalPlan> {
        let mut lowering = Lowering {
            steps: self,
            catalog,
            needed: HashMap::new(),
            shares: HashMap::new(),
            visited: 0,
            bytes: 0,
        };
        let mut seen = HashSet::new();
        let mut outputs = Vec::new();
        for (position, column) in columns.iter().enumerate() {
            lowering.need(&column.id);
            outputs.push(match seen.insert(&column.id) {
                true => column.expr(),
                false => column.expr().alias(format!("{}_at{position}", column.id)),
            });
        }
        loop {
            let known = lowering.needed.len();
            (lowering.visited, lowering.bytes) = (0, 0);
            let plan = lowering.step(step)?;
            // A shared step must give each reader what any of them needs, which a walk finds out.
            if lowering.shares.is_empty() || lowering.needed.len() == known {
                catalog.keep_going(check_plan(&plan)?)?;
                return project(plan, outputs);
            }
        }
    }
}

/// Walks from the result down, so a step knows what is needed of it before it asks its input.
pub(super) struct Lowering<'a> {
    pub steps: &'a Steps,
    catalog: &'a dyn Catalog,
    /// Each id that some step reads, numbered in the order in which they were met.
    needed: HashMap<&'a str, usize>,
    /// The id in the plan of each shared step.
    shares: HashMap<StepId, usize>,
    /// A step is visited once for each way that leads to it.
    visited: usize,
    /// What the nodes so far will take.
    bytes: usize,
}

/// A moment of the walk. The ids met before it are those that the steps above read.
#[derive(Clone, Copy)]
pub(super) struct Above(usize);

impl<'a> Lowering<'a> {
    fn need(&mut self, id: &'a str) {
        let next = self.needed.len();
        self.needed.entry(id).or_insert(next);
    }

    pub fn need_inputs_of(&mut self, expr: &'a Expr) {
        reads(expr).into_iter().for_each(|id| self.need(id));
    }

    pub fn is_needed(&self, id: &str, above: Above) -> bool {
        self.needed.get(id).is_some_and(|&met| met < above.0)
    }

    pub fn now(&self) -> Above {
        Above(self.needed.len())
    }

    /// The plan has each needed column that the step has, and may have others.
    #[recursive]
    pub fn step(&mut self, step: StepId) -> Result<LogicalPlan> {
        self.visited += 1;
        check_nodes(self.visited)?;
        let stand_in = self.steps.stand_in(step);
        let is_read = |id: &Id| self.needed.contains_key(id.as_str());
        let input = match stand_in.filter(|it| !it.lacks.iter().any(is_read)) {
            Some(stand_in) => self.source(&stand_in.plan, &stand_in.ids)?,
            None => self.translate(step)?,
        };
        self.bytes += carried_bytes(&input);
        self.catalog.keep_going(self.bytes)?;
        if !self.steps.is_shared(step) {
            return Ok(input);
        }
        let id = *self.shares.entry(step).or_insert_with(Shared::new_id);
        Ok(extension(Shared { id, input }))
    }

    fn translate(&mut self, step: StepId) -> Result<LogicalPlan> {
        let above = self.now();
        Ok(match &self.steps[step] {
            Step::OneRow => one_row(),
            Step::Source { plan, ids } => self.source(plan, ids)?,
            Step::Compute { .. } => self.computed(step)?,
            Step::Outer { .. } => {
                return Err(Error::unsupported(
                    "a column of an outer query below a Python function of whole rows, or below a \
                     pivot that lists no values",
                ));
            }
            Step::NumberRows { input, id } if self.is_needed(id, above) => {
                extension(NumberRows::try_new(self.step(*input)?, id.clone())?)
            }
            Step::NumberRows { input, .. } => self.step(*input)?,
            Step::Window { input, values } => {
                let values = self.needed_values(values);
                window(self.step(*input)?, values)?
            }
            Step::Expand {
                input,
                ids,
                projections,
            } => self.expand(*input, ids, projections)?,
            Step::Unnest {
                input,
                lists,
                outer,
            } => {
                lists.iter().for_each(|id| self.need(id));
                let handling = match outer {
                    true => NullHandling::PreserveAndExpandEmpty,
                    false => NullHandling::Drop,
                };
                let options = UnnestOptions::new().with_null_handling(handling);
                let lists = lists.iter().map(Column::new_unqualified).collect();
                LogicalPlan::Unnest(Unnest::try_new(self.step(*input)?.into(), lists, options)?)
            }
            Step::Filter { input, condition } => {
                self.need_inputs_of(condition);
                LogicalPlan::Filter(Filter::try_new(
                    condition.clone(),
                    self.step(*input)?.into(),
                )?)
            }
            Step::Sort { input, order } => {
                order.iter().for_each(|key| self.need_inputs_of(&key.expr));
                let input = self.step(*input)?.into();
                LogicalPlan::Sort(Sort {
                    expr: order.clone(),
                    input,
                    fetch: None,
                })
            }
            Step::Limit { input, skip, fetch } => {
                let count = |rows: usize| Box::new(lit(i64::try_from(rows).unwrap_or(i64::MAX)));
                LogicalPlan::Limit(Limit {
                    skip: (*skip > 0).then(|| count(*skip)),
                    fetch: fetch.map(count),
                    input: self.step(*input)?.into(),
                })
            }
            Step::Arrange { input, arrangement } => {
                arrangement
                    .keys()
                    .into_iter()
                    .for_each(|key| self.need_inputs_of(key));
                extension(Arrange {
                    input: self.step(*input)?,
                    arrangement: arrangement.clone(),
                })
            }
            Step::Aggregate {
                input,
                keys,
                values,
            } => self.aggregate(*input, keys, values)?,
            Step::Join {
                left,
                right,
                join_type,
                condition,
                is_subquery,
            } => {
                condition
                    .iter()
                    .for_each(|condition| self.need_inputs_of(condition));
                // DataFusion holds the left side in memory, and a subquery's answer is the smaller.
                let swap = *is_subquery && *join_type == JoinType::Inner;
                let (left, right) = if swap { (right, left) } else { (left, right) };
                LogicalPlan::Join(Join::try_new(
                    self.step(*left)?.into(),
                    self.step(*right)?.into(),
                    Vec::new(),
                    condition.clone(),
                    *join_type,
                    JoinConstraint::On,
                    NullEquality::NullEqualsNothing,
                    false,
                )?)
            }
            Step::Union { ids, inputs } => self.union(ids, inputs)?,
        })
    }

    /// The needed columns of a finished plan, each under its id.
    fn source(&self, plan: &LogicalPlan, ids: &[Id]) -> Result<LogicalPlan> {
        let columns = plan.schema().iter().zip(ids);
        let needed = columns.filter(|(_, id)| self.is_needed(id, self.now()));
        let renamed = needed.map(|(column, id)| Expr::Column(column.into()).alias(id));
        project(plan.clone(), renamed.collect())
    }

    /// Those of `values` that are needed, each under its id.
    fn needed_values(&mut self, values: &'a [(Id, Expr)]) -> Vec<Expr> {
        let above = self.now();
        let mut needed = Vec::new();
        for (id, value) in values {
            if self.is_needed(id, above) {
                self.need_inputs_of(value);
                needed.push(value.clone().alias(id));
            }
        }
        needed
    }

    /// The positions of the needed `ids`. What `rows` hold at those positions becomes needed too.
    fn needed_positions(
        &mut self,
        ids: &[Id],
        rows: impl Iterator<Item = &'a Vec<Expr>>,
    ) -> Vec<usize> {
        let above = self.now();
        let positions: Vec<_> = (0..ids.len())
            .filter(|&at| self.is_needed(&ids[at], above))
            .collect();
        for row in rows {
            positions
                .iter()
                .for_each(|&at| self.need_inputs_of(&row[at]));
        }
        positions
    }

    fn aggregate(
        &mut self,
        input: StepId,
        keys: &'a [Id],
        values: &'a [(Id, Expr)],
    ) -> Result<LogicalPlan> {
        let values = self.needed_values(values);
        if keys.is_empty() && values.is_empty() {
            return Ok(one_row());
        }
        keys.iter().for_each(|id| self.need(id));
        let keys: Vec<_> = keys.iter().map(|id| read(id)).collect();
        aggregate(self.step(input)?, keys, values)
    }

    fn expand(
        &mut self,
        input: StepId,
        ids: &[Id],
        projections: &'a [Vec<Expr>],
    ) -> Result<LogicalPlan> {
        let above = self.now();
        let positions = self.needed_positions(ids, projections.iter());
        let input = self.step(input)?;
        let fields = input.schema().fields().iter();
        let mut fields: Vec<_> = fields
            .filter(|field| self.is_needed(field.name(), above))
            .cloned()
            .collect();
        let passed: Vec<_> = fields.iter().map(|field| read(field.name())).collect();
        if let Some(first) = projections.first() {
            let known = Fields::new(input.schema());
            for &at in &positions {
                let data_type = known.of(&first[at])?.1.data_type().clone();
                fields.push(Field::new(&ids[at], data_type, true).into());
            }
        }
        let row = |row: &Vec<Expr>| {
            passed
                .iter()
                .chain(positions.iter().map(|&at| &row[at]))
                .cloned()
                .collect()
        };
        Ok(extension(Expand {
            projections: projections.iter().map(row).collect(),
            schema: schema_of(fields)?,
            input,
        }))
    }

    fn union(&mut self, ids: &[Id], inputs: &'a [(StepId, Vec<Expr>)]) -> Result<LogicalPlan> {
        let positions = self.needed_positions(ids, inputs.iter().map(|(_, row)| row));
        let mut plans = Vec::new();
        for (input, row) in inputs {
            let values = positions.iter().map(|&at| row[at].clone().alias(&ids[at]));
            plans.push(Arc::new(project(self.step(*input)?, values.collect())?));
        }
        if let [only] = &plans[..] {
            return Ok(LogicalPlan::clone(only));
        }
        Ok(LogicalPlan::Union(Union::try_new_with_loose_types(plans)?))
    }
}
