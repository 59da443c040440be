//! Which function an arithmetic operator means for dates, timestamps and intervals.

use keyfold_types::{DataType, IntervalUnit, Result};

use super::intervals::is_interval;
use crate::binding::Call;
use crate::library::numbers::arithmetic::Op;
use crate::{CastMode, Typed};

/// Binds an arithmetic operator if an operand is an interval, a date or a timestamp.
pub(crate) fn bind_operator(c: &mut Call, op: Op) -> Result<Option<Typed>> {
    use DataType::*;
    let commutes = matches!(op, Op::Add | Op::Multiply);
    let rank = |t: &DataType| match t {
        _ if t.is_datetime() => 3,
        String if op == Op::Add => 2,
        _ => u8::from(is_interval(t)),
    };
    if !c
        .args
        .iter()
        .any(|arg| arg.data_type.is_datetime() || is_interval(&arg.data_type))
    {
        return Ok(None);
    }
    if commutes && rank(&c.args[1].data_type) > rank(&c.args[0].data_type) {
        c.args.swap(0, 1);
    }
    let (left, right) = (c.data_type(0), c.data_type(1));
    let adds = matches!(op, Op::Add | Op::Subtract);
    let is_operator = c.mode != CastMode::Try;
    let rename = |c: &mut Call, name| {
        if is_operator {
            c.name = name
        }
    };
    let (left_name, right_name) = (c.args[0].name.clone(), c.args[1].name.clone());
    Ok(Some(match (&left, &right) {
        (Date, Byte | Short | Integer | Null) | (Date, String)
            if op == Op::Add || (adds && right.is_integral()) =>
        {
            let function = if op == Op::Add {
                "date_add"
            } else {
                "date_sub"
            };
            rename(c, format!("{function}({left_name}, {right_name})"));
            c.forward(function)?
        }
        _ if adds
            && (left.is_datetime() || left == String)
            && (is_interval(&right) || (op == Op::Add && right == Null)) =>
        {
            let days = format!("extractansiintervaldays({right_name})");
            let by_days =
                left == Date && right == DayTimeInterval(IntervalUnit::Day, IntervalUnit::Day);
            rename(
                c,
                match (op, by_days) {
                    (Op::Add, true) => format!("date_add({left_name}, {days})"),
                    (_, true) => format!("date_add({left_name}, (- {days}))"),
                    (Op::Add, false) => format!("{left_name} + {right_name}"),
                    (_, false) => format!("{left_name} - {right_name}"),
                },
            );
            move_by_interval(c, op)?
        }
        _ if op == Op::Subtract && (left.is_datetime() || right.is_datetime()) => {
            let common = match (&left, &right) {
                (String, other) | (other, String) => Some(other.clone()),
                _ => crate::wider_type(&left, &right, c.semantics),
            };
            let Some(common) = common else {
                return Ok(None);
            };
            (0..2).try_for_each(|index| c.cast(index, &common))?;
            c.forward(if common == Date {
                "subtract_dates"
            } else {
                "subtract_timestamps"
            })?
        }
        _ if adds
            && !left.is_datetime()
            && crate::wider_type(&left, &right, c.semantics).is_some_and(|t| is_interval(&t)) =>
        {
            c.unify_all()?;
            negate_if(c, op)?;
            c.forward("add_intervals")?
        }
        (YearMonthInterval(..), YearMonthInterval(..))
        | (DayTimeInterval(..), DayTimeInterval(..))
            if op == Op::Quotient =>
        {
            c.args = vec![
                c.invoke_on("interval_amount", &[0])?,
                c.invoke_on("interval_amount", &[1])?,
            ];
            c.forward("div")?
        }
        _ if is_interval(&left) && op == Op::Multiply => c.forward("multiply_interval")?,
        _ if is_interval(&left) && op == Op::Divide => c.forward("divide_interval")?,
        _ => return Ok(None),
    }))
}

fn negate_if(c: &mut Call, op: Op) -> Result<()> {
    if op == Op::Subtract {
        c.args[1] = c.invoke_on("negative", &[1])?;
    }
    Ok(())
}

fn move_by_interval(c: &mut Call, op: Op) -> Result<Typed> {
    let start = c.data_type(0);
    if c.data_type(1) == DataType::Null {
        return Ok(Typed::null(start));
    }
    let has_time =
        matches!(c.data_type(1), DataType::DayTimeInterval(_, last) if last > IntervalUnit::Day);
    if start == DataType::String || (start == DataType::Date && has_time) {
        c.cast(0, &DataType::Timestamp)?;
    }
    negate_if(c, op)?;
    let moved = c.forward("add_interval")?;
    if start == DataType::String {
        crate::coerce(moved, &start, c.semantics)
    } else {
        Ok(moved)
    }
}
