//! Numbering groups without hashing, while the keys are small integers or dictionary codes.
//!
//! Each key column has a window around the values seen so far. A row's places in the windows, read
//! as the digits of a mixed-radix number, are its group. So there is a group for every key that the
//! windows allow, and only those that had a row are *occupied*. When a batch falls outside, the
//! groups are evicted and the windows widened, so nothing rests on statistics.

use arrow::buffer::NullBuffer;

use super::Groups;
use crate::column::{Integers, widen, with_integers};
use crate::cpu::vectorised;
use crate::key::{Digits, Keys, Packing};

/// Every group's state is made at the start, so the windows may allow only so many keys for each
/// row of the batch that opens them.
const GROUPS_PER_ROW: usize = 256;

/// Windows may allow this many times the keys that a batch needs, if that is all there can be.
const LOOSEST: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Window {
    least: i64,
    greatest: i64,
    /// Whether there is a place for null, after those of the values.
    nulls: bool,
}

impl Window {
    fn width(self) -> u64 {
        self.greatest.abs_diff(self.least).saturating_add(1)
    }

    fn places(self) -> u64 {
        self.width().saturating_add(self.nulls.into())
    }

    fn union(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            greatest: self.greatest.max(other.greatest),
            nulls: self.nulls || other.nulls,
        }
    }

    /// With `1 / slack` of its width to spare on each side, as far as the values that pack go.
    fn padded(self, slack: u64, (least, greatest): (i64, i64)) -> Self {
        let spare = self.width() / slack;
        Self {
            least: self.least.saturating_sub_unsigned(spare).max(least),
            greatest: self.greatest.saturating_add_unsigned(spare).min(greatest),
            ..self
        }
    }
}

pub(crate) struct Direct {
    windows: Vec<Window>,
    /// For each group. Empty until there are windows.
    occupied: Vec<bool>,
    /// All groups before this one are occupied.
    first_vacant: usize,
    max_groups: usize,
}

impl Direct {
    pub fn new(max_groups: usize) -> Self {
        Self {
            windows: Vec::new(),
            occupied: Vec::new(),
            first_vacant: 0,
            max_groups,
        }
    }

    pub fn is_open(&self) -> bool {
        !self.occupied.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.occupied.len()
    }

    pub fn occupied(&self) -> &[bool] {
        &self.occupied
    }

    /// Whether each key has the same number in both.
    pub fn numbers_like(&self, other: &Self) -> bool {
        self.windows == other.windows
    }

    pub fn count_occupied(&self) -> usize {
        self.occupied.iter().filter(|&&occupied| occupied).count()
    }

    /// Windows that hold a batch as well, or `None` if it has to be hashed.
    pub fn windows_for(
        &self,
        digits: &[Digits],
        packing: &Packing,
        rows: usize,
    ) -> Option<Vec<Window>> {
        let mut needed: Vec<Window> = digits
            .iter()
            .map(|digits| scan(digits, &mut vec![0; rows], |_, _| 0))
            .collect();
        for (needed, window) in needed.iter_mut().zip(&self.windows) {
            *needed = needed.union(*window);
        }
        let columns = || needed.iter().zip(packing.ranges());
        if columns()
            .any(|(window, (least, greatest))| window.least < least || window.greatest > greatest)
        {
            return None;
        }
        // Generous windows make widening rare. Tight ones may fit where those don't.
        let most = self
            .max_groups
            .min(GROUPS_PER_ROW * rows)
            .max(self.occupied.len()) as u64;
        let pad = |slack| {
            columns()
                .map(|(window, range)| window.padded(slack, range))
                .collect::<Vec<_>>()
        };
        // Those of all the values that pack never widen, and are the same in every thread.
        let whole = |(window, (least, greatest)): (&Window, _)| Window {
            least,
            greatest,
            ..*window
        };
        let whole = Some(columns().map(whole).collect::<Vec<_>>())
            .filter(|whole| groups_of(whole) / LOOSEST <= groups_of(&needed));
        whole
            .into_iter()
            .chain([4, 32, u64::MAX].map(pad))
            .find(|windows| groups_of(windows) <= most)
    }

    /// Starts on new windows, or on none. No group may be occupied.
    pub fn set_windows(&mut self, windows: Option<Vec<Window>>) {
        self.occupied = vec![false; windows.as_deref().map_or(0, groups_of) as usize];
        self.windows = windows.unwrap_or_default();
    }

