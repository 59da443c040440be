//! Cuts a deep expression, such as the sum of a thousand columns, into a chain of shallow ones.
//!
//! DataFusion names and types a whole expression anew at each of its levels. Only parts that are
//! computed for every row are cut out, so a branch that no row takes still cannot fail.

use datafusion_expr::Expr;
use recursive::recursive;

use super::{Step, StepId, Steps, read};

/// More than anybody writes by hand, so those expressions reach the optimiser whole.
const HEIGHT: usize = 24;

impl Steps {
    /// Moves the deep parts of `value` to steps on top of `input`.
    pub fn make_shallow(&mut self, input: &mut StepId, value: &mut Expr) {
        self.height_after_cuts(input, value);
    }

    #[recursive]
    fn height_after_cuts(&mut self, input: &mut StepId, value: &mut Expr) -> usize {
        let mut height = 0;
        let mut visit = |part: &mut Expr| {
            let mut own = self.height_after_cuts(input, part);
            if own >= HEIGHT {
                let id = self.new_id("part");
                let value = std::mem::replace(part, read(&id));
                let below = *input;
                *input = self.add(Step::Compute {
                    input: below,
                    id,
                    value,
                });
                own = 0;
            }
            height = height.max(own + 1);
        };
        match value {
            // The terms of a condition stay in sight, for scans and joins.
            Expr::BinaryExpr(binary) if binary.op.is_logic_operator() => {
                return self.height_after_cuts(input, &mut binary.left);
            }
            Expr::BinaryExpr(binary) => {
                visit(&mut binary.left);
                visit(&mut binary.right);
            }
            Expr::ScalarFunction(call) => call.args.iter_mut().for_each(visit),
            Expr::HigherOrderFunction(call) => call.args.iter_mut().for_each(visit),
            Expr::Case(case) => {
                let first = case.when_then_expr.iter_mut().take(1);
                first.for_each(|(condition, _)| visit(condition));
            }
            Expr::Not(part) | Expr::IsNull(part) | Expr::IsNotNull(part) => visit(part),
            Expr::Cast(cast) => visit(&mut cast.expr),
            Expr::InList(list) => visit(&mut list.expr),
            Expr::Like(like) => visit(&mut like.expr),
            _ => {}
        }
        height
    }
}
