//! Turns a `CASE` that only chooses among numbers at hand into a selection without branches.
//!
//! `sum(CASE WHEN … THEN x ELSE 0 END)` is in most reports. DataFusion splits the rows by branch
//! and merges them again, which it must for a branch that could fail, and which is ten times slower.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{
    Case, ColumnarValue, Expr, ExprSchemable, Volatility, create_udf, lit,
};
use keyfold_operators::choose;
use keyfold_types::Result;

use super::calls_function;

pub(super) fn without_branches(expression: &Expr, schema: &DFSchema) -> Result<Expr> {
    let rewrite = |part: Expr| match &part {
        Expr::Case(case) if is_plain(case)? => match part.get_type(schema) {
            Ok(data_type) if matches!(data_type.primitive_width(), Some(4 | 8)) => {
                Ok(Transformed::yes(selection(case, data_type)?))
            }
            _ => Ok(Transformed::no(part)),
        },
        _ => Ok(Transformed::no(part)),
    };
    Ok(expression.clone().transform_up(rewrite)?.data)
}

/// Whether computing every branch for every row is safe and cheap.
fn is_plain(case: &Case) -> Result<bool> {
    const MAX_BRANCHES: usize = 8;
    let values = case
        .when_then_expr
        .iter()
        .map(|(_, value)| value)
        .chain(&case.else_expr);
    let mut plain = case.expr.is_none() && case.when_then_expr.len() <= MAX_BRANCHES;
    for value in values {
        plain &= matches!(**value, Expr::Column(_) | Expr::Literal(..));
    }
    for (condition, _) in &case.when_then_expr[1..] {
        plain = plain && !calls_function(condition)?;
    }
    Ok(plain)
}

fn selection(case: &Case, data_type: DataType) -> Result<Expr> {
    let kernel = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let chosen = choose(arrays[0].as_boolean(), &arrays[1], &arrays[2])?;
        match arguments
            .iter()
            .all(|argument| matches!(argument, ColumnarValue::Scalar(_)))
        {
            true => Ok(ScalarValue::try_from_array(&chosen, 0)?.into()),
            false => Ok(chosen.into()),
        }
    };
    let null = lit(ScalarValue::try_new_null(&data_type)?);
    let types = vec![DataType::Boolean, data_type.clone(), data_type.clone()];
    let function = create_udf(
        "choose",
        types,
        data_type,
        Volatility::Immutable,
        Arc::new(kernel),
    );
    let last = case.else_expr.as_deref().cloned().unwrap_or(null);
    let branches = case.when_then_expr.iter().cloned();
    Ok(branches.rfold(last, |rest, (condition, value)| {
        function.call(vec![*condition, *value, rest])
    }))
}
