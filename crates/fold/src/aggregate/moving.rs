//! What a moving frame holds, kept up to date as rows enter and leave it: how many different
//! values, and which stands at a rank. Neither looks at a frame's rows again.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::buffer::NullBuffer;
use keyfold_types::{Result, normalize};

use crate::column::Codec;

/// Tells of the valid rows that enter and leave as a frame moves forward.
pub(super) struct Mover<'a> {
    held: Range<u32>,
    valid: Option<&'a NullBuffer>,
}

impl<'a> Mover<'a> {
    pub fn new(valid: Option<&'a NullBuffer>) -> Self {
        Self { held: 0..0, valid }
    }

    /// Calls `change` with a row, and 1 if it enters or −1 if it leaves.
    pub fn move_to(&mut self, frame: &Range<u32>, mut change: impl FnMut(usize, i32)) {
        let held = std::mem::replace(&mut self.held, frame.clone());
        let leaving = (held.start..held.end.min(frame.start)).map(|row| (row as usize, -1));
        let entering = (held.end.max(frame.start)..frame.end).map(|row| (row as usize, 1));
        leaving
            .chain(entering)
            .filter(|&(row, _)| self.valid.is_none_or(|valid| valid.is_valid(row)))
            .for_each(|(row, by)| change(row, by));
    }
}

/// The number of different values among the valid rows of each frame.
pub(super) fn count_distinct(
    values: &ArrayRef,
    valid: Option<&NullBuffer>,
    frames: &[Range<u32>],
) -> Result<ArrayRef> {
    let lane = Codec::new(values.data_type())?.encode(&normalize(values)?)?;
    let mut known = HashMap::<_, _, foldhash::fast::RandomState>::default();
    let number = |row| {
        let next = known.len() as u32;
        *known.entry(lane.cell(row)).or_insert(next)
    };
    let numbers: Vec<u32> = (0..lane.len()).map(number).collect();
    let (mut copies, mut count, mut mover) = (vec![0; known.len()], 0, Mover::new(valid));
    let counts = frames.iter().map(|frame| {
        mover.move_to(frame, |row, by| {
            let copies = &mut copies[numbers[row] as usize];
            count += i64::from(*copies + by > 0) - i64::from(*copies > 0);
            *copies += by;
        });
        count
    });
    Ok(Arc::new(Int64Array::from_iter_values(counts)))
}

/// Some of a column's rows, in the order of their values.
pub(super) struct Ranked {
    /// Every value with its row, ascending.
    sorted: Vec<(u64, u32)>,
    /// Where in those each row is.
    places: Vec<u32>,
    /// A Fenwick tree that counts the places that are held, from one. Its length is a power of two.
    tree: Vec<i32>,
    pub count: u64,
}

impl Ranked {
    /// It holds none of `values` at first.
    pub fn new(values: Vec<u64>) -> Self {
        let mut sorted: Vec<_> = values.into_iter().zip(0..).collect();
        sorted.sort_unstable_by_key(|&(value, _)| value);
        let mut places = vec![0; sorted.len()];
        for (place, &(_, row)) in (0..).zip(&sorted) {
            places[row as usize] = place;
        }
        Self {
            tree: vec![0; (sorted.len() + 1).next_power_of_two()],
            sorted,
            places,
            count: 0,
        }
    }

    pub fn change(&mut self, row: usize, by: i32) {
        self.count = self.count.wrapping_add_signed(by.into());
        let mut node = self.places[row] as usize + 1;
        while let Some(count) = self.tree.get_mut(node) {
            *count += by;
            node += node & node.wrapping_neg();
        }
    }

    /// The value that has `rank` held ones before it.
    pub fn at(&self, rank: u64) -> u64 {
        let (mut place, mut rest, mut step) = (0, rank as i32, self.tree.len() / 2);
        while step > 0 {
            let count = self.tree[place + step];
            (place, rest) = std::hint::select_unpredictable(
                count <= rest,
                (place + step, rest - count),
                (place, rest),
            );
            step /= 2;
        }
        self.sorted[place].0
    }
}
