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

/// How a batch's keys stand to the windows.
pub(crate) enum Fit {
    Inside,
    /// They would fit these.
    Needs(Vec<Window>),
    /// They have to be hashed.
    Never,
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

    pub fn count_occupied(&self) -> usize {
        self.occupied.iter().filter(|&&occupied| occupied).count()
    }

    pub fn fit(&self, digits: &[Digits], packing: &Packing, rows: usize) -> Fit {
        let mut needed: Vec<Window> = digits.iter().map(bounds).collect();
        for (needed, window) in needed.iter_mut().zip(&self.windows) {
            *needed = needed.union(*window);
        }
        if self.is_open() && needed == self.windows {
            return Fit::Inside;
        }
        let columns = || needed.iter().zip(packing.ranges());
        if columns()
            .any(|(window, (least, greatest))| window.least < least || window.greatest > greatest)
        {
            return Fit::Never;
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
        let fitting = [4, 32, u64::MAX]
            .into_iter()
            .map(pad)
            .find(|windows| groups_of(windows) <= most);
        fitting.map_or(Fit::Never, Fit::Needs)
    }

    /// Starts on new windows, or on none. No group may be occupied.
    pub fn set_windows(&mut self, windows: Option<Vec<Window>>) {
        self.occupied = vec![false; windows.as_deref().map_or(0, groups_of) as usize];
        self.windows = windows.unwrap_or_default();
    }

    /// The group of each row of a batch that is inside the windows.
    pub fn groups<'a>(&'a self, digits: &[Digits], of_rows: &'a mut [u32]) -> Groups<'a> {
        of_rows.fill(0);
        let mut weight = 1;
        for (window, digits) in self.windows.iter().zip(digits) {
            // Places are small, so the low 32 bits of the values are enough to find them.
            let least = window.least as u32;
            let term = move |value: i64| (value as u32).wrapping_sub(least).wrapping_mul(weight);
            with_integers!(&digits.values, values => {
                vectorised(
                    #[inline(always)]
                    || add_terms(of_rows, values, term),
                );
                let null = window.width() as u32 * weight;
                digits.for_each_null(|row| of_rows[row] += null - term(widen(values[row])));
            });
            weight *= window.places() as u32;
        }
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
        let keys = packing.pack(&digits, groups.len()).0;
        (groups, keys)
    }
}

fn groups_of(windows: &[Window]) -> u64 {
    windows
        .iter()
        .fold(1, |groups, window| groups.saturating_mul(window.places()))
}

#[inline(always)]
fn add_terms<T: Copy + Into<i64>>(groups: &mut [u32], values: &[T], term: impl Fn(i64) -> u32) {
    for (group, &value) in groups.iter_mut().zip(values) {
        *group += term(value.into());
    }
}

fn bounds(digits: &Digits) -> Window {
    #[inline(always)]
    fn scan<T: Copy + Ord + Default + Into<i64>>(values: &[T]) -> (i64, i64) {
        let first = values.first().copied().unwrap_or_default();
        let (least, greatest) = values
            .iter()
            .fold((first, first), |(l, g), &v| (l.min(v), g.max(v)));
        (least.into(), greatest.into())
    }
    let (least, greatest) = vectorised(
        #[inline(always)]
        || with_integers!(&digits.values, values => scan(values)),
    );
    Window {
        least,
        greatest,
        nulls: digits.nulls.is_some(),
    }
}
