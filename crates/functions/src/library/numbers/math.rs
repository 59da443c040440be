//! Powers, logarithms, trigonometry and bits.
//!
//! `libm` descends from the library behind Java's `StrictMath`, so the last digits agree with
//! Spark's where those of the C library do not.

use std::f64::consts::{E, LN_2, PI};

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Result};

use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::{Any, Double, Int, Integral, Long, Tiny};
use crate::failure::illegal;
use crate::kernel::Args;
use crate::registry::{Function, function};

/// Declares a function from a double to a double.
macro_rules! unary {
    ($names:literal, $summary:literal, $compute:expr) => {
        function($names, $summary)
            .takes(&[Double])
            .nullable()
            .capitalized()
            .runs(|a| a.map_first::<f64, f64>($compute))
    };
}

const fn bitwise(name: &'static str, summary: &'static str) -> Function {
    function(name, summary)
        .takes(&[Integral, Integral])
        .infix(name)
        .binds(|c| {
            let common = c.unify_all()?;
            c.finish(common)
        })
}

const fn shifting(names: &'static str, summary: &'static str) -> Function {
    function(names, summary).takes(&[Any, Int]).binds(|c| {
        if !c.called.starts_with("shift") {
            c.name = format!("({} {} {})", c.args[0].name, c.called, c.args[1].name);
        }
        if c.data_type(0) != DataType::Long {
            c.require(0, Int)?;
        }
        c.finish(c.data_type(0))
    })
}

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "pi",
        "The ratio of a circle's circumference to its diameter.",
    )
    .capitalized()
    .binds(|_| Ok(Typed::double(PI))),
    function("e", "Euler's number.")
        .capitalized()
        .binds(|_| Ok(Typed::double(E))),
    unary!("sqrt", "The square root.", f64::sqrt),
    unary!("cbrt", "The cube root.", libm::cbrt),
    unary!("exp", "e to a power.", libm::exp),
    unary!("expm1", "e to a power, less 1.", libm::expm1),
    function("power pow", "A number to a power.")
        .takes(&[Double, Double])
        .capitalized()
        .runs(|a| match a.doubles(1).all() {
            [2.0] => binary(a, |base, _| base * base),
            // Unlike C's, Java's power of 1 is undefined for these exponents.
            _ => binary(a, |base, exponent| {
                if base.abs() == 1.0 && !exponent.is_finite() {
                    f64::NAN
                } else {
                    libm::pow(base, exponent)
                }
            }),
        }),
    function("hypot", "The length of a right triangle's long side.")
        .takes(&[Double, Double])
        .capitalized()
        .runs(|a| binary(a, libm::hypot)),
    function(
        "ln",
        "The natural logarithm, or null unless the number is positive.",
    )
    .takes(&[Double])
    .nullable()
    .runs(|a| logarithm(a, 0.0, libm::log)),
    function("log10", "The logarithm to base 10.")
        .takes(&[Double])
        .nullable()
        .capitalized()
        .runs(|a| logarithm(a, 0.0, libm::log10)),
    function("log2", "The logarithm to base 2.")
        .takes(&[Double])
        .nullable()
        .capitalized()
        .runs(|a| logarithm(a, 0.0, |x| libm::log(x) / LN_2)),
    function("log1p", "The natural logarithm of 1 more than the number.")
        .takes(&[Double])
        .nullable()
        .capitalized()
        .runs(|a| logarithm(a, -1.0, libm::log1p)),
    function(
        "log",
        "The logarithm of the last number to the base before it, or to e.",
    )
    .takes(&[Double, Double])
    .optional(1)
    .nullable()
    .capitalized()
    .binds(|c| match &c.args[..] {
        [only] => {
            c.name = format!("LOG(E(), {})", only.name);
            c.forward("ln")
        }
        _ => c.finish(DataType::Double),
    })
    .runs(|a| {
        let (base, x) = (a.doubles(0), a.doubles(1));
        a.each(|row| {
            Ok(if base[row] <= 0.0 || x[row] <= 0.0 {
                None
            } else {
                Some(libm::log(x[row]) / libm::log(base[row]))
            })
        })
    }),
    unary!("sin", "The sine.", f64::sin),
    unary!("cos", "The cosine.", f64::cos),
    unary!("tan", "The tangent.", f64::tan),
    unary!("cot", "The cotangent.", |x| 1.0 / x.tan()),
    unary!("sec", "The secant.", |x| 1.0 / x.cos()),
    unary!("csc", "The cosecant.", |x| 1.0 / x.sin()),
    unary!("asin", "The inverse sine.", libm::asin),
    unary!("acos", "The inverse cosine.", libm::acos),
    unary!("atan", "The inverse tangent.", libm::atan),
    function("atan2", "The angle of the point with coordinates y and x.")
        .takes(&[Double, Double])
        .capitalized()
        .runs(|a| binary(a, |y, x| (y + 0.0).atan2(x + 0.0))),
    unary!("sinh", "The hyperbolic sine.", libm::sinh),
    unary!("cosh", "The hyperbolic cosine.", libm::cosh),
    unary!("tanh", "The hyperbolic tangent.", libm::tanh),
    unary!("asinh", "The inverse hyperbolic sine.", f64::asinh),
    unary!("acosh", "The inverse hyperbolic cosine.", f64::acosh),
    unary!("atanh", "The inverse hyperbolic tangent.", |x| 0.5
        * (x.ln_1p() - (-x).ln_1p())),
    unary!("degrees", "Radians as degrees.", f64::to_degrees),
    unary!("radians", "Degrees as radians.", f64::to_radians),
    unary!("signum sign", "-1, 0 or 1, by the sign.", |x| if x == 0.0 {
        x
    } else {
        x.signum()
    }),
    function(
        "factorial",
        "The factorial of a number from 0 to 20, and otherwise null.",
    )
    .takes(&[Int])
    .returns(Long)
    .nullable()
    .runs(|a| {
        let numbers = a.longs(0);
        a.each(|row| {
            Ok((0..=20)
                .contains(&numbers[row])
                .then(|| (1..=numbers[row]).product::<i64>()))
        })
    }),
    function(
        "width_bucket",
        "Which of some equal buckets between two bounds holds a value, from 1.",
    )
    .takes(&[Any, Any, Any, Long])
    .nullable()
    .binds(bind_width_bucket)
    .runs(width_bucket),
    bitwise("&", "The bits that both integers have.").runs(|a| bits(a, |x, y| x & y)),
    bitwise("|", "The bits that either integer has.").runs(|a| bits(a, |x, y| x | y)),
    bitwise("^", "The bits that only one of two integers has.").runs(|a| bits(a, |x, y| x ^ y)),
    function("~", "The integer with every bit flipped.")
        .takes(&[Integral])
        .binds(|c| {
            c.name = format!("~{}", c.args[0].name);
            c.finish(c.data_type(0))
        })
        .runs(|a| {
            a.narrowed(
                a.longs(0).all().iter().map(|x| !x).collect(),
                a.nulls.clone(),
            )
        }),
    shifting("shiftleft <<", "Shifts the bits left.").runs(|a| shift(a, |x, by, _| x << by)),
    shifting("shiftright >>", "Shifts the bits right, keeping the sign.")
        .runs(|a| shift(a, |x, by, _| x >> by)),
    shifting(
        "shiftrightunsigned >>>",
        "Shifts the bits right, filling with zeros.",
    )
    .runs(|a| {
        shift(a, |x, by, width| {
            ((x.cast_unsigned() & u64::MAX >> (64 - width)) >> by).cast_signed()
        })
    }),
    function(
        "bit_count",
        "The number of bits that are set in the value as a long.",
    )
    .takes(&[Any])
    .binds(|c| {
        if c.data_type(0) != DataType::Boolean {
            c.require(0, Integral)?;
        }
        c.finish(DataType::Integer)
    })
    .runs(|a| {
        let values = a.longs(0);
        a.map(|row| values[row].count_ones() as i32)
    }),
    function(
        "bit_get getbit",
        "The bit at a position, counted from the right from 0.",
    )
    .takes(&[Integral, Int])
    .rejects(&[1])
    .returns(Tiny)
    .runs(|a| {
        let (values, positions, width) = (a.longs(0), a.longs(1), width(a));
        a.each(|row| {
            let bit = (0..width)
                .contains(&positions[row])
                .then(|| (values[row] >> positions[row] & 1) as i8);
            a.or_raise(bit, || {
                illegal(
                    "INVALID_PARAMETER_VALUE.BIT_POSITION_RANGE",
                    format!("There is no bit {}.", positions[row]),
                    "Count from 0, below the width of the type.",
                )
            })
        })
    }),
    function(
        "bitmap_bucket_number",
        "Which bitmap of 32,768 bits holds an integer.",
    )
    .takes(&[Long])
    .runs(|a| {
        a.map_first(|x: i64| {
            if x > 0 {
                1 + (x - 1) / BITMAP_BITS
            } else {
                x / BITMAP_BITS
            }
        })
    }),
    function("bitmap_bit_position", "Where in its bitmap an integer is.")
        .takes(&[Long])
        .runs(|a| {
            a.map_first(|x: i64| {
                if x > 0 {
                    (x - 1) % BITMAP_BITS
                } else {
                    -(x % BITMAP_BITS)
                }
            })
        }),
    function(
        "bitmap_count",
        "The number of bits that are set in a bitmap.",
    )
    .takes(&[crate::binding::Param::Bytes])
    .returns(Long)
    .runs(|a| {
        let bitmaps = a.blobs(0);
        a.map(|row| {
            bitmaps[row]
                .iter()
                .map(|byte| i64::from(byte.count_ones()))
                .sum::<i64>()
        })
    }),
];

