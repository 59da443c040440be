//! Cuts a deep expression, such as the sum of a thousand columns, into a chain of shallow ones.
//!
//! DataFusion names and types a whole expression anew at each of its levels. A part that is cut out
//! of a branch is computed only for the rows that take the branch, so it fails on no others.

use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::{Case, Expr, lit};
use recursive::recursive;

use super::{Step, StepId, Steps, read};

/// More than anybody writes by hand, so those expressions reach the optimiser whole.
const HEIGHT: usize = 24;

/// What a `CASE` or a lambda adds to a height. Each doubles DataFusion's time for those in it.
const CASE_HEIGHT: usize = 3;

impl Steps {
    /// Moves the deep parts of `value` to steps on top of `input`.
    pub fn make_shallow(&mut self, input: &mut StepId, value: &mut Expr) {
        Cutter { steps: self, input }.cut(value, None);
    }
}

struct Cutter<'a> {
    steps: &'a mut Steps,
    input: &'a mut StepId,
}

impl Cutter<'_> {
    /// Gives the height that is left. `rows` is a column that is true where `value` is computed.
    #[recursive]
    fn cut(&mut self, value: &mut Expr, rows: Option<&Expr>) -> usize {
        if matches!(value, Expr::Case(_))
            && let height @ ..=HEIGHT = height_up_to(value, HEIGHT + 1)
        {
            return height;
        }
        let mut height = 0;
        let mut visit = |part: &mut Expr| height = height.max(self.cut_part(part, rows) + 1);
        match value {
            // The terms of a condition stay in sight, for scans and joins. One that could fail
            // stands in a `CASE` already.
            Expr::BinaryExpr(binary) if binary.op.is_logic_operator() => {
                let sides = [&mut binary.left, &mut binary.right];
                let [left, right] = sides.map(|side| self.cut(side, rows));
                return left.max(right);
            }
            Expr::BinaryExpr(binary) => {
                visit(&mut binary.left);
                visit(&mut binary.right);
            }
            Expr::ScalarFunction(call) => call.args.iter_mut().for_each(visit),
            Expr::HigherOrderFunction(call) => call.args.iter_mut().for_each(visit),
            Expr::Case(case) => return self.cut_branches(case, rows),
            Expr::Not(part) | Expr::IsNull(part) | Expr::IsNotNull(part) => visit(part),
            Expr::Cast(cast) => visit(&mut cast.expr),
            Expr::InList(list) => visit(&mut list.expr),
            Expr::Like(like) => visit(&mut like.expr),
            _ => {}
        }
        height
    }

    fn cut_part(&mut self, part: &mut Expr, rows: Option<&Expr>) -> usize {
        let height = self.cut(part, rows);
        if height < HEIGHT {
            return height;
        }
        *part = self.store(std::mem::take(part), rows);
        0
    }

    /// Each condition becomes a column, from which follow the rows that reach each later part.
    fn cut_branches(&mut self, case: &mut Case, rows: Option<&Expr>) -> usize {
        let wanted = case.expr.as_deref().cloned().unwrap_or(lit(true));
        let (mut open, mut height) = (rows.cloned(), 0);
        for (condition, value) in &mut case.when_then_expr {
            self.cut(condition, open.as_ref());
            **condition = self.store(std::mem::take(condition), open.as_ref());
            let matches = Expr::clone(condition).eq(wanted.clone());
            let taken = self.store(matches.is_true(), None);
            height = height.max(self.cut_part(value, Some(&taken)));
            let others = open.into_iter().fold(!taken, Expr::and);
            open = Some(self.store(others, None));
        }
        if let Some(value) = &mut case.else_expr {
            height = height.max(self.cut_part(value, open.as_ref()));
        }
        height + CASE_HEIGHT
    }

    /// A column that has `value` in `rows`, and null in the others.
    fn store(&mut self, mut value: Expr, rows: Option<&Expr>) -> Expr {
        if let Some(rows) = rows {
            // Without an operand, the optimiser may turn it into an `AND` that computes both sides.
            let branch = (rows.clone().into(), value.into());
            value = Expr::Case(Case::new(Some(lit(true).into()), vec![branch], None));
        }
        let (input, id) = (*self.input, self.steps.new_id("part"));
        let column = read(&id);
        *self.input = self.steps.add(Step::Compute { input, id, value });
        column
    }
}

/// Whether DataFusion should be shown no more levels on top of `value`.
pub(crate) fn is_deep(value: &Expr) -> bool {
    height_up_to(value, HEIGHT + 1) > HEIGHT
}

fn height_up_to(value: &Expr, most: usize) -> usize {
    let own = match value {
        Expr::Case(_) | Expr::Lambda(_) => CASE_HEIGHT,
        _ => 1,
    };
    let mut height = 0;
    if most > 0 {
        // The visitor never fails.
        let _ = value.apply_children(|part| {
            height = height.max(height_up_to(part, most.saturating_sub(own)) + own);
            Ok(TreeNodeRecursion::Continue)
        });
    }
    height
}
