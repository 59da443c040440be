//! Where the patterns of Spark 2, which are those of Java's `SimpleDateFormat`, differ.
//!
//! Numbers may have any width, text after the last field is ignored, and weeks have letters. As in
//! the United States, a week starts on Sunday, and the first of a year is the one with 1 January.

use chrono::Datelike;
use keyfold_types::{Error, Result};

use super::read::{Fields, read_name, read_zone};
use super::write::Moment;
use super::{Part, Pattern, invalid};
use crate::calendar::{self, Civil, MONTHS, SECOND, WEEKDAYS};
use crate::text::{Cursor, write_padded};

pub(super) fn check_field(letter: char, count: usize, pattern: &str) -> Result<()> {
    match letter {
        'X' if count > 3 => Err(invalid(pattern, "'X' cannot stand more than 3 times")),
        _ if "GyYMLwWDdFEuaHkKhmsSzZX".contains(letter) => Ok(()),
        _ => Err(invalid(
            pattern,
            &format!("'{letter}' is not a pattern letter"),
        )),
    }
}

pub(super) fn check_readable(parts: &[Part]) -> Result<()> {
    let is_weekly = |part: &Part| matches!(part, Part::Field(b'Y' | b'w' | b'W' | b'F' | b'u', _));
    match parts.iter().any(is_weekly) {
        true => Err(
            Error::unsupported("the pattern letters Y, w, W, F and u here").with_hint(
                "Write y for the year. They work only in date_format and from_unixtime.",
            ),
        ),
        false => Ok(()),
    }
}

pub(super) fn write_field(moment: &Moment, letter: u8, count: usize, out: &mut String) {
    let Moment { days, date, .. } = *moment;
    let saturday = days.saturating_add(6 - (calendar::weekday(days) + 1) % 7);
    let number = match letter {
        b'Y' if count == 2 => Civil::of(saturday).year % 100,
        b'Y' => Civil::of(saturday).year,
        b'w' => (calendar::day_of_year(saturday) + 6) / 7,
        b'W' => (date.day + (saturday - days) + 6) / 7,
        b'F' => (date.day + 6) / 7,
        b'u' => calendar::weekday(days) + 1,
        b'S' => (moment.time % SECOND / 1000) as i32,
        b'G' | b'Z' => return moment.write_field(letter, 1, out),
        b'M' | b'L' => return moment.write_field(letter, count.min(4), out),
        _ => return moment.write_field(letter, count, out),
    };
    write_padded(number.into(), count, out);
}

pub(super) fn read(pattern: &Pattern, text: &mut Cursor, fields: &mut Fields) -> Option<()> {
    let parts = &pattern.parts;
    // A number that another follows at once takes only as many digits as it has letters.
    let is_number = |part: &Part| match *part {
        Part::Field(b'M' | b'L', count) => count < 3,
        Part::Field(letter, _) => b"yDdHkKhmsS".contains(&letter),
        _ => false,
    };
    for (index, part) in parts.iter().enumerate() {
        let &Part::Field(letter, count) = part else {
            if let Part::Text(literal) = part {
                text.0 = text.0.strip_prefix(literal.as_bytes())?;
            }
            continue;
        };
        while text.eat(b' ') || text.eat(b'\t') {}
        if is_number(part) {
            let most = match parts.get(index + 1).is_some_and(is_number) {
                true => count,
                false => usize::MAX,
            };
            let digits = text.digits_ahead().min(most);
            let number = text.number(digits.max(1), digits)?;
            match letter {
                b'y' if count <= 2 && digits == 2 => fields.year = Some(nearest_year(number)),
                b'y' => fields.year = Some((number > 0).then_some(number)?),
                b'S' if pattern.is_lenient => {
                    let unit = 10_i64.checked_pow(count.try_into().ok()?)?;
                    fields.micros = i64::from(number) * SECOND / unit;
                }
                b'h' if pattern.is_lenient && number != 12 => fields.hour_of_half_day = number,
                b'S' => fields.micros = (number < 1000).then_some(i64::from(number) * 1000)?,
                _ => fields.set(letter, number)?,
            }
            continue;
        }
        let mut name =
            |names| read_name(names, true, text).or_else(|| read_name(names, false, text));
        match letter {
            b'M' | b'L' => fields.month = Some(name(&MONTHS)?),
            b'E' => fields.weekday = Some(name(&WEEKDAYS)? - 1),
            b'z' | b'Z' if matches!(text.0, [b'+' | b'-', ..]) => {
                fields.zone = Some(read_zone(b'Z', 1, text)?)
            }
            b'z' | b'Z' => fields.zone = Some(read_zone(b'z', 1, text)?),
            b'X' => fields.zone = Some(read_zone(letter, count, text)?),
            _ => fields.read(letter, 1, &[], text)?,
        }
    }
    Some(())
}

/// The year with these last digits from 80 years ago on.
fn nearest_year(digits: i32) -> i32 {
    let earliest = chrono::Utc::now().year() - 80;
    earliest + (digits - earliest).rem_euclid(100)
}
