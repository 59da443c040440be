//! Window frames, with the names that Spark shows for them.
//!
//! Offsets in rows are unsigned. Offsets in a range have the type of the sort key, or are
//! month-day-nanosecond intervals where that is a date or a timestamp.

use std::cmp::Ordering;

use datafusion_common::ScalarValue;
use datafusion_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use keyfold_functions::Typed;
use keyfold_functions::text::Zone;
use keyfold_syntax::{Bound, Expr, Frame, FrameUnit, Window};
use keyfold_types::{DataType, Error, IntervalUnit, Result};

use crate::resolver::{Resolver, invalid};

pub(super) const RUNNING_ROWS: &str = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW";
pub(super) const RUNNING_RANGE: &str = "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW";

const DAYS: DataType = DataType::DayTimeInterval(IntervalUnit::Day, IntervalUnit::Day);

/// Rows from the first of the partition to `last`.
pub(super) fn rows_up_to(last: WindowFrameBound) -> WindowFrame {
    WindowFrame::new_bounds(
        WindowFrameUnits::Rows,
        WindowFrameBound::Preceding(ScalarValue::UInt64(None)),
        last,
    )
}

pub(super) fn running_rows() -> WindowFrame {
    rows_up_to(WindowFrameBound::CurrentRow)
}

pub(super) fn whole_partition() -> WindowFrame {
    rows_up_to(WindowFrameBound::Following(ScalarValue::UInt64(None)))
}

