//! Where partitions or peers begin, and from that the stretch that each row is in.
//!
//! Stretches are often short and of random lengths, so no branch depends on them.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

/// One bit for each row of a segment.
pub(super) struct Marks {
    words: Vec<u64>,
    rows: usize,
}

impl Marks {
    pub(super) fn new(bits: &BooleanBuffer) -> Self {
        Self {
            words: bits.bit_chunks().iter_padded().collect(),
            rows: bits.len(),
        }
    }

    #[inline]
    pub(super) fn has(&self, row: usize) -> bool {
        self.words[row / 64] >> (row % 64) & 1 == 1
    }

    /// The first marked row from `row` on, or the number of rows if there is none.
    #[inline]
    pub(super) fn next(&self, row: usize) -> usize {
        let mut mask = u64::MAX << (row % 64);
        for (index, word) in self.words.iter().enumerate().skip(row / 64) {
            if word & mask != 0 {
                return index * 64 + (word & mask).trailing_zeros() as usize;
            }
            mask = u64::MAX;
        }
        self.rows
    }
}

/// The stretches from one mark to the next. Each method must be asked about all the rows in turn,
/// or about none.
pub(super) struct Stretches {
    marks: Arc<Marks>,
    start: usize,
    end: usize,
}

impl Stretches {
    pub(super) fn new(marks: &Arc<Marks>) -> Self {
        Self {
            marks: marks.clone(),
            start: 0,
            end: 0,
        }
    }

    /// Where the stretch of each of `rows` starts.
    pub(super) fn starts(&mut self, rows: Range<usize>) -> Vec<usize> {
        let (marks, mut start) = (&*self.marks, self.start);
        let mut starts = vec![0; rows.len()];
        for (out, row) in starts.iter_mut().zip(rows) {
            start = select_unpredictable(marks.has(row), row, start);
            *out = start;
        }
        self.start = start;
        starts
    }

    /// Where the stretch of each of `rows` ends.
    pub(super) fn ends(&mut self, rows: Range<usize>) -> Vec<usize> {
        if self.end < rows.end {
            self.end = self.marks.next(rows.end);
        }
        let (marks, mut end) = (&*self.marks, self.end);
        let mut ends = vec![0; rows.len()];
        for (out, row) in ends.iter_mut().zip(rows).rev() {
            *out = end;
            end = select_unpredictable(marks.has(row), row, end);
        }
        ends
    }
}

/// Goes through the rows of a segment, a batch at a time.
pub(super) struct Walk {
    next: usize,
    pub(super) partitions: Stretches,
    pub(super) peers: Stretches,
}

impl Walk {
    pub(super) fn new(segment: &super::Segment) -> Self {
        Self {
            next: 0,
            partitions: Stretches::new(&segment.partition_starts),
            peers: Stretches::new(&segment.peer_starts),
        }
    }

    pub(super) fn remaining(&self) -> usize {
        self.peers.marks.rows - self.next
    }

    /// The next `count` rows.
    pub(super) fn take(&mut self, count: usize) -> Range<usize> {
        self.next += count;
        self.next - count..self.next
    }
}
