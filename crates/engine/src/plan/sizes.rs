//! Turns `size(collect_set(x))` over a window into a distinct count, which Spark has no other way
//! to ask for. The sets would take space quadratic in the rows of a frame.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::{
    AggregateUDF, Expr, LogicalPlan, Projection, Window, WindowFunctionDefinition, cast,
};
use keyfold_fold::Call;
use keyfold_resolve::FoldFunction;
use keyfold_types::Result;

use super::window::call;

/// The same rows with a count in place of one such set, if `projection` has one.
pub(super) fn counted(projection: &Projection) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Window(window) = projection.input.as_ref() else {
        return Ok(None);
    };
    let results = &window.schema.fields()[window.input.schema().fields().len()..];
    for (index, result) in results.iter().enumerate() {
        let mut count = call(&window.window_expr[index])?.clone();
        let WindowFunctionDefinition::AggregateUDF(function) = &mut count.fun else {
            continue;
        };
        let set = FoldFunction::of(function).map(|function| function.call.clone());
        let Some(set) = set.filter(|it| it.name == "collect_set" && it.ignore_nulls != Some(false))
        else {
            continue;
        };
        let Some(expressions) = with_count(&projection.expr, result.name())? else {
            continue;
        };
        *function = Arc::new(AggregateUDF::from(FoldFunction::bind(Call {
            name: "count".into(),
            distinct: true,
            ignore_nulls: None,
            ..Call::clone(&set)
        })?));
        let mut calls = window.window_expr.clone();
        calls[index] = Expr::from(count).alias(result.name());
        let window = LogicalPlan::Window(Window::try_new(calls, window.input.clone())?);
        let schema = projection.schema.clone();
        let counted = Projection::try_new_with_schema(expressions, window.into(), schema)?;
        return Ok(Some(LogicalPlan::Projection(counted)));
    }
    Ok(None)
}

/// `expressions` for when the column `set` holds sizes. `None` if they need its elements.
fn with_count(expressions: &[Expr], set: &str) -> Result<Option<Vec<Expr>>> {
    let set = Expr::Column(Column::new_unqualified(set));
    let (mut reads, mut sizes) = (0, 0);
    let mut rewrite = |part: Expr| {
        reads += usize::from(part == set);
        Ok(match &part {
            Expr::ScalarFunction(call)
                if ["size", "array_size"].contains(&call.name()) && call.args[0] == set =>
            {
                sizes += 1;
                Transformed::yes(cast(set.clone(), DataType::Int32))
            }
            _ => Transformed::no(part),
        })
    };
    let rewritten = expressions.iter().cloned();
    let rewritten = rewritten.map(|expression| expression.transform_up(&mut rewrite).data());
    let rewritten = rewritten.collect::<Result<_, _>>()?;
    Ok((reads == sizes).then_some(rewritten))
}