impl Resolver<'_> {
    pub(super) fn frame(
        &mut self,
        frame: Option<&Frame>,
        order: &[Typed],
    ) -> Result<(WindowFrame, String)> {
        let default = match order {
            [] => Frame {
                unit: FrameUnit::Rows,
                lower: Bound::Unbounded,
                upper: Bound::Unbounded,
            },
            _ => Frame {
                unit: FrameUnit::Range,
                lower: Bound::Unbounded,
                upper: Bound::CurrentRow,
            },
        };
        let Frame { unit, lower, upper } = frame.unwrap_or(&default);
        let is_whole = (lower, upper) == (&Bound::Unbounded, &Bound::Unbounded);
        if *unit == FrameUnit::Range && order.is_empty() && !is_whole {
            return Err(invalid(
                "DATATYPE_MISMATCH.RANGE_FRAME_WITHOUT_ORDER",
                "A range frame needs a window that is ordered.",
                "Add orderBy(...) to the window.",
            ));
        }
        let (start, start_name) = self.bound(*unit, lower, order, true)?;
        let (end, end_name) = self.bound(*unit, upper, order, false)?;
        let (units, unit_name) = match unit {
            FrameUnit::Rows => (WindowFrameUnits::Rows, "ROWS"),
            FrameUnit::Range => (WindowFrameUnits::Range, "RANGE"),
        };
        let name = format!("{unit_name} BETWEEN {start_name} AND {end_name}");
        if is_backwards(&start, &end) {
            return Err(invalid(
                "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WRONG_COMPARISON",
                format!("The frame {name} ends before it starts."),
                "Swap its bounds.",
            ));
        }
        Ok((
            if is_whole {
                whole_partition()
            } else {
                WindowFrame::new_bounds(units, start, end)
            },
            name,
        ))
    }

    /// Where each row's frame starts and ends, if that takes the calendar: months differ in length,
    /// and so do the days of a zone that changes its clocks. They become the second and third sort
    /// key, which changes no order, and the planner takes them from there.
    pub(super) fn calendar_bounds(
        &mut self,
        window: &Window,
        order: &[Typed],
    ) -> Result<Vec<Typed>> {
        let (Some(frame), [key], [sort]) = (&window.frame, order, &window.order_by[..]) else {
            return Ok(Vec::new());
        };
        if frame.unit == FrameUnit::Rows || !key.data_type.is_datetime() {
            return Ok(Vec::new());
        }
        let days_vary = key.data_type == DataType::Timestamp
            && !Zone::parse(&self.semantics.time_zone)?.is_fixed();
        let (mut bounds, mut needs_calendar) = (vec![key.clone(); 2], false);
        for (bound, moved) in [&frame.lower, &frame.upper].into_iter().zip(&mut bounds) {
            let Bound::Offset(offset) = bound else {
                continue;
            };
            let offset = self.constant(offset, "a window frame")?;
            if let ScalarValue::IntervalMonthDayNano(Some(length)) =
                self.range_offset(offset.clone(), key)?
            {
                needs_calendar |= length.months != 0 || (days_vary && length.days != 0);
            }
            let value = self.call(
                if sort.descending { "-" } else { "+" },
                [key.clone(), offset],
            )?;
            *moved = self.cast(value, &key.data_type)?;
        }
        Ok(if needs_calendar { bounds } else { Vec::new() })
    }

    fn bound(
        &mut self,
        unit: FrameUnit,
        bound: &Bound,
        order: &[Typed],
        is_lower: bool,
    ) -> Result<(WindowFrameBound, String)> {
        let endless = ScalarValue::UInt64(None);
        let expr = match bound {
            Bound::Unbounded if is_lower => {
                return Ok((
                    WindowFrameBound::Preceding(endless),
                    "UNBOUNDED PRECEDING".into(),
                ));
            }
            Bound::Unbounded => {
                return Ok((
                    WindowFrameBound::Following(endless),
                    "UNBOUNDED FOLLOWING".into(),
                ));
            }
            Bound::CurrentRow => return Ok((WindowFrameBound::CurrentRow, "CURRENT ROW".into())),
            Bound::Offset(expr) => expr,
        };
        let offset = self.constant(expr, "a window frame")?;
        // Spark knows a preceding bound by its minus sign, which a cast hides.
        let is_cast = unit == FrameUnit::Range
            && order
                .iter()
                .any(|key| key.data_type.is_numeric() && key.data_type != offset.data_type);
        let name = match expr {
            Expr::Call(call)
                if !is_cast
                    && matches!(call.name.as_str(), "-" | "negative")
                    && call.arguments.len() == 1 =>
            {
                format!(
                    "{} PRECEDING",
                    self.constant(&call.arguments[0], "a window frame")?.name
                )
            }
            _ => format!("{} FOLLOWING", offset.name),
        };
        let signed = match (unit, order) {
            (FrameUnit::Rows, _) if offset.data_type.is_integral() => {
                evaluate(&self.coerce(offset, &DataType::Long)?)?
            }
            (FrameUnit::Rows, _) => {
                return Err(invalid(
                    "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_UNACCEPTED_TYPE",
                    format!("{} is not a number of rows.", offset.name),
                    "Use a whole number, or a range frame.",
                ));
            }
            (FrameUnit::Range, [key]) => self.range_offset(offset, key)?,
            (FrameUnit::Range, _) => {
                return Err(invalid(
                    "DATATYPE_MISMATCH.RANGE_FRAME_MULTI_ORDER",
                    "A range frame with an offset needs exactly one sort key.",
                    "Order by one column, or use rowsBetween.",
                ));
            }
        };
        let precedes = signed < ScalarValue::new_zero(&signed.data_type())?;
        let distance = match signed {
            ScalarValue::Int64(Some(rows)) if unit == FrameUnit::Rows => rows.unsigned_abs().into(),
            ScalarValue::DurationMicrosecond(Some(micros)) => {
                ScalarValue::DurationMicrosecond(Some(micros.saturating_abs()))
            }
            signed if precedes => signed.arithmetic_negate().map_err(|_| {
                Error::unsupported(format_args!("a range frame as wide as {name}"))
                    .with_hint("Use UNBOUNDED PRECEDING, or order by a wider type.")
            })?,
            signed => signed,
        };
        Ok((
            if precedes {
                WindowFrameBound::Preceding(distance)
            } else {
                WindowFrameBound::Following(distance)
            },
            name,
        ))
    }

    fn range_offset(&self, offset: Typed, key: &Typed) -> Result<ScalarValue> {
        let is_interval = |data_type: &DataType| {
            matches!(
                data_type,
                DataType::DayTimeInterval(..) | DataType::YearMonthInterval(..)
            )
        };
        let same_kind = key.data_type.to_arrow() == offset.data_type.to_arrow();
        if (key.data_type.is_numeric() && offset.data_type.is_numeric())
            || (is_interval(&key.data_type) && same_kind)
        {
            return evaluate(&self.cast(offset, &key.data_type)?);
        }
        let too_far =
            || Error::unsupported(format_args!("a range frame as wide as {}", offset.name));
        let day = IntervalUnit::Day.length();
        match evaluate(&offset)? {
            // `rangeBetween` gives longs, which Spark takes for no number of days.
            _ if key.data_type == DataType::Date && offset.data_type == DataType::Integer => {
                let days = offset
                    .constant_integer()?
                    .and_then(|days| days.try_into().ok());
                Ok(ScalarValue::new_interval_mdn(
                    0,
                    days.ok_or_else(too_far)?,
                    0,
                ))
            }
            ScalarValue::IntervalYearMonth(Some(months)) if key.data_type.is_datetime() => {
                Ok(ScalarValue::new_interval_mdn(months, 0, 0))
            }
            ScalarValue::DurationMicrosecond(Some(micros))
                if key.data_type.is_datetime()
                    && (key.data_type != DataType::Date || offset.data_type == DAYS) =>
            {
                let days = i32::try_from(micros / day).map_err(|_| too_far())?;
                Ok(ScalarValue::new_interval_mdn(0, days, micros % day * 1000))
            }
            interval @ ScalarValue::IntervalMonthDayNano(_) if key.data_type.is_datetime() => {
                Ok(interval)
            }
            _ => Err(invalid(
                "DATATYPE_MISMATCH.RANGE_FRAME_INVALID_TYPE",
                format!(
                    "A range over \"{}\" of type {} cannot have an offset of type {}.",
                    key.name, key.data_type, offset.data_type
                ),
                "Order by a number, such as unix_timestamp(...), or give the offset as an \
                 interval.",
            )),
        }
    }
}

fn evaluate(offset: &Typed) -> Result<ScalarValue> {
    offset
        .constant()?
        .filter(|value| !value.is_null())
        .ok_or_else(|| {
            invalid(
                "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WITHOUT_FOLDABLE",
                format!("The frame's bound {} is not a constant.", offset.name),
                "Pass a literal value.",
            )
        })
}

fn is_backwards(start: &WindowFrameBound, end: &WindowFrameBound) -> bool {
    use WindowFrameBound::{Following, Preceding};
    match (start, end) {
        _ if start.is_unbounded() || end.is_unbounded() => false,
        (Preceding(start), Preceding(end)) => start.partial_cmp(end) == Some(Ordering::Less),
        (Following(start), Following(end)) => start.partial_cmp(end) == Some(Ordering::Greater),
        (Following(_), Preceding(_)) => true,
        _ => false,
    }
}
