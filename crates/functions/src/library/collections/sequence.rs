//! Arrays of evenly spaced integers, dates or timestamps.

use arrow::array::ArrayRef;
use keyfold_types::{DataType, Error, Result};

use crate::Typed;
use crate::binding::Call;
use crate::binding::Param::Any;
use crate::calendar::{self, DAY};
use crate::failure::{datetime_overflow, illegal};
use crate::kernel::{Args, make_lists, narrowed};
use crate::library::times::intervals::{Step, is_interval};
use crate::registry::{Function, function};
use crate::room::Room;

pub(crate) const FUNCTIONS: &[Function] = &[function(
    "sequence",
    "The values from a start to a stop, both included, by a step of one or one day unless given.",
)
.takes(&[Any, Any, Any])
.rejects(&[0, 1, 2])
.optional(1)
.binds(bind)
.runs(run)];

fn bind(c: &mut Call) -> Result<Typed> {
    let has_interval = c.args.len() == 3 && is_interval(&c.data_type(2));
    let element = c.unify(0..if has_interval { 2 } else { c.args.len() });
    match element {
        Ok(element) if element.is_datetime() || (element.is_integral() && !has_interval) => {
            c.finish(DataType::array(element, false))
        }
        _ => Err(c.mismatch(
            "DATATYPE_MISMATCH.SEQUENCE_WRONG_INPUT_TYPES",
            "it takes integers, or dates or timestamps with an interval",
        )),
    }
}

/// The number of values, by a step of a fixed length.
fn length(room: &mut Room, start: i64, stop: i64, step: i128) -> Result<usize> {
    match i128::from(stop) - i128::from(start) {
        0 => Ok(1),
        distance if distance.signum() == step.signum() => room.take::<i64>(distance / step + 1),
        _ => Err(wrong_way()),
    }
}

fn wrong_way() -> Error {
    illegal(
        "_LEGACY_ERROR_TEMP_3243",
        "The step of a sequence does not lead from its start to its stop.",
        "Give a step with the other sign.",
    )
}

fn run(a: &Args) -> Result<ArrayRef> {
    let (starts, stops, element) = (a.longs(0), a.longs(1), &a.types[0]);
    let direction = |row| if starts[row] <= stops[row] { 1 } else { -1 };
    let mut room = Room::default();
    let sequences = if element.is_integral() {
        let steps = (a.count() == 3).then(|| a.longs(2));
        a.gather(&mut |row, values| {
            let step = steps.as_ref().map_or(direction(row), |steps| steps[row]);
            let count = length(&mut room, starts[row], stops[row], step.into())? as i64;
            super::arrays::push(
                values,
                (0..count).map(|place| starts[row].wrapping_add(place.wrapping_mul(step))),
            )
        })?
    } else {
        let (steps, zone) = ((a.count() == 3).then(|| Step::reader(a, 2)), a.zone_of(0));
        let unit = if *element == DataType::Date { DAY } else { 1 };
        a.gather(&mut |row, values| {
            let step = steps.as_ref().map_or(
                Step {
                    days: direction(row),
                    ..Step::default()
                },
                |steps| steps(row),
            );
            let (start, stop) = starts[row]
                .checked_mul(unit)
                .zip(stops[row].checked_mul(unit))
                .ok_or_else(datetime_overflow)?;
            // With the shortest month, and one to spare for a clock change, this is an upper bound.
            let most = length(
                &mut room,
                start,
                stop,
                i128::from(step.months * 28 + step.days) * i128::from(DAY)
                    + i128::from(step.micros),
            )?;
            let times = (0..most as i64 + i64::from(start != stop))
                .map_while(|place| step.times(place)?.after(start, zone));
            let times = times.take_while(|time| (start.min(stop)..=start.max(stop)).contains(time));
            super::arrays::push(
                values,
                times.map(|time| {
                    if unit == 1 {
                        time
                    } else {
                        calendar::day_of(time).into()
                    }
                }),
            )
        })?
    };
    make_lists(
        a.arrow_result,
        &sequences.ends,
        narrowed(&element.to_arrow(), sequences.items, None)?,
        sequences.nulls,
    )
}
