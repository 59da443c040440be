//! The arithmetic operators, and the types that they give numbers.

use datafusion_expr::{Operator, binary_expr};
use keyfold_types::{DataType, MAX_DECIMAL_PRECISION, Result, Semantics};

use super::calculation::{run, with_sign};
use crate::binding::Call;
use crate::binding::Param::{Any, Numeric};
use crate::coercion::type_beside;
use crate::library::times::intervals::is_interval;
use crate::library::times::operators::bind_operator;
use crate::registry::{Function, function};
use crate::{CastMode, Typed, decimal};

const ADD: Function = function(
    "+",
    "The sum of two numbers, or a date or timestamp moved forward.",
)
.takes(&[Any, Any])
.optional(1)
.infix("+")
.binds(|c| bind(c, Op::Add))
.runs(|a| run(a, Op::Add));
const SUBTRACT: Function = function(
    "-",
    "The difference of two numbers, dates or timestamps, or the negative of one number.",
)
.takes(&[Any, Any])
.optional(1)
.infix("-")
.binds(|c| bind(c, Op::Subtract))
.runs(|a| run(a, Op::Subtract));
const MULTIPLY: Function = function(
    "*",
    "The product of two numbers, or of an interval and a number.",
)
.takes(&[Any, Any])
.infix("*")
.binds(|c| bind(c, Op::Multiply))
.runs(|a| run(a, Op::Multiply));
const DIVIDE: Function = function("/", "The quotient, as a double or a decimal.")
    .takes(&[Any, Any])
    .infix("/")
    .nullable()
    .binds(|c| bind(c, Op::Divide))
    .runs(|a| run(a, Op::Divide));
const REMAINDER: Function = function("%", "The remainder, with the sign of the dividend.")
    .takes(&[Any, Any])
    .infix("%")
    .nullable()
    .binds(|c| bind(c, Op::Remainder))
    .runs(|a| run(a, Op::Remainder));

pub(crate) const FUNCTIONS: &[Function] = &[
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    REMAINDER,
    ADD.tried("try_add", "As `+`, but null on overflow.")
        .optional(0),
    SUBTRACT
        .tried("try_subtract", "As `-`, but null on overflow.")
        .optional(0),
    MULTIPLY.tried("try_multiply", "As `*`, but null on overflow."),
    DIVIDE.tried("try_divide", "As `/`, but null for a zero divisor."),
    REMAINDER.tried("try_mod", "As `%`, but null for a zero divisor."),
    function("mod", "As `%`.")
        .takes(&[Any, Any])
        .binds(|c| c.forward("%")),
    function(
        "pmod",
        "The remainder, made positive by adding the divisor.",
    )
    .takes(&[Any, Any])
    .nullable()
    .binds(|c| bind(c, Op::Modulus))
    .runs(|a| run(a, Op::Modulus)),
    function("div", "The whole part of the quotient, as a long.")
        .takes(&[Any, Any])
        .infix("div")
        .nullable()
        .binds(|c| bind(c, Op::Quotient))
        .runs(|a| run(a, Op::Quotient)),
    function("negative", "The value with the other sign.")
        .takes(&[Any])
        .binds(bind_signed)
        .runs(|a| with_sign(a, |x| -x, i128::wrapping_neg, i64::wrapping_neg)),
    function("abs", "The value without its sign.")
        .takes(&[Any])
        .binds(bind_signed)
        .runs(|a| with_sign(a, f64::abs, i128::wrapping_abs, i64::wrapping_abs)),
    function("positive", "The value itself.")
        .takes(&[Any])
        .infix("+")
        .binds(|c| {
            require_signed(c)?;
            Ok(c.args.remove(0))
        }),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Modulus,
    Quotient,
}

fn require_signed(c: &mut Call) -> Result<()> {
    if is_interval(&c.args[0].data_type) {
        Ok(())
    } else {
        c.require(0, Numeric)
    }
}

fn bind_signed(c: &mut Call) -> Result<Typed> {
    require_signed(c)?;
    match c.data_type(0) {
        DataType::CalendarInterval if c.called == "abs" => Err(c.unexpected(0, "a number")),
        data_type => c.finish(data_type),
    }
}

