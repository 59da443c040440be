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
    /// Where in the order each tie is.
    pub places: Vec<Range<u32>>,
    pub count: usize,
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
    let mut order = vec![0; rows];
    let mut ties = Ties {
        rows: None,
        places: std::iter::once(0..rows as u32).collect(),
        count: rows,
    };
    while ties.count > 0 {
        let mut words = digits.next_words(&ties, row_bits)?;
        let (mut rest, mut tied, mut places) = (words.as_mut_slice(), Vec::new(), Vec::new());
        for place in &ties.places {
            let mut tie;
            (tie, rest) = rest.split_at_mut(place.len());
            let mut start = place.start as usize;
            if limit.saturating_sub(start) < tie.len() / 2 {
                tie = leaders(tie, limit.saturating_sub(start), row_bits);
            }
            radix::sort(tie, row_bits, &mut scratch);
            for (row, word) in order[start..].iter_mut().zip(&*tie) {
                *row = row_of(word);
            }
            if digits.is_spent() {
                continue;
            }
            for equal in tie.chunk_by(|a, b| (a ^ b) >> row_bits == 0) {
                if equal.len() > 1 && start < limit {
                    tied.extend(equal.iter().map(row_of));
                    places.push(start as u32..(start + equal.len()) as u32);
                }
                start += equal.len();
            }
        }
        ties = Ties {
            count: tied.len(),
            rows: Some(tied),
            places,
        };
    }
    order.truncate(limit);
    Ok(order.into())
}

/// The `wanted` least of `words` and those that tie with them, still in the order of their rows.
fn leaders(words: &mut [u64], wanted: usize, row_bits: u32) -> &mut [u64] {
    let bar = *words.to_vec().select_nth_unstable(wanted.max(1) - 1).1 >> row_bits;
    let mut kept = 0;
    for index in 0..words.len() {
        words[kept] = words[index];
        kept += usize::from(words[kept] >> row_bits <= bar);
    }
    &mut words[..kept]
}
