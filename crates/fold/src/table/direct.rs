//! Finding groups without hashing, while the keys are few small integers or dictionary codes.
//!
//! Each key column has a window around the values seen so far. A row's places in the windows, read
//! as the digits of a mixed-radix number, index an array of groups. A window that proves too narrow
//! is widened and the array forgotten, so nothing rests on statistics.

use keyfold_types::Result;

use super::{ABSENT, Groups, Table};
use crate::column::{Integers, widen, with_integers};
use crate::cpu::vectorised;
use crate::key::{Digits, Packing};

/// Place 0 is for null, and place 1 for `least`.
#[derive(Clone, Copy)]
struct Window {
    least: i64,
    greatest: i64,
}

impl Window {
    fn places(self) -> u64 {
        self.greatest.abs_diff(self.least).saturating_add(2)
    }

    fn contains(self, other: Self) -> bool {
        self.least <= other.least && other.greatest <= self.greatest
    }

    /// Covers `other` too, with `1 / slack` of the new width to spare on the side that grew.
    fn widen(self, other: Self, slack: u64) -> Self {
        let (least, greatest) = (
            self.least.min(other.least),
            self.greatest.max(other.greatest),
        );
        let spare = |grew: bool| {
            if grew {
                greatest.abs_diff(least) / slack
            } else {
                0
            }
        };
        Self {
            least: least.saturating_sub_unsigned(spare(least < self.least)),
            greatest: greatest.saturating_add_unsigned(spare(greatest > self.greatest)),
        }
    }
}

pub(crate) struct Direct {
    windows: Vec<Window>,
    groups: Vec<u32>,
    max_entries: u64,
    /// Batches to leave alone after a failure, and how many after the next.
    pause: u32,
    next_pause: u32,
}

impl Direct {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            windows: Vec::new(),
            groups: Vec::new(),
            max_entries: (max_bytes / size_of::<u32>()) as u64,
            pause: 0,
            next_pause: 1,
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.groups.as_slice())
    }

    /// Must follow each draining of the table.
    pub fn forget(&mut self) {
        self.windows.clear();
        self.groups.clear();
    }

    /// The group of each row, with new keys appended to `table`, or `None` if this batch has to
    /// be hashed.
    pub fn lookup<'a>(
        &mut self,
        digits: &[Digits],
        packing: &Packing,
        table: &mut Table,
        of_rows: &'a mut [u32],
    ) -> Result<Option<Groups<'a>>> {
        if self.pause > 0 {
            self.pause -= 1;
            return Ok(None);
        }
        if !self.cover(digits) {
            return Ok(self.give_up());
        }
        let known = table.len();
        self.index(digits, of_rows);
        let first_rows = self.resolve(of_rows, known as u32);
        if !first_rows.is_empty() {
            let new: Vec<Digits> = digits.iter().map(|d| d.take(&first_rows)).collect();
            match packing.pack(&new, first_rows.len()) {
                (_, Some(fits)) if fits.count_set_bits() < fits.len() => return Ok(self.give_up()),
                (keys, _) => table.append(&keys)?,
            }
        }
        Ok(Some(Groups {
            of_rows,
            known,
            count: table.len(),
        }))
    }

    fn give_up<T>(&mut self) -> Option<T> {
        self.forget();
        self.pause = self.next_pause;
        self.next_pause = (2 * self.next_pause).min(256);
        None
    }

    /// Makes the windows hold the batch, if the array can be that large.
    fn cover(&mut self, digits: &[Digits]) -> bool {
        let seen: Vec<Window> = digits.iter().map(|d| bounds(&d.values)).collect();
        let holds = |(window, seen): (&Window, &Window)| window.contains(*seen);
        if !self.groups.is_empty() && self.windows.iter().zip(&seen).all(holds) {
            return true;
        }
        if self.windows.is_empty() {
            self.windows.clone_from(&seen);
        }
        // Generous windows make widening rare. Tight ones may fit where those don't.
        for slack in [2, 32] {
            let widen = |(window, seen): (&Window, &Window)| window.widen(*seen, slack);
            let windows: Vec<Window> = self.windows.iter().zip(&seen).map(widen).collect();
            let entries = windows
                .iter()
                .fold(1, |n: u64, w| n.saturating_mul(w.places()));
            if entries <= self.max_entries {
                self.windows = windows;
                self.groups.clear();
                self.groups.resize(entries as usize, ABSENT);
                return true;
            }
        }
        false
    }

    fn index(&self, digits: &[Digits], indexes: &mut [u32]) {
        indexes.fill(0);
        let mut weight = 1;
        for (window, digits) in self.windows.iter().zip(digits) {
            // Places are small, so the low 32 bits of the values are enough to find them.
            let origin = (window.least as u32).wrapping_sub(1);
            let term = |value: i64| (value as u32).wrapping_sub(origin).wrapping_mul(weight);
            with_integers!(&digits.values, values => {
                vectorised(
                    #[inline(always)]
                    || add_terms(indexes, values, term),
                );
                digits.for_each_null(|row| indexes[row] -= term(widen(values[row])));
            });
            weight *= window.places() as u32;
        }
    }

    /// Replaces each index by its group. Returns the first row of each new group.
    fn resolve(&mut self, indexes: &mut [u32], known: u32) -> Vec<u32> {
        let mut first_rows = Vec::new();
        let groups = self.groups.as_mut_slice();
        for (row, index) in indexes.iter_mut().enumerate() {
            let group = &mut groups[*index as usize];
            if *group == ABSENT {
                *group = known + first_rows.len() as u32;
                first_rows.push(row as u32);
            }
            *index = *group;
        }
        first_rows
    }
}

#[inline(always)]
fn add_terms<T: Copy + Into<i64>>(indexes: &mut [u32], values: &[T], term: impl Fn(i64) -> u32) {
    for (index, &value) in indexes.iter_mut().zip(values) {
        *index += term(value.into());
    }
}

fn bounds(values: &Integers) -> Window {
    #[inline(always)]
    fn scan<T: Copy + Ord + Default + Into<i64>>(values: &[T]) -> Window {
        let first = values.first().copied().unwrap_or_default();
        let (least, greatest) = values
            .iter()
            .fold((first, first), |(l, g), &v| (l.min(v), g.max(v)));
        Window {
            least: least.into(),
            greatest: greatest.into(),
        }
    }
    vectorised(
        #[inline(always)]
        || with_integers!(values, values => scan(values)),
    )
}
