//! Finds the order of some rows, straight from their key columns.
//!
//! Each row becomes one word: as many bits of its keys as fit, and then its number, which keeps the
//! sort stable. Rows that tie after those words are sorted get the next bits, and so on.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::SortOptions;
use keyfold_types::Result;

use super::digits::Digits;
use super::radix;

/// Rows whose order is still open.
pub(super) struct Ties {
    /// The rows of one tie after those of another. `None` stands for all rows.
    pub rows: Option<Vec<u32>>,
    /// Where among those each tie starts, and then their number.
    starts: Vec<u32>,
}

impl Ties {
    pub fn count(&self) -> usize {
        self.starts[self.starts.len() - 1] as usize
    }

    pub fn each(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.starts
            .windows(2)
            .map(|ends| ends[0] as usize..ends[1] as usize)
    }
}

/// The numbers of the first `limit` of `rows` rows.
pub(super) fn order_of(
    keys: Vec<(ArrayRef, SortOptions)>,
    rows: usize,
    limit: usize,
) -> Result<UInt32Array> {
    let row_bits = rows.max(2).next_power_of_two().ilog2();
    let row_of = |word: &u64| (word & ((1 << row_bits) - 1)) as u32;
    let (mut digits, mut scratch) = (Digits::new(keys), Vec::new());
    // `places` tells where in the order each tied row stands.
    let (mut order, mut places) = (vec![0; rows], Vec::from_iter(0..rows as u32));
    let mut ties = Ties {
        rows: None,
        starts: vec![0, rows as u32],
    };
    while ties.count() > 0 {
        let bits = radix::useful_bits(ties.count() / ties.each().len());
        let mut words = digits.next_words(&ties, bits.min(u64::BITS - row_bits), row_bits)?;
        let mut dropped = Vec::new();
        for mut tie in ties.each() {
            let wanted = limit.saturating_sub(places[tie.start] as usize);
            if wanted < tie.len() / 2 {
                let end = tie.start + leaders(&mut words[tie.clone()], wanted, row_bits);
                dropped.push(end..std::mem::replace(&mut tie.end, end));
            }
            radix::sort(&mut words[tie], row_bits, &mut scratch);
        }
        for (&place, word) in places.iter().zip(&words) {
            order[place as usize] = row_of(word);
        }
        if digits.is_spent() {
            break;
        }

        // Whether each row ties with the one before it.
        let mut follows = vec![false; words.len() + 1];
        for (follows, pair) in follows[1..].iter_mut().zip(words.windows(2)) {
            *follows = (pair[0] ^ pair[1]) >> row_bits == 0;
        }
        ties.each().for_each(|tie| follows[tie.start] = false);
        dropped
            .into_iter()
            .for_each(|rows| follows[rows].fill(false));
        ties = still_tied(&follows, &mut places, &order);
    }
    order.truncate(limit);
    Ok(order.into())
}

/// Keeps only the `places` of rows that tie with a neighbour. Ties are often short and of random
/// lengths, so no branch depends on them.
fn still_tied(follows: &[bool], places: &mut Vec<u32>, order: &[u32]) -> Ties {
    let followers = follows.iter().filter(|&&follows| follows).count();
    let (mut starts, mut ties, mut kept) = (vec![0; followers + 1], 0, 0);
    for (at, pair) in follows.windows(2).enumerate().filter(|_| followers > 0) {
        (places[kept], starts[ties]) = (places[at], kept as u32);
        ties += usize::from(!pair[0] & pair[1]);
        kept += usize::from(pair[0] | pair[1]);
    }
    places.truncate(kept);
    starts.truncate(ties);
    starts.push(kept as u32);
    let rows = places.iter().map(|&place| order[place as usize]);
    Ties {
        rows: Some(rows.collect()),
        starts,
    }
}

/// Moves the `wanted` least of `words` and those that tie with them to the front, still in the
/// order of their rows, and gives their number.
fn leaders(words: &mut [u64], wanted: usize, row_bits: u32) -> usize {
    let Some(last) = wanted.checked_sub(1) else {
        return 0;
    };
    let bar = *words.to_vec().select_nth_unstable(last).1 >> row_bits;
    let mut kept = 0;
    for index in 0..words.len() {
        words[kept] = words[index];
        kept += usize::from(words[kept] >> row_bits <= bar);
    }
    kept
}
