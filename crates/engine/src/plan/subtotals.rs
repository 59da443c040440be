//! Plans rollups, cubes and grouping sets so that each row is folded once.
//!
//! The rows are folded by all the keys together. Only the states of those groups are then copied
//! for each grouping set, and merged.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan};
use datafusion::physical_expr::PhysicalExprRef;
use keyfold_fold::Measure;
use keyfold_resolve::Expand;
use keyfold_types::Result;

use super::Planner;
use super::fold::{Columns, below_selection};
use super::widened::column;
use crate::fold::{Request, Shape, fold};
use crate::operator::{self, Plan, partition_count};

impl Planner<'_> {
    /// `None` unless `node` merges states over copies of rows that differ only in their keys.
    pub(super) async fn subtotals(&self, node: &Aggregate) -> Result<Option<Plan>> {
        let LogicalPlan::Extension(extension) = below_selection(&node.input) else {
            return Ok(None);
        };
        let Some(expand) = extension.node.as_any().downcast_ref::<Expand>() else {
            return Ok(None);
        };
        let for_each_set = |expressions: &[Expr]| -> Result<Vec<Vec<Expr>>> {
            let in_set = |set: &Vec<Expr>| {
                expressions
                    .iter()
                    .map(|e| substitute(e, &expand.schema, set))
                    .collect()
            };
            expand.projections.iter().map(in_set).collect()
        };
        let (keys_of_sets, calls) = (
            for_each_set(&node.group_expr)?,
            for_each_set(&node.aggr_expr)?,
        );
        let mut columns = Columns::default();
        for key in keys_of_sets
            .iter()
            .flatten()
            .filter(|key| key.any_column_refs())
        {
            columns.position(key);
        }
        let keys = columns.expressions.clone();
        let is_volatile = keys
            .iter()
            .chain(calls.iter().flatten())
            .any(Expr::is_volatile);
        if keys.is_empty() || is_volatile || calls.iter().any(|of_set| *of_set != calls[0]) {
            return Ok(None);
        }

        let below = expand.input.schema();
        let mut types = keys
            .iter()
            .map(|key| key.get_type(below))
            .collect::<Result<Vec<_>, _>>()?;
        let (mut folding, mut merging) = (Vec::new(), Vec::new());
        for call in &calls[0] {
            let measure = columns.measure(call)?;
            let Some((first, second)) = measure.aggregate.halves() else {
                return Ok(None);
            };
            types.push(first.data_type().clone());
            folding.push(Measure {
                aggregate: first,
                ..measure
            });
            merging.push(Measure {
                aggregate: second,
                inputs: vec![node.group_expr.len() + merging.len()],
                filter: None,
            });
        }
        let schema_of = |types: Vec<_>| {
            let fields = types
                .into_iter()
                .enumerate()
                .map(|(i, data_type)| Field::new(i.to_string(), data_type, true));
            Arc::new(Schema::new(fields.collect::<Vec<_>>()))
        };
        let key_types = node.schema.fields()[..node.group_expr.len()]
            .iter()
            .map(|f| f.data_type().clone());
        let copied_types: Vec<_> = key_types
            .chain(types[keys.len()..].iter().cloned())
            .collect();
        let states = keys.len()..types.len();
        let finest = self
            .group(
                &expand.input,
                &columns,
                (0..keys.len()).collect(),
                folding,
                schema_of(types),
                None,
            )
            .await?;

        let copy = |keys_of_set: &Vec<Expr>| -> Result<Vec<PhysicalExprRef>> {
            let key = |key: &Expr| match keys.iter().position(|finest| finest == key) {
                Some(index) => Ok(column(&finest, index)),
                None => self.expression(key, below),
            };
            keys_of_set
                .iter()
                .map(key)
                .chain(states.clone().map(|state| Ok(column(&finest, state))))
                .collect()
        };
        let copies = keys_of_sets.iter().map(copy).collect::<Result<_>>()?;
        let width = copied_types.len();
        let copies = operator::expand(finest, copies, false, schema_of(copied_types));
        let request = Request {
            columns: (0..width).map(|index| column(&copies, index)).collect(),
            keys: (0..node.group_expr.len()).collect(),
            measures: merging,
            shape: Shape::Groups,
            schema: node.schema.inner().clone(),
            threads: partition_count(copies.as_ref()),
            any_order: true,
            enough_groups: None,
        };
        fold(copies, request).map(Some)
    }
}

/// `expression`, with each column of `schema` replaced by the one of `values` at its position.
fn substitute(expression: &Expr, schema: &DFSchema, values: &[Expr]) -> Result<Expr> {
    let replace = |part| match &part {
        Expr::Column(column) => Ok(Transformed::yes(
            values[schema.index_of_column(column)?].clone().unalias(),
        )),
        _ => Ok(Transformed::no(part)),
    };
    Ok(expression.clone().unalias().transform_up(replace)?.data)
}
