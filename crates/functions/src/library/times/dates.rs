//! Dates: their parts, and moving and measuring by days and months.

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Error, ErrorKind, Result};

use crate::Typed;
use crate::binding::Call;
use crate::binding::Omitted::True;
use crate::binding::Param::{Any, Bool, Date, Int, Text, Timestamp};
use crate::calendar::{self, Civil, DAY, MONTHS, SECOND, WEEKDAYS};
use crate::failure::{datetime_overflow, illegal};
use crate::kernel::Args;
use crate::registry::{Function, function, internal};

const fn part(names: &'static str, summary: &'static str) -> Function {
    function(names, summary).takes(&[Date]).returns(Int)
}

pub(crate) const FUNCTIONS: &[Function] = &[
    part("year", "The year.").runs(|a| a.map_first(|days| Civil::of(days).year)),
    part("quarter", "The quarter, from 1 to 4.")
        .runs(|a| a.map_first(|days| Civil::of(days).quarter())),
    part("month", "The month, from 1 to 12.").runs(|a| a.map_first(|days| Civil::of(days).month)),
    part("dayofmonth day", "The day of the month.")
        .runs(|a| a.map_first(|days| Civil::of(days).day)),
    part("dayofweek", "The day of the week, from 1 for Sunday.")
        .runs(|a| a.map_first(|days| (calendar::weekday(days) + 1) % 7 + 1)),
    part("weekday", "The day of the week, from 0 for Monday.")
        .runs(|a| a.map_first(calendar::weekday)),
    part("dayofyear", "The day of the year, from 1.").runs(|a| a.map_first(calendar::day_of_year)),
    part("weekofyear", "The ISO week.").runs(|a| a.map_first(|days| calendar::iso_week(days).1)),
    internal("yearofweek")
        .takes(&[Date])
        .returns(Int)
        .runs(|a| a.map_first(|days| calendar::iso_week(days).0)),
    part("unix_date", "Days since 1970-01-01.").runs(|a| a.map_first(|days: i32| days)),
    part("dayname", "The weekday's name in three letters.")
        .returns(Text)
        .runs(|a| short_name(a, |days| WEEKDAYS[calendar::weekday(days) as usize])),
    part("monthname", "The month's name in three letters.")
        .returns(Text)
        .runs(|a| short_name(a, |days| MONTHS[Civil::of(days).month as usize - 1])),
    function(
        "date_from_unix_date",
        "The date some days after 1970-01-01.",
    )
    .takes(&[Int])
    .returns(Date)
    .runs(|a| a.map_first(|days: i32| days)),
    function("make_date", "A date, from a year, a month and a day.")
        .takes(&[Int, Int, Int])
        .returns(Date)
        .fallible()
        .runs(|a| {
            let (year, month, day) = (a.ints(0), a.ints(1), a.ints(2));
            a.each(|row| {
                let (year, month, day) = (year[row], month[row], day[row]);
                a.or_fail(calendar::date(year, month, day), || {
                    out_of_bounds(format!("There is no date {year}-{month}-{day}."))
                })
            })
        }),
    function("date_add dateadd", "The date some days later.")
        .takes(&[Date, Any])
        .shown_as("date_add")
        .binds(bind_days)
        .runs(|a| with_amount(a, i32::wrapping_add)),
    function("date_sub", "The date some days earlier.")
        .takes(&[Date, Any])
        .binds(bind_days)
        .runs(|a| with_amount(a, i32::wrapping_sub)),
    function(
        "datediff date_diff",
        "Days from the second date to the first.",
    )
    .takes(&[Date, Date])
    .returns(Int)
    .runs(|a| with_amount(a, i32::wrapping_sub)),
    function(
        "add_months",
        "The date some months later, or the last day of a shorter month.",
    )
    .takes(&[Date, Int])
    .rejects(&[1])
    .runs(|a| {
        let (days, months) = (a.ints(0), a.ints(1));
        a.each(|row| {
            a.or_raise(
                calendar::add_months(days[row], months[row].into()),
                datetime_overflow,
            )
        })
    }),
    function(
        "months_between",
        "Months from the second time to the first, with 31 days to a month.",
    )
    .takes(&[Timestamp, Timestamp, Bool])
    .defaults(&[True])
    .binds(|c| c.finish(DataType::Double))
    .runs(months_between),
    function("last_day", "The last day of the month.")
        .takes(&[Date])
        .runs(|a| {
            a.map_first(|days: i32| {
                days.wrapping_add(Civil::of(days).month_length() - Civil::of(days).day)
            })
        }),
    function("next_day", "The next date that is a given weekday.")
        .takes(&[Date, Text])
        .rejects(&[1])
        .nullable()
        .runs(next_day),
    function(
        "trunc",
        "The first day of the year, quarter, month or week.",
    )
    .takes(&[Date, Text])
    .nullable()
    .runs(|a| {
        let (days, mut unit) = (a.ints(0), a.prepared(1, |unit| Ok(period_start(unit))));
        a.each(|row| Ok(unit.at(row)?.map(|start| start(days[row]))))
    }),
];

