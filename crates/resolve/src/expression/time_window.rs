//! `window` and `session_window`: keys that are stretches of time.

use arrow::datatypes::DataType as ArrowType;
use datafusion_common::ScalarValue;
use datafusion_expr::{WindowFrameBound, cast};
use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Call, Expr};
use keyfold_types::{DataType, Error, ErrorKind, IntervalUnit, Result};

use super::call::{not_constant, wrong_argument_count, wrong_type};
use super::frame::{rows_up_to, whole_partition};
use super::{Over, Site, without_alias};
use crate::resolver::{Resolver, invalid};
use crate::steps::Step;

/// What a profile calls the key that stands for a window. Advice leaves a gap for such a name.
const START: &str = "window(…).start";

/// A row's windows are spelled out in the plan if they are at most this many.
const MAX_COPIES: i64 = 64;

/// The call, if the expression is one of `session_window`.
pub(crate) fn session_window_in(expr: &Expr) -> Option<&Call> {
    match without_alias(expr) {
        Expr::Call(call) if call.name.eq_ignore_ascii_case("session_window") => Some(call),
        _ => None,
    }
}

impl Resolver<'_> {
    /// Repeats each row for each window that holds its time. Rows without a time are dropped.
    pub(super) fn time_window(&mut self, site: &mut Site, call: &Call) -> Result<Typed> {
        match &site.time_window {
            Some((known, column)) if known == call => return Ok(column.typed()),
            Some(_) => {
                return Err(invalid(
                    "_LEGACY_ERROR_TEMP_1039",
                    "One step has two different time windows.",
                    "Add one of them first, with withColumn.",
                ));
            }
            None if call.name.eq_ignore_ascii_case("session_window") => {
                let (times, data_type) = self.own_session(site, call)?;
                return self.stretch(
                    site,
                    call,
                    times.map(|it| from_micros(it, &data_type)),
                    false,
                );
            }
            None => {}
        }
        let [time, durations @ ..] = &*call.arguments else {
            return Err(wrong_argument_count("window", "two to four arguments", 0));
        };
        let durations: Vec<_> = durations
            .iter()
            .map(|duration| self.duration(duration))
            .try_collect()?;
        let (length, slide, offset) = match *durations {
            [length] => (length, length, 0),
            [length, slide] => (length, slide, 0),
            [length, slide, offset] => (length, slide, offset),
            _ => {
                return Err(wrong_argument_count(
                    "window",
                    "two to four arguments",
                    call.arguments.len(),
                ));
            }
        };
        if slide <= 0 || slide > length || offset.saturating_abs() >= slide {
            return Err(invalid(
                if slide <= 0 || length <= 0 {
                    "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE"
                } else {
                    "DATATYPE_MISMATCH.PARAMETER_CONSTRAINT_VIOLATION"
                },
                "The durations of a time window do not fit together.",
                "The slide is above zero and at most the window's length, and the start is less \
                 than the slide.",
            ));
        }
        let (time, data_type) = self.event_time(site, "window", time)?;
        let since = self.call(
            "pmod",
            [
                self.call("-", [time.clone(), Typed::long(offset)])?,
                Typed::long(slide),
            ],
        )?;
        let latest = self.call("-", [time.clone(), since])?;
        let start = if slide == length {
            self.compute(&mut site.step, from_micros(latest, &data_type).named(START))
        } else if length % slide == 0 && length / slide <= MAX_COPIES {
            // Rows of one latest window share all the others, so they can be folded first.
            let latest = self.compute(&mut site.step, from_micros(latest, &data_type).named(START));
            let earlier = |slides| {
                let back = [to_micros(latest.typed()), Typed::long(slides * slide)];
                Ok(vec![from_micros(self.call("-", back)?, &data_type)])
            };
            let starts: Vec<_> = (0..length / slide).map(earlier).collect::<Result<_>>()?;
            let start = self.new_column(START, data_type.clone(), true);
            site.step = self.expand(site.step, std::slice::from_ref(&start), starts)?;
            start
        } else {
            let earliest = self.call("-", [time, Typed::long(length - 1)])?;
            let starts = self.call("sequence", [latest.clone(), earliest, Typed::long(-slide)])?;
            let starts = self.compute(&mut site.step, starts);
            site.step = self.steps.push(Step::Unnest {
                input: site.step,
                lists: vec![starts.id.clone()],
                outer: false,
            });
            let start = Typed {
                expr: starts.expr(),
                ..latest
            };
            self.compute(&mut site.step, from_micros(start, &data_type).named(START))
        };
        let end = self.call("+", [to_micros(start.typed()), Typed::long(length)])?;
        let ends = [start.typed(), from_micros(end, &data_type)];
        self.stretch(site, call, ends, slide < length)
    }

    /// The session that each row would have alone. Drops the rows whose gap is not above zero.
    fn own_session(&mut self, site: &mut Site, call: &Call) -> Result<([Typed; 2], DataType)> {
        let [time, gap] = &*call.arguments else {
            return Err(wrong_argument_count(
                "session_window",
                "two arguments",
                call.arguments.len(),
            ));
        };
        let (time, data_type) = self.event_time(site, "session_window", time)?;
        let gap = self.value(site, gap)?;
        let gap = match gap.data_type {
            DataType::String => match gap.constant_string()? {
                Some(text) => self.parse_duration(&text)?,
                None => self.cast(gap, &DataType::CalendarInterval)?,
            },
            DataType::CalendarInterval
            | DataType::DayTimeInterval(..)
            | DataType::YearMonthInterval(..) => gap,
            _ => {
                return Err(invalid(
                    "_LEGACY_ERROR_TEMP_1040",
                    format!(
                        "The gap \"{}\" has the type {}, and is no length of time.",
                        gap.name, gap.data_type
                    ),
                    "Write it as '10 minutes', or as an interval.",
                ));
            }
        };
        let until = self.call("+", [from_micros(time.clone(), &data_type), gap])?;
        let until = self.compute(&mut site.step, to_micros(until)).typed();
        let lasts = self.call(">", [until.clone(), time.clone()])?;
        site.step = self.keep(site.step, lasts);
        Ok(([time, until], data_type))
    }

    /// Gives each row its session among the rows with the same `keys`.
    pub fn session_window(
        &mut self,
        site: &mut Site,
        call: &Call,
        keys: Vec<Typed>,
    ) -> Result<Typed> {
        let ([time, until], data_type) = self.own_session(site, call)?;
        let mut step = site.step;
        let mut keys: Vec<_> = keys
            .into_iter()
            .map(|key| self.normalize(key).map(|key| key.expr))
            .try_collect()?;
        let running = Over::running(keys.clone(), vec![time.expr.clone().sort(true, true)]);

        // A row starts a session if all earlier ones have run out before its time.
        let earlier = Over {
            frame: rows_up_to(WindowFrameBound::Preceding(1_u64.into())),
            ..running.clone()
        };
        let open_until = self.fold("max", [until.clone()])?;
        let open_until = self.fold_over(&mut step, open_until, earlier);
        let joins = self.call("<=", [time.clone(), open_until])?;
        let opened = self.call("when", [joins, Typed::null(DataType::Long), time])?;
        let start = self.fold("max", [opened])?;
        let start = self.fold_over(&mut step, start, running);
        keys.push(start.expr.clone());
        let session = Over {
            partition_by: keys,
            order_by: Vec::new(),
            frame: whole_partition(),
        };
        let end = self.fold("max", [until])?;
        let end = self.fold_over(&mut step, end, session);
        site.step = step;
        self.stretch(
            site,
            call,
            [start, end].map(|it| from_micros(it, &data_type)),
            false,
        )
    }

    /// The last instant of a window.
    pub(super) fn window_time(&mut self, site: &mut Site, call: &Call) -> Result<Typed> {
        let [window] = &*call.arguments else {
            return Err(wrong_argument_count(
                "window_time",
                "one argument",
                call.arguments.len(),
            ));
        };
        let window = self.part(site, window)?;
        let name = format!("window_time({})", window.name);
        let (end, data_type) = self.window_end("window_time", window)?;
        Ok(from_micros(end, &data_type).named(name))
    }

    fn window_end(&self, name: &str, window: Typed) -> Result<(Typed, DataType)> {
        match &window.data_type {
            DataType::Struct(fields)
                if fields.names().eq(["start", "end"]) && fields[1].data_type.is_datetime() =>
            {
                let data_type = fields[1].data_type.clone();
                let end = keyfold_functions::struct_field(window, 1, &self.semantics)?;
                Ok((self.call("-", [to_micros(end), Typed::long(1)])?, data_type))
            }
            _ => Err(wrong_type(name, "a time window", &window)),
        }
    }

    /// The time of each row in microseconds, and its type. Drops the rows that have none.
    fn event_time(
        &mut self,
        site: &mut Site,
        name: &str,
        time: &Expr,
    ) -> Result<(Typed, DataType)> {
        let time = self.value(site, time)?;
        let (micros, data_type) = match time.data_type {
            DataType::Struct(_) => self.window_end(name, time)?,
            DataType::TimestampNtz => (to_micros(time), DataType::TimestampNtz),
            DataType::Timestamp | DataType::Date | DataType::String | DataType::Null => (
                to_micros(self.coerce(time, &DataType::Timestamp)?),
                DataType::Timestamp,
            ),
            _ => return Err(wrong_type(name, "a timestamp", &time)),
        };
        let micros = self.compute(&mut site.step, micros).typed();
        let known = self.call("isnotnull", [micros.clone()])?;
        site.step = self.keep(site.step, known);
        Ok((micros, data_type))
    }

    /// Makes the window's column, under the name of the function.
    fn stretch(
        &mut self,
        site: &mut Site,
        call: &Call,
        [start, end]: [Typed; 2],
        nullable: bool,
    ) -> Result<Typed> {
        let field = |name: &str, time| {
            (
                Some(name.into()),
                Typed {
                    nullable: true,
                    ..time
                },
            )
        };
        let window = keyfold_functions::make_struct(
            vec![field("start", start), field("end", end)],
            &self.semantics,
        )?;
        let column = self.compute(
            &mut site.step,
            Typed {
                nullable,
                ..window.named(call.name.to_lowercase())
            },
        );
        site.time_window = Some((call.clone(), column.clone()));
        Ok(column.typed())
    }

    /// A constant length of time in microseconds, such as `'10 minutes'`.
    fn duration(&mut self, duration: &Expr) -> Result<i64> {
        let value = self.constant(duration, "a time window")?;
        if let Some(micros) = value.constant_integer()? {
            return Ok(micros);
        }
        let interval = match value.constant_string()? {
            Some(text) => self.parse_duration(&text)?,
            None => value,
        };
        match interval.constant()? {
            Some(ScalarValue::DurationMicrosecond(Some(micros))) => Ok(micros),
            Some(ScalarValue::IntervalMonthDayNano(Some(span))) if span.months == 0 => {
                Ok(i64::from(span.days)
                    .saturating_mul(IntervalUnit::Day.length())
                    .saturating_add(span.nanoseconds / 1000))
            }
            Some(ScalarValue::IntervalMonthDayNano(_) | ScalarValue::IntervalYearMonth(_)) => {
                Err(Error::new(
                    ErrorKind::IllegalArgument,
                    "_LEGACY_ERROR_TEMP_3231",
                    "A time window cannot be of months or years, which differ in length.",
                )
                .with_hint("Group by date_trunc instead."))
            }
            _ => Err(not_constant("window", &interval)),
        }
    }

    fn parse_duration(&mut self, text: &str) -> Result<Typed> {
        let lowered = text.trim().to_lowercase();
        let units = lowered.strip_prefix("interval").unwrap_or(&lowered);
        match keyfold_syntax::parse_expression(&format!("INTERVAL {units}")) {
            Ok(Expr::Literal(interval)) => self.literal(&interval),
            _ => Err(invalid(
                "CANNOT_PARSE_INTERVAL",
                format!("'{text}' is not a length of time."),
                "Write it as '10 minutes' or '1 day 12 hours'.",
            )),
        }
    }
}

fn to_micros(time: Typed) -> Typed {
    Typed::new(
        cast(time.expr, ArrowType::Int64),
        DataType::Long,
        time.nullable,
        time.name,
    )
}

fn from_micros(micros: Typed, data_type: &DataType) -> Typed {
    Typed::new(
        cast(micros.expr, data_type.to_arrow()),
        data_type.clone(),
        micros.nullable,
        micros.name,
    )
}
