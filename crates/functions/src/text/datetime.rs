//! Dates and timestamps in the forms that casts read and write.

use super::{Cursor, Zone, trim, write_padded};
use crate::calendar::{self, Civil, DAY, HOUR, MINUTE, SECOND};

/// Reads `yyyy`, `yyyy-m` or `yyyy-m-d`. Whatever follows a full date and a space or `T` is
/// ignored.
pub fn parse_date(text: &[u8]) -> Option<i32> {
    let mut text = Cursor(trim(text));
    let (days, full) = read_date(&mut text, 7)?;
    (text.is_done() || (full && matches!(text.0, [b' ' | b'T', ..]))).then_some(days)
}

/// Reads a date, then optionally a time and a zone. `zone` applies if the text names none.
pub fn parse_timestamp(text: &[u8], zone: Zone) -> Option<i64> {
    let text = trim(text);
    let (local, named) = read_timestamp(text).or_else(|| {
        // A time alone is on today's date.
        let time = text
            .strip_prefix(b"T")
            .or(text.contains(&b':').then_some(text))?;
        let (time, named) = read_time(Cursor(time))?;
        let now = named
            .unwrap_or(zone)
            .to_local(chrono::Utc::now().timestamp_micros());
        Some((calendar::at(calendar::day_of(now), time)?, named))
    })?;
    Some(named.unwrap_or(zone).to_utc(local))
}

/// As [`parse_timestamp`], but a zone in the text is ignored.
pub fn parse_timestamp_ntz(text: &[u8]) -> Option<i64> {
    read_timestamp(trim(text)).map(|(local, _)| local)
}

/// Also tells whether the date had all three parts.
#[inline]
fn read_date(text: &mut Cursor, year_digits: usize) -> Option<(i32, bool)> {
    let year = text.sign() * text.number(4, year_digits)?;
    let month = if text.eat(b'-') {
        text.number(1, 2)?
    } else {
        1
    };
    let full = text.eat(b'-');
    let day = if full { text.number(1, 2)? } else { 1 };
    Some((calendar::date(year, month, day)?, full))
}

fn read_timestamp(text: &[u8]) -> Option<(i64, Option<Zone>)> {
    let mut text = Cursor(text);
    let (days, full) = read_date(&mut text, 6)?;
    let (time, zone) = match text.0 {
        [] => (0, None),
        [b' ' | b'T', time @ ..] if full => read_time(Cursor(time))?,
        _ => return None,
    };
    Some((calendar::at(days, time)?, zone))
}

fn read_time(mut text: Cursor) -> Option<(i64, Option<Zone>)> {
    let hour = text.number(1, 2)?;
    let minute = if text.eat(b':') {
        text.number(1, 2)?
    } else {
        0
    };
    if !text.eat(b':') {
        return text
            .is_done()
            .then_some((calendar::time(hour, minute, 0)?, None));
    }
    let time = calendar::time(hour, minute, text.number(1, 2)?)?;
    let fraction = if text.eat(b'.') {
        text.micros(usize::MAX)
    } else {
        0
    };
    let zone = if text.is_done() {
        None
    } else {
        Some(Zone::read(trim(text.0))?)
    };
    Some((time + fraction, zone))
}

pub fn write_date(days: i32, out: &mut String) {
    let Civil { year, month, day } = Civil::of(days);
    if year > 9999 {
        out.push('+');
    }
    write_padded(year.into(), 4, out);
    for part in [month, day] {
        out.push('-');
        write_padded(part.into(), 2, out);
    }
}

/// As a clock in `zone` shows it, with no zeros at the end of the fraction.
pub fn write_timestamp(micros: i64, zone: Zone, out: &mut String) {
    let local = zone.to_local(micros);
    write_date(calendar::day_of(local), out);
    let time = local.rem_euclid(DAY);
    for (mark, part) in [
        (' ', time / HOUR),
        (':', time / MINUTE % 60),
        (':', time / SECOND % 60),
    ] {
        out.push(mark);
        write_padded(part, 2, out);
    }
    write_fraction(time % SECOND, out);
}

pub(super) fn write_fraction(micros: i64, out: &mut String) {
    if micros != 0 {
        out.push('.');
        write_padded(micros, 6, out);
        out.truncate(out.trim_end_matches('0').len());
    }
}
