//! An aggregate over a window frame is that aggregate of the frame's rows.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use keyfold_fold::Aggregate;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::calls::{Spec, examples, inputs, variants};
use crate::data::Table;
use crate::oracle::{agrees, expected};
use crate::value::values_of;

const ROWS: u32 = 60;

/// The aggregate, with its inputs and filter in some rows.
fn bind(
    spec: &Spec,
    table: &Table,
    rows: Range<u32>,
) -> (Aggregate, Vec<ArrayRef>, Option<BooleanArray>) {
    let column = |index: usize| {
        let array = &table.series[index].array;
        array.slice(rows.start as usize, rows.len())
    };
    let (aggregate, inputs) = spec.bind(table);
    let filter = spec.filter.map(|name| column(table.position(name)));
    let filter = filter.map(|filter| filter.as_boolean().clone());
    (aggregate, inputs.into_iter().map(column).collect(), filter)
}

fn check(spec: &Spec, table: &Table, frames: &[Range<u32>], results: &ArrayRef) {
    assert_eq!(results.data_type(), spec.bind(table).0.data_type());
    assert_eq!(results.len(), frames.len());
    for (frame, found) in frames.iter().zip(values_of(results)) {
        let expected = expected(spec, table, frame.start as usize..frame.end as usize);
        assert!(
            agrees(spec, &expected, &found),
            "{spec:?}\nover {frame:?} should be {expected:?}, but is {found:?}"
        );
    }
}

fn ascending(random: &mut SmallRng, count: usize, most: u32) -> Vec<u32> {
    let mut numbers: Vec<u32> = (0..count).map(|_| random.random_range(0..=most)).collect();
    numbers.sort();
    numbers
}

/// From `before` rows ahead of each row to `after` rows past it.
fn sliding(before: i32, after: i32) -> Vec<Range<u32>> {
    let edge = |row: i32| row.clamp(0, ROWS as i32) as u32;
    let frame = |row| edge(row - before)..edge(row + after + 1);
    (0..ROWS as i32).map(frame).collect()
}

#[test]
fn frames_may_slide_grow_shrink_repeat_and_be_empty() {
    let (table, mut random) = (inputs(ROWS as usize), SmallRng::seed_from_u64(1));
    let edges = [(0, 0), (3, 2), (99, 0), (0, 99), (99, 99), (5, -3), (-2, 4)];
    let regular = edges.map(|(before, after)| sliding(before, after));
    for spec in examples().iter().flat_map(variants) {
        let (starts, ends) = (
            ascending(&mut random, 30, ROWS),
            ascending(&mut random, 30, ROWS),
        );
        let ragged = starts.into_iter().zip(ends).map(|(a, b)| a..b.max(a));
        let others = [ragged.collect(), Vec::new(), vec![4..4, 9..9]];
        let (aggregate, inputs, filter) = bind(&spec, &table, 0..ROWS);
        for frames in regular.iter().chain(&others) {
            let results = aggregate.over_frames(&inputs, filter.as_ref(), ROWS as usize, frames);
            check(&spec, &table, frames, &results.unwrap());
        }
    }
}

#[test]
fn a_running_aggregate_carries_on_from_batch_to_batch() {
    let (table, mut random) = (inputs(ROWS as usize), SmallRng::seed_from_u64(2));
    for spec in examples().iter().flat_map(variants) {
        let mut running = spec.bind(&table).0.running();
        for (rows, results) in [
            (0..0, 1),
            (0..1, 3),
            (1..20, 0),
            (20..45, 30),
            (45..ROWS, 2),
        ] {
            let (_, inputs, filter) = bind(&spec, &table, rows.clone());
            let ends = ascending(&mut random, results, rows.len() as u32);
            let results = running.advance(&inputs, filter.as_ref(), rows.len(), &ends);
            let frames: Vec<_> = ends.iter().map(|end| 0..rows.start + end).collect();
            check(&spec, &table, &frames, &results.unwrap());
        }
    }
}
