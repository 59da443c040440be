//! Finds the comparisons of one side with the other that a join's condition implies, by which rows
//! can be searched for and need not all be tested.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator};
use keyfold_operators::join::Comparison;

/// Each takes memory for all held rows.
const MAX_ALTERNATIVES: usize = 4;

/// Two operands of one type, which read the first and the second side.
#[derive(Clone, Copy)]
pub(super) struct Compared<'a> {
    pub(super) operands: [&'a Expr; 2],
    pub(super) comparison: Comparison,
}

/// Sets of one or two limits on the first of `sides`. A match is within all of some set. There are
/// no sets if nothing is known.
pub(super) fn limits<'a>(condition: &'a Expr, sides: [&DFSchema; 2]) -> Vec<Vec<Compared<'a>>> {
    let own = tightest(condition, sides);
    let is_closed =
        matches!(&own[..], [a, b] if a.comparison.is_greater != b.comparison.is_greater);
    let either = |term| {
        let choices = terms(term, Operator::Or);
        let sets = (2..=MAX_ALTERNATIVES).contains(&choices.len());
        let sets = sets.then(|| Vec::from_iter(choices.iter().map(|it| tightest(it, sides))))?;
        sets.iter().all(|set| !set.is_empty()).then_some(sets)
    };
    match terms(condition, Operator::And).into_iter().find_map(either) {
        Some(sets) if !is_closed => sets,
        _ => Vec::from_iter(Some(own).filter(|own| !own.is_empty())),
    }
}

/// The one inequality that `condition` is, if it is no more.
pub(super) fn inequality<'a>(condition: &'a Expr, sides: [&DFSchema; 2]) -> Option<Compared<'a>> {
    compared(condition, sides).filter(|it| !it.comparison.is_hashed)
}

/// Two limits from opposite ends, if there are such.
fn tightest<'a>(condition: &'a Expr, sides: [&DFSchema; 2]) -> Vec<Compared<'a>> {
    let all = terms(condition, Operator::And).into_iter();
    let mut all = Vec::from_iter(all.filter_map(|term| compared(term, sides)));
    if let Some(&equal) = all.iter().find(|it| it.comparison.is_hashed) {
        let mut above = equal;
        above.comparison.is_greater = true;
        return vec![equal, above];
    }
    let is_opposite = |it: &Compared| it.comparison.is_greater != all[0].comparison.is_greater;
    if let Some(opposite) = all.iter().position(is_opposite) {
        all.swap(1, opposite);
    }
    all.truncate(2);
    all
}

/// The terms of a chain of `operator`, without the guards that keep them from failing.
fn terms(condition: &Expr, operator: Operator) -> Vec<&Expr> {
    let is_null = |value: &Expr| value.as_literal().is_some_and(ScalarValue::is_null);
    let mut all = Vec::new();
    for term in split_binary(condition, operator) {
        match term {
            Expr::Case(guard) if guard.when_then_expr.iter().all(|(_, it)| is_null(it)) => {
                let guarded = guard.else_expr.as_deref();
                all.extend(guarded.map_or(vec![term], |guarded| terms(guarded, operator)));
            }
            _ => all.push(term),
        }
    }
    all
}

fn compared<'a>(term: &'a Expr, sides: [&DFSchema; 2]) -> Option<Compared<'a>> {
    let (left, operator, right) = operation(term).filter(|_| !term.is_volatile())?;
    let reads = |operand: &Expr, side: &DFSchema| {
        let columns = operand.column_refs();
        !columns.is_empty() && columns.iter().all(|column| side.has_column(column))
    };
    let (operands, operator) = match reads(left, sides[0]) {
        true => ([left, right], operator),
        false => ([right, left], operator.swap()?),
    };
    if !reads(operands[0], sides[0]) || !reads(operands[1], sides[1]) {
        return None;
    }
    let data_type = operands[0].get_type(sides[0]).ok()?;
    let is_whole = match data_type {
        DataType::Decimal128(precision, _) => precision <= 18,
        DataType::Utf8View | DataType::BinaryView => false,
        _ if data_type.primitive_width()? <= 8 => true,
        _ => return None,
    };
    let (is_greater, is_strict) = match operator {
        Operator::Lt => (false, true),
        Operator::LtEq | Operator::Eq | Operator::IsNotDistinctFrom => (false, false),
        Operator::Gt => (true, true),
        Operator::GtEq => (true, false),
        _ => return None,
    };
    let comparison = Comparison {
        is_greater,
        is_strict: is_strict && is_whole,
        is_hashed: matches!(operator, Operator::Eq | Operator::IsNotDistinctFrom),
        nulls_pass: operator == Operator::IsNotDistinctFrom,
    };
    (operands[1].get_type(sides[1]).ok()? == data_type).then_some(Compared {
        operands,
        comparison,
    })
}

fn operation(term: &Expr) -> Option<(&Expr, Operator, &Expr)> {
    match term {
        Expr::BinaryExpr(test) => Some((&test.left, test.op, &test.right)),
        // So `NOT IN` compares. Its limits are those of `<=>`, since both let any null through.
        Expr::ScalarFunction(call) if call.name() == "coalesce" => {
            match operation(&call.args[0])? {
                (left, Operator::Eq, right) => Some((left, Operator::IsNotDistinctFrom, right)),
                _ => None,
            }
        }
        // Floats are compared by a call, with a bit each for less, equal and greater.
        Expr::ScalarFunction(call) if call.name() == "ordered" => {
            let [
                left,
                right,
                Expr::Literal(ScalarValue::Int32(Some(bits)), _),
            ] = &call.args[..]
            else {
                return None;
            };
            let operator = match bits {
                0b001 => Operator::Lt,
                0b011 => Operator::LtEq,
                0b100 => Operator::Gt,
                0b110 => Operator::GtEq,
                _ => return None,
            };
            Some((left, operator, right))
        }
        _ => None,
    }
}
