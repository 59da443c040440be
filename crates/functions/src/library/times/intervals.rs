//! Intervals: making and scaling them, and moving dates and timestamps by them.
//!
//! Months and days move the wall clock in the session's zone. Smaller units are elapsed time.

use arrow::array::ArrayRef;
use arrow::datatypes::IntervalMonthDayNano;
use keyfold_types::{DataType, Error, ErrorKind, IntervalUnit, Result};

use crate::binding::Call;
use crate::binding::Omitted::{NoSeconds, Number};
use crate::binding::Param::{Any, Date, Int, Long, Numeric, Seconds};
use crate::calendar::{self, DAY, HOUR, MINUTE};
use crate::decimal::{self, Decimal};
use crate::failure::{datetime_overflow, illegal, interval_overflow, tolerate_with};
use crate::kernel::Args;
use crate::registry::{Function, function, internal};
use crate::text::Zone;
use crate::{CastMode, Typed};

const MAKE_INTERVAL: Function = function(
    "make_interval",
    "An interval, from years, months, weeks, days, hours, minutes and seconds.",
)
.takes(&[Int, Int, Int, Int, Int, Int, Seconds])
.defaults(&[
    Number(0),
    Number(0),
    Number(0),
    Number(0),
    Number(0),
    Number(0),
    NoSeconds,
])
.fallible()
.binds(|c| c.finish(DataType::CalendarInterval))
.runs(|a| {
    let (months, days, micros) = (
        total(a, 0, &[12, 1]),
        total(a, 2, &[7, 1]),
        total(a, 4, &[HOUR, MINUTE, 1]),
    );
    a.each(|row| {
        a.or_fail(
            calendar_interval(months(row), days(row), micros(row)),
            || crate::failure::overflow("The interval"),
        )
    })
});

pub(crate) const FUNCTIONS: &[Function] = &[
    MAKE_INTERVAL,
    MAKE_INTERVAL.tried(
        "try_make_interval",
        "As `make_interval`, but null on overflow.",
    ),
    function(
        "make_dt_interval",
        "An interval, from days, hours, minutes and seconds.",
    )
    .takes(&[Int, Int, Int, Seconds])
    .defaults(&[Number(0), Number(0), Number(0), NoSeconds])
    .binds(|c| c.finish(DataType::DAY_TO_SECOND))
    .runs(|a| checked(a, &total(a, 0, &[DAY, HOUR, MINUTE, 1]))),
    function("make_ym_interval", "An interval, from years and months.")
        .takes(&[Int, Int])
        .defaults(&[Number(0), Number(0)])
        .binds(|c| c.finish(DataType::YEAR_TO_MONTH))
        .runs(|a| checked(a, &total(a, 0, &[12, 1]))),
    internal("add_interval")
        .takes(&[Any, Any])
        .runs(add_interval),
    internal("add_intervals")
        .takes(&[Any, Any])
        .runs(|a| match a.result {
            DataType::CalendarInterval => {
                arrow::compute::kernels::numeric::add(a.datum(0).as_ref(), a.datum(1).as_ref())
                    .map_err(|_| interval_overflow())
            }
            _ => checked(a, &total(a, 0, &[1, 1])),
        }),
    internal("interval_amount")
        .takes(&[Any])
        .returns(Long)
        .runs(|a| checked(a, &total(a, 0, &[1]))),
    internal("multiply_interval")
        .takes(&[Any, Numeric])
        .binds(finish_scaled)
        .runs(|a| scale(a, false)),
    internal("divide_interval")
        .takes(&[Any, Numeric])
        .rejects(&[1])
        .binds(finish_scaled)
        .runs(|a| scale(a, true)),
    internal("subtract_dates")
        .takes(&[Date, Date])
        .binds(|c| {
            c.finish(DataType::DayTimeInterval(
                IntervalUnit::Day,
                IntervalUnit::Day,
            ))
        })
        .runs(|a| checked(a, &total(a, 0, &[DAY, -DAY]))),
    internal("subtract_timestamps")
        .takes(&[Any, Any])
        .binds(|c| c.finish(DataType::DAY_TO_SECOND))
        .runs(|a| {
            let (end, start, zone) = (a.longs(0), a.longs(1), a.zone_of(0));
            checked(a, &|row| {
                i128::from(zone.to_local(end[row])) - i128::from(zone.to_local(start[row]))
            })
        }),
];

pub(crate) fn is_interval(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::YearMonthInterval(..)
            | DataType::DayTimeInterval(..)
            | DataType::CalendarInterval
    )
}

/// An interval of any type.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Step {
    pub months: i64,
    pub days: i64,
    pub micros: i64,
}

impl Step {
    /// Reads an interval argument.
    pub fn reader(a: &Args, index: usize) -> Box<dyn Fn(usize) -> Self> {
        if a.types[index] == DataType::CalendarInterval {
            let values = a.values::<IntervalMonthDayNano>(index);
            return Box::new(move |row| {
                let IntervalMonthDayNano {
                    months,
                    days,
                    nanoseconds,
                } = values[row];
                Self {
                    months: months.into(),
                    days: days.into(),
                    micros: nanoseconds / 1000,
                }
            });
        }
        let values = a.longs(index);
        match a.types[index] {
            DataType::YearMonthInterval(..) => Box::new(move |row| Self {
                months: values[row],
                ..Self::default()
            }),
            _ => Box::new(move |row| Self {
                months: 0,
                days: values[row] / DAY,
                micros: values[row] % DAY,
            }),
        }
    }

