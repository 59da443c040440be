//! `AND`, `OR` and `NOT`, with null for unknown.
//!
//! DataFusion may evaluate both sides of a connective on every row. A right side that can fail must
//! only see the rows that the left leaves open, as in `n != 0 AND total / n > 1`, so it is guarded.

use datafusion_common::ScalarValue;
use datafusion_common::tree_node::TreeNode;
use datafusion_expr::utils::split_binary;
use datafusion_expr::{Case, Expr, Operator, binary_expr, lit};
use keyfold_types::{DataType, Result, Semantics};

use crate::binding::{Call, Param::Bool};
use crate::kernel::may_fail;
use crate::registry::{Function, function, lookup};
use crate::{CastMode, Typed};

pub(super) const FUNCTIONS: &[Function] = &[
    function("and", "Whether both hold.")
        .takes(&[Bool, Bool])
        .infix("AND")
        .binds(|c| connect(c, Operator::And)),
    function("or", "Whether either holds.")
        .takes(&[Bool, Bool])
        .infix("OR")
        .binds(|c| connect(c, Operator::Or)),
    function("not !", "The opposite truth value.")
        .takes(&[Bool])
        .infix("NOT")
        .binds(|c| c.native(DataType::Boolean, |[value]| !value)),
];

fn connect(c: &mut Call, operator: Operator) -> Result<Typed> {
    let is_guarded = may_fail(&c.args[1].expr);
    c.native(DataType::Boolean, |[left, right]| {
        let right = if is_guarded {
            guard(&left, operator, right)
        } else {
            right
        };
        binary_expr(left, operator, right)
    })
}

/// Joins many terms by the function `name`, which is `and` or `or`, in an expression that is
/// shallow and at most three times their size.
pub fn connect_all(name: &str, terms: Vec<Typed>, semantics: &Semantics) -> Result<Typed> {
    let mode = CastMode::of(semantics);
    let mut c = Call::new(lookup(name)?, name, terms, mode, semantics);
    (0..c.args.len()).try_for_each(|index| c.require(index, Bool))?;
    let (nullable, is_or) = (c.any_nullable(), name == "or");
    let operator = if is_or { Operator::Or } else { Operator::And };
    let terms: Vec<_> = c.args.into_iter().map(|term| term.expr).collect();

    let is_guarded = |at: usize| at > 0 && may_fail(&terms[at]);
    let guarded = (0..terms.len()).rfind(|&at| is_guarded(at)).map(|last| {
        let decides = |term: &Expr| (term.clone().into(), lit(is_or).into());
        let branches = terms[..=last].iter().map(decides).collect();
        // A row that no term decides has been through them all, so none can fail on it.
        let undecided = match nullable {
            true => balanced(operator, terms[..=last].to_vec()),
            false => lit(!is_or),
        };
        Expr::Case(Case::new(
            Some(lit(is_or).into()),
            branches,
            Some(undecided.into()),
        ))
    });
    let plain = (0..terms.len()).filter(|&at| !is_guarded(at));
    let all = plain.map(|at| terms[at].clone()).chain(guarded).collect();
    Ok(Typed::new(
        balanced(operator, all),
        DataType::Boolean,
        nullable,
        "",
    ))
}

fn balanced(operator: Operator, mut terms: Vec<Expr>) -> Expr {
    if terms.len() < 2 {
        return terms.pop().unwrap_or(lit(operator == Operator::And));
    }
    let right = balanced(operator, terms.split_off(terms.len() / 2));
    binary_expr(balanced(operator, terms), operator, right)
}

/// `CASE false WHEN a THEN NULL WHEN b THEN NULL ELSE right END`, for the left side `a AND b`.
fn guard(left: &Expr, operator: Operator, right: Expr) -> Expr {
    let decisive = Some(Box::new(lit(operator == Operator::Or)));
    let mut branches = Vec::new();
    for term in split_binary(left, operator) {
        let term = match term {
            // Copying the guards of earlier terms would double a chain's size at every link.
            Expr::Case(case) if case.expr == decisive && case.when_then_expr == branches => {
                case.else_expr.as_deref().unwrap_or(term)
            }
            _ => term,
        };
        if can_repeat(term) {
            branches.push((term.clone().into(), lit(ScalarValue::Boolean(None)).into()));
        }
    }
    if branches.is_empty() {
        right
    } else {
        Expr::Case(Case::new(decisive, branches, Some(right.into())))
    }
}

fn can_repeat(term: &Expr) -> bool {
    let is_unique = |expr: &Expr| {
        Ok(expr.is_volatile_node()
            || matches!(
                expr,
                Expr::Exists(_)
                    | Expr::InSubquery(_)
                    | Expr::ScalarSubquery(_)
                    | Expr::OuterReferenceColumn(..)
            ))
    };
    term.exists(is_unique).is_ok_and(|found| !found)
}
