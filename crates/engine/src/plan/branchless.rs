//! Computes the cheap branches of a `CASE`, an `AND` or an `OR` for all rows, and then selects.
//!
//! `sum(CASE WHEN … THEN x ELSE 0 END)` is in most reports. DataFusion splits the rows by branch
//! and merges them again, which is ten times slower, and is needed only if a branch fails for a row
//! that does not take it. So the quick form runs first, and the first failure ends its use.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::take;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{
    BinaryExpr, Case, ColumnarValue, Expr, ExprSchemable, Operator, Volatility, binary_expr,
    create_udf, lit,
};
use datafusion::physical_expr::create_physical_expr;
use keyfold_operators::choose;
use keyfold_types::Result;

use super::calls_function;

/// Beyond this many, most of what is computed is thrown away.
const MAX_BRANCHES: usize = 8;

/// Functions that cost less for all rows than splitting the rows does.
const CHEAP: &[&str] = &[
    "+",
    "-",
    "*",
    "/",
    "%",
    "abs",
    "cast",
    "ceil",
    "choose",
    "coalesce",
    "floor",
    "negative",
    "normalize",
    "ordered",
    "round",
];

pub(super) fn without_branches(expression: &Expr, schema: &DFSchema) -> Result<Expr> {
    let rewrite = |part: Expr| {
        let branches = match &part {
            Expr::BinaryExpr(binary) => binary.op.is_logic_operator(),
            other => matches!(other, Expr::Case(_)),
        };
        if !branches {
            return Ok(Transformed::no(part));
        }
        if !part.exists(|inner| Ok(matches!(inner, Expr::Case(_))))? {
            return Ok(Transformed::new(part, false, TreeNodeRecursion::Jump));
        }
        if is_large(&part)? {
            return Ok(Transformed::no(part));
        }
        let (safe, _) = flatten(&part, schema, false)?;
        let result = match flatten(&part, schema, true)? {
            (quick, true) if stands_alone(&part, schema)? => hopefully(&quick, &safe, schema)?,
            _ => safe,
        };
        Ok(Transformed::new(result, true, TreeNodeRecursion::Jump))
    };
    Ok(expression.clone().transform_down(rewrite)?.data)
}

/// The rewriting types each part anew, which only a small expression can afford.
fn is_large(expression: &Expr) -> Result<bool> {
    const MAX_PARTS: usize = 200;
    let mut parts = 0;
    Ok(expression.exists(|_| {
        parts += 1;
        Ok(parts > MAX_PARTS)
    })?)
}

/// Also tells whether a function now sees rows that it did not, which only `boldly` allows.
fn flatten(expression: &Expr, schema: &DFSchema, boldly: bool) -> Result<(Expr, bool)> {
    let mut may_fail = false;
    let mut allows = |parts: Vec<&Expr>| -> Result<bool> {
        let mut calls = false;
        for part in parts {
            if !is_cheap(part, schema)? {
                return Ok(false);
            }
            calls |= calls_function(part)?;
        }
        may_fail |= calls;
        Ok(boldly || !calls)
    };
    let flat = expression.clone().transform_up(|part| {
        let flat = match &part {
            Expr::Case(case) => match part.get_type(schema) {
                Ok(kind) if can_select(case, &kind) && allows(later_parts(case))? => {
                    Some(selection(case, kind)?)
                }
                _ => None,
            },
            Expr::BinaryExpr(binary) => match behind_guard(binary) {
                Some(right) if allows(vec![right])? => {
                    Some(binary_expr(*binary.left.clone(), binary.op, right.clone()))
                }
                _ => None,
            },
            _ => None,
        };
        Ok(flat.map_or(Transformed::no(part), Transformed::yes))
    });
    Ok((flat?.data, may_fail))
}

fn is_cheap(expression: &Expr, schema: &DFSchema) -> Result<bool> {
    let is_number = |value: &Expr| {
        value
            .get_type(schema)
            .is_ok_and(|kind| kind.is_primitive() || kind == DataType::Boolean)
    };
    let is_dear = |part: &Expr| {
        Ok(match part {
            Expr::ScalarFunction(call) => {
                !CHEAP.contains(&call.name())
                    || !is_number(part)
                    || !call.args.iter().all(is_number)
            }
            Expr::HigherOrderFunction(_) | Expr::Case(_) | Expr::Like(_) => true,
            _ => false,
        })
    };
    Ok(!expression.exists(is_dear)?)
}

/// The right side of an `AND` or `OR`, if it is guarded against the rows that the left decides.
fn behind_guard(BinaryExpr { left, op, right }: &BinaryExpr) -> Option<&Expr> {
    let Expr::Case(guard) = &**right else {
        return None;
    };
    let terms = split_binary(left, *op);
    let is_guard = op.is_logic_operator()
        && guard.expr.as_deref() == Some(&lit(*op == Operator::Or))
        && guard
            .when_then_expr
            .iter()
            .all(|(term, _)| terms.contains(&&**term));
    guard.else_expr.as_deref().filter(|_| is_guard)
}

