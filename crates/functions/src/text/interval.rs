//! Intervals as text.

use arrow::datatypes::IntervalMonthDayNano;
use keyfold_types::IntervalUnit;

use super::datetime::write_fraction;
use super::{Cursor, trim, write_padded};
use crate::calendar::{HOUR, MINUTE, SECOND};

fn units(first: IntervalUnit, last: IntervalUnit) -> impl Iterator<Item = IntervalUnit> {
    IntervalUnit::ALL
        .into_iter()
        .filter(move |unit| (first..=last).contains(unit))
}

/// What stands before a unit that is not the first.
fn mark(unit: IntervalUnit) -> u8 {
    match unit {
        IntervalUnit::Month => b'-',
        IntervalUnit::Hour => b' ',
        _ => b':',
    }
}

fn qualifier(first: IntervalUnit, last: IntervalUnit) -> String {
    if first == last {
        first.name().to_uppercase()
    } else {
        format!("{} to {}", first.name(), last.name()).to_uppercase()
    }
}

/// Writes months or microseconds like `INTERVAL '1 02:03' DAY TO MINUTE`.
pub fn write_interval(value: i64, first: IntervalUnit, last: IntervalUnit, out: &mut String) {
    out.push_str(if value < 0 {
        "INTERVAL '-"
    } else {
        "INTERVAL '"
    });
    let mut rest = value.unsigned_abs();
    for unit in units(first, last) {
        if unit != first {
            out.push(mark(unit).into());
        }
        let length = unit.length().cast_unsigned();
        write_padded(
            (rest / length) as i64,
            if unit > IntervalUnit::Day { 2 } else { 1 },
            out,
        );
        rest %= length;
    }
    if last == IntervalUnit::Second {
        write_fraction(rest as i64, out);
    }
    out.extend(["' ", &qualifier(first, last)]);
}

/// Reads what [`write_interval`] writes, or only the part in quotes.
pub fn parse_interval(text: &[u8], first: IntervalUnit, last: IntervalUnit) -> Option<i64> {
    let mut text = Cursor(trim(text));
    let mut sign = 1;
    if text.eat_word("interval") {
        text.0 = trim(text.0);
        sign = text.sign();
        let mut parts = text.0.strip_prefix(b"'")?.splitn(2, |byte| *byte == b'\'');
        text.0 = parts.next()?;
        trim(parts.next()?)
            .eq_ignore_ascii_case(qualifier(first, last).as_bytes())
            .then_some(())?;
    }
    sign *= text.sign();
    let (mut total, mut above) = (0, i128::MAX);
    for unit in units(first, last) {
        (unit == first || text.eat(mark(unit))).then_some(())?;
        let part = i128::from(text.number(1, 9)?) * i128::from(unit.length());
        (part < above).then_some(())?;
        total += part;
        above = unit.length().into();
    }
    if last == IntervalUnit::Second && text.eat(b'.') {
        total += i128::from(text.micros(9));
    }
    text.is_done()
        .then_some((total * i128::from(sign)).try_into().ok()?)
}

/// Writes like `1 years 2 days 3.5 seconds`.
pub fn write_calendar_interval(value: IntervalMonthDayNano, out: &mut String) {
    let (months, micros) = (i64::from(value.months), value.nanoseconds / 1000);
    let start = out.len();
    for (amount, unit) in [
        (months / 12, " years "),
        (months % 12, " months "),
        (value.days.into(), " days "),
        (micros / HOUR, " hours "),
        (micros % HOUR / MINUTE, " minutes "),
    ] {
        if amount != 0 {
            write_padded(amount, 1, out);
            out.push_str(unit);
        }
    }
    let rest = micros % MINUTE;
    if rest == 0 && out.len() > start {
        out.pop();
        return;
    }
    if rest < 0 {
        out.push('-');
    }
    write_padded(rest.abs() / SECOND, 1, out);
    write_fraction(rest.abs() % SECOND, out);
    out.push_str(" seconds");
}

/// Reads amounts with units, such as `1 day 30 minutes`.
pub fn parse_calendar_interval(text: &str) -> Option<IntervalMonthDayNano> {
    let text = text.trim().to_ascii_lowercase();
    let mut words = text
        .strip_prefix("interval")
        .unwrap_or(&text)
        .split_whitespace()
        .peekable();
    words.peek()?;
    let mut totals = [0_i128; 3];
    while let Some(amount) = words.next() {
        let unit = words.next()?;
        let (total, length) = match unit.strip_suffix('s').unwrap_or(unit) {
            "year" => (0, 12),
            "month" => (0, 1),
            "week" => (1, 7),
            "day" => (1, 1),
            "hour" => (2, HOUR),
            "minute" => (2, MINUTE),
            "second" => (2, SECOND),
            "millisecond" => (2, 1000),
            "microsecond" => (2, 1),
            _ => return None,
        };
        totals[total] += match length {
            SECOND => super::parse_decimal(amount.as_bytes(), 20, 6)?,
            _ => i128::from(super::parse_integer(amount.as_bytes())?) * i128::from(length),
        };
    }
    let [months, days, micros] = totals;
    Some(IntervalMonthDayNano::new(
        months.try_into().ok()?,
        days.try_into().ok()?,
        (micros * 1000).try_into().ok()?,
    ))
}
