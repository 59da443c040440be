//! Gives computed keys and arguments columns of their own, for operators that take only columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, SortExpr};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use keyfold_operators::sort::SortKey;
use keyfold_types::Result;

use super::Planner;
use crate::compact::Stage;
use crate::fold::followed_by;
use crate::operator::{Plan, project};

/// The columns to add after those of an input.
pub(super) struct Widened<'a> {
    planner: &'a Planner<'a>,
    schema: &'a DFSchema,
    added: Vec<PhysicalExprRef>,
    /// The place of each among them.
    places: HashMap<PhysicalExprRef, usize>,
}

impl<'a> Widened<'a> {
    pub(super) fn new(planner: &'a Planner<'a>, schema: &'a DFSchema) -> Self {
        Self {
            planner,
            schema,
            added: Vec::new(),
            places: HashMap::new(),
        }
    }

    /// The position of the column that holds `expression`.
    pub(super) fn column(&mut self, expression: &Expr) -> Result<usize> {
        let expression = self.planner.expression(expression, self.schema)?;
        if let Some(column) = expression.downcast_ref::<Column>() {
            return Ok(column.index());
        }
        let position = *self.places.entry(expression).or_insert_with_key(|new| {
            self.added.push(new.clone());
            self.added.len() - 1
        });
        Ok(self.schema.fields().len() + position)
    }

    pub(super) fn columns(&mut self, expressions: &[Expr]) -> Result<Vec<usize>> {
        expressions
            .iter()
            .map(|expression| self.column(expression))
            .collect()
    }

    pub(super) fn sort_keys(&mut self, order: &[SortExpr]) -> Result<Vec<SortKey>> {
        let mut keys = Vec::new();
        for key in order {
            for (value, options) in sort_columns(key, self.schema)? {
                // A sort sees to a plain float's NaNs and zeros, and need not carry a copy.
                let column = match &value {
                    Expr::ScalarFunction(call)
                        if call.name() == "normalize"
                            && value.get_type(self.schema)?.is_floating() =>
                    {
                        self.column(&call.args[0])?
                    }
                    _ => self.column(&value)?,
                };
                keys.push(SortKey { column, options });
            }
        }
        Ok(keys)
    }

    pub(super) fn widen(&self, input: Plan) -> Result<Plan> {
        if self.added.is_empty() {
            return Ok(input);
        }
        let kept = (0..self.schema.fields().len()).map(|index| named_column(&input, index));
        let added = self
            .added
            .iter()
            .enumerate()
            .map(|(index, added)| (added.clone(), format!("computed_{index}")));
        projected(&input, kept.chain(added))
    }

    /// Takes the added columns out again. Any after them stay.
    pub(super) fn narrow(&self, input: Plan) -> Result<Plan> {
        let first = self.schema.fields().len();
        let kept = (0..first).chain(first + self.added.len()..input.schema().fields().len());
        if self.added.is_empty() {
            Ok(input)
        } else {
            select(input, kept)
        }
    }
}

/// The values that Arrow must sort by, to give Spark's order of `key`.
pub(crate) fn sort_columns(key: &SortExpr, schema: &DFSchema) -> Result<Vec<(Expr, SortOptions)>> {
    let value = key.expr.clone();
    // Arrow would move the nulls inside a nested value too. In Spark they are always least.
    if key.nulls_first != key.asc && value.get_type(schema)?.is_nested() {
        let nulls = (
            value.clone().is_null(),
            SortOptions::new(key.nulls_first, true),
        );
        return Ok(vec![nulls, (value, SortOptions::new(!key.asc, key.asc))]);
    }
    Ok(vec![(value, SortOptions::new(!key.asc, key.nulls_first))])
}

pub(super) fn select(input: Plan, columns: impl Iterator<Item = usize>) -> Result<Plan> {
    projected(&input, columns.map(|index| named_column(&input, index)))
}

/// Leaves the work to `input` if that may give whales, whose lists then stay where they are.
pub(super) fn projected(
    input: &Plan,
    columns: impl Iterator<Item = (PhysicalExprRef, String)>,
) -> Result<Plan> {
    let columns = Vec::from_iter(columns);
    let stage = Stage::Project(columns.iter().map(|(value, _)| value.clone()).collect());
    let plain = project(input.clone(), columns)?;
    Ok(followed_by(input, stage, plain.schema()).unwrap_or(plain))
}

pub(crate) fn column(input: &Plan, index: usize) -> PhysicalExprRef {
    named_column(input, index).0
}

fn named_column(input: &Plan, index: usize) -> (PhysicalExprRef, String) {
    let name = input.schema().field(index).name().clone();
    (Arc::new(Column::new(&name, index)), name)
}
