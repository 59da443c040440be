//! Timestamps: their parts, truncating, moving and measuring them, and time zones.

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Error, IntervalUnit, Result};

use super::dates::{out_of_bounds, period_start};
use super::intervals::{Step, is_interval};
use crate::binding::Call;
use crate::binding::Param::{Any, AnyTimestamp, Int, Long, Seconds, Text, Timestamp, TimestampNtz};
use crate::calendar::{self, Civil, DAY, HOUR, MINUTE, SECOND};
use crate::failure::{datetime_overflow, illegal};
use crate::kernel::Args;
use crate::registry::{Function, function, internal};
use crate::text::Zone;
use crate::{Typed, coerce};

const MAKE: Function = function(
    "make_timestamp make_timestamp_ltz",
    "A timestamp, from a year, month, day, hour, minute and seconds, and optionally a zone.",
)
.takes(&[Any, Int, Int, Int, Int, Seconds, Text])
.optional(6)
.fallible()
.binds(|c| bind_make(c, DataType::Timestamp))
.runs(make);
const MAKE_NTZ: Function = function(
    "make_timestamp_ntz",
    "A timestamp without a zone, from a year, month, day, hour, minute and seconds.",
)
.takes(&[Any, Int, Int, Int, Int, Seconds])
.optional(5)
.fallible()
.binds(|c| bind_make(c, DataType::TimestampNtz))
.runs(make);

pub(crate) const FUNCTIONS: &[Function] = &[
    function("hour", "The hour.")
        .takes(&[AnyTimestamp])
        .returns(Int)
        .runs(|a| clock_part(a, |time| time / HOUR)),
    function("minute", "The minute.")
        .takes(&[AnyTimestamp])
        .returns(Int)
        .runs(|a| clock_part(a, |time| time / MINUTE % 60)),
    function("second", "The whole second.")
        .takes(&[AnyTimestamp])
        .returns(Int)
        .runs(|a| clock_part(a, |time| time / SECOND % 60)),
    internal("exact_second")
        .takes(&[AnyTimestamp])
        .binds(|c| c.finish(DataType::Decimal(8, 6)))
        .runs(|a| {
            let zone = a.zone_of(0);
            a.map_first(|instant| i128::from(zone.to_local(instant).rem_euclid(MINUTE)))
        }),
    function(
        "extract datepart date_part",
        "A field, such as YEAR or DOW, of a date, timestamp or interval.",
    )
    .takes(&[Text, Any])
    .binds(bind_extract)
    .runs(interval_part),
    function(
        "date_trunc",
        "The start of the year, quarter, month, week, day, hour, minute, second or millisecond.",
    )
    .takes(&[Text, Timestamp])
    .returns(Timestamp)
    .nullable()
    .runs(truncate),
    function("timestampadd", "The timestamp some units later.")
        .takes(&[Text, Long, AnyTimestamp])
        .rejects(&[1])
        .binds(|c| c.finish(c.data_type(2)))
        .runs(|a| {
            let (mut unit, amounts, starts, zone) =
                (a.prepared(0, step_of), a.longs(1), a.longs(2), a.zone_of(2));
            a.each(|row| {
                let step = unit.at(row)?.times(amounts[row]);
                a.or_raise(
                    step.and_then(|step| step.after(starts[row], zone)),
                    datetime_overflow,
                )
            })
        }),
    function(
        "timestampdiff timediff",
        "Whole units from the first timestamp to the second.",
    )
    .takes(&[Text, Timestamp, Timestamp])
    .returns(Long)
    .runs(difference),
    function(
        "time_bucket",
        "The start of the bucket of a given length, counted from an origin.",
    )
    .takes(&[Any, AnyTimestamp, AnyTimestamp])
    .optional(1)
    .binds(bind_bucket)
    .runs(bucket),
    MAKE,
    MAKE_NTZ,
    MAKE.tried(
        "try_make_timestamp try_make_timestamp_ltz",
        "As `make_timestamp`, but null if there is no such time.",
    ),
    MAKE_NTZ.tried(
        "try_make_timestamp_ntz",
        "As `make_timestamp_ntz`, but null if there is no such time.",
    ),
    function(
        "from_utc_timestamp",
        "Shifts a time in UTC to what a clock in a zone shows.",
    )
    .takes(&[Timestamp, Text])
    .rejects(&[1])
    .runs(|a| shift(a, Zone::to_local)),
    function(
        "to_utc_timestamp",
        "Shifts what a clock in a zone shows to UTC.",
    )
    .takes(&[Timestamp, Text])
    .rejects(&[1])
    .runs(|a| shift(a, Zone::to_utc)),
    function(
        "convert_timezone",
        "Turns a clock time in one zone, by default the session's, to that in another.",
    )
    .takes(&[Text, Any, Any])
    .rejects(&[0, 1])
    .optional(1)
    .binds(|c| {
        if c.args.len() == 2 {
            c.args.insert(0, c.invoke("current_timezone", vec![])?);
            c.name_after(3);
        }
        c.require(1, Text)?;
        c.require(2, TimestampNtz)?;
        c.finish(DataType::TimestampNtz)
    })
    .runs(|a| {
        let (mut from, mut to, times) = (
            a.prepared(0, Zone::parse),
            a.prepared(1, Zone::parse),
            a.longs(2),
        );
        a.each(|row| Ok(Some(to.at(row)?.to_local(from.at(row)?.to_utc(times[row])))))
    }),
];

