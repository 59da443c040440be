//! Users' Python in a plan.
//!
//! While a query is resolved and optimised, a call is an expression like any other, so it can stand
//! wherever one can. [`lift_python`] then takes each out into a [`PythonStep`] beneath its node.

mod aggregates;
mod call;
mod function;
mod scalars;
mod tables;

pub use aggregates::frames_python;

use arrow::datatypes::{Field, FieldRef};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchemaRef, Result};
use datafusion_expr::{Expr, LogicalPlan, Projection};
use keyfold_workers::{Shape, Stage};

pub(crate) use function::is_combiner;
pub use function::is_python;
use function::{Pending, PythonCall};

use crate::PythonStep;
use crate::build::extension;

/// Lays out a plan's rows so that those with equal keys are together, in their order so far.
pub type Grouper<'a> = &'a dyn Fn(LogicalPlan, &[Expr]) -> LogicalPlan;

/// The same plan, with no Python in any expression. Doing it again changes nothing.
pub fn lift_python(plan: LogicalPlan, grouper: Grouper) -> keyfold_types::Result<LogicalPlan> {
    let lifted = plan.transform_up(|node| {
        let mut lifter = Lifter { grouper, names: 0 };
        let node = match lifter.scalars(node)? {
            LogicalPlan::Aggregate(aggregate) => lifter.aggregates(aggregate)?,
            node => match PythonStep::of(&node).filter(|step| step.needs_grouping) {
                Some(step) => extension(PythonStep {
                    input: grouper(step.input.clone(), &step.keys),
                    needs_grouping: false,
                    ..step.clone()
                }),
                None => node,
            },
        };
        Ok(Transformed::yes(node))
    });
    Ok(lifted?.data)
}

/// Works on one node. The columns that it adds do not get past that node.
struct Lifter<'a> {
    grouper: Grouper<'a>,
    names: usize,
}

impl Lifter<'_> {
    /// A step that runs `calls`, and the column of each one's result.
    fn step(
        &mut self,
        input: LogicalPlan,
        shape: Shape,
        calls: &[Pending],
        (keys, kept): (Vec<Expr>, Vec<Expr>),
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let results: Vec<FieldRef> = calls
            .iter()
            .map(|call| {
                let data_type = match shape {
                    Shape::Combine { .. } => arrow::datatypes::DataType::BinaryView,
                    _ => call.function.call.function.return_type.to_arrow(),
                };
                Field::new(self.new_name(), data_type, true).into()
            })
            .collect();
        let columns = results.iter().map(|field| crate::steps::read(field.name()));
        let columns = columns.collect();
        let stage = Stage {
            shape,
            calls: calls
                .iter()
                .map(|call| call.function.call.clone())
                .collect(),
            environment: calls[0].function.environment.clone(),
        };
        let arguments = calls.iter().flat_map(|call| call.arguments.clone());
        let step = PythonStep::try_new(input, stage, [keys, arguments.collect(), kept], results)?;
        Ok((extension(step), columns))
    }

    /// No column's id has a `#`.
    fn new_name(&mut self) -> String {
        self.names += 1;
        format!("python#{}", self.names)
    }
}

fn columns(schema: &DFSchemaRef) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

/// Gives `values` as the columns of `schema`.
fn restore(input: LogicalPlan, values: Vec<Expr>, schema: &DFSchemaRef) -> Result<LogicalPlan> {
    let name = |(value, column): (Expr, datafusion_common::Column)| match value.try_as_col() {
        Some(same) if *same == column => value,
        _ => value.alias_qualified(column.relation, column.name),
    };
    let values = values.into_iter().zip(schema.columns()).map(name).collect();
    Projection::try_new_with_schema(values, input.into(), schema.clone())
        .map(LogicalPlan::Projection)
}