const BITMAP_BITS: i64 = 32_768;

fn binary(a: &Args, compute: fn(f64, f64) -> f64) -> Result<ArrayRef> {
    let (x, y) = (a.doubles(0), a.doubles(1));
    a.map(|row| compute(x[row], y[row]))
}

/// Null at and below `asymptote`.
fn logarithm(a: &Args, asymptote: f64, compute: fn(f64) -> f64) -> Result<ArrayRef> {
    let x = a.doubles(0);
    a.each(|row| {
        Ok(if x[row] <= asymptote {
            None
        } else {
            Some(compute(x[row]))
        })
    })
}

/// The number of bits in the first argument's type.
fn width(a: &Args) -> i64 {
    8 * a.values[0].data_type().primitive_width().unwrap_or(1) as i64
}

fn bits(a: &Args, combine: impl Fn(i64, i64) -> i64) -> Result<ArrayRef> {
    let (x, y) = (a.longs(0), a.longs(1));
    a.narrowed(
        (0..a.rows).map(|row| combine(x[row], y[row])).collect(),
        a.nulls.clone(),
    )
}

/// As in Java, the distance is taken modulo the width.
fn shift(a: &Args, shift: impl Fn(i64, i64, i64) -> i64) -> Result<ArrayRef> {
    let width = width(a);
    bits(a, |x, by| shift(x, by & (width - 1), width))
}