fn clock_part(a: &Args, part: impl Fn(i64) -> i64) -> Result<ArrayRef> {
    let zone = a.zone_of(0);
    a.map_first(|instant| part(zone.to_local(instant).rem_euclid(DAY)) as i32)
}

fn shift(a: &Args, shift: fn(Zone, i64) -> i64) -> Result<ArrayRef> {
    let (times, mut zone) = (a.longs(0), a.prepared(1, Zone::parse));
    a.each(|row| Ok(Some(shift(*zone.at(row)?, times[row]))))
}

fn field_unit(field: &str) -> Option<IntervalUnit> {
    Some(match field {
        "year" | "y" | "years" | "yr" | "yrs" => IntervalUnit::Year,
        "month" | "mon" | "mons" | "months" => IntervalUnit::Month,
        "day" | "d" | "days" => IntervalUnit::Day,
        "hour" | "h" | "hours" | "hr" | "hrs" => IntervalUnit::Hour,
        "minute" | "m" | "min" | "mins" | "minutes" => IntervalUnit::Minute,
        "second" | "s" | "sec" | "seconds" | "secs" => IntervalUnit::Second,
        _ => return None,
    })
}

fn bind_extract(c: &mut Call) -> Result<Typed> {
    if c.called != "date_part" {
        c.name = format!("{}({} FROM {})", c.called, c.args[0].name, c.args[1].name);
    }
    let Some(field) = c.constant_text(0)?.map(|field| field.to_lowercase()) else {
        return Ok(Typed::null(DataType::Double));
    };
    let (unit, source) = (field_unit(&field), c.data_type(1));
    let invalid = Error::analysis(
        "INVALID_EXTRACT_FIELD",
        format!("Cannot extract '{field}' from {}.", source.sql()),
    )
    .with_hint(
        "The fields are YEAR, YEAROFWEEK, QUARTER, MONTH, WEEK, DAY, DOW, DOW_ISO, DOY, HOUR, \
         MINUTE and SECOND.",
    );
    if is_interval(&source) {
        let has = |unit: &IntervalUnit| match source {
            DataType::YearMonthInterval(first, last) | DataType::DayTimeInterval(first, last) => {
                (first..=last).contains(unit)
            }
            _ => true,
        };
        return c.finish(match unit.filter(has).ok_or(invalid)? {
            IntervalUnit::Second => DataType::Decimal(8, 6),
            IntervalUnit::Year | IntervalUnit::Day => DataType::Integer,
            _ => DataType::Byte,
        });
    }
    let function = match (unit, field.as_str()) {
        (Some(IntervalUnit::Second), _) => "exact_second",
        (Some(unit), _) => unit.name(),
        (_, "yearofweek") => "yearofweek",
        (_, "quarter" | "qtr") => "quarter",
        (_, "week" | "w" | "weeks") => "weekofyear",
        (_, "dayofweek" | "dow") => "dayofweek",
        (_, "doy") => "dayofyear",
        (_, "dayofweek_iso" | "dow_iso") => {
            return c.invoke("+", vec![c.invoke_on("weekday", &[1])?, Typed::int(1)]);
        }
        _ => return Err(invalid),
    };
    c.invoke_on(function, &[1])
}

