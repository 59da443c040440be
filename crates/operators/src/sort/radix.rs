//! Puts rows in the order of their encoded keys, by radix.
//!
//! It takes eight bytes of the keys at a time, and goes deeper only among ties. So it follows no
//! pointers while it sorts, and visits a key once for each word of it that matters.

use arrow::row::Rows;

use super::bytes_at;

/// A row, with eight bytes of its key. The order of the fields makes the sort stable.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub word: u64,
    pub batch: u32,
    pub row: u32,
}

const WORD: usize = size_of::<u64>();

/// One pass writes to at most this many bits' worth of places, which the first-level cache follows.
const DIGIT_BITS: u32 = 10;

/// Fewer entries than this are sorted by comparing them.
const FEW: usize = 32;

/// `entries` must be in the order of their rows, which ties keep.
pub(super) fn sort(entries: &mut [Entry], keys: &[Rows]) {
    let key = |entry: &Entry| keys[entry.batch as usize].row(entry.row as usize).data();
    let mut scratch = vec![Entry::default(); entries.len()];
    let shared = shared_bytes(entries.iter().map(key));
    let mut pending = vec![(entries, shared)];
    while let Some((entries, depth)) = pending.pop() {
        let mut longest = 0;
        for entry in entries.iter_mut() {
            let key = key(entry);
            longest = longest.max(key.len());
            entry.word = u64::from_be_bytes(bytes_at(key, depth));
        }
        sort_words(entries, &mut scratch);
        if longest <= depth + WORD {
            continue;
        }
        for ties in entries.chunk_by_mut(|a, b| a.word == b.word) {
            match ties.len() {
                1 => {}
                // Few enough to finish at once, while their keys are in cache.
                2..=16 => ties.sort_by_key(key),
                _ if key(&ties[0]).len() > depth + WORD => pending.push((ties, depth + WORD)),
                _ => {}
            }
        }
    }
}

/// How many of their first eight bytes all keys have in common, as those of small numbers do.
fn shared_bytes<'a>(keys: impl Iterator<Item = &'a [u8]>) -> usize {
    let words = keys.map(|key| u64::from_be_bytes(bytes_at(key, 0)));
    differing_bits(words).leading_zeros() as usize / 8
}

fn differing_bits(words: impl Iterator<Item = u64>) -> u64 {
    let (any, all) = words.fold((0, u64::MAX), |(any, all), word| (any | word, all & word));
    any & !all
}

/// Each pass takes the highest bits in which the words still differ.
fn sort_words(entries: &mut [Entry], scratch: &mut [Entry]) {
    if entries.len() < FEW {
        return entries.sort_unstable();
    }
    let differing = differing_bits(entries.iter().map(|entry| entry.word));
    let Some(highest) = differing.checked_ilog2() else {
        return;
    };
    let span = highest + 1 - differing.trailing_zeros();
    let bits = (entries.len().ilog2() - 1).min(DIGIT_BITS).min(span);
    let digit = |entry: &Entry| (entry.word >> (highest + 1 - bits)) as usize & ((1 << bits) - 1);

    let mut next = vec![0; 1 << bits];
    entries.iter().for_each(|entry| next[digit(entry)] += 1);
    let mut total = 0;
    for count in &mut next {
        total += std::mem::replace(count, total);
    }
    for entry in entries.iter() {
        let place = &mut next[digit(entry)];
        scratch[*place] = *entry;
        *place += 1;
    }
    entries.copy_from_slice(&scratch[..entries.len()]);

    let mut start = 0;
    for end in next.into_iter().filter(|_| bits < span) {
        if end - start > 1 {
            sort_words(&mut entries[start..end], scratch);
        }
        start = end;
    }
}