fn bind(c: &mut Call, op: Op) -> Result<Typed> {
    if c.args.len() == 1 {
        return c.forward(if op == Op::Add {
            "positive"
        } else {
            "negative"
        });
    }
    if let Some(result) = bind_operator(c, op)? {
        return Ok(result);
    }
    let result = number_type(c, op)?;
    let never_fails = result.is_floating() || (result.is_integral() && c.mode == CastMode::Legacy);
    let operator = match op {
        Op::Add if never_fails && c.mode != CastMode::Try => Operator::Plus,
        Op::Subtract if never_fails && c.mode != CastMode::Try => Operator::Minus,
        Op::Multiply if never_fails && c.mode != CastMode::Try => Operator::Multiply,
        _ => {
            if matches!(result, DataType::Decimal(..)) && c.mode == CastMode::Legacy {
                c.nullable = Some(true);
            }
            return c.finish(result);
        }
    };
    c.native(result, |[left, right]| binary_expr(left, operator, right))
}

/// Casts both operands to the type in which the operator works, and gives the type of the result.
fn number_type(c: &mut Call, op: Op) -> Result<DataType> {
    let (left, right) = (c.data_type(0), c.data_type(1));
    let is_operand =
        |t: &DataType| t.is_numeric() || matches!(t, DataType::String | DataType::Null);
    let wrong = |c: &Call| {
        let condition = if left == right {
            "DATATYPE_MISMATCH.BINARY_OP_WRONG_TYPE"
        } else {
            "DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES"
        };
        c.mismatch(
            condition,
            format!(
                "the operator does not take {} and {}",
                left.sql(),
                right.sql()
            ),
        )
    };
    let both_text = left == DataType::String && right == DataType::String;
    if !is_operand(&left) || !is_operand(&right) || (both_text && c.semantics.ansi) {
        return Err(wrong(c));
    }
    for index in 0..2 {
        if c.args[index].data_type == DataType::String && !c.semantics.ansi {
            c.cast(index, &DataType::Double)?;
        }
    }
    let shapes = [(0, &right), (1, &left)]
        .map(|(index, other)| decimal::shape(&type_beside(&c.args[index], other)));
    if let ([Some(left_shape), Some(right_shape)], false) =
        (shapes, left.is_integral() && right.is_integral())
    {
        for (index, (precision, scale)) in [left_shape, right_shape].into_iter().enumerate() {
            // The kernel widens a column of integers faster than a cast does.
            if c.args[index].as_literal().is_some() {
                c.cast(index, &decimal::bounded(precision, scale))?;
            }
        }
        return Ok(decimal_type(op, left_shape, right_shape, c.semantics));
    }
    let common = crate::common_type(c.args.iter().map(|arg| &arg.data_type), c.semantics)
        .ok_or_else(|| wrong(c))?;
    let working = match (op, common) {
        (_, decimal @ DataType::Decimal(..)) => {
            c.unify_all()?;
            let shape = decimal::shape(&decimal).unwrap_or_default();
            return Ok(decimal_type(op, shape, shape, c.semantics));
        }
        (_, DataType::String) | (Op::Quotient, DataType::Float | DataType::Double) => {
            return Err(wrong(c));
        }
        (Op::Quotient, _) => DataType::Long,
        (Op::Divide, _) | (_, DataType::Null) => DataType::Double,
        (_, common) => common,
    };
    (0..2).try_for_each(|index| c.cast(index, &working))?;
    Ok(working)
}

fn decimal_type(
    op: Op,
    (p1, s1): (i32, i32),
    (p2, s2): (i32, i32),
    semantics: &Semantics,
) -> DataType {
    let scale = s1.max(s2);
    let fitted = match semantics.decimals_lose_scale {
        true => decimal::adjusted,
        false => decimal::bounded,
    };
    match op {
        Op::Add | Op::Subtract => fitted((p1 - s1).max(p2 - s2) + scale + 1, scale),
        Op::Multiply => fitted(p1 + p2 + 1, s1 + s2),
        Op::Divide => {
            let (mut whole, mut scale) = (p1 - s1 + s2, (s1 + p2 + 1).max(6));
            if !semantics.decimals_lose_scale {
                // Both sides of the point give up about half of the excess.
                let most = i32::from(MAX_DECIMAL_PRECISION);
                (whole, scale) = (whole.min(most), scale.min(most));
                if whole + scale > most {
                    scale -= (whole + scale - most) / 2 + 1;
                }
            }
            fitted(whole + scale, scale)
        }
        Op::Remainder | Op::Modulus => fitted((p1 - s1).min(p2 - s2) + scale, scale),
        Op::Quotient => DataType::Long,
    }
}
