//! Dictionary codes: finding them, and writing them as Parquet's runs.

use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};

use crate::parquet::runs::write_varint;

/// A dictionary of more entries outgrows the cache of whoever writes or reads it.
const MOST_ENTRIES: usize = 1 << 17;
/// How many values tell whether hashing the rest is worth it.
const SAMPLE: usize = 4096;
/// Codes are written in stretches of this many, each of which is one value or else packed.
const STRETCH: usize = 64;

pub(super) struct Coded {
    /// For each code, the first value that has it.
    pub(super) firsts: Vec<u32>,
    pub(super) codes: Vec<u32>,
}

/// `None` if too few values repeat.
pub(super) fn of_integers<T: Copy + Ord + Hash + Into<i64>>(values: &[T]) -> Option<Coded> {
    let first = *values.first()?;
    let (least, most) = (values.iter()).fold((first, first), |(a, b), &v| (a.min(v), b.max(v)));
    let least = least.into();
    let range = usize::try_from(most.into().abs_diff(least)).unwrap_or(usize::MAX);
    if range >= MOST_ENTRIES.min(4 * values.len()) {
        return by_hash(values.iter().copied());
    }
    if range > SAMPLE {
        by_hash_up_to(values.iter().copied(), SAMPLE)?;
    }
    const UNSEEN: u32 = u32::MAX;
    let (mut known, mut firsts) = (vec![UNSEEN; range + 1], Vec::new());
    let codes = values.iter().enumerate().map(|(row, &value)| {
        let code = &mut known[(value.into() - least) as usize];
        if *code == UNSEEN {
            *code = firsts.len() as u32;
            firsts.push(row as u32);
        }
        *code
    });
    let codes = codes.collect();
    Some(Coded { firsts, codes })
}

/// `None` if too few values repeat.
pub(super) fn by_hash<K: Hash + Eq>(values: impl ExactSizeIterator<Item = K>) -> Option<Coded> {
    by_hash_up_to(values, usize::MAX)
}

fn by_hash_up_to<K: Hash + Eq>(
    values: impl ExactSizeIterator<Item = K>,
    most: usize,
) -> Option<Coded> {
    let count = values.len();
    let most_entries = MOST_ENTRIES.min(count - count / 3);
    let mut known = HashMap::with_capacity(count.min(SAMPLE));
    let (mut firsts, mut codes) = (Vec::new(), Vec::with_capacity(count.min(most)));
    for (row, value) in values.take(most).enumerate() {
        let next = firsts.len() as u32;
        let code = *known.entry(value).or_insert(next);
        codes.push(code);
        if code == next {
            firsts.push(row as u32);
        }
        // Among `d` equally common values, a sample repeats about `SAMPLE² / 2d` times.
        let has_too_many = || 2 * (SAMPLE - firsts.len()) * most_entries < SAMPLE * SAMPLE;
        if firsts.len() > most_entries || (row + 1 == SAMPLE && has_too_many()) {
            return None;
        }
    }
    (count > 0).then_some(Coded { firsts, codes })
}

/// The bits of a code.
pub(super) fn width(entries: usize) -> usize {
    (entries.max(2) - 1).ilog2() as usize + 1
}

pub(super) fn write_runs(codes: &[u32], width: usize, page: &mut Vec<u8>) {
    let only_value = |stretch: &[u32]| stretch.iter().all(|&c| c == stretch[0]).then(|| stretch[0]);
    let kinds: Vec<_> = codes.chunks(STRETCH).map(only_value).collect();
    let mut rest = codes;
    for alike in kinds.chunk_by(|a, b| a == b) {
        let run;
        (run, rest) = rest.split_at(rest.len().min(alike.len() * STRETCH));
        match alike[0] {
            Some(code) => write_repeated(code, run.len(), width, page),
            None => write_packed(run, width, page),
        }
    }
}

pub(super) fn write_repeated(value: u32, count: usize, width: usize, page: &mut Vec<u8>) {
    write_varint(count << 1, page);
    page.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

/// The header of `count` packed values, which are padded to groups of eight.
pub(super) fn start_packed(count: usize, page: &mut Vec<u8>) {
    write_varint(count.div_ceil(8) << 1 | 1, page);
}

fn write_packed(codes: &[u32], width: usize, page: &mut Vec<u8>) {
    start_packed(codes.len(), page);
    let (groups, rest) = codes.as_chunks::<8>();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    // A group takes `width` bytes, and is stored as a wider word whose end the next overwrites.
    let (start, count) = (page.len(), codes.len().div_ceil(8));
    page.resize(start + count * width + size_of::<u128>() + 1, 0);
    for (index, group) in groups.iter().chain([&last]).take(count).enumerate() {
        let at = start + index * width;
        let pair = |first: usize| u64::from(group[first]) | u64::from(group[first + 1]) << width;
        let four = |first| u128::from(pair(first)) | u128::from(pair(first + 2)) << (2 * width);
        let word = four(0) | four(4) << (4 * width);
        page[at..at + size_of::<u128>()].copy_from_slice(&word.to_le_bytes());
        // Only the widest codes need a seventeenth byte.
        page[at + size_of::<u128>()] = (group[7] >> 9) as u8;
    }
    page.truncate(start + count * width);
}

const _: () = assert!(
    MOST_ENTRIES <= 1 << 17,
    "`write_packed` takes codes of up to 17 bits"
);
