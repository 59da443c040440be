//! What an index holds for a key: its one row, or the number of the list of its rows.
//!
//! ```text
//! one row   | 0 | row: 31                                        |
//! several   | 1 | list, and in its lowest bits the part: 31      |
//! ```

use std::hint::select_unpredictable;

use crate::cpu::prefetch;

const LISTED: u32 = 1 << 31;

/// The rows that have a key. [`super::Index::rows`] gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry(u32);

impl Entry {
    pub const NONE: Self = Self(u32::MAX);

    /// Most keys that repeat have no more rows than this.
    pub const FEW: usize = 4;

    pub fn of_row(row: u32) -> Self {
        Self(row)
    }

    /// Gives it a row unless it has an earlier one. It must be no list.
    #[inline(always)]
    pub(super) fn fill(&mut self, row: u32) {
        self.0 = self.0.min(row);
    }

    /// In a unique index, the row of an entry that has one, and otherwise 0.
    #[inline(always)]
    pub fn only_row(self) -> u32 {
        if self == Self::NONE { 0 } else { self.0 }
    }

    /// `lists` are those of all parts, which are a power of two.
    #[inline(always)]
    pub(super) fn rows<'a>(&'a self, lists: &'a [Lists]) -> &'a [u32] {
        if self.0 < LISTED {
            return std::slice::from_ref(&self.0);
        }
        if *self == Self::NONE {
            return &[];
        }
        let (Lists { starts, rows }, list) = self.list(lists);
        &rows[starts[list] as usize..starts[list + 1] as usize]
    }

    /// The first few rows, with anything after the last, and how many there are in all. Their
    /// number varies at random, so no branch depends on it.
    #[inline(always)]
    pub(super) fn few_rows(self, lists: &[Lists]) -> ([u32; Self::FEW], usize) {
        let (Lists { starts, rows }, list) = self.list(lists);
        let (start, end) = (starts[list] as usize, starts[list + 1] as usize);
        let mut few = rows[start..]
            .first_chunk()
            .copied()
            .unwrap_or([0; Self::FEW]);
        few[0] = select_unpredictable(self.is_list(), few[0], self.0);
        let unlisted = usize::from(self != Self::NONE);
        (
            few,
            select_unpredictable(self.is_list(), end - start, unlisted),
        )
    }

    #[inline(always)]
    fn is_list(self) -> bool {
        (LISTED..u32::MAX).contains(&self.0)
    }

    /// For an entry that is no list, some part's first.
    #[inline(always)]
    fn list(self, lists: &[Lists]) -> (&Lists, usize) {
        let number = select_unpredictable(self.is_list(), self.0 & !LISTED, 0) as usize;
        let part = &lists[number & (lists.len() - 1)];
        (part, number >> lists.len().trailing_zeros())
    }
}

/// Asks for the rows of an entry a little after the first. They are two misses away, so that takes
/// two steps. Asking for many at once is no use: the processor drops what it has no room for.
#[inline(always)]
pub(super) fn prefetch_rows(entries: &[Entry], lists: &[Lists]) {
    const AHEAD: usize = 24;
    if let Some(later) = entries.get(2 * AHEAD) {
        let (part, list) = later.list(lists);
        prefetch(&part.starts, list);
        let (part, list) = entries[AHEAD].list(lists);
        prefetch(&part.rows, part.starts[list] as usize);
    }
}

/// The rows of one part's repeated keys, list after list. An empty list and a few zeros follow, so
/// that there is always a first list, and a few rows can be read from the start of any.
pub(super) struct Lists {
    starts: Vec<u32>,
    rows: Vec<u32>,
}

impl Lists {
    pub fn is_empty(&self) -> bool {
        self.rows.len() == Entry::FEW
    }

    pub fn each(&self) -> impl Iterator<Item = &[u32]> {
        let list = |ends: &[u32]| &self.rows[ends[0] as usize..ends[1] as usize];
        self.starts.windows(2).map(list)
    }

    pub fn bytes(&self) -> usize {
        size_of::<u32>() * (self.starts.len() + self.rows.len())
    }
}

/// The lists of a part while it is built.
pub(super) struct Listing {
    part: u32,
    part_bits: u32,
    /// By list.
    first_rows: Vec<u32>,
    /// The other rows, each with its list.
    others: Vec<(u32, u32)>,
}

impl Listing {
    pub fn new(part: usize, parts: usize) -> Self {
        Self {
            part: part as u32,
            part_bits: parts.ilog2(),
            first_rows: Vec::new(),
            others: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn add(&mut self, entry: &mut Entry, row: u32) {
        if *entry == Entry::NONE {
            *entry = Entry(row);
            return;
        }
        if entry.0 < LISTED {
            let list = self.first_rows.len() as u32;
            self.first_rows.push(entry.0);
            *entry = Entry(LISTED | list << self.part_bits | self.part);
        }
        self.others.push((self.list_of(*entry), row));
    }

    /// Of an entry that has rows.
    #[inline(always)]
    pub fn first_row(&self, entry: Entry) -> u32 {
        match entry.0 < LISTED {
            true => entry.0,
            false => self.first_rows[self.list_of(entry) as usize],
        }
    }

    /// Each row that has joined a list, after the first row of that list.
    pub fn followers(&self) -> impl Iterator<Item = [u32; 2]> {
        let pair = |&(list, row): &(u32, u32)| [self.first_rows[list as usize], row];
        self.others.iter().map(pair)
    }

    fn list_of(&self, entry: Entry) -> u32 {
        (entry.0 - LISTED) >> self.part_bits
    }

    pub fn finish(self) -> Lists {
        let most = (LISTED >> self.part_bits) as usize;
        assert!(self.first_rows.len() < most, "a part has too many lists");
        let mut ends = vec![1; self.first_rows.len()];
        for &(list, _) in &self.others {
            ends[list as usize] += 1;
        }
        let mut total = 0;
        for end in &mut ends {
            total += *end;
            *end = total;
        }
        // Filling each list from its end leaves where it starts.
        let (mut starts, mut rows) = (ends, vec![0; total as usize + Entry::FEW]);
        let firsts = (0..).zip(self.first_rows);
        for (list, row) in self.others.into_iter().rev().chain(firsts) {
            starts[list as usize] -= 1;
            rows[starts[list as usize] as usize] = row;
        }
        starts.extend([total; 2]);
        Lists { starts, rows }
    }
}