fn bind_width_bucket(c: &mut Call) -> Result<Typed> {
    if !matches!(
        c.data_type(0),
        DataType::YearMonthInterval(..) | DataType::DayTimeInterval(..)
    ) {
        (0..3).try_for_each(|index| c.require(index, Double))?;
    }
    c.unify(0..3)?;
    c.finish(DataType::Long)
}

fn width_bucket(a: &Args) -> Result<ArrayRef> {
    let column = |index: usize| match a.types[index] {
        DataType::Double => a.doubles(index).all().to_vec(),
        _ => a
            .longs(index)
            .all()
            .iter()
            .map(|amount| *amount as f64)
            .collect(),
    };
    let (columns, counts) = ([0, 1, 2].map(column), a.longs(3));
    a.each(|row| {
        let ([value, first, last], count) = (
            [0, 1, 2].map(|index| columns[index][a.position(index, row)]),
            counts[row],
        );
        if !(1..i64::MAX).contains(&count)
            || value.is_nan()
            || first == last
            || !first.is_finite()
            || !last.is_finite()
        {
            return Ok(None);
        }
        let sign = (last - first).signum();
        Ok(Some(match value * sign {
            along if along < first * sign => 0,
            along if along >= last * sign => count + 1,
            _ => (count as f64 * (value - first) / (last - first)) as i64 + 1,
        }))
    })
}