fn interval_part(a: &Args) -> Result<ArrayRef> {
    let step = Step::reader(a, 1);
    let part: fn(Step) -> i64 = match field_unit(&a.texts(0)[0].to_lowercase()) {
        Some(IntervalUnit::Year) => |step| step.months / 12,
        Some(IntervalUnit::Month) => |step| step.months % 12,
        Some(IntervalUnit::Day) => |step| step.days + step.micros / DAY,
        Some(IntervalUnit::Hour) => |step| step.micros / HOUR % 24,
        Some(IntervalUnit::Minute) => |step| step.micros / MINUTE % 60,
        _ => return a.map(|row| i128::from(step(row).micros % MINUTE)),
    };
    a.each_integer(|row| Ok(Some(part(step(row)))))
}

#[derive(Clone, Copy)]
enum Period {
    /// Gives the period's first day.
    Days(fn(i32) -> i32),
    Micros(i64),
}

fn truncate(a: &Args) -> Result<ArrayRef> {
    let mut period = a.prepared(0, |unit| {
        Ok(match unit.to_lowercase().as_str() {
            "day" | "dd" => Some(Period::Micros(DAY)),
            "hour" => Some(Period::Micros(HOUR)),
            "minute" => Some(Period::Micros(MINUTE)),
            "second" => Some(Period::Micros(SECOND)),
            "millisecond" => Some(Period::Micros(1000)),
            "microsecond" => Some(Period::Micros(1)),
            _ => period_start(unit).map(Period::Days),
        })
    });
    let (instants, zone) = (a.longs(1), a.zone);
    let midnight = |day: i32| zone.to_utc(i64::from(day).wrapping_mul(DAY));
    let start = |period, instant| match period {
        Period::Days(first) => midnight(first(calendar::day_of(zone.to_local(instant)))),
        Period::Micros(length) => zone
            .adjust(instant, |local| local.checked_sub(local.rem_euclid(length)))
            .unwrap_or(instant),
    };
    if a.texts(0).constant().is_some()
        && let Some(period) = *period.at(0)?
    {
        let Period::Days(first) = period else {
            return a.map(|row| start(period, instants[row]));
        };
        // A batch seldom has many different days, so each one's answer is kept.
        let mut known = [(i32::MIN, 0); 1024];
        return a.map(|row| {
            let day = calendar::day_of(zone.to_local(instants[row]));
            let slot = &mut known[day as usize % 1024];
            if slot.0 != day {
                *slot = (day, midnight(first(day)));
            }
            slot.1
        });
    }
    a.each(|row| Ok(period.at(row)?.map(|period| start(period, instants[row]))))
}

fn step_of(unit: &str) -> Result<Step> {
    let (months, days, micros) = match unit.to_lowercase().as_str() {
        "year" => (12, 0, 0),
        "quarter" => (3, 0, 0),
        "month" => (1, 0, 0),
        "week" => (0, 7, 0),
        "day" | "dayofyear" => (0, 1, 0),
        "hour" => (0, 0, HOUR),
        "minute" => (0, 0, MINUTE),
        "second" => (0, 0, SECOND),
        "millisecond" => (0, 0, 1000),
        "microsecond" => (0, 0, 1),
        _ => {
            let hint = "The units are YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND, \
                        MILLISECOND and MICROSECOND.";
            return Err(illegal(
                "INVALID_PARAMETER_VALUE.DATETIME_UNIT",
                format!("'{unit}' is not a unit of time."),
                hint,
            ));
        }
    };
    Ok(Step {
        months,
        days,
        micros,
    })
}

/// Whole months from one wall-clock time to another.
fn whole_months(start: i64, end: i64) -> i64 {
    let [start, end] = [start, end].map(|local| {
        let date = Civil::of(calendar::day_of(local));
        (date.month_number(), (date.day, local.rem_euclid(DAY)))
    });
    let months = end.0 - start.0;
    months - i64::from(months > 0 && end.1 < start.1) + i64::from(months < 0 && end.1 > start.1)
}

