//! A text key as numbers: eight bytes at a time, and last its length.

use std::ops::Range;

use arrow::buffer::{Buffer, ScalarBuffer};
use keyfold_fold::{INLINE_BYTES, same_bytes, string_of};

use super::order::Ties;

const WORD: usize = size_of::<u64>();

/// A few long strings must not make every tied row take this many more steps.
const MOST_STEPS: usize = 8;

/// So few rows are put in order faster by comparing their strings.
const FEW: usize = 16;

pub(super) struct Text {
    views: ScalarBuffer<u128>,
    buffers: Vec<Buffer>,
    /// All ones if the order descends.
    flip: u64,
    /// How many bytes have been read.
    depth: usize,
    steps: usize,
    /// Whether some string has more.
    goes_on: bool,
}

impl Text {
    pub fn new(views: ScalarBuffer<u128>, buffers: &[Buffer], flip: u64) -> Self {
        Self {
            views,
            buffers: buffers.to_vec(),
            flip,
            depth: 0,
            steps: 0,
            goes_on: true,
        }
    }

    /// The next number of each tied row, and what is left of the text.
    pub fn next(mut self, ties: &Ties) -> (Vec<u64>, Option<Self>) {
        if !self.goes_on {
            // Padding cannot be told from zeros in the text.
            return (self.map(ties, |&view| u64::from(view as u32)), None);
        }
        let (depth, mut longest) = (self.depth, 0);
        let numbers = self.map(
            ties,
            #[inline(always)]
            |view| {
                let length = *view as u32 as usize;
                longest = length.max(longest);
                if length <= INLINE_BYTES {
                    let padded = (view >> 32).checked_shr(8 * depth as u32).unwrap_or(0);
                    return (padded as u64).swap_bytes();
                }
                let start = depth.min(length - WORD);
                let bytes = string_of(view, &self.buffers)[start..].first_chunk();
                let word = bytes.map_or(0, |bytes| u64::from_be_bytes(*bytes));
                word.checked_shl(8 * (depth - start) as u32).unwrap_or(0)
            },
        );
        self.depth += WORD;
        self.steps += 1;
        let is_alike = |tie: Range<usize>| numbers[tie].windows(2).all(|two| two[0] == two[1]);
        if longest > self.depth + 2 * WORD && ties.each().all(is_alike) {
            self.depth += self.shared_bytes(ties);
        }
        self.goes_on = longest > self.depth;
        (numbers, Some(self))
    }

    /// How many of the next bytes tell no rows of a tie apart, as those that begin paths do not.
    fn shared_bytes(&self, ties: &Ties) -> usize {
        let rest = |at: usize| {
            let row = ties.rows.as_ref().map_or(at, |rows| rows[at] as usize);
            let string = string_of(&self.views[row], &self.buffers);
            string.get(self.depth..).unwrap_or_default()
        };
        let mut shared = usize::MAX;
        for tie in ties.each() {
            let first = rest(tie.start);
            shared = shared.min(first.len());
            for other in tie.map(rest) {
                if !other.starts_with(&first[..shared]) {
                    shared = first.iter().zip(other).take_while(|(a, b)| a == b).count();
                }
                if shared == 0 {
                    return 0;
                }
            }
        }
        shared
    }

    #[inline(always)]
    fn map(&self, ties: &Ties, mut number: impl FnMut(&u128) -> u64) -> Vec<u64> {
        let (views, flip) = (&self.views[..], self.flip);
        let mut numbers = vec![0; ties.count()];
        for (at, out) in numbers.iter_mut().enumerate() {
            let row = ties.rows.as_ref().map_or(at, |rows| rows[at] as usize);
            *out = number(&views[row]) ^ flip;
        }
        numbers
    }

    /// The rank of each row's whole string within its tie. `None` if reading on costs less, which
    /// it does while many different strings tie.
    pub fn ranks(&self, ties: &Ties) -> Option<Vec<u64>> {
        let rows = ties.rows.as_ref().filter(|_| self.depth > 0)?;
        let view = |at: usize| &self.views[rows[at] as usize];
        let string = |at: usize| string_of(view(at), &self.buffers);
        // The low half of a view is its length and its first bytes.
        let same = |a: usize, b: usize| {
            view(a) == view(b)
                || *view(a) as u64 == *view(b) as u64 && same_bytes(string(a), string(b))
        };

        let (mut mixed, mut mixed_rows) = (Vec::new(), 0);
        for tie in ties.each() {
            if !tie.clone().skip(1).all(|at| same(tie.start, at)) {
                mixed_rows += tie.len();
                let are_many = tie.len() > FEW || mixed_rows > 16 * FEW + tie.end / 4;
                if are_many && self.steps < MOST_STEPS {
                    return None;
                }
                mixed.push(tie);
            }
        }
        let (mut ranks, mut sorted) = (vec![self.flip; ties.count()], Vec::new());
        for tie in mixed {
            sorted.clear();
            sorted.extend(tie.map(|at| (string(at), at)));
            sorted.sort_unstable_by_key(|&(string, _)| string);
            for (rank, equal) in (0..).zip(sorted.chunk_by(|a, b| a.0 == b.0)) {
                equal.iter().for_each(|&(_, at)| ranks[at] ^= rank);
            }
        }
        Some(ranks)
    }
}
