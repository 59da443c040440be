//! The kernels of the arithmetic operators.
//!
//! A batch first goes through a vectorised kernel. Only one in which that fails is redone row
//! by row, to give Spark's error or its nulls.

use std::iter::zip;
use std::ops::BitOrAssign;

use arrow::array::{ArrayRef, Datum};
use arrow::compute::kernels::numeric;
use arrow::datatypes::ArrowNativeType;
use arrow::error::ArrowError;
use keyfold_types::{DataType, Error, ErrorKind, MAX_DECIMAL_PRECISION, Result};

use super::arithmetic::Op;
use crate::decimal::{self, Decimal};
use crate::failure::{decimal_out_of_range, overflow, tolerate_with};
use crate::kernel::{Args, Values, primitive};

pub(crate) fn with_sign(
    a: &Args,
    floating: impl Fn(f64) -> f64,
    exact: impl Fn(i128) -> i128,
    whole: impl Fn(i64) -> i64,
) -> Result<ArrayRef> {
    match a.result {
        DataType::Double => a.map_first(floating),
        DataType::Float => a.map_first(|x: f32| floating(x.into()) as f32),
        DataType::Decimal(..) => a.map_first(exact),
        DataType::CalendarInterval => Ok(numeric::neg_wrapping(&a.values[0])?),
        _ => {
            let values = a.longs(0);
            // Only a type's least value has no opposite.
            let least = i64::MIN >> (64 - 8 * a.arrow_result.primitive_width().unwrap_or(8));
            if !values.all().contains(&least) {
                let changed = values.all().iter().map(|value| whole(*value));
                return a.narrowed(changed.collect(), a.nulls.clone());
            }
            a.each_integer(|row| {
                a.or_wrap(exact(values[row].into()), || {
                    overflow(format_args!("Changing the sign of {}", values[row]))
                })
            })
        }
    }
}

fn by_zero(op: Op) -> Error {
    let (condition, tolerant) = match op {
        Op::Remainder | Op::Modulus => ("REMAINDER_BY_ZERO", "try_mod"),
        _ => ("DIVIDE_BY_ZERO", "try_divide"),
    };
    Error::new(ErrorKind::Arithmetic, condition, "Division by zero.")
        .with_hint(tolerate_with(tolerant))
}

pub(crate) fn run(a: &Args, op: Op) -> Result<ArrayRef> {
    match a.types {
        [DataType::Decimal(..), _] | [_, DataType::Decimal(..)] => on_decimals(a, op),
        [DataType::Double | DataType::Float, _] => on_floats(a, op),
        _ => on_integers(a, op),
    }
}

type ArrowKernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

/// Arrow's answer, if it has a kernel for the operator and that does not fail.
fn by_arrow(a: &Args, op: Op) -> Option<ArrayRef> {
    let kernel: ArrowKernel = match op {
        Op::Add => numeric::add,
        Op::Subtract => numeric::sub,
        Op::Multiply => numeric::mul,
        Op::Divide | Op::Quotient => numeric::div,
        Op::Remainder => numeric::rem,
        Op::Modulus => return None,
    };
    kernel(a.datum(0).as_ref(), a.datum(1).as_ref()).ok()
}

/// Computes all rows in a loop without exits, unless one overflows or needs care, which a negative `mark` tells.
#[inline]
fn unchecked<T: ArrowNativeType + BitOrAssign>(
    a: &Args,
    compute: impl Fn(T, T) -> (T, T),
) -> Option<ArrayRef> {
    let (left, right, mut marks) = (a.values::<T>(0), a.values::<T>(1), T::default());
    let mut values = vec![T::default(); a.rows];
    let mut put = |value: &mut T, x, y| {
        let mark;
        (*value, mark) = compute(x, y);
        marks |= mark;
    };
    match (left.all(), right.all()) {
        (xs, &[y]) => zip(&mut values, xs).for_each(|(value, x)| put(value, *x, y)),
        (&[x], ys) => zip(&mut values, ys).for_each(|(value, y)| put(value, x, *y)),
        (xs, ys) => zip(&mut values, zip(xs, ys)).for_each(|(value, (x, y))| put(value, *x, *y)),
    }
    (marks >= T::default()).then(|| primitive(a.arrow_result, values, a.nulls.clone()).ok())?
}

fn without_overflow(a: &Args, op: Op) -> Option<ArrayRef> {
    macro_rules! on {
        ($integer:ty) => {
            match op {
                Op::Add => unchecked(a, |x: $integer, y| {
                    let sum = x.wrapping_add(y);
                    (sum, (x ^ sum) & (y ^ sum))
                }),
                Op::Subtract => unchecked(a, |x: $integer, y| {
                    let difference = x.wrapping_sub(y);
                    (difference, (x ^ y) & (x ^ difference))
                }),
                Op::Multiply => unchecked(a, |x: $integer, y| {
                    let (product, overflows) = x.overflowing_mul(y);
                    (product, -<$integer>::from(overflows))
                }),
                Op::Modulus => {
                    unchecked(a, |x: $integer, y| (x.rem_euclid(y.max(1)), y.max(0) - 1))
                }
                _ => None,
            }
        };
    }
    match a.result {
        DataType::Integer => on!(i32),
        DataType::Long => on!(i64),
        _ => None,
    }
}

