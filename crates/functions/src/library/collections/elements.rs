//! Reading an array by position, and its size.

use arrow::array::ArrayRef;
use arrow::compute::take;
use keyfold_types::{DataType, Error, ErrorKind, Result};

use super::arrays::{from, push};
use crate::binding::Call;
use crate::binding::Param::{Any, Array, Int};
use crate::failure::{runtime, tolerate_with};
use crate::kernel::Args;
use crate::registry::{Function, function, internal};
use crate::{CastMode, Typed};

const ELEMENT_AT: Function = function(
    "element_at",
    "An array's element, counted from 1 or from -1 at the end, or a map's value.",
)
.takes(&[Any, Any])
.rejects(&[1])
.nullable()
.binds(|c| {
    if c.entry(0).is_ok() {
        c.forward("map_value")
    } else {
        bind_element(c)
    }
})
.runs(|a| {
    let (lists, indices) = (a.lists(0), a.longs(1));
    a.each_element(&lists.elements, &mut |row| {
        let (mut range, index) = (lists.range(row), indices[row]);
        let element = match index {
            0 => return Err(index_zero()),
            1.. => range.nth(index as usize - 1),
            _ => range.nth_back(!index as usize),
        };
        a.or_fail(element, || {
            bad_index(
                "INVALID_ARRAY_INDEX_IN_ELEMENT_AT",
                index,
                lists.range(row).len(),
                "try_element_at",
            )
        })
    })
});

const SUBSCRIPT: Function = internal("subscript")
    .takes(&[Array, Any])
    .nullable()
    .binds(bind_element)
    .runs(|a| {
        let (lists, indices) = (a.lists(0), a.longs(1));
        if let (&[index], None) = (indices.all(), &a.nulls)
            && a.values[0].len() == a.rows
            && let Some(positions) = lists.positions_of(index)
        {
            return Ok(take(&lists.elements, &positions, None)?);
        }
        a.each_element(&lists.elements, &mut |row| {
            let element = usize::try_from(indices[row])
                .ok()
                .and_then(|index| lists.range(row).nth(index));
            a.or_fail(element, || {
                bad_index(
                    "INVALID_ARRAY_INDEX",
                    indices[row],
                    lists.range(row).len(),
                    "get",
                )
            })
        })
    });

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "size cardinality",
        "The number of elements or entries. Outside ANSI mode, it is -1 for null.",
    )
    .takes(&[Any])
    .binds(bind_size)
    .runs(size),
    function("array_size", "The number of elements.")
        .takes(&[Array])
        .returns(Int)
        .runs(size),
    ELEMENT_AT,
    ELEMENT_AT.tried(
        "try_element_at",
        "As `element_at`, but null beyond the end of the array.",
    ),
    SUBSCRIPT,
    SUBSCRIPT.tried(
        "get",
        "An array's element, counted from 0, or null beyond its ends.",
    ),
    function(
        "slice",
        "Some elements from a position, counted from 1 or from -1 at the end.",
    )
    .takes(&[Array, Int, Int])
    .rejects(&[1, 2])
    .runs(slice),
];

pub(crate) fn bad_index(
    condition: &'static str,
    index: i64,
    length: usize,
    tolerant: &str,
) -> Error {
    let message = format!("The index {index} is out of bounds: there are {length} elements.");
    Error::new(ErrorKind::IndexOutOfBounds, condition, message).with_hint(tolerate_with(tolerant))
}

pub(crate) fn index_zero() -> Error {
    runtime(
        "INVALID_INDEX_OF_ZERO",
        "There is no position 0.",
        "Count from 1, or from -1 at the end.",
    )
}

fn bind_element(c: &mut Call) -> Result<Typed> {
    c.require(0, Array)?;
    c.require(1, crate::binding::Param::Integral)?;
    c.finish(c.element(0)?.0)
}

fn bind_size(c: &mut Call) -> Result<Typed> {
    if c.entry(0).is_err() {
        c.require(0, Array)?;
    }
    let size = c.finish(DataType::Integer)?;
    if c.mode == CastMode::Legacy {
        c.invoke("coalesce", vec![size, Typed::int(-1)])
    } else {
        Ok(size)
    }
}

fn size(a: &Args) -> Result<ArrayRef> {
    let lists = a.lists(0);
    a.map(|row| lists.range(row).len() as i32)
}

fn slice(a: &Args) -> Result<ArrayRef> {
    let (lists, starts, lengths) = (a.lists(0), a.longs(1), a.ints(2));
    a.each_list(&[&lists.elements], &mut |row, picks| {
        let range = lists.range(row);
        let skipped = match starts[row] {
            0 => {
                return Err(runtime(
                    "INVALID_PARAMETER_VALUE.START",
                    "A slice cannot start at 0.",
                    "Count from 1, or from -1 at the end.",
                ));
            }
            start @ 1.. => start as usize - 1,
            start => range
                .len()
                .checked_sub(-start as usize)
                .unwrap_or(usize::MAX),
        };
        let length = usize::try_from(lengths[row]).map_err(|_| {
            runtime(
                "INVALID_PARAMETER_VALUE.LENGTH",
                "A slice cannot have a negative length.",
                "Give a length of 0 or more.",
            )
        })?;
        push(picks, from(0, range.skip(skipped).take(length)))
    })
}
