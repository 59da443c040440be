//! Runs a lambda beside the columns that it reads from its row, as `x -> x / size(list)` does.
//!
//! Each call gets its own copy of them, which for a list and its own elements is the square of its
//! length. So the calls run in stretches whose copies are bounded, and a long list is never copied.

use std::cell::Cell;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::DataType;
use keyfold_types::Result;

use crate::kernel::{Args, picked};

/// The elements that are copied for one stretch: a few megabytes.
const STRETCH_ELEMENTS: usize = 1 << 18;
/// Copying so many takes longer than running the lambda for one call alone.
const LONG_ELEMENTS: usize = 1 << 11;
/// So many results are joined at a time, since even an array of one takes hundreds of bytes.
const LOOSE_RESULTS: usize = 1 << 10;

/// Runs a lambda on arrays of its parameters. `rows` tells which row's columns each call sees.
pub(super) fn apply(
    a: &Args,
    lambda: usize,
    parameters: &[ArrayRef],
    rows: UInt32Array,
) -> Result<ArrayRef> {
    let (mut start, mut loose, mut results) = (0, Vec::new(), Vec::new());
    loop {
        // The columns are shown only to `spread`, which runs before any parameter is asked for.
        let length = &Cell::new(rows.len() - start);
        let spread = |columns: &[ArrayRef]| {
            length.set(stretch(columns, &rows.values()[start..]));
            let rows = rows.slice(start, length.get());
            Ok(match **rows.values() {
                [row] => Vec::from_iter(columns.iter().map(|it| it.slice(row as usize, 1))),
                _ => take_arrays(columns, &rows, None)?,
            })
        };
        let getters = parameters.iter();
        let getters = Vec::from_iter(getters.map(|it| move || Ok(it.slice(start, length.get()))));
        let getters = Vec::from_iter(getters.iter().map(|getter| getter as &dyn Fn() -> _));
        let result = a.lambdas[lambda].evaluate(&getters, spread)?;
        loose.push(result.into_array(length.get())?);
        start += length.get();
        if start == rows.len() || loose.len() == LOOSE_RESULTS {
            results.push(joined(&std::mem::take(&mut loose))?);
        }
        if start == rows.len() {
            return joined(&results);
        }
    }
}

/// How many of the next calls run together.
fn stretch(columns: &[ArrayRef], rows: &[u32]) -> usize {
    if !columns.iter().any(|column| column.data_type().is_nested()) {
        return rows.len();
    }
    let (mut length, mut room) = (0, STRETCH_ELEMENTS);
    let (mut last, mut each) = (None, 0);
    for &row in rows {
        if last.replace(row) != Some(row) {
            let row = row as usize;
            each = columns.iter().map(|it| elements(it, row..row + 1)).sum();
        }
        if each >= LONG_ELEMENTS || each > room {
            return length.max(1);
        }
        (length, room) = (length + 1, room - each);
    }
    length
}

/// Those of the lists and maps in these rows, at any depth.
fn elements(column: &dyn Array, rows: Range<usize>) -> usize {
    let within = |offsets: &[i32], values: &dyn Array| {
        let inner = offsets[rows.start] as usize..offsets[rows.end] as usize;
        inner.len() + elements(values, inner)
    };
    match column.data_type() {
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            within(lists.offsets(), lists.values())
        }
        DataType::Map(..) => within(column.as_map().offsets(), column.as_map().entries()),
        DataType::Struct(_) => {
            let fields = column.as_struct().columns().iter();
            fields.map(|field| elements(field, rows.clone())).sum()
        }
        _ => 0,
    }
}

/// Not by `concat`, which would list all the buffers of the text again for each part.
fn joined(parts: &[ArrayRef]) -> Result<ArrayRef> {
    if let [whole] = parts {
        return Ok(whole.clone());
    }
    let picks = parts.iter().enumerate();
    let picks = picks.flat_map(|(at, part)| (0..part.len()).map(move |row| Some((at, row))));
    picked(&Vec::from_iter(parts), &Vec::from_iter(picks))
}