fn on_integers(a: &Args, op: Op) -> Result<ArrayRef> {
    if let Some(result) = without_overflow(a, op).or_else(|| by_arrow(a, op)) {
        return Ok(result);
    }
    let (left, right) = (a.longs(0), a.longs(1));
    a.each_integer(|row| {
        let (x, y) = (left[row], right[row]);
        let (exact, symbol) = match op {
            Op::Add => (i128::from(x) + i128::from(y), "+"),
            Op::Subtract => (i128::from(x) - i128::from(y), "-"),
            Op::Multiply => (i128::from(x) * i128::from(y), "*"),
            _ if y == 0 => return a.fail(|| by_zero(op)),
            Op::Divide | Op::Quotient => (i128::from(x) / i128::from(y), "div"),
            Op::Remainder | Op::Modulus => {
                let rest = x.wrapping_rem(y);
                return Ok(Some(if op == Op::Modulus && rest < 0 && y > 0 {
                    rest + y
                } else {
                    rest
                }));
            }
        };
        a.or_wrap(exact, || match a.result {
            DataType::Byte | DataType::Short => {
                let message = format!("{x} {symbol} {y} overflows {}.", a.result.sql());
                Error::new(ErrorKind::Arithmetic, "BINARY_ARITHMETIC_OVERFLOW", message)
                    .with_hint("Cast to INT first.")
            }
            wide => overflow(format_args!("The {wide} {x} {symbol} {y}")),
        })
    })
}

fn on_floats(a: &Args, op: Op) -> Result<ArrayRef> {
    let widen = |index: usize| arrow::compute::cast(&a.values[index], &DataType::Double.to_arrow());
    let right = Values::<f64>::of(&widen(1)?);
    let may_fail = !matches!(op, Op::Add | Op::Subtract | Op::Multiply)
        && right.all().iter().fold(false, |zero, y| zero | (*y == 0.0));
    if !may_fail && let Some(result) = by_arrow(a, op) {
        return Ok(result);
    }
    let left = Values::<f64>::of(&widen(0)?);
    let compute = |row| {
        let (x, y): (f64, f64) = (left[row], right[row]);
        Ok(Some(match op {
            _ if y == 0.0 => return a.fail(|| by_zero(op)),
            Op::Divide => x / y,
            Op::Modulus if x % y < 0.0 => (x % y + y) % y,
            _ => x % y,
        }))
    };
    match a.result {
        DataType::Float => a.each(|row| Ok(compute(row)?.map(|value| value as f32))),
        _ => a.each(compute),
    }
}

fn on_decimals(a: &Args, op: Op) -> Result<ArrayRef> {
    let [left, right] = [0, 1].map(|index| match a.types[index] {
        DataType::Decimal(..) => a.values::<i128>(index),
        _ => Values::new(
            a.longs(index)
                .all()
                .iter()
                .map(|x| i128::from(*x))
                .collect(),
        ),
    });
    let (left_scale, right_scale) = (
        decimal::scale_of(&a.types[0]),
        decimal::scale_of(&a.types[1]),
    );
    let operands = |row| {
        (
            Decimal::new(left[row], left_scale),
            Decimal::new(right[row], right_scale),
        )
    };
    let DataType::Decimal(precision, scale) = *a.result else {
        return a.each_integer(|row| match operands(row) {
            (_, y) if y.unscaled == 0 => a.fail(|| by_zero(op)),
            (x, y) => a.or_wrap(x.quotient(y).unwrap_or(i128::MAX), || {
                overflow("The quotient")
            }),
        });
    };
    let scale = i32::from(scale);
    // Below the greatest precision, the result's type has room for every sum and product.
    if precision < MAX_DECIMAL_PRECISION {
        let unit = |own: i32| decimal::power_of_ten(scale - own).unwrap_or(1);
        let sign = if op == Op::Subtract { -1 } else { 1 };
        let (x, y) = (unit(left_scale), sign * unit(right_scale));
        match op {
            Op::Multiply => return a.map(|row| left[row].wrapping_mul(right[row])),
            Op::Add | Op::Subtract => {
                return a.map(|row| {
                    left[row]
                        .wrapping_mul(x)
                        .wrapping_add(right[row].wrapping_mul(y))
                });
            }
            _ => {}
        }
    }
    a.each(|row| {
        let (x, y) = operands(row);
        let result = match op {
            Op::Add => x.plus(y, scale),
            Op::Subtract => x.plus(Decimal::new(-y.unscaled, y.scale), scale),
            Op::Multiply => x.times(y, scale),
            _ if y.unscaled == 0 => return a.fail(|| by_zero(op)),
            Op::Divide | Op::Quotient => x.over(y, scale),
            Op::Remainder | Op::Modulus => x.remainder(y).and_then(|rest| match rest {
                ..0 if op == Op::Modulus && y.unscaled > 0 => {
                    Decimal::new(rest, scale).plus(y, scale)
                }
                _ => Some(rest),
            }),
        };
        a.or_fail(
            result.and_then(|result| decimal::fit(result, precision)),
            || decimal_out_of_range("The result", a.result),
        )
    })
}