    /// Finds the group of each row. Returns false if the batch is not inside the windows.
    pub fn number(&self, digits: &[Digits], of_rows: &mut [u32]) -> bool {
        if digits.is_empty() {
            of_rows.fill(0);
        }
        let mut weight = 1;
        for (index, (window, digits)) in self.windows.iter().zip(digits).enumerate() {
            // Places are small, so the low 32 bits of the values are enough to find them.
            let least = window.least as u32;
            let place = move |value: i64| (value as u32).wrapping_sub(least);
            let add =
                move |group: u32, value| group.wrapping_add(place(value).wrapping_mul(weight));
            let seen = match index {
                0 => scan(digits, of_rows, move |_, value| place(value)),
                _ => scan(digits, of_rows, add),
            };
            if window.union(seen) != *window {
                return false;
            }
            let null = window.width() as u32;
            with_integers!(&digits.values, values => {
                digits.for_each_null(|row| of_rows[row] += (null - place(widen(values[row]))) * weight);
            });
            weight *= window.places() as u32;
        }
        self.is_open()
    }

    pub fn groups<'a>(&'a self, of_rows: &'a [u32]) -> Groups<'a> {
        Groups {
            of_rows,
            known: 0,
            count: self.occupied.len(),
            occupied: Some(&self.occupied),
        }
    }

    /// Must follow the folding of each batch.
    pub fn occupy(&mut self, of_rows: &[u32]) {
        let occupied = self.occupied.as_mut_slice();
        if self.first_vacant < occupied.len() {
            of_rows
                .iter()
                .for_each(|&group| occupied[group as usize] = true);
            self.first_vacant += occupied[self.first_vacant..]
                .iter()
                .take_while(|&&o| o)
                .count();
        }
    }

    /// The occupied groups and their keys. They are vacant afterwards.
    pub fn drain(&mut self, packing: &Packing) -> (Vec<u32>, Keys) {
        let groups = (0..)
            .zip(&self.occupied)
            .filter_map(|(group, &occupied)| occupied.then_some(group));
        let groups: Vec<u32> = groups.collect();
        self.occupied.fill(false);
        self.first_vacant = 0;
        let keys = self.keys_of(&groups, packing);
        (groups, keys)
    }

    pub fn keys_of(&self, groups: &[u32], packing: &Packing) -> Keys {
        let mut weight = 1;
        let mut column = |window: &Window| {
            let size = window.places() as u32;
            let place = |&group: &u32| match self.windows.len() {
                1 => i64::from(group),
                _ => i64::from(group / weight % size),
            };
            let places: Vec<i64> = groups.iter().map(place).collect();
            weight *= size;
            let nulls = window.nulls.then(|| {
                places
                    .iter()
                    .map(|&p| p as u64 != window.width())
                    .collect::<NullBuffer>()
            });
            let values = places.iter().map(|&place| window.least.wrapping_add(place));
            Digits::new(Integers::I64(values.collect()), nulls)
        };
        let digits: Vec<Digits> = self.windows.iter().map(&mut column).collect();
        packing.pack(&digits, groups.len()).0
    }
}

fn groups_of(windows: &[Window]) -> u64 {
    windows
        .iter()
        .fold(1, |groups, window| groups.saturating_mul(window.places()))
}

/// The least window around a column. The same pass updates each row's group with its value.
fn scan(digits: &Digits, groups: &mut [u32], update: impl Fn(u32, i64) -> u32) -> Window {
    #[inline(always)]
    fn pass<T: Copy + Ord + Default + Into<i64>>(
        values: &[T],
        groups: &mut [u32],
        update: impl Fn(u32, i64) -> u32,
    ) -> (i64, i64) {
        let first = values.first().copied().unwrap_or_default();
        let (mut least, mut greatest) = (first, first);
        for (group, &value) in groups.iter_mut().zip(values) {
            (least, greatest) = (least.min(value), greatest.max(value));
            *group = update(*group, value.into());
        }
        (least.into(), greatest.into())
    }
    let (least, greatest) = vectorised(
        #[inline(always)]
        move || with_integers!(&digits.values, values => pass(values, groups, update)),
    );
    Window {
        least,
        greatest,
        nulls: digits.nulls.is_some(),
    }
}
