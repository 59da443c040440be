//! Plans a group-by over copies of rows: a rollup, a cube, grouping sets or sliding windows.
//!
//! Mergeable aggregates fold each row once, by all the keys together. Only the states of those
//! groups are then copied, and merged. For other aggregates, each grouping set reads the input
//! again where that is cheap, and so keeps its columns compact.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ExprSchema};
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan};
use datafusion::physical_expr::PhysicalExprRef;
use itertools::Itertools;
use keyfold_fold::Measure;
use keyfold_resolve::{Expand, Fields, build};
use keyfold_types::Result;

use super::estimate::{is_cheap_to_repeat, is_small, rows};
use super::fold::{Columns, below_selection, integer_literal, is_exact};
use super::widened::column;
use super::{Need, Planner, optimize};
use crate::fold::{Request, Shape, fold};
use crate::operator::{self, Plan, partition_count};

/// With more grouping sets, planning and starting a fold for each costs more than it saves.
const MAX_FOLDS: usize = 32;

/// The keys and the aggregates of each copy, over the rows that are copied.
struct Copies<'a> {
    rows: &'a LogicalPlan,
    keys: Vec<Vec<Expr>>,
    calls: Vec<Vec<Expr>>,
}

impl Copies<'_> {
    fn vary(&self) -> bool {
        let mut expressions = self.keys.iter().chain(&self.calls).flatten();
        expressions.any(Expr::is_volatile)
    }

    /// The key that is another constant in each copy.
    fn mark(&self) -> Option<usize> {
        (0..self.keys.first()?.len()).find(|&key| {
            let mut values = self.keys.iter().map(|keys| &keys[key]);
            values.clone().all(|value| integer_literal(value).is_some()) && values.all_unique()
        })
    }

    /// The columns from which the keys of all copies follow, even after a fold.
    fn finest_keys(&self) -> Option<Vec<Expr>> {
        let is_exact = |column| self.rows.schema().data_type(column).is_ok_and(is_exact);
        let mut columns = Vec::new();
        for key in self.keys.iter().flatten() {
            let reads = key.column_refs();
            if key.try_as_col().is_none() && !reads.iter().copied().all(is_exact) {
                return None;
            }
            columns.extend(reads.into_iter().sorted());
        }
        let columns = columns.into_iter().unique().cloned().map(Expr::Column);
        Some(columns.collect_vec()).filter(|columns| !columns.is_empty())
    }
}

impl Planner<'_> {
    /// `None` if the rows have to be copied.
    pub(super) async fn subtotals(&self, node: &Aggregate) -> Result<Option<Plan>> {
        let LogicalPlan::Extension(extension) = below_selection(&node.input) else {
            return Ok(None);
        };
        let Some(expand) = extension.node.as_any().downcast_ref::<Expand>() else {
            return Ok(None);
        };
        let for_each_copy = |expressions: &[Expr]| -> Result<Vec<Vec<Expr>>> {
            let in_copy = |copy: &Vec<Expr>| {
                expressions
                    .iter()
                    .map(|e| substitute(e, &expand.schema, copy))
                    .collect()
            };
            expand.projections.iter().map(in_copy).collect()
        };
        let copies = Copies {
            rows: &expand.input,
            keys: for_each_copy(&node.group_expr)?,
            calls: for_each_copy(&node.aggr_expr)?,
        };
        if copies.vary() {
            return Ok(None);
        }
        match self.merged_copies(node, &copies).await? {
            None => self.folds_of_copies(node, copies).await,
            merged => Ok(merged),
        }
    }

    /// `None` unless no two copies share a group, and their rows are many and cheap to read again.
    async fn folds_of_copies(&self, node: &Aggregate, copies: Copies<'_>) -> Result<Option<Plan>> {
        let mark = copies.mark();
        // A union cannot hand on a whale's list in pieces.
        let mut results = node.schema.fields()[node.group_expr.len()..].iter();
        if mark.is_none()
            || copies.keys.len() > MAX_FOLDS
            || is_small(rows(copies.rows))
            || !is_cheap_to_repeat(copies.rows)
            || results.any(|result| result.data_type().is_nested())
        {
            return Ok(None);
        }
        let (names, mut folds) = (node.schema.field_names(), Vec::new());
        for (keys, calls) in copies.keys.into_iter().zip(copies.calls) {
            // With no key at all, there would be a group even of no rows.
            let mark = mark.filter(|_| !keys.iter().any(Expr::any_column_refs));
            let (width, mut folded, mut outputs) = (keys.len(), Vec::new(), Vec::new());
            for (place, (value, name)) in keys.into_iter().chain(calls).zip(&names).enumerate() {
                if place >= width || value.any_column_refs() || mark == Some(place) {
                    outputs.push(Column::new_unqualified(name).into());
                    folded.push(value.alias(name));
                } else {
                    outputs.push(value.alias(name));
                }
            }
            let calls = folded.split_off(folded.len() - node.aggr_expr.len());
            let groups = build::aggregate(copies.rows.clone(), folded, calls)?;
            let groups = optimize(build::project(groups, outputs)?, &self.resources.state)?;
            folds.push(self.node(&groups, Need::Rows).await?);
        }
        Ok(Some(operator::union(
            folds,
            node.schema.inner().clone(),
            false,
        )))
    }

    /// `None` unless `node` merges states over copies that differ only in their keys.
    async fn merged_copies(&self, node: &Aggregate, copies: &Copies<'_>) -> Result<Option<Plan>> {
        let Copies { rows, calls, .. } = copies;
        let (below, mut columns) = (rows.schema(), Columns::default());
        let are_alike = calls.iter().all_equal();
        let Some(keys) = copies.finest_keys().filter(|_| are_alike) else {
            return Ok(None);
        };
        let key_places = columns.positions(&keys);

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
            .group(rows, &columns, key_places, folding, schema_of(types), None)
            .await?;

        let key_fields = Fields::new(below).schema_of(&keys)?;
        let copy = |keys_of_copy: &Vec<Expr>| -> Result<Vec<PhysicalExprRef>> {
            let keys = self.expressions(keys_of_copy, &key_fields)?.into_iter();
            Ok(keys
                .chain(states.clone().map(|state| column(&finest, state)))
                .collect())
        };
        let copies = copies.keys.iter().map(copy).collect::<Result<_>>()?;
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