fn difference(a: &Args) -> Result<ArrayRef> {
    let (mut unit, starts, ends) = (a.prepared(0, step_of), a.longs(1), a.longs(2));
    a.each(|row| {
        let (unit, start, end) = (
            unit.at(row)?,
            a.zone.to_local(starts[row]),
            a.zone.to_local(ends[row]),
        );
        Ok(Some(match unit.months {
            0 => end.saturating_sub(start) / (unit.days * DAY + unit.micros),
            months => whole_months(start, end) / months,
        }))
    })
}

fn bind_bucket(c: &mut Call) -> Result<Typed> {
    if !matches!(
        c.data_type(0),
        DataType::YearMonthInterval(..) | DataType::DayTimeInterval(..)
    ) {
        return Err(c.unexpected(0, "a day-time or year-month interval"));
    }
    let data_type = c.data_type(1);
    if c.args.len() == 2 {
        let name = format!("{} '1970-01-01 00:00:00'", data_type.sql());
        c.args.push(Typed::string("1970-01-01").named(name));
        c.name_after(3);
    }
    c.cast(2, &data_type)?;
    c.finish(data_type)
}

fn bucket(a: &Args) -> Result<ArrayRef> {
    let (step, instants, origins, zone) =
        (Step::reader(a, 0), a.longs(1), a.longs(2), a.zone_of(1));
    a.each(|row| {
        let (step, instant, origin) = (step(row), instants[row], origins[row]);
        let estimate = match (step.months, step.days * DAY + step.micros) {
            (1.., _) => {
                whole_months(zone.to_local(origin), zone.to_local(instant)).div_euclid(step.months)
            }
            (_, length @ 1..) => instant.saturating_sub(origin).div_euclid(length),
            _ => {
                return Err(Error::analysis(
                    "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
                    "A bucket has no length.",
                )
                .with_hint("Give a positive interval."));
            }
        };
        // Short months and clock changes can put the estimate off by one.
        let mut starts = [1, 0, -1].into_iter().filter_map(|off| {
            step.times(estimate.saturating_add(off))?
                .after(origin, zone)
        });
        a.or_raise(starts.find(|start| *start <= instant), datetime_overflow)
    })
}

fn bind_make(c: &mut Call, result: DataType) -> Result<Typed> {
    match c.args.len() {
        1 => {
            c.require(0, crate::binding::Param::Date)?;
            return coerce(c.args.remove(0), &result, c.semantics);
        }
        2..6 => return Err(c.wrong_count("a date, or 6 or 7")),
        _ if c.called == "try_make_timestamp" => c.name_after(6),
        _ => (),
    }
    c.require(0, Int)?;
    c.finish(result)
}

fn make(a: &Args) -> Result<ArrayRef> {
    let ([year, month, day, hour, minute], seconds) = (
        std::array::from_fn(|index| a.ints(index)),
        a.values::<i128>(5),
    );
    let mut zone = (a.count() == 7).then(|| a.prepared(6, Zone::parse));
    a.each(|row| {
        let zone = match zone.as_mut().map(|zone| zone.at(row)) {
            Some(Ok(zone)) => *zone,
            Some(Err(error)) => return a.fail(|| error),
            None => a.zone.for_type(a.result),
        };
        let local = || {
            // A whole 60th second is a leap second, and starts the next minute.
            let micros = i64::try_from(seconds[row])
                .ok()
                .filter(|micros| (0..=MINUTE).contains(micros))?;
            calendar::at(
                calendar::date(year[row], month[row], day[row])?,
                calendar::time(hour[row], minute[row], 0)? + micros,
            )
        };
        a.or_fail(local().map(|local| zone.to_utc(local)), || {
            let seconds = seconds[row] as f64 / SECOND as f64;
            out_of_bounds(format!(
                "There is no time {}-{}-{} {}:{}:{seconds}.",
                year[row], month[row], day[row], hour[row], minute[row]
            ))
        })
    })
}
