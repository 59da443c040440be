//! The functions that copy a value from another row: `lag`, `lead`, `first`, `last` and `nth_value`.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch, new_null_array};
use arrow::compute::interleave;
use keyfold_types::Result;

use super::Evaluator;
use super::frame::Frames;
use super::segment::{Marks, Segment, Walk};

pub(super) struct Shift {
    walk: Walk,
    source: Source,
    offset: i64,
    default: Option<usize>,
}

impl Shift {
    pub(super) fn new(
        segment: &Arc<Segment>,
        value: usize,
        offset: i64,
        default: Option<usize>,
        ignore_nulls: bool,
    ) -> Result<Self> {
        let source = Source::new(segment, value, ignore_nulls && offset != 0)?;
        Ok(Self {
            walk: Walk::new(segment),
            source,
            offset,
            default,
        })
    }
}

impl Evaluator for Shift {
    fn next(&mut self, block: &RecordBatch) -> Result<ArrayRef> {
        // A lead counts from the row after this one, since this one may not count itself.
        let ahead = self.offset > 0;
        let offset = self.offset as isize - isize::from(ahead);
        let rows = (0..block.num_rows()).map(|_| {
            let row = self.walk.step() + usize::from(ahead);
            self.source
                .find(row, offset)
                .filter(|found| self.walk.partition.contains(found))
        });
        let rows: Vec<_> = rows.collect();
        self.source.gather(&rows, block, self.default)
    }
}

pub(super) struct NthValue {
    frames: Frames,
    source: Source,
    n: isize,
}

impl NthValue {
    pub(super) fn new(
        segment: &Arc<Segment>,
        value: usize,
        n: isize,
        ignore_nulls: bool,
        frames: Frames,
    ) -> Result<Self> {
        Ok(Self {
            frames,
            source: Source::new(segment, value, ignore_nulls)?,
            n,
        })
    }
}

impl Evaluator for NthValue {
    fn next(&mut self, block: &RecordBatch) -> Result<ArrayRef> {
        let frames = self.frames.take(block.num_rows())?;
        let rows = frames.iter().map(|frame| {
            let found = match self.n {
                1.. => self.source.find(frame.start, self.n - 1),
                _ => self.source.find(frame.end, self.n),
            };
            found.filter(|found| frame.contains(found))
        });
        let rows: Vec<_> = rows.collect();
        self.source.gather(&rows, block, None)
    }
}

/// The column that values are copied from. The rows asked of it never move back.
struct Source {
    segment: Arc<Segment>,
    column: usize,
    /// Set if only the rows that are not null count.
    present: Option<Present>,
    loaded: Option<(Range<usize>, ArrayRef)>,
}

struct Present {
    marks: Marks,
    /// At the first present row from the one last counted from.
    origin: Tally,
    /// At the row last found.
    target: Tally,
}

/// A present row, or the end of the segment, and how many present rows precede it.
#[derive(Clone, Copy)]
struct Tally {
    row: usize,
    before: usize,
}

impl Tally {
    fn step(&mut self, marks: &Marks) {
        *self = Self {
            row: marks.next(self.row + 1),
            before: self.before + 1,
        };
    }
}

impl Source {
    fn new(segment: &Arc<Segment>, column: usize, ignore_nulls: bool) -> Result<Self> {
        let mut present = None;
        if ignore_nulls {
            let mut bits = BooleanBufferBuilder::new(segment.rows());
            while bits.len() < segment.rows() {
                let (_, values) = segment.column_at(column, bits.len())?;
                match values.logical_nulls() {
                    Some(nulls) => bits.append_buffer(nulls.inner()),
                    None => bits.append_n(values.len(), true),
                }
            }
            let marks = Marks::new(&bits.finish());
            let first = Tally {
                row: marks.next(0),
                before: 0,
            };
            present = Some(Present {
                marks,
                origin: first,
                target: first,
            });
        }
        Ok(Self {
            segment: segment.clone(),
            column,
            present,
            loaded: None,
        })
    }

    /// The row `offset` places from the first that counts at or after `row`. It may be past the end.
    fn find(&mut self, row: usize, offset: isize) -> Option<usize> {
        let Some(Present {
            marks,
            origin,
            target,
        }) = &mut self.present
        else {
            return row.checked_add_signed(offset);
        };
        while origin.row < row {
            origin.step(marks);
        }
        let wanted = origin.before.checked_add_signed(offset)?;
        while target.before < wanted && target.row < self.segment.rows() {
            target.step(marks);
        }
        Some(target.row)
    }

    /// The values at `rows`, and for a missing row that of `block` in the column `default`.
    fn gather(
        &mut self,
        rows: &[Option<usize>],
        block: &RecordBatch,
        default: Option<usize>,
    ) -> Result<ArrayRef> {
        let mut arrays = vec![match default {
            Some(column) => block.column(column).clone(),
            None => new_null_array(block.column(self.column).data_type(), rows.len()),
        }];
        let mut picks = Vec::with_capacity(rows.len());
        let mut current = 0..0;
        for (index, row) in rows.iter().enumerate() {
            let Some(row) = row else {
                picks.push((0, index));
                continue;
            };
            if !current.contains(row) {
                let (rows, values) = match self.loaded.take() {
                    Some(loaded) if loaded.0.contains(row) => loaded,
                    _ => self.segment.column_at(self.column, *row)?,
                };
                current = rows.clone();
                arrays.push(values.clone());
                self.loaded = Some((rows, values));
            }
            picks.push((arrays.len() - 1, row - current.start));
        }
        Ok(interleave(
            &arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            &picks,
        )?)
    }
}
