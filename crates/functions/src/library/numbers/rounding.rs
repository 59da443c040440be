//! Rounding. A float is rounded as the decimal that it prints as.

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Result};

use crate::binding::Call;
use crate::binding::Omitted::Number;
use crate::binding::Param::{Double, Int, Numeric};
use crate::decimal::{self, Decimal, Rounding};
use crate::failure::{decimal_out_of_range, overflow};
use crate::kernel::Args;
use crate::registry::{Function, function};
use crate::{CastMode, Typed};

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "round",
        "Rounds to some decimal places. A half goes away from zero.",
    )
    .takes(&[Numeric, Int])
    .defaults(&[Number(0)])
    .nullable()
    .binds(bind_places)
    .runs(|a| round(a, Rounding::HalfUp)),
    function(
        "bround",
        "Rounds to some decimal places. A half goes to the even digit.",
    )
    .takes(&[Numeric, Int])
    .defaults(&[Number(0)])
    .nullable()
    .binds(bind_places)
    .runs(|a| round(a, Rounding::HalfEven)),
    function(
        "floor",
        "Rounds down, to a whole number or to some decimal places.",
    )
    .takes(&[Numeric, Int])
    .optional(1)
    .nullable()
    .capitalized()
    .binds(bind_directed)
    .runs(|a| round(a, Rounding::Floor)),
    function(
        "ceil ceiling",
        "Rounds up, to a whole number or to some decimal places.",
    )
    .takes(&[Numeric, Int])
    .optional(1)
    .nullable()
    .capitalized()
    .binds(bind_directed)
    .runs(|a| round(a, Rounding::Ceiling)),
    function(
        "rint",
        "The nearest whole number, as a double. A half goes to the even one.",
    )
    .takes(&[Double])
    .nullable()
    .runs(|a| a.map_first(f64::round_ties_even)),
];

fn bind_places(c: &mut Call) -> Result<Typed> {
    c.constant(1)?;
    let places = c.args[1].constant_integer()?.unwrap_or(0).clamp(-99, 99) as i32;
    c.finish(match c.data_type(0) {
        DataType::Decimal(precision, scale) => {
            // Rounding up can add a digit in front.
            let whole = i32::from(precision - scale) + 1;
            let scale = places.clamp(0, scale.into());
            decimal::bounded((whole + scale).max(1 - places), scale)
        }
        other => other,
    })
}

fn bind_directed(c: &mut Call) -> Result<Typed> {
    let source = c.data_type(0);
    if c.args.len() == 2 {
        c.name = format!("{}({}, {})", c.called, c.args[0].name, c.args[1].name);
        let floating = if source == DataType::Float {
            (14, 7)
        } else {
            (30, 15)
        };
        let (precision, scale) = decimal::shape(&source).unwrap_or(floating);
        c.cast(0, &decimal::bounded(precision, scale))?;
        return bind_places(c);
    }
    c.nullable = Some(true);
    match source {
        DataType::Decimal(precision, scale @ 1..) => {
            c.finish(DataType::Decimal(precision - scale + 1, 0))
        }
        DataType::Decimal(..) => Ok(c.args.remove(0)),
        DataType::Float | DataType::Double => {
            c.cast(0, &DataType::Double)?;
            c.finish(DataType::Long)
        }
        _ => crate::coerce(c.args.remove(0), &DataType::Long, c.semantics),
    }
}

fn round(a: &Args, rounding: Rounding) -> Result<ArrayRef> {
    let places = if a.count() == 2 {
        a.ints(1)[0].clamp(-400, 400)
    } else {
        0
    };
    match (&a.types[0], a.result) {
        (DataType::Double, DataType::Long) if a.mode == CastMode::Ansi && any_too_large(a) => {
            let values = a.values::<f64>(0);
            a.each(|row| match values[row] {
                x if is_too_large(x) => Err(overflow(format_args!("Rounding {x:e} to a bigint"))),
                x if rounding == Rounding::Floor => Ok(Some(x.floor() as i64)),
                x => Ok(Some(x.ceil() as i64)),
            })
        }
        (DataType::Double, DataType::Long) if rounding == Rounding::Floor => {
            a.map_first(|x: f64| (x as i64).saturating_sub(((x as i64 as f64) > x).into()))
        }
        (DataType::Double, DataType::Long) => {
            a.map_first(|x: f64| (x as i64).saturating_add(((x as i64 as f64) < x).into()))
        }
        (DataType::Double, _) => a.map_first(|x| round_double(x, places, rounding)),
        (DataType::Float, _) => {
            a.map_first(|x: f32| round_double(x.into(), places, rounding) as f32)
        }
        (&DataType::Decimal(_, from), &DataType::Decimal(precision, to)) => {
            let values = a.values::<i128>(0);
            a.each(|row| {
                let rounded = to_places(Decimal::new(values[row], from.into()), places, rounding)
                    .at_scale(to.into(), rounding);
                a.or_raise(
                    rounded.and_then(|value| decimal::fit(value, precision)),
                    || decimal_out_of_range("The rounded value", a.result),
                )
            })
        }
        _ if places >= 0 => crate::kernel::with_nulls(&a.column(0)?, a.nulls.as_ref()),
        _ => {
            let values = a.longs(0);
            a.each_integer(|row| {
                let rounded =
                    to_places(Decimal::new(values[row], 0), places, rounding).at_scale(0, rounding);
                a.or_wrap(rounded.unwrap_or(0), || {
                    overflow(format_args!("Rounding {}", values[row]))
                })
            })
        }
    }
}

/// NaN is not: it rounds to zero.
fn is_too_large(x: f64) -> bool {
    const BOUND: f64 = -(i64::MIN as f64);
    !x.is_nan() & !(-BOUND..BOUND).contains(&x)
}

/// Looks under nulls too, and does not stop early, so that it is vectorised.
fn any_too_large(a: &Args) -> bool {
    let values = a.values::<f64>(0);
    (values.all().iter()).fold(false, |found, x| found | is_too_large(*x))
}

/// Leaves a number alone that has no more places than that.
pub(crate) fn to_places(value: Decimal, places: i32, rounding: Rounding) -> Decimal {
    let scale = places.min(value.scale);
    value
        .at_scale(scale, rounding)
        .map_or(value, |unscaled| Decimal::new(unscaled, scale))
}

#[inline]
fn round_double(x: f64, places: i32, rounding: Rounding) -> f64 {
    match decimal::clearly_nearest(x, places) {
        Some((unscaled, unit)) => unscaled as f64 / unit,
        None if x.is_finite() => to_places(Decimal::shortest(x), places, rounding).to_double(),
        None => x,
    }
}
