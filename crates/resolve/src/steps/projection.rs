//! Computed columns to projections, in time that grows with their number and not its square.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef};
use datafusion_common::tree_node::TreeNode;
use datafusion_common::{DFSchema, DFSchemaRef};
use datafusion_expr::{Expr, LogicalPlan, Volatility};
use keyfold_types::Result;

use super::lower::Lowering;
use super::{Step, StepId, read, reads};
use crate::build::{extension, project};
use crate::{Derive, Fields, is_python};

/// A run of more layers than this becomes a [`Derive`], which a fold cannot take in.
const MAX_PROJECTIONS: usize = 16;

/// Values with their ids.
type Layer<'a> = Vec<(&'a str, &'a Expr)>;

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
            if self.steps.is_shared(step) || self.steps.stand_in(step).is_some() {
                break;
            }
        }
        let mut plan = self.step(step)?;

        // Each value goes in the projection after the last one that it reads from.
        let mut layers: Vec<Layer> = Vec::new();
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
            layers[layer].push((id, value));
        }
        let is_long = layers.len() > MAX_PROJECTIONS;
        let can_hide = |values: &Layer| is_long && !values.iter().any(|it| must_be_seen(it.1));
        let mut layers = layers.into_iter().enumerate().peekable();
        while let Some((mut layer, mut values)) = layers.next() {
            let is_hidden = can_hide(&values);
            while let Some((next, more)) = layers.next_if(|(_, it)| is_hidden && can_hide(it)) {
                layer = next;
                values.extend(more);
            }
            let passes = |id: &str| self.is_needed(id, above) || last_read.get(id) > Some(&layer);
            plan = match is_hidden {
                true => derive(plan, values, passes)?,
                false => {
                    let names = plan.schema().fields().iter().map(|field| field.name());
                    let passed = names.filter(|id| passes(id)).map(|id| read(id));
                    let values = values.iter().map(|&(id, value)| value.clone().alias(id));
                    let outputs = passed.chain(values).collect();
                    project(plan, outputs)?
                }
            };
        }
        Ok(plan)
    }
}

/// Whether the optimiser must see an expression: to rewrite a part, or to know that it varies.
fn must_be_seen(value: &Expr) -> bool {
    value.exists(|part| Ok(is_rewritten(part))).unwrap_or(true) || value.is_volatile()
}

/// Whether it cannot run until the optimiser has put something else in its place.
pub(crate) fn is_rewritten(part: &Expr) -> bool {
    is_python(part) || is_fixed_per_query(part)
}

/// Such as `current_timestamp`, which becomes a constant when it is simplified.
pub fn is_fixed_per_query(part: &Expr) -> bool {
    matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable)
}

/// Computes `values` in order, and gives those of all the columns that `passes`.
fn derive(input: LogicalPlan, values: Layer, passes: impl Fn(&str) -> bool) -> Result<LogicalPlan> {
    let mut fields = input.schema().fields().to_vec();
    let mut known = Fields::new(input.schema());
    for &(id, value) in &values {
        let field = Arc::new(Field::clone(&known.of(value)?.1).with_name(id));
        known.add(id, field.clone());
        fields.push(field);
    }
    fields.retain(|field| passes(field.name()));
    let values = values.iter().map(|&(id, value)| (id.into(), value.clone()));
    Ok(extension(Derive {
        values: values.collect(),
        schema: schema_of(fields)?,
        input,
    }))
}

pub(super) fn schema_of(fields: Vec<FieldRef>) -> Result<DFSchemaRef> {
    Ok(DFSchema::from_unqualified_fields(fields.into(), HashMap::new())?.into())
}
