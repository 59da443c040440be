//! Comparisons. NaN equals itself and is above every other number, and the zeros are equal.
//!
//! They are DataFusion's own expressions wherever those agree with Spark, so that its optimiser can
//! turn them into joins and prune files by them.

use std::cmp::Ordering;

use arrow::array::ArrayRef;
use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, Operator, binary_expr};
use keyfold_types::{DataType, Result, Semantics};

use crate::binding::Param::{Any, Bool, Double, Int};
use crate::binding::{Call, invoke, listed};
use crate::coercion::type_beside;
use crate::kernel::{Args, Keys};
use crate::registry::{Function, function, internal};
use crate::{CastMode, Typed, wider_type};

pub(super) const FUNCTIONS: &[Function] = &[
    function("= ==", "Whether two values are equal.")
        .takes(&[Any, Any])
        .infix("=")
        .binds(|c| compare(c, Operator::Eq)),
    function("!= <>", "Whether two values differ.")
        .takes(&[Any, Any])
        .binds(|c| {
            c.name = format!("(NOT ({} = {}))", c.args[0].name, c.args[1].name);
            compare(c, Operator::NotEq)
        }),
    function("<", "Whether the first value is less.")
        .takes(&[Any, Any])
        .infix("<")
        .binds(|c| compare(c, Operator::Lt)),
    function("<=", "Whether the first value is less or equal.")
        .takes(&[Any, Any])
        .infix("<=")
        .binds(|c| compare(c, Operator::LtEq)),
    function(">", "Whether the first value is greater.")
        .takes(&[Any, Any])
        .infix(">")
        .binds(|c| compare(c, Operator::Gt)),
    function(">=", "Whether the first value is greater or equal.")
        .takes(&[Any, Any])
        .infix(">=")
        .binds(|c| compare(c, Operator::GtEq)),
    function("<=>", "Whether two values are equal or both null.")
        .takes(&[Any, Any])
        .infix("<=>")
        .binds(|c| {
            c.nullable = Some(false);
            compare(c, Operator::IsNotDistinctFrom)
        }),
    function("equal_null", "As `<=>`.")
        .takes(&[Any, Any])
        .binds(|c| c.forward("<=>")),
    function(
        "between",
        "Whether a value is within two bounds, both included.",
    )
    .takes(&[Any, Any, Any])
    .binds(|c| {
        c.invoke(
            "and",
            vec![c.invoke_on(">=", &[0, 1])?, c.invoke_on("<=", &[0, 2])?],
        )
    }),
    function("in", "Whether a value equals any in a list.")
        .takes(&[Any, Any])
        .optional(1)
        .variadic()
        .binds(bind_in),
    function("isnull", "Whether a value is null.")
        .takes(&[Any])
        .binds(|c| test_null(c, "IS NULL", Expr::is_null)),
    function("isnotnull", "Whether a value is not null.")
        .takes(&[Any])
        .binds(|c| test_null(c, "IS NOT NULL", Expr::is_not_null)),
    function("isnan", "Whether a number is NaN.")
        .takes(&[Double])
        .returns(Bool)
        .never_null()
        .runs(|a| {
            let values = a.doubles(0);
            a.map_test(|row| values[row].is_nan() && !a.is_null(0, row))
        }),
    function("greatest", "The largest of the values that are not null.")
        .takes(&[Any, Any])
        .variadic()
        .strict_in(0)
        .binds(bind_extreme)
        .runs(|a| extreme(a, Ordering::Greater)),
    function("least", "The smallest of the values that are not null.")
        .takes(&[Any, Any])
        .variadic()
        .strict_in(0)
        .binds(bind_extreme)
        .runs(|a| extreme(a, Ordering::Less)),
    internal("normalize")
        .takes(&[Any])
        .runs(|a| keyfold_types::normalize(&a.values[0])),
    internal("ordered")
        .takes(&[Any, Any, Int])
        .returns(Bool)
        .runs(ordered),
];

