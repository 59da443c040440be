//! A step with several readers runs once for each. Where two runs could differ, it is shared.

use datafusion_expr::LogicalPlan;
use recursive::recursive;

use super::{Step, StepId, Steps};

impl Steps {
    /// Makes all readers of `step` see the same rows. A limit may keep other rows each time, a
    /// window may number ties otherwise, and a sum of floats may round otherwise.
    #[recursive]
    pub fn stabilize(&mut self, step: StepId) {
        let inputs = match &self[step] {
            Step::OneRow => Vec::new(),
            Step::Source { plan, .. } if is_scan(plan) => Vec::new(),
            Step::Compute { input, value, .. }
            | Step::Filter {
                input,
                condition: value,
            } if !value.is_volatile() => vec![*input],
            Step::Outer { input, .. }
            | Step::Expand { input, .. }
            | Step::Unnest { input, .. }
            | Step::Sort { input, .. } => vec![*input],
            Step::Join { left, right, .. } => vec![*left, *right],
            Step::Union { inputs, .. } => inputs.iter().map(|(input, _)| *input).collect(),
            _ => {
                self.shared.insert(step);
                Vec::new()
            }
        };
        for input in inputs {
            self.stabilize(input);
        }
    }

    pub fn is_shared(&self, step: StepId) -> bool {
        self.shared.contains(&step)
    }
}

fn is_scan(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => {
            !projection.expr.iter().any(|value| value.is_volatile()) && is_scan(&projection.input)
        }
        other => other.inputs().is_empty(),
    }
}