pub(crate) fn out_of_bounds(message: String) -> Error {
    Error::new(ErrorKind::DateTime, "DATETIME_FIELD_OUT_OF_BOUNDS", message)
        .with_hint("Set spark.sql.ansi.enabled to false to get NULL instead.")
}

fn short_name(a: &Args, name: fn(i32) -> &'static str) -> Result<ArrayRef> {
    let days = a.ints(0);
    a.each_piece(&mut |row| Ok(Some(&name(days[row])[..3])))
}

/// The number of days is not narrowed: a long is refused.
fn bind_days(c: &mut Call) -> Result<Typed> {
    use DataType::*;
    if !matches!(c.data_type(1), Null | Byte | Short | Integer | String) {
        return Err(c.unexpected(1, "INT"));
    }
    c.cast(1, &Integer)?;
    c.finish(Date)
}

fn with_amount(a: &Args, combine: impl Fn(i32, i32) -> i32) -> Result<ArrayRef> {
    let (days, amounts) = (a.ints(0), a.ints(1));
    a.map(|row| combine(days[row], amounts[row]))
}

/// How to find the first day of the period that a unit names, if it is longer than a day.
pub(crate) fn period_start(unit: &str) -> Option<fn(i32) -> i32> {
    Some(match unit.to_lowercase().as_str() {
        "year" | "yyyy" | "yy" => |days| Civil::of(days).start_of(1),
        "quarter" => |days| Civil::of(days).start_of(Civil::of(days).quarter() * 3 - 2),
        "month" | "mon" | "mm" => |days| days.wrapping_sub(Civil::of(days).day - 1),
        "week" => |days| days.wrapping_sub(calendar::weekday(days)),
        _ => return None,
    })
}

fn next_day(a: &Args) -> Result<ArrayRef> {
    let (days, names) = (a.ints(0), a.texts(1));
    let mut weekday = a.prepared(1, |name| {
        let is_named = |day: &&str| {
            [&day[..2], &day[..3], day]
                .iter()
                .any(|form| form.eq_ignore_ascii_case(name))
        };
        Ok(WEEKDAYS.iter().position(is_named))
    });
    a.each(|row| {
        let next = weekday.at(row)?.map(|wanted| {
            days[row].wrapping_add((wanted as i32 - calendar::weekday(days[row]) + 6) % 7 + 1)
        });
        a.or_fail(next, || {
            illegal(
                "ILLEGAL_DAY_OF_WEEK",
                format!("'{}' is not a weekday.", &names[row]),
                "Write it like Mo, Mon or Monday.",
            )
        })
    })
}

fn months_between(a: &Args) -> Result<ArrayRef> {
    let (ends, starts, rounded) = (a.longs(0), a.longs(1), a.longs(2));
    a.map(|row| {
        let [(end, end_time), (start, start_time)] = [ends[row], starts[row]].map(|instant| {
            let local = a.zone.to_local(instant);
            (
                Civil::of(calendar::day_of(local)),
                local.rem_euclid(DAY) / SECOND,
            )
        });
        let months = (end.month_number() - start.month_number()) as f64;
        if end.day == start.day
            || (end.day == end.month_length() && start.day == start.month_length())
        {
            return months;
        }
        let seconds = i64::from(end.day - start.day) * (DAY / SECOND) + end_time - start_time;
        let exact = months + seconds as f64 / (31 * DAY / SECOND) as f64;
        if rounded[row] == 0 {
            exact
        } else {
            (exact * 1e8 + 0.5).floor() / 1e8
        }
    })
}
