//! Dates and timestamps to and from text and epoch numbers.

use arrow::array::{ArrayRef, StringViewBuilder, UInt32Array};
use keyfold_types::{DataType, Error, ErrorKind, Result};

use crate::binding::Call;
use crate::binding::Omitted::Word;
use crate::binding::Param::{Any, Integral, Long, Numeric, Text, Timestamp};
use crate::calendar::{SECOND, day_of};
use crate::decimal::{Decimal, Rounding};
use crate::failure::{datetime_overflow, tolerate_with};
use crate::kernel::Args;
use crate::registry::{Function, function, internal};
use crate::text::Pattern;
use crate::{CastMode, Typed, cast};

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

const TO_DATE: Function = function(
    "to_date",
    "Text as a date, read by a pattern or as a cast reads it.",
)
.takes(&[Any, Text])
.optional(1)
.binds(|c| bind_parse(c, DataType::Date));
const TO_TIMESTAMP: Function = function(
    "to_timestamp to_timestamp_ltz",
    "Text as a timestamp, read by a pattern or as a cast reads it.",
)
.takes(&[Any, Text])
.optional(1)
.binds(|c| bind_parse(c, DataType::Timestamp));

pub(crate) const FUNCTIONS: &[Function] = &[
    TO_DATE,
    TO_TIMESTAMP,
    TO_DATE.tried(
        "try_to_date",
        "As `to_date`, but null for text that does not match.",
    ),
    TO_TIMESTAMP.tried(
        "try_to_timestamp",
        "As `to_timestamp`, but null for text that does not match.",
    ),
    function("to_timestamp_ntz", "As `to_timestamp`, but without a zone.")
        .takes(&[Any, Text])
        .optional(1)
        .binds(|c| bind_parse(c, DataType::TimestampNtz)),
    internal("parse_timestamp")
        .takes(&[Text, Text])
        .returns(Timestamp)
        .fallible()
        .runs(parse),
    internal("parse_timestamp_ntz")
        .takes(&[Text, Text])
        .fallible()
        .binds(|c| c.finish(DataType::TimestampNtz))
        .runs(parse),
    function("date_format", "A date or timestamp as text, by a pattern.")
        .takes(&[Timestamp, Text])
        .rejects(&[1])
        .returns(Text)
        .runs(|a| format(a, 1)),
    function("from_unixtime", "Seconds since 1970 as text, by a pattern.")
        .takes(&[Long, Text])
        .rejects(&[1])
        .defaults(&[Word(DEFAULT_PATTERN)])
        .returns(Text)
        .nullable()
        .runs(|a| format(a, SECOND)),
    function(
        "unix_timestamp to_unix_timestamp",
        "Seconds since 1970 of a date, a timestamp, or text read by a pattern.",
    )
    .takes(&[Any, Text])
    .optional(2)
    .binds(bind_unix_timestamp)
    .runs(|a| a.map_first(|micros: i64| micros / SECOND)),
    function("unix_seconds", "Whole seconds since 1970.")
        .takes(&[Timestamp])
        .returns(Long)
        .runs(|a| a.map_first(|micros: i64| micros.div_euclid(SECOND))),
    function("unix_millis", "Whole milliseconds since 1970.")
        .takes(&[Timestamp])
        .returns(Long)
        .runs(|a| a.map_first(|micros: i64| micros.div_euclid(1000))),
    function("unix_micros", "Microseconds since 1970.")
        .takes(&[Timestamp])
        .returns(Long)
        .runs(|a| a.map_first(|micros: i64| micros)),
    function(
        "timestamp_seconds",
        "The timestamp some seconds after 1970.",
    )
    .takes(&[Numeric])
    .rejects(&[0])
    .binds(|c| {
        if c.data_type(0).is_floating() {
            c.cast(0, &DataType::Double)?;
            c.nullable = Some(true);
        }
        c.finish(DataType::Timestamp)
    })
    .runs(from_seconds),
    function(
        "timestamp_millis",
        "The timestamp some milliseconds after 1970.",
    )
    .takes(&[Integral])
    .rejects(&[0])
    .returns(Timestamp)
    .runs(|a| from_count(a, 1000)),
    function(
        "timestamp_micros",
        "The timestamp some microseconds after 1970.",
    )
    .takes(&[Integral])
    .returns(Timestamp)
    .runs(|a| from_count(a, 1)),
];

/// The pattern only matters for text: a date or a timestamp is just cast.
fn bind_parse(c: &mut Call, target: DataType) -> Result<Typed> {
    let source = c.data_type(0);
    if !source.is_datetime()
        && (c.args.len() == 2 || target != DataType::Timestamp || !source.is_numeric())
    {
        c.require(0, Text)?;
    }
    let value = match (c.args.len(), c.data_type(0), &target) {
        (2, DataType::String, DataType::TimestampNtz) => c.forward("parse_timestamp_ntz")?,
        (2, DataType::String, _) => c.forward("parse_timestamp")?,
        _ => c.args.remove(0),
    };
    cast(value, &target, c.mode, c.semantics)
}

