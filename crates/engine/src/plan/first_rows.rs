//! Plans `ORDER BY` with `LIMIT`. Straight over Parquet it reads only the row groups that can win,
//! and of few winners' rows only the keys, until it knows which they are.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use keyfold_operators::sort::SortKey;
use keyfold_types::Result;

use super::limited;
use super::sort::sort_shuffle;
use super::widened::column;
use crate::files::FileScan;
use crate::operator::{Node, Plan, Project, fetch, number_rows, project};

/// Fetching one row costs about as much as scanning this many, since it takes a page of each
/// column.
const ROWS_TO_A_FETCH: u64 = 1 << 17;

/// The first `rows` rows of `input` in `order`, as one partition.
pub(super) fn first_rows(input: Plan, order: &[SortKey], rows: usize) -> Result<Plan> {
    Ok(sorted_first(
        lessened(&input, order, rows)?.unwrap_or(input),
        order,
        rows,
    ))
}

fn sorted_first(input: Plan, order: &[SortKey], rows: usize) -> Plan {
    limited(
        sort_shuffle(order.to_vec(), 1).plan_first(input, rows),
        0,
        Some(rows),
    )
}

/// A sort key as a column of the scan.
struct Key {
    stored: SortKey,
    /// The call that evens out its NaNs and zeros.
    normalize: Option<PhysicalExprRef>,
}

/// `input` with fewer rows but the same first ones, if it only selects columns from Parquet.
fn lessened(input: &Plan, order: &[SortKey], rows: usize) -> Result<Option<Plan>> {
    let as_key = |&stored| Key {
        stored,
        normalize: None,
    };
    let mut keys = order.iter().map(as_key).collect_vec();
    let (mut below, mut projects) = (input, Vec::new());
    while let Some(node) = below.downcast_ref::<Node<Project>>() {
        let origins = node.operator.expressions.iter().map(origin);
        let Some(origins) = origins.collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        for key in &mut keys {
            let (column, normalize) = origins[key.stored.column];
            key.stored.column = column;
            key.normalize = key.normalize.take().or(normalize.cloned());
        }
        projects.push(node);
        below = &node.inputs[0];
    }
    let scan = below.downcast_ref::<FileScan>();
    let (Some(scan), Some(first)) = (scan.filter(|scan| scan.is_dependable()), keys.first()) else {
        return Ok(None);
    };
    let fewer = scan.without_losers(first.stored, rows)?;
    let scan = fewer.as_ref().unwrap_or(scan);
    let are_few = scan.known_rows().unwrap_or(0) / ROWS_TO_A_FETCH >= rows as u64;
    let mut plan: Plan = if are_few && scan.schema().fields().len() > 2 * keys.len() {
        fetch(numbers_of_first(scan, &keys, rows)?, scan.clone())
    } else if let Some(fewer) = fewer {
        Arc::new(fewer)
    } else {
        return Ok(None);
    };
    for node in projects.into_iter().rev() {
        let (expressions, schema) = (node.operator.expressions.iter().cloned(), node.schema());
        plan = project(
            plan,
            expressions.zip(schema.fields().iter().map(|it| it.name().clone())),
        )?;
    }
    Ok(Some(plan))
}

/// The column that `expression` gives, with the expression if it also normalises that.
fn origin(expression: &PhysicalExprRef) -> Option<(usize, Option<&PhysicalExprRef>)> {
    let index = |it: &PhysicalExprRef| it.downcast_ref().map(Column::index);
    match expression.downcast_ref::<ScalarFunctionExpr>() {
        Some(call) if call.name() == "normalize" => {
            Some((index(&call.args()[0])?, Some(expression)))
        }
        _ => Some((index(expression)?, None)),
    }
}

/// The keys of the first `rows` rows of `scan`, and then their numbers.
fn numbers_of_first(scan: &FileScan, keys: &[Key], rows: usize) -> Result<Plan> {
    let read = keys
        .iter()
        .map(|key| key.stored.column)
        .sorted()
        .dedup()
        .collect_vec();
    let scan: Plan = Arc::new(scan.with_columns(&read)?);
    let (mut values, mut order) = (Vec::new(), Vec::new());
    for key in keys {
        let place = read.partition_point(|&other| other < key.stored.column);
        let mut value = column(&scan, place);
        if let Some(call) = &key.normalize {
            value = call.clone().with_new_children(vec![value])?;
        }
        order.push(SortKey {
            column: values.len(),
            ..key.stored
        });
        values.push((value, scan.schema().field(place).name().clone()));
    }
    let values = project(scan, values)?;
    let mut fields = values.schema().fields().to_vec();
    fields.push(Field::new("row", DataType::Int64, false).into());
    Ok(sorted_first(
        number_rows(values, Schema::new(fields).into()),
        &order,
        rows,
    ))
}
