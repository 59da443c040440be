//! A step with several readers runs once for each. Where two runs could differ, it is shared.
//! Where its rows are stored anyway, a scan of those stands in for it.

use std::collections::HashSet;

use datafusion_expr::LogicalPlan;
use recursive::recursive;

use super::{Id, Step, StepId, Steps, reads};

/// A finished plan that gives the rows of a step, with an id for each of its columns.
pub(crate) struct StandIn {
    pub plan: LogicalPlan,
    pub ids: Vec<Id>,
    /// The step's other columns that a reader can reach. If one is read, the step itself runs.
    pub lacks: Vec<Id>,
}

impl Steps {
    pub fn stand_in_for(&mut self, step: StepId, mut stand_in: StandIn) {
        // A reader may have added to the windows at the top, or taken over the order beneath them.
        let (mut at, mut others) = (step, Vec::new());
        loop {
            match &self[at] {
                Step::Compute { input, .. } => at = *input,
                Step::Window { input, values } => {
                    others.extend(values.iter().map(|(id, _)| id.as_str()));
                    at = *input;
                }
                Step::Sort { order, .. } => {
                    others.extend(order.iter().flat_map(|key| reads(&key.expr)));
                    break;
                }
                _ => break,
            }
        }
        let given: HashSet<_> = stand_in.ids.iter().map(String::as_str).collect();
        let lacks = others.into_iter().filter(|id| !given.contains(id));
        stand_in.lacks.extend(lacks.map(String::from));
        self.stand_ins.insert(step, stand_in);
    }

    pub fn stand_in(&self, step: StepId) -> Option<&StandIn> {
        self.stand_ins.get(&step)
    }

    /// Whether it is a union that has given its inputs to a longer one.
    pub fn is_spent(&self, step: StepId) -> bool {
        matches!(&self[step], Step::Union { inputs, .. } if inputs.is_empty())
    }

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
