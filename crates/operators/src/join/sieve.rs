//! Finds the held rows that can meet a join's inequalities, without looking at the others.
//!
//! The rows of each long list are sorted by the operand of one [`Limit`], so those within it come
//! first. Among them, links lead from each row to earlier ones that have less of a second operand.
//! So each row within both limits is found in a time logarithmic in the list's length, however
//! intervals nest. What is found may include other rows: the conditions are still tested.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::compute::SortOptions;
use hashbrown::HashMap;
use keyfold_fold::prefixes;
use keyfold_types::Result;

use super::{Columns, Test};
use crate::BATCH_ROWS;
use crate::sort::Spread;

/// Fewer rows with one key are tested sooner than searched.
pub(super) const LONG_LIST: usize = 32;

/// A comparison that every match meets. Its operands have one type, and each reads one side.
pub struct Limit {
    pub held: (Columns, Test),
    pub streamed: (Columns, Test),
    pub comparison: Comparison,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    /// Whether the held operand is the greater.
    pub is_greater: bool,
    /// Only for types whose whole value is in its [prefix](prefixes).
    pub is_strict: bool,
    /// Whether hashes stand for the values, which must be equal.
    pub is_hashed: bool,
    /// Whether a null may match any value. If not, it matches none.
    pub nulls_pass: bool,
}

/// Gives an operand's values for some rows of its side.
pub(super) type Evaluate<'a> = &'a dyn Fn(&(Columns, Test), Range<usize>) -> Result<ArrayRef>;

/// For each row of one side, a number for each of two limits. A pair is within a limit if the held
/// row's number is at most the streamed row's.
pub(super) struct Ordinals([Vec<u64>; 2]);

impl Ordinals {
    pub fn new(limits: &[Limit], is_held: bool, rows: usize, evaluate: Evaluate) -> Self {
        let ordinals = |limit: Option<&Limit>| {
            let mut all = Vec::with_capacity(rows);
            for start in (0..rows).step_by(BATCH_ROWS) {
                let rows = start..rows.min(start + BATCH_ROWS);
                // An operand may fail for a row that no pair would have brought to it.
                match limit.map(|limit| limit.ordinals(is_held, rows.clone(), evaluate)) {
                    Some(Ok(ordinals)) => all.extend(ordinals),
                    _ => all.resize(rows.end, if is_held { 0 } else { u64::MAX }),
                }
            }
            all
        };
        Self([limits.first(), limits.get(1)].map(ordinals))
    }
}

impl Limit {
    fn ordinals(&self, is_held: bool, rows: Range<usize>, evaluate: Evaluate) -> Result<Vec<u64>> {
        let operand = if is_held { &self.held } else { &self.streamed };
        let values = evaluate(operand, rows.clone())?;
        let Comparison {
            is_greater,
            is_strict,
            is_hashed,
            nulls_pass,
        } = self.comparison;
        let values = match is_hashed {
            true => {
                let (keys, all) = (std::slice::from_ref(&values), i32::MAX as usize);
                let hashes = Spread::Hash { seed: 0 }.route(keys, rows.len(), (0, 0), all)?;
                let hashes = hashes.into_iter().map(i64::from).collect();
                Arc::new(Int64Array::new(hashes, values.logical_nulls()))
            }
            false => values,
        };
        let nulls_first = is_held == nulls_pass;
        let mut ordinals = prefixes(&values, SortOptions::new(is_greater, nulls_first))?;
        if is_strict && !is_held {
            (ordinals.iter_mut()).for_each(|ordinal| *ordinal = ordinal.saturating_sub(1));
        }
        Ok(ordinals)
    }
}

/// The long lists of held rows, arranged for up to two limits.
pub struct Sieve {
    /// The places of each list, by its first row.
    lists: HashMap<u32, Range<usize>>,
    /// Each row's number for the first limit. They ascend within a list.
    firsts: Vec<u64>,
    /// Beside those. Place 0 is in no list, and is within any limit.
    links: Vec<Link>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    second: u64,
    row: u32,
    /// The nearest earlier place in the list with a lesser `second`, or 0.
    lesser: u32,
    /// A place further along the chain of those. The lengths of these leaps are the digits of a
    /// skew binary number, so a few of them reach any place on the chain.
    leap: u32,
    /// The length of the chain.
    depth: u32,
}

impl Sieve {
    pub const BYTES_PER_ROW: usize = size_of::<u64>() + size_of::<Link>();

    pub(super) fn new(lists: &[&[u32]], Ordinals([firsts, seconds]): &Ordinals) -> Self {
        let mut sieve = Self::with_room(lists.iter().map(|list| list.len()).sum());
        let mut sorted = Vec::new();
        for list in lists {
            sorted.clear();
            sorted.extend(list.iter().map(|&row| (firsts[row as usize], row)));
            sorted.sort_unstable_by_key(|&(first, _)| first);
            let whole = |&(first, row): &(u64, u32)| (first, seconds[row as usize], row);
            sieve.add_list(list[0], sorted.iter().map(whole));
        }
        sieve
    }

