//! Cuts rows that are sorted by key into parcels for a worker.
//!
//! A parcel holds many whole groups, or one piece of a large group. So small groups share a round
//! trip, and the server never holds a large one.

use std::collections::VecDeque;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{concat, partition};
use keyfold_types::Result;

use crate::plain::Size;

pub(super) struct Parcel {
    /// The rows, none of them empty.
    pub pieces: Vec<RecordBatch>,
    /// Where each group ends. There is none if the group goes on in the next parcel.
    pub ends: Vec<u32>,
}

/// What to say of a parcel if its worker fails.
pub(super) struct Label {
    pub parcel: usize,
    /// How many groups end in it.
    pub groups: usize,
    /// The first row of the largest, and all its rows so far.
    pub sample: RecordBatch,
    pub rows: usize,
}

pub(super) struct Cutter {
    keys: Vec<usize>,
    most: Size,
    /// The unsent rows of the group at hand, and their size.
    open: Vec<RecordBatch>,
    held: Size,
    /// How many rows of that group are in earlier parcels.
    sent: usize,
    count: usize,
    pub parcels: VecDeque<Parcel>,
    pub labels: VecDeque<Label>,
}

impl Cutter {
    pub fn new(keys: Vec<usize>, most: Size) -> Self {
        Self {
            keys,
            most,
            open: Vec::new(),
            held: Size { rows: 0, bytes: 0 },
            sent: 0,
            count: 0,
            parcels: VecDeque::new(),
            labels: VecDeque::new(),
        }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        for (slice, bytes) in self.most.slices(batch)? {
            self.cut(&slice, bytes)?;
        }
        Ok(())
    }

    pub fn finish(&mut self) {
        if !self.open.is_empty() {
            self.seal(vec![self.held.rows as u32]);
        }
    }

    fn cut(&mut self, batch: &RecordBatch, bytes: usize) -> Result<()> {
        let all = self.starts(batch)?;
        let (mut starts, mut from) = (all.as_slice(), 0);
        if let Some((&first, rest)) = starts.split_first().filter(|_| self.sent > 0) {
            self.hold(batch.slice(0, first));
            self.finish();
            (starts, from) = (rest, first);
        }
        if let Some(&last) = starts.last() {
            let before = self.held.rows;
            let ends = starts.iter().map(|start| (before + start - from) as u32);
            self.hold(batch.slice(from, last - from));
            self.seal(ends.collect());
            from = last;
        } else if self.held.rows + batch.num_rows() > self.most.rows
            || self.held.bytes + bytes > self.most.bytes
        {
            self.seal(Vec::new());
        }
        let rest = batch.num_rows() - from;
        self.hold(batch.slice(from, rest));
        self.held.bytes += bytes * rest / batch.num_rows();
        Ok(())
    }

    /// The rows of `batch` that come just after the end of a group.
    fn starts(&self, batch: &RecordBatch) -> Result<Vec<usize>> {
        if self.keys.is_empty() {
            return Ok(Vec::new());
        }
        let mut starts = Vec::new();
        if let Some(before) = self.open.last() {
            let pair = |&key: &usize| {
                let last = before.column(key).slice(before.num_rows() - 1, 1);
                concat(&[&last, &batch.column(key).slice(0, 1)])
            };
            let pairs: Vec<_> = self.keys.iter().map(pair).collect::<Result<_, _>>()?;
            starts.extend((partition(&pairs)?.len() > 1).then_some(0));
        }
        let key = |&key: &usize| batch.column(key).clone();
        let keys: Vec<ArrayRef> = self.keys.iter().map(key).collect();
        starts.extend(
            partition(&keys)?.ranges()[1..]
                .iter()
                .map(|rows| rows.start),
        );
        Ok(starts)
    }

    fn hold(&mut self, rows: RecordBatch) {
        self.held.rows += rows.num_rows();
        self.open.extend((rows.num_rows() > 0).then_some(rows));
    }

    /// Makes a parcel of what is held.
    fn seal(&mut self, ends: Vec<u32>) {
        let (pieces, rows) = (std::mem::take(&mut self.open), self.held.rows);
        self.held = Size { rows: 0, bytes: 0 };
        let starts = std::iter::once(&0).chain(&ends);
        let groups =
            std::iter::zip(starts, &ends).map(|(&start, &end)| start as usize..end as usize);
        let largest = groups.max_by_key(ExactSizeIterator::len).unwrap_or(0..rows);
        let mut skipped = largest.start;
        let sample = pieces
            .iter()
            .find_map(|piece| match skipped.checked_sub(piece.num_rows()) {
                None => Some(piece.slice(skipped, 1)),
                Some(further) => {
                    skipped = further;
                    None
                }
            });
        let Some(sample) = sample else { return };
        self.labels.push_back(Label {
            parcel: self.count,
            groups: ends.len(),
            sample,
            rows: self.sent + largest.len(),
        });
        self.sent = if ends.is_empty() { self.sent + rows } else { 0 };
        self.count += 1;
        self.parcels.push_back(Parcel { pieces, ends });
    }
}
