//! Groups by the parts of a struct or an array that a query builds as its key, as `window` does.
//!
//! The parts can be packed or numbered directly, where the whole would be spelled out. It is then
//! built once for each group.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};
use keyfold_resolve::{Fields, build, column_id, column_name};
use keyfold_types::Result;

use crate::plan::fold::{Columns, is_exact};

/// The plan computes some columns that nothing reads, until it is pruned.
pub(super) fn by_parts(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    Ok(plan.transform_up(|node| {
        let regrouped = match &node {
            LogicalPlan::Aggregate(aggregate) => regrouped(aggregate)?,
            _ => None,
        };
        Ok(regrouped.map_or(Transformed::no(node), Transformed::yes))
    })?)
}

fn regrouped(node: &Aggregate) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Projection(below) = node.input.as_ref() else {
        return Ok(None);
    };
    let (given, stored) = (
        Fields::new(&below.schema),
        Fields::new(below.input.schema()),
    );
    let mut outputs = Vec::from_iter(node.schema.columns().into_iter().map(Expr::Column));
    let (mut keys, mut parts) = (Vec::new(), Parts::default());
    for (key, output) in node.group_expr.iter().zip(&mut outputs) {
        let position = key.try_as_col().and_then(|column| given.position(column));
        let value = position.map(|at| below.expr[at].clone().unalias());
        match value.filter(|it| is_assembly(it) && it.any_column_refs() && !it.is_volatile()) {
            Some(whole) => *output = parts.of(whole, &stored)?.alias(key.name_for_alias()?),
            None => keys.push(key.clone()),
        }
    }
    if parts.0.expressions.is_empty() {
        return Ok(None);
    }
    let mut values = below.expr.clone();
    for (place, part) in parts.0.expressions.into_iter().enumerate() {
        let name = name_of(place, &part);
        keys.push(Column::new_unqualified(&name).into());
        values.push(part.alias(name));
    }
    let rows = build::project(Arc::unwrap_or_clone(below.input.clone()), values)?;
    let groups = build::aggregate(rows, keys, node.aggr_expr.clone())?;
    build::project(groups, outputs).map(Some)
}

/// Whether the value is equal to another exactly if each of its arguments is.
fn is_assembly(value: &Expr) -> bool {
    matches!(value, Expr::ScalarFunction(call) if ["struct", "array"].contains(&call.name()))
}

#[derive(Default)]
struct Parts(Columns);

impl Parts {
    /// `whole`, over the columns of its parts. What follows from other parts, as the end of a
    /// window does from its start, is not one.
    fn of(&mut self, whole: Expr, stored: &Fields) -> Result<Expr> {
        let mut exact = HashSet::new();
        whole.apply(|part| {
            if let Expr::Column(column) = part
                && is_exact(stored.of(part)?.1.data_type())
            {
                exact.insert(column.clone());
            }
            Ok(into(part))
        })?;
        let over_parts = whole.transform_down(|part| {
            let next = into(&part);
            let part = if is_assembly(&part) {
                part
            } else if part.column_refs().iter().all(|it| exact.contains(it)) {
                let column = |leaf| match leaf {
                    Expr::Column(_) => Ok(Transformed::yes(self.column(&leaf))),
                    leaf => Ok(Transformed::no(leaf)),
                };
                part.transform_up(column)?.data
            } else {
                self.column(&part)
            };
            Ok(Transformed::new(part, true, next))
        });
        Ok(over_parts?.data)
    }

    fn column(&mut self, part: &Expr) -> Expr {
        Column::new_unqualified(name_of(self.0.position(part), part)).into()
    }
}

/// Goes into assemblies only.
fn into(part: &Expr) -> TreeNodeRecursion {
    match is_assembly(part) {
        true => TreeNodeRecursion::Continue,
        false => TreeNodeRecursion::Jump,
    }
}

/// The id of a part's column, under a number that the resolver never reaches. Advice leaves a
/// gap for a name with an ellipsis.
fn name_of(place: usize, part: &Expr) -> String {
    let name = part.try_as_col().map(|column| column_name(&column.name));
    column_id(name.as_deref().unwrap_or("field(…)"), usize::MAX - place)
}