    /// The same sieve, with only the rows that are still wanted.
    pub(super) fn thinned(&self, is_wanted: impl Fn(u32) -> bool) -> Self {
        let mut sieve = Self::with_room(self.rows());
        for (&list, places) in &self.lists {
            let rows = places
                .clone()
                .map(|at| (self.firsts[at], self.links[at].second, self.links[at].row));
            sieve.add_list(list, rows.filter(|&(.., row)| is_wanted(row)));
        }
        sieve
    }

    fn with_room(rows: usize) -> Self {
        let mut sieve = Self {
            lists: HashMap::new(),
            firsts: Vec::with_capacity(1 + rows),
            links: Vec::with_capacity(1 + rows),
        };
        sieve.firsts.push(0);
        sieve.links.push(Link::default());
        sieve
    }

    /// Each of `rows` comes after its two numbers.
    fn add_list(&mut self, first_row: u32, rows: impl Iterator<Item = (u64, u64, u32)>) {
        let start = self.links.len();
        for (first, second, row) in rows {
            self.firsts.push(first);
            self.link(start, row, second);
        }
        self.lists.insert(first_row, start..self.links.len());
    }

    /// Adds a row to the list that began at `start`.
    fn link(&mut self, start: usize, row: u32, second: u64) {
        let links = &self.links;
        let mut lesser = links.len() - 1;
        while lesser >= start && links[lesser].second >= second {
            lesser = links[lesser].lesser as usize;
        }
        let lesser = if lesser < start { 0 } else { lesser };
        let near = links[lesser];
        let far = links[near.leap as usize];
        let are_alike = near.depth - far.depth == far.depth - links[far.leap as usize].depth;
        self.links.push(Link {
            second,
            row,
            lesser: lesser as u32,
            leap: if are_alike { far.leap } else { lesser as u32 },
            depth: near.depth + 1,
        });
    }

    pub(super) fn rows(&self) -> usize {
        self.links.len() - 1
    }

    /// What it costs to go through it once.
    pub(super) fn steps(&self) -> usize {
        self.rows() + self.lists.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.links.len() * Self::BYTES_PER_ROW + self.lists.allocation_size()
    }

    /// For each streamed row, the places of its list that are within its first limit. There are
    /// none for a short list.
    pub(super) fn reaches<'a>(
        &self,
        lists: impl Iterator<Item = &'a [u32]>,
        Ordinals([firsts, seconds]): &Ordinals,
    ) -> Vec<Range<usize>> {
        /// So many binary searches go in step, and wait for the memory together.
        const TOGETHER: usize = 16;
        let places = |list: &[u32]| match list.len() >= LONG_LIST {
            true => Some(self.lists[&list[0]].clone()).filter(|places| !places.is_empty()),
            false => None,
        };
        let mut all = Vec::from_iter(lists.map(|list| places(list).unwrap_or(1..1)));
        for (group, firsts) in all.chunks_mut(TOGETHER).zip(firsts.chunks(TOGETHER)) {
            // Each has the last place known to be within its limit, and how far on the last may be.
            let mut searches = [(0, 0); TOGETHER];
            for (search, places) in searches.iter_mut().zip(&*group) {
                *search = (places.start - 1, places.len() + 1);
            }
            let mut longest = group.iter().map(Range::len).fold(0, usize::max) + 1;
            while longest > 1 {
                for ((last, open), &first) in searches.iter_mut().zip(firsts) {
                    let middle = *last + *open / 2;
                    *last = select_unpredictable(self.firsts[middle] <= first, middle, *last);
                    *open -= *open / 2;
                }
                longest -= longest / 2;
            }
            for (places, (last, _)) in group.iter_mut().zip(searches) {
                places.end = last + 1;
            }
        }
        // The first step of each walk is taken here, where no branch waits for it.
        for (places, &second) in all.iter_mut().zip(seconds) {
            let link = &self.links[places.end - 1];
            let next = places.start.max(link.lesser as usize + 1);
            places.end = select_unpredictable(link.second <= second, places.end, next);
        }
        all
    }

    /// The rows in the reach of streamed row `row` that are within its second limit too.
    #[inline]
    pub(super) fn within(
        &self,
        reach: Range<usize>,
        Ordinals([_, seconds]): &Ordinals,
        row: usize,
    ) -> impl Iterator<Item = u32> {
        let (start, mut place, second) = (reach.start, reach.end - 1, seconds[row]);
        std::iter::from_fn(move || {
            while place >= start {
                let link = &self.links[place];
                if link.second <= second {
                    place -= 1;
                    return Some(link.row);
                }
                let leaps = self.links[link.leap as usize].second > second;
                place = if leaps { link.leap } else { link.lesser } as usize;
            }
            None
        })
    }
}