    pub fn times(self, factor: i64) -> Option<Self> {
        Some(Self {
            months: self.months.checked_mul(factor)?,
            days: self.days.checked_mul(factor)?,
            micros: self.micros.checked_mul(factor)?,
        })
    }

    fn after_date(self, days: i32) -> Option<i32> {
        let days = if self.months == 0 {
            days
        } else {
            calendar::add_months(days, self.months)?
        };
        days.checked_add(self.days.try_into().ok()?)
    }

    pub fn after(self, instant: i64, zone: Zone) -> Option<i64> {
        let moved = match (self.months, self.days) {
            (0, 0) => instant,
            _ => zone.adjust(instant, |local| {
                calendar::at(
                    self.after_date(calendar::day_of(local))?,
                    local.rem_euclid(DAY),
                )
            })?,
        };
        moved.checked_add(self.micros)
    }
}

fn add_interval(a: &Args) -> Result<ArrayRef> {
    let (start, step, zone) = (a.longs(0), Step::reader(a, 1), a.zone_of(0));
    a.each_integer(|row| {
        let step = step(row);
        if *a.result != DataType::Date {
            return a.or_raise(step.after(start[row], zone), datetime_overflow);
        }
        if step.micros != 0 && a.mode != CastMode::Legacy {
            let message = "An interval with hours, minutes or seconds cannot be added to a date.";
            return a.fail(|| {
                illegal(
                    "INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION",
                    message,
                    "Cast the date to a timestamp.",
                )
            });
        }
        let whole_days = Step {
            days: step.days + step.micros.div_euclid(DAY),
            ..step
        };
        a.or_raise(
            whole_days.after_date(start[row] as i32).map(Into::into),
            datetime_overflow,
        )
    })
}

/// The sum of the arguments from `first` on, each times its weight.
fn total<'a>(a: &Args, first: usize, weights: &'a [i64]) -> impl Fn(usize) -> i128 + use<'a> {
    let column = |index| match a.types[index] {
        DataType::Decimal(..) => a.values::<i128>(index).all().to_vec(),
        _ => a
            .longs(index)
            .all()
            .iter()
            .map(|value| i128::from(*value))
            .collect(),
    };
    let parts: Vec<_> = (first..first + weights.len()).map(column).collect();
    move |row| {
        std::iter::zip(&parts, weights)
            .map(|(part, weight)| part[row.min(part.len() - 1)] * i128::from(*weight))
            .sum()
    }
}

fn checked(a: &Args, amount: &dyn Fn(usize) -> i128) -> Result<ArrayRef> {
    a.each_integer(|row| a.or_raise(a.fit_integer(amount(row)), interval_overflow))
}

fn calendar_interval(months: i128, days: i128, micros: i128) -> Option<IntervalMonthDayNano> {
    Some(IntervalMonthDayNano::new(
        months.try_into().ok()?,
        days.try_into().ok()?,
        micros.checked_mul(1000)?.try_into().ok()?,
    ))
}

fn finish_scaled(c: &mut Call) -> Result<Typed> {
    let result = match c.data_type(0) {
        DataType::YearMonthInterval(..) => DataType::YEAR_TO_MONTH,
        DataType::DayTimeInterval(..) => DataType::DAY_TO_SECOND,
        other => other,
    };
    let factor = match decimal::shape(&c.data_type(1)) {
        Some((precision, scale)) if result != DataType::CalendarInterval => {
            decimal::bounded(precision, scale)
        }
        _ => DataType::Double,
    };
    c.cast(1, &factor)?;
    c.finish(result)
}

/// Multiplies or divides, and rounds half up.
fn scale(a: &Args, divides: bool) -> Result<ArrayRef> {
    let by_zero = || {
        Error::new(
            ErrorKind::Arithmetic,
            "INTERVAL_DIVIDED_BY_ZERO",
            "An interval is divided by zero.",
        )
        .with_hint(tolerate_with("try_divide"))
    };
    if let DataType::Decimal(_, scale) = a.types[1] {
        let (amounts, factors) = (a.longs(0), a.values::<i128>(1));
        return a.each_integer(|row| {
            let (amount, factor) = (
                Decimal::new(amounts[row], 0),
                Decimal::new(factors[row], scale.into()),
            );
            if divides && factor.unscaled == 0 {
                return a.or_raise(None, by_zero);
            }
            let result = if divides {
                amount.over(factor, 0)
            } else {
                amount.times(factor, 0)
            };
            a.or_raise(
                result.and_then(|result| a.fit_integer(result)),
                interval_overflow,
            )
        });
    }
    let factors = a.doubles(1);
    let scaled = |amount: i64, row| {
        if divides {
            amount as f64 / factors[row]
        } else {
            amount as f64 * factors[row]
        }
    };
    if *a.result == DataType::CalendarInterval {
        let step = Step::reader(a, 0);
        return a.each(|row| {
            if divides && factors[row] == 0.0 {
                return a.fail(by_zero);
            }
            let (step, days) = (step(row), scaled(step(row).days, row));
            let micros = scaled(step.micros, row) + days.fract() * DAY as f64;
            a.or_fail(
                calendar_interval(
                    scaled(step.months, row) as i128,
                    days as i128,
                    micros.round() as i128,
                ),
                interval_overflow,
            )
        });
    }
    let amounts = a.longs(0);
    a.each_integer(|row| match scaled(amounts[row], row) {
        _ if divides && factors[row] == 0.0 => a.or_raise(None, by_zero),
        result => a.or_raise(
            a.fit_integer(result.round() as i128)
                .filter(|_| result.is_finite()),
            interval_overflow,
        ),
    })
}
