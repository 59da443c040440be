//! The functions that copy a value from another row: `lag`, `lead`, `first`, `last` and
//! `nth_value`.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt32Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::take;
use keyfold_fold::joined;
use keyfold_types::Result;

use super::Evaluator;
use super::frame::Frames;
use super::marks::{Marks, Walk};
use super::segment::Segment;

/// In place of a row, where there is none to copy from.
const MISSING: usize = usize::MAX;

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
        let rows = self.walk.take(block.num_rows());
        let edges = match ahead {
            true => self.walk.partitions.ends(rows.clone()),
            false => self.walk.partitions.starts(rows.clone()),
        };
        let rows = rows.zip(edges).map(|(row, edge)| {
            let found = self.source.find(row + usize::from(ahead), offset);
            select_unpredictable((found < edge) == ahead, found, MISSING)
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
            select_unpredictable((frame.start <= found) & (found < frame.end), found, MISSING)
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

    /// The row `offset` places from the first that counts at or after `row`. It may be past the
    /// end, and is [`MISSING`] if it would be before the start.
    #[inline(always)]
    fn find(&mut self, row: usize, offset: isize) -> usize {
        let Some(Present {
            marks,
            origin,
            target,
        }) = &mut self.present
        else {
            return row.checked_add_signed(offset).unwrap_or(MISSING);
        };
        while origin.row < row {
            origin.step(marks);
        }
        let Some(wanted) = origin.before.checked_add_signed(offset) else {
            return MISSING;
        };
        while target.before < wanted && target.row < self.segment.rows() {
            target.step(marks);
        }
        target.row
    }

    /// The values at `rows`, and for a missing row that of `block` in the column `default`.
    fn gather(
        &mut self,
        rows: &[usize],
        block: &RecordBatch,
        default: Option<usize>,
    ) -> Result<ArrayRef> {
        let found = BooleanBuffer::collect_bool(rows.len(), |at| rows[at] != MISSING);
        let (mut rest, mut pieces) = (0..rows.len(), Vec::new());
        while let Some(&first) = rows[rest.clone()].iter().find(|&&row| row != MISSING) {
            let (held, values) = match self.loaded.take() {
                Some(loaded) if loaded.0.contains(&first) => loaded,
                _ => self.segment.column_at(self.column, first)?,
            };
            // One more than a missing row is zero.
            let is_later = |row: &usize| row.wrapping_add(1) > held.end;
            let count = rows[rest.clone()]
                .iter()
                .position(is_later)
                .unwrap_or(rest.len());
            let pick = |&row: &usize| (row.min(held.end - 1) - held.start) as u32;
            let picks = rows[rest.start..][..count].iter().map(pick).collect();
            let picks = UInt32Array::new(picks, Some(found.slice(rest.start, count).into()));
            pieces.push(take(&values, &picks, None)?);
            rest.start += count;
            self.loaded = Some((held, values));
        }
        if pieces.is_empty() {
            pieces.push(new_null_array(
                block.column(self.column).data_type(),
                rows.len(),
            ));
        }
        let values = joined(&pieces)?;
        Ok(match default {
            Some(column) => zip(
                &BooleanArray::new(found, None),
                &values,
                block.column(column),
            )?,
            None => values,
        })
    }
}