/// Gives equal values equal bits, for use as a key: one NaN, no negative zero, and map entries in
/// the order of their keys. Types that need none of this are left alone.
pub fn normalize(value: Typed, semantics: &Semantics) -> Result<Typed> {
    if !keyfold_types::needs_normalizing(&value.data_type.to_arrow()) {
        return Ok(value);
    }
    let name = value.name.clone();
    Ok(invoke("normalize", vec![value], CastMode::of(semantics), semantics)?.named(name))
}

pub(super) fn normalize_all(c: &mut Call) -> Result<()> {
    let args = std::mem::take(&mut c.args).into_iter();
    c.args = args
        .map(|arg| normalize(arg, c.semantics))
        .collect::<Result<_>>()?;
    Ok(())
}

/// The type in which two values are compared.
fn comparison_type(left: &Typed, right: &Typed, semantics: &Semantics) -> Option<DataType> {
    use DataType::*;
    match (
        &type_beside(left, &right.data_type),
        &type_beside(right, &left.data_type),
    ) {
        (String, Decimal(..)) | (Decimal(..), String) => Some(Double),
        (String, other) | (other, String)
            if !semantics.ansi && !other.is_nested() && *other != Null =>
        {
            Some(other.clone())
        }
        (Boolean, number) | (number, Boolean) if !semantics.ansi && number.is_numeric() => {
            Some(number.clone())
        }
        (left, right) => wider_by_position(left, right, semantics),
    }
}

/// Structs are compared field by field, whatever their fields are called.
fn wider_by_position(left: &DataType, right: &DataType, semantics: &Semantics) -> Option<DataType> {
    match (left, right) {
        (DataType::Struct(names), DataType::Struct(fields)) if names.len() == fields.len() => {
            let renamed = std::iter::zip(names, fields).map(|(name, field)| keyfold_types::Field {
                name: name.name.clone(),
                ..field.clone()
            });
            wider_type(left, &DataType::structure(renamed), semantics)
        }
        _ => wider_type(left, right, semantics),
    }
}

fn compare(c: &mut Call, operator: Operator) -> Result<Typed> {
    let Some(common) = comparison_type(&c.args[0], &c.args[1], c.semantics) else {
        let why = format!(
            "{} and {} cannot be compared",
            c.data_type(0).sql(),
            c.data_type(1).sql()
        );
        return Err(c.mismatch("DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES", why));
    };
    let common = if common == DataType::Null {
        DataType::Boolean
    } else {
        common
    };
    (0..2).try_for_each(|index| c.cast(index, &common))?;
    let wanted: &[Ordering] = match operator {
        Operator::Lt => &[Ordering::Less],
        Operator::LtEq => &[Ordering::Less, Ordering::Equal],
        Operator::Gt => &[Ordering::Greater],
        Operator::GtEq => &[Ordering::Greater, Ordering::Equal],
        _ => &[],
    };
    if common != DataType::CalendarInterval || !wanted.is_empty() {
        c.require_order(&common)?;
    }
    // Arrow orders floats by their bits, which puts a NaN with the sign bit below everything.
    if !wanted.is_empty() && common.contains(&DataType::is_floating) {
        c.args
            .push(Typed::int(wanted.iter().map(|order| bit_of(*order)).sum()));
        return c.forward("ordered");
    }
    let is_plain_number = |arg: &Typed| match arg.as_literal() {
        Some(ScalarValue::Float64(Some(value))) => value.abs() > 0.0,
        Some(ScalarValue::Float32(Some(value))) => value.abs() > 0.0,
        _ => false,
    };
    if !c.args.iter().any(is_plain_number) {
        normalize_all(c)?;
    }
    c.native(DataType::Boolean, |[left, right]| {
        binary_expr(left, operator, right)
    })
}

fn bit_of(order: Ordering) -> i32 {
    1 << (order as i32 + 1)
}

