//! Finds the held rows that can meet a join's inequalities, without looking at the others.
//!
//! The rows of each long list are sorted by the operand of one [`Limit`], so those within it come
//! first. Among them, links lead from each row to earlier ones that have less of a second operand.
//! So each row within both limits is found in a time logarithmic in the list's length, however
//! intervals nest. What is found may include other rows: the conditions are still tested.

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

/// Finding a row and putting it back in order costs about as much as testing this many.
const TESTS_TO_A_FIND: usize = 8;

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
        // A null is at the end at which it meets nothing.
        let mut ordinals = prefixes(&values, SortOptions::new(is_greater, !is_held))?;
        if is_strict && !is_held {
            (ordinals.iter_mut()).for_each(|ordinal| *ordinal = ordinal.saturating_sub(1));
        }
        Ok(ordinals)
    }
}

/// The long lists of held rows, arranged for one or two limits.
pub struct Sieve {
    /// Where each list starts, by its first row.
    starts: HashMap<u32, usize>,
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
        let places = 1 + lists.iter().map(|list| list.len()).sum::<usize>();
        let mut sieve = Self {
            starts: HashMap::with_capacity(lists.len()),
            firsts: Vec::with_capacity(places),
            links: Vec::with_capacity(places),
        };
        sieve.firsts.push(0);
        sieve.links.push(Link::default());
        let mut sorted = Vec::new();
        for list in lists {
            let start = sieve.links.len();
            sieve.starts.insert(list[0], start);
            sorted.clear();
            sorted.extend(list.iter().map(|&row| (firsts[row as usize], row)));
            sorted.sort_unstable_by_key(|&(first, _)| first);
            for &(first, row) in &sorted {
                sieve.firsts.push(first);
                sieve.link(start, row, seconds[row as usize]);
            }
        }
        sieve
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

    pub(super) fn bytes(&self) -> usize {
        self.links.len() * Self::BYTES_PER_ROW + self.starts.allocation_size()
    }

    /// The rows of a long `list` that are within the limits of streamed row `row`, in no order.
    #[inline]
    pub(super) fn within(
        &self,
        list: &[u32],
        Ordinals([firsts, seconds]): &Ordinals,
        row: usize,
    ) -> impl Iterator<Item = u32> {
        let (start, first, second) = (self.starts[&list[0]], firsts[row], seconds[row]);
        let own = &self.firsts[start..][..list.len()];
        let mut place = start - 1 + own.partition_point(|&held| held <= first);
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

/// Fills `found` with the rows of a long `list` that any of the sieves lets through for streamed
/// row `row`, in their order. Returns false instead if they are too many to be worth it.
#[inline]
pub(super) fn sift(
    (sieves, ordinals): (&[Sieve], &[Ordinals]),
    list: &[u32],
    row: usize,
    found: &mut Vec<u32>,
) -> bool {
    found.clear();
    let most = list.len() / TESTS_TO_A_FIND;
    for (sieve, ordinals) in sieves.iter().zip(ordinals) {
        for held in sieve.within(list, ordinals, row) {
            if found.len() == most {
                return false;
            }
            found.push(held);
        }
    }
    if found.len() > 1 {
        found.sort_unstable();
        found.dedup();
    }
    true
}