fn readable(pattern: &str, is_legacy: bool) -> Result<Pattern> {
    let pattern = Pattern::compile_as(pattern, is_legacy)?;
    pattern.check_readable()?;
    Ok(pattern)
}

fn parse(a: &Args) -> Result<ArrayRef> {
    let texts = a.texts(0);
    // Spark 2 had no timestamps without a zone.
    let mut pattern = match a.semantics().legacy_patterns && *a.result == DataType::Timestamp {
        true => a.prepared(1, |pattern| readable(pattern, true)),
        false => a.prepared(1, |pattern| readable(pattern, false)),
    };
    a.each(|row| {
        let (pattern, text) = (pattern.at(row)?, texts.at(row));
        let parsed = match a.result {
            DataType::Timestamp => pattern.parse_timestamp(text.as_bytes(), a.zone),
            _ => pattern.parse_timestamp_ntz(text.as_bytes()),
        };
        a.or_fail(parsed, || {
            let message = format!(
                "The text '{text}' is not a time in the pattern '{}'.",
                &a.texts(1)[row]
            );
            Error::new(ErrorKind::DateTime, "CANNOT_PARSE_TIMESTAMP", message)
                .with_hint(tolerate_with("try_to_timestamp"))
        })
    })
}

fn bind_unix_timestamp(c: &mut Call) -> Result<Typed> {
    if c.args.is_empty() {
        c.args.push(c.invoke("current_timestamp", vec![])?);
    }
    if c.args.len() == 1 {
        c.args.push(Typed::string(DEFAULT_PATTERN));
    }
    c.name_after(2);
    let source = c.data_type(0);
    if !source.is_datetime() && !matches!(source, DataType::String | DataType::Null) {
        return Err(c.unexpected(0, "text, a date or a timestamp"));
    }
    c.nullable = Some(c.mode != CastMode::Ansi || c.any_nullable());
    let keeps_clock = c.data_type(0) == DataType::TimestampNtz;
    c.args = vec![c.forward(if keeps_clock {
        "to_timestamp_ntz"
    } else {
        "to_timestamp"
    })?];
    c.finish(DataType::Long)
}

fn from_count(a: &Args, unit: i64) -> Result<ArrayRef> {
    let counts = a.longs(0);
    a.each(|row| a.or_raise(counts[row].checked_mul(unit), datetime_overflow))
}

fn from_seconds(a: &Args) -> Result<ArrayRef> {
    match a.types[0] {
        DataType::Double => {
            let seconds = a.doubles(0);
            a.each(|row| {
                Ok(seconds[row]
                    .is_finite()
                    .then(|| (seconds[row] * SECOND as f64) as i64))
            })
        }
        DataType::Decimal(_, scale) => {
            let seconds = a.values::<i128>(0);
            a.each(|row| {
                let micros =
                    Decimal::new(seconds[row], scale.into()).at_scale(6, Rounding::TowardZero);
                a.or_raise(
                    micros.and_then(|micros| i64::try_from(micros).ok()),
                    datetime_overflow,
                )
            })
        }
        _ => from_count(a, SECOND),
    }
}

fn format(a: &Args, unit: i64) -> Result<ArrayRef> {
    let times = a.longs(0);
    let mut pattern = match a.semantics().legacy_patterns {
        true => a.prepared(1, |pattern| Pattern::compile_as(pattern, true)),
        false => a.prepared(1, Pattern::compile),
    };
    let instant = |row| times[row].saturating_mul(unit);
    if a.texts(1).constant().is_some() && pattern.at(0)?.has_only_dates() {
        return format_days(a, pattern.at(0)?, |row| {
            day_of(a.zone.to_local(instant(row)))
        });
    }
    a.try_each_text(&mut |row, out| {
        pattern.at(row)?.write_timestamp(instant(row), a.zone, out);
        Ok(Some(()))
    })
}

/// A batch seldom has many different days, so each is written once.
fn format_days(a: &Args, pattern: &Pattern, day: impl Fn(usize) -> i32) -> Result<ArrayRef> {
    /// Days within five years of each other get different slots.
    const SLOTS: usize = 2048;
    let mut slots = vec![None; SLOTS];
    let (mut texts, mut text, mut count) = (StringViewBuilder::new(), String::new(), 0);
    let mut place_of = |day: i32| match &mut slots[day as usize % SLOTS] {
        Some((known, place)) if *known == day => *place,
        slot => {
            text.clear();
            pattern.write_date(day, &mut text);
            texts.append_value(&text);
            count += 1;
            slot.insert((day, count - 1)).1
        }
    };
    let places = UInt32Array::new(
        (0..a.rows).map(|row| place_of(day(row))).collect(),
        a.nulls.clone(),
    );
    Ok(arrow::compute::take(&texts.finish(), &places, None)?)
}
