//! Computed columns to projections, in time that grows with their number and not its square.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion_common::{Column, DFSchema, DFSchemaRef, ExprSchema, internal_datafusion_err};
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan, Projection};
use keyfold_types::Result;

use super::lower::Lowering;
use super::{Step, StepId, read, reads};

impl Lowering<'_> {
    /// Lowers a run of computed columns to as few projections as their dependencies allow.
    pub(super) fn computed(&mut self, mut step: StepId) -> Result<LogicalPlan> {
        let above = self.now();
        let mut run = Vec::new();
        while let Step::Compute { input, id, value } = &self.steps[step] {
            if self.is_needed(id, self.now()) {
                self.need_inputs_of(value);
                run.push((id.as_str(), value));
            }
            step = *input;
            if self.steps.is_shared(step) {
                break;
            }
        }
        let mut plan = self.step(step)?;

        // Each value goes in the projection after the last one that it reads from.
        let mut layers: Vec<Vec<Expr>> = Vec::new();
        let mut ready_at = HashMap::new();
        let mut last_read = HashMap::new();
        for (id, value) in run.into_iter().rev() {
            let inputs = reads(value);
            let layer = inputs
                .iter()
                .filter_map(|input| ready_at.get(input))
                .copied()
                .max()
                .unwrap_or(0);
            for input in inputs {
                let last = last_read.entry(input).or_insert(layer);
                *last = layer.max(*last);
            }
            ready_at.insert(id, layer + 1);
            layers.resize_with(layers.len().max(layer + 1), Vec::new);
            layers[layer].push(value.clone().alias(id));
        }
        for (layer, values) in layers.into_iter().enumerate() {
            let names = plan
                .schema()
                .fields()
                .iter()
                .map(|field| field.name().as_str());
            let passed =
                names.filter(|id| self.is_needed(id, above) || last_read.get(id) > Some(&layer));
            let outputs = passed.map(read).chain(values).collect();
            plan = project(plan, outputs)?;
        }
        Ok(plan)
    }
}

/// Each of `outputs` is an alias or an unqualified column.
pub(super) fn project(input: LogicalPlan, outputs: Vec<Expr>) -> Result<LogicalPlan> {
    let is_column = |(output, field): (&Expr, &FieldRef)| {
        output
            .try_as_col()
            .is_some_and(|column| &column.name == field.name())
    };
    let fields = input.schema().fields();
    if outputs.len() == fields.len() && outputs.iter().zip(fields).all(is_column) {
        return Ok(input);
    }
    let schema = schema_of(Fields::new(input.schema()).of_all(outputs.iter())?)?;
    Ok(LogicalPlan::Projection(Projection::try_new_with_schema(
        outputs,
        input.into(),
        schema,
    )?))
}

pub(super) fn schema_of(fields: Vec<FieldRef>) -> Result<DFSchemaRef> {
    Ok(Arc::new(DFSchema::from_unqualified_fields(
        fields.into(),
        HashMap::new(),
    )?))
}

/// A schema with an index. DataFusion's own searches all fields for each column.
#[derive(Debug)]
pub(super) struct Fields<'a>(HashMap<&'a str, &'a FieldRef>);

impl<'a> Fields<'a> {
    pub fn new(schema: &'a DFSchema) -> Self {
        Self(
            schema
                .fields()
                .iter()
                .map(|field| (field.name().as_str(), field))
                .collect(),
        )
    }

    pub fn of(&self, expr: &Expr) -> Result<FieldRef> {
        Ok(match expr {
            Expr::Column(column) => self.field_from_column(column)?.clone(),
            _ => expr.to_field(self)?.1,
        })
    }

    pub fn of_all<'e>(&self, exprs: impl Iterator<Item = &'e Expr>) -> Result<Vec<FieldRef>> {
        exprs.map(|expr| self.of(expr)).collect()
    }
}

impl ExprSchema for Fields<'_> {
    fn field_from_column(&self, column: &Column) -> datafusion_common::Result<&FieldRef> {
        let field = self.0.get(column.name.as_str()).copied();
        field.ok_or_else(|| internal_datafusion_err!("no step gives the column {column}"))
    }
}
