//! DataFusion's own nodes, built in time that grows with their width and not its square.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion_common::{DFSchema, TableReference};
use datafusion_expr::{
    Aggregate, EmptyRelation, Expr, Extension, LogicalPlan, Projection, UserDefinedLogicalNode,
    Window,
};
use keyfold_types::Result;

use super::Fields;

/// The plan that gives `outputs` of `input`: itself, if those are just its columns.
pub fn project(input: LogicalPlan, outputs: Vec<Expr>) -> Result<LogicalPlan> {
    let schema = input.schema();
    let is_column = |(output, (table, field)): (&Expr, (Option<&TableReference>, &FieldRef))| {
        let column = output.try_as_col();
        column
            .is_some_and(|column| column.name == *field.name() && column.relation.as_ref() == table)
    };
    if outputs.len() == schema.fields().len() && outputs.iter().zip(schema.iter()).all(is_column) {
        return Ok(input);
    }
    let schema = Fields::new(schema).schema_of(&outputs)?;
    let projection = Projection::try_new_with_schema(outputs, input.into(), schema)?;
    Ok(LogicalPlan::Projection(projection))
}

/// The plan that adds the results of window functions to the columns of `input`.
pub fn window(input: LogicalPlan, calls: Vec<Expr>) -> Result<LogicalPlan> {
    if calls.is_empty() {
        return Ok(input);
    }
    let results = Fields::new(input.schema()).schema_of(&calls)?;
    let schema = input.schema().join(&results)?.into();
    let window = Window::try_new_with_schema(calls, input.into(), schema)?;
    Ok(LogicalPlan::Window(window))
}

/// The plan that gives the `keys` and `values` of the groups of `input`.
pub fn aggregate(input: LogicalPlan, keys: Vec<Expr>, values: Vec<Expr>) -> Result<LogicalPlan> {
    let schema = Fields::new(input.schema()).schema_of(keys.iter().chain(&values))?;
    let node = Aggregate::try_new_with_schema(input.into(), keys, values, schema)?;
    Ok(LogicalPlan::Aggregate(node))
}

/// One row of no columns.
pub fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation {
        produce_one_row: true,
        schema: Arc::new(DFSchema::empty()),
    })
}

/// One of keyfold's nodes as a plan.
pub fn extension(node: impl UserDefinedLogicalNode + 'static) -> LogicalPlan {
    let node = Arc::new(node);
    LogicalPlan::Extension(Extension { node })
}
