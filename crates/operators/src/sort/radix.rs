//! Sorts words by radix.
//!
//! A few passes order the highest bits in which the words differ, at a cost that does not depend on
//! how they are distributed. Only words that still tie are looked at again.

/// One pass writes to at most this many bits' worth of places, which the caches follow.
const DIGIT_BITS: u32 = 11;

const PASSES: u32 = 3;

/// Fewer words than this are sorted by comparing them.
const FEW: usize = 192;

/// How many bits of their keys are worth sorting so many `words` by at once.
pub(super) fn useful_bits(words: usize) -> u32 {
    match words < FEW {
        true => u64::BITS,
        false => DIGIT_BITS * PASSES,
    }
}

/// The lowest `row_bits` of the words must ascend already, as the numbers of their rows do.
pub(super) fn sort(words: &mut [u64], row_bits: u32, scratch: &mut Vec<u64>) {
    match words {
        [a, b] => (*a, *b) = (*a.min(b), *a.max(b)),
        [a, b, c] => {
            let (low, high) = (*a.min(b), *a.max(b));
            (*a, *b, *c) = (low.min(*c), low.max(high.min(*c)), high.max(*c));
        }
        _ if words.len() < FEW => words.sort_unstable(),
        _ if words.is_sorted() => {}
        _ if words.is_sorted_by(|a, b| a >> row_bits >= b >> row_bits) => {
            words.reverse();
            let ties = words.chunk_by_mut(|a, b| (a ^ b) >> row_bits == 0);
            ties.for_each(<[u64]>::reverse);
        }
        _ => sort_many(words, row_bits, scratch),
    }
}

fn sort_many(words: &mut [u64], row_bits: u32, scratch: &mut Vec<u64>) {
    let differing = words.iter().fold(0, |any, word| any | (word ^ words[0])) >> row_bits;
    let Some(highest) = differing.checked_ilog2() else {
        return;
    };
    let span = highest + 1 - differing.trailing_zeros();
    let widest = DIGIT_BITS.min(words.len().ilog2());
    let passes = span.div_ceil(widest).min(PASSES);
    let bits = span.div_ceil(passes).min(widest);
    let lowest = row_bits + (highest + 1).saturating_sub(passes * bits);

    if scratch.len() < words.len() {
        scratch.resize(words.len(), 0);
    }
    let (mut from, mut to) = (&mut *words, &mut scratch[..]);
    to = &mut to[..from.len()];
    for pass in 0..passes {
        distribute(from, to, lowest + pass * bits, bits);
        (from, to) = (to, from);
    }
    if passes % 2 == 1 {
        to.copy_from_slice(from);
    }
    if passes * bits < span {
        for ties in words.chunk_by_mut(|a, b| (a ^ b) >> lowest == 0) {
            if ties.len() > 1 {
                sort(ties, row_bits, scratch);
            }
        }
    }
}

/// A stable counting sort by `bits` bits from `shift` up.
fn distribute(from: &[u64], to: &mut [u64], shift: u32, bits: u32) {
    let mask = ((1 << bits) - 1) & ((1 << DIGIT_BITS) - 1);
    let digit = |word: u64| (word >> shift) as usize & mask;
    let mut next = [0u32; 1 << DIGIT_BITS];
    from.iter().for_each(|&word| next[digit(word)] += 1);
    let mut total = 0;
    for count in &mut next[..=mask] {
        total += std::mem::replace(count, total);
    }
    for &word in from {
        let place = &mut next[digit(word)];
        to[*place as usize] = word;
        *place += 1;
    }
}