/// Whether the order of two values is among those that the third argument has a bit for.
fn ordered(a: &Args) -> Result<ArrayRef> {
    let wanted = a.ints(2)[0];
    if a.types[0] != DataType::Double {
        let (left, right) = (Keys::of(&a.values[0])?, Keys::of(&a.values[1])?);
        return a.map_test(|row| {
            wanted
                & bit_of(
                    left.at(a.position(0, row))
                        .cmp(right.at(a.position(1, row))),
                )
                != 0
        });
    }
    // Each of the four operators is "less", perhaps with its operands swapped and its answer
    // negated.
    let negated = wanted & bit_of(Ordering::Equal) != 0;
    let swapped = (wanted & bit_of(Ordering::Greater) != 0) != negated;
    let (x, y) = (a.doubles(swapped.into()), a.doubles((!swapped).into()));
    let less = |x: f64, y: f64| ((x < y) | (y.is_nan() & !x.is_nan())) != negated;
    match (x.all(), y.all()) {
        ([_], [_]) => a.map_test(|row| less(x[row], y[row])),
        (x, &[y]) => a.map_test(|row| less(x[row], y)),
        (&[x], y) => a.map_test(|row| less(x, y[row])),
        (x, y) => a.map_test(|row| less(x[row], y[row])),
    }
}

fn bind_in(c: &mut Call) -> Result<Typed> {
    c.name = format!("({} IN ({}))", c.args[0].name, listed(&c.args[1..]));
    if c.args.len() == 1 {
        return Ok(Typed::boolean(false));
    }
    if let DataType::Struct(_) = c.data_type(0) {
        let tests = (1..c.args.len()).map(|item| c.invoke_on("=", &[0, item]));
        return super::connect_all("or", tests.collect::<Result<_>>()?, c.semantics);
    }
    let common = c.unify_all()?;
    c.require_order(&common)?;
    if common == DataType::Null {
        return Ok(Typed::null(DataType::Boolean));
    }
    normalize_all(c)?;
    let nullable = c.any_nullable();
    let items = c.args.drain(1..).map(|item| item.expr).collect();
    Ok(Typed::new(
        c.args.remove(0).expr.in_list(items, false),
        DataType::Boolean,
        nullable,
        "",
    ))
}

fn test_null(c: &mut Call, words: &str, test: fn(Expr) -> Expr) -> Result<Typed> {
    c.name = format!("({} {words})", c.args[0].name);
    c.nullable = Some(false);
    c.native(DataType::Boolean, |[value]| test(value))
}

fn bind_extreme(c: &mut Call) -> Result<Typed> {
    c.nullable = Some(c.args.iter().all(|arg| arg.nullable));
    let is_text = |arg: &Typed| arg.data_type == DataType::String;
    if c.args.iter().any(is_text)
        && !c
            .args
            .iter()
            .all(|arg| is_text(arg) || arg.data_type == DataType::Null)
    {
        return Err(c.mismatch(
            "DATATYPE_MISMATCH.DATA_DIFF_TYPES",
            "strings cannot be mixed with other types",
        ));
    }
    let common = c.unify_all()?;
    c.require_order(&common)?;
    c.finish(common)
}

fn extreme(a: &Args, wanted: Ordering) -> Result<ArrayRef> {
    use arrow::compute::kernels::{boolean, cmp, zip};
    let mut best = a.column(0)?;
    for index in 1..a.count() {
        let next = a.column(index)?;
        let beats = if a.result.is_nested() || *a.result == DataType::Null {
            let (new, old) = (Keys::of(&next)?, Keys::of(&best)?);
            (0..a.rows)
                .map(|row| Some(!a.is_null(index, row) && new.at(row).cmp(old.at(row)) == wanted))
                .collect()
        } else {
            let compare = if wanted == Ordering::Greater {
                cmp::gt
            } else {
                cmp::lt
            };
            compare(
                &keyfold_types::normalize(&next)?,
                &keyfold_types::normalize(&best)?,
            )?
        };
        let replace = boolean::or_kleene(&boolean::is_null(&best)?, &beats)?;
        best = zip::zip(&super::conditional::without_nulls(replace), &next, &best)?;
    }
    Ok(best)
}