fn values(case: &Case) -> impl Iterator<Item = &Expr> {
    let taken = case.when_then_expr.iter().map(|(_, value)| value);
    taken.chain(&case.else_expr).map(|value| &**value)
}

/// All but the first condition, which every row meets anyway.
fn later_parts(case: &Case) -> Vec<&Expr> {
    let conditions = case.when_then_expr[1..]
        .iter()
        .map(|(condition, _)| &**condition);
    conditions.chain(values(case)).collect()
}

fn can_choose(data_type: &DataType) -> bool {
    matches!(data_type.primitive_width(), Some(4 | 8))
        || matches!(data_type, DataType::Decimal128(..))
}

fn can_select(case: &Case, data_type: &DataType) -> bool {
    let has_labels =
        *data_type == DataType::Utf8View && values(case).all(|value| value.as_literal().is_some());
    case.expr.is_none()
        && case.when_then_expr.len() <= MAX_BRANCHES
        && (can_choose(data_type) || has_labels)
}

fn selection(case: &Case, data_type: DataType) -> Result<Expr> {
    let null = lit(ScalarValue::try_new_null(&data_type)?);
    let mut values: Vec<_> = values(case).cloned().collect();
    values.resize(case.when_then_expr.len() + 1, null);
    if can_choose(&data_type) {
        return Ok(chosen(case, values, &data_type));
    }
    let labels = ScalarValue::iter_to_array(values.iter().filter_map(Expr::as_literal).cloned())?;
    let places = (0..labels.len() as i32).map(lit).collect();
    let place = vec![(chosen(case, places, &DataType::Int32), DataType::Int32)];
    Ok(call("label", place, data_type, move |places| {
        Ok(take(&labels, &places[0], None)?)
    }))
}

/// `values` has one for each condition, and then one for the other rows.
fn chosen(case: &Case, mut values: Vec<Expr>, data_type: &DataType) -> Expr {
    let last = values.pop().unwrap_or_default();
    let branches = case.when_then_expr.iter().zip(values);
    branches.rfold(last, |rest, ((condition, _), value)| {
        let arguments = vec![
            (*condition.clone(), DataType::Boolean),
            (value, data_type.clone()),
            (rest, data_type.clone()),
        ];
        call("choose", arguments, data_type.clone(), |arrays| {
            choose(arrays[0].as_boolean(), &arrays[1], &arrays[2])
        })
    })
}

/// Whether it is a function of some flat columns and nothing else, so that it may run twice.
fn stands_alone(expression: &Expr, schema: &DFSchema) -> Result<bool> {
    let needs_more = |part: &Expr| {
        Ok(match part {
            Expr::Column(_) => part.get_type(schema)?.is_nested(),
            Expr::LambdaVariable(_) => true,
            _ => part.is_volatile_node(),
        })
    };
    Ok(expression.any_column_refs() && !expression.exists(needs_more)?)
}

/// `quick` for as long as it does not fail, and from then on `safe`.
fn hopefully(quick: &Expr, safe: &Expr, schema: &DFSchema) -> Result<Expr> {
    let mut columns: Vec<_> = safe.column_refs().into_iter().collect();
    columns.sort();
    let (mut fields, mut arguments) = (Vec::new(), Vec::new());
    for column in columns {
        let (table, field) = schema.qualified_field_from_column(column)?;
        fields.push((
            table.cloned(),
            Arc::new((**field).clone().with_nullable(true)),
        ));
        arguments.push((Expr::Column(column.clone()), field.data_type().clone()));
    }
    let own = DFSchema::new_with_metadata(fields, Default::default())?;
    let context = PhysicalPlanningContext::default();
    let plan = |form| create_physical_expr(form, &own, &ExecutionProps::new(), &context);
    let (data_type, quick, safe) = (safe.get_type(schema)?, plan(quick)?, plan(safe)?);
    let (own, has_failed): (Arc<Schema>, _) = (own.inner().clone(), AtomicBool::new(false));
    Ok(call("branches", arguments, data_type, move |arrays| {
        let batch = RecordBatch::try_new(own.clone(), arrays.to_vec())?;
        let hoped = (!has_failed.load(Ordering::Relaxed)).then(|| quick.evaluate(&batch));
        let result = match hoped {
            Some(Ok(result)) => result,
            _ => {
                has_failed.store(true, Ordering::Relaxed);
                safe.evaluate(&batch)?
            }
        };
        Ok(result.into_array(batch.num_rows())?)
    }))
}

fn call(
    name: &str,
    arguments: Vec<(Expr, DataType)>,
    result: DataType,
    kernel: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Expr {
    let run = move |values: &[ColumnarValue]| {
        let computed = kernel(&ColumnarValue::values_to_arrays(values)?)?;
        match values
            .iter()
            .all(|value| matches!(value, ColumnarValue::Scalar(_)))
        {
            true => Ok(ScalarValue::try_from_array(&computed, 0)?.into()),
            false => Ok(computed.into()),
        }
    };
    let (arguments, types) = arguments.into_iter().unzip();
    create_udf(name, types, result, Volatility::Immutable, Arc::new(run)).call(arguments)
}
