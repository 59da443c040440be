//! Aggregates that need all of a group's values at once.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field};
use keyfold_types::Result;

use crate::Whale;

/// The values of some groups, those of each group together and in the order they came.
pub(crate) struct Lists {
    /// One array for each input.
    pub columns: Vec<ArrayRef>,
    pub offsets: OffsetBuffer<i32>,
}

impl Lists {
    /// Values that all belong to one group.
    pub fn single(columns: Vec<ArrayRef>) -> Self {
        let offsets = OffsetBuffer::from_lengths([columns[0].len()]);
        Self { columns, offsets }
    }

    /// The rows of each group.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.offsets
            .windows(2)
            .map(|ends| ends[0] as usize..ends[1] as usize)
    }
}

/// Says that a row cannot matter once `rows` others of its group come before it in the order of
/// one input.
#[derive(Clone, Copy)]
pub(crate) struct Cutoff {
    pub input: usize,
    pub options: SortOptions,
    pub rows: usize,
    /// Rows that tie count as one.
    pub dense: bool,
    /// Equal prefixes mean that rows tie, and of those the earlier one wins.
    pub first_of_ties_wins: bool,
}

impl Cutoff {
    /// Up to this many least prefixes are cheapest to keep by passing each new one through them
    /// all.
    pub const FEW: usize = 16;

    pub fn is_few(self) -> bool {
        self.rows <= Self::FEW
    }

    /// Keeps `leaders` the least prefixes so far, in order.
    #[inline(always)]
    pub fn offer(self, leaders: &mut [u64], mut prefix: u64) {
        if self.dense && leaders.contains(&prefix) {
            return;
        }
        for leader in leaders {
            (*leader, prefix) = (prefix.min(*leader), prefix.max(*leader));
        }
    }
}

/// The elements of a list, some at a time.
pub type Elements = Box<dyn Iterator<Item = Result<ArrayRef>> + Send>;

pub(crate) trait Holistic: Send + Sync {
    /// The input whose nulls leave a row out.
    fn skips_nulls_of(&self) -> Option<usize> {
        Some(0)
    }

    /// One result for each group.
    fn finish(&self, lists: Lists) -> Result<ArrayRef>;

    /// One result for each of `frames`, from the rows of its one input that are `valid`. `None` if
    /// it knows no better way than to finish each frame as a group.
    fn over_frames(
        &self,
        _input: &ArrayRef,
        _valid: Option<&NullBuffer>,
        _frames: &[Range<u32>],
    ) -> Option<Result<ArrayRef>> {
        None
    }

    /// The result of a group whose values must not all be held.
    fn finish_whale(&self, whale: &Whale) -> Result<ArrayRef> {
        self.finish(Lists::single(whale.gather()?))
    }

    /// Whether the result is a list that may be as large as the values. A whale is then handed on
    /// unread, and its result comes from [`Holistic::elements`].
    fn streams(&self) -> bool {
        false
    }

    /// The elements of a whale's list, in pieces.
    fn elements(&self, whale: &Whale) -> Result<Elements> {
        Ok(Box::new(
            whale.pieces().map(|piece| Ok(piece?.swap_remove(0))),
        ))
    }

    fn cutoff(&self) -> Option<Cutoff> {
        None
    }

    /// Whether a group has one row at most for each value of its result.
    fn is_pivot(&self) -> bool {
        false
    }

    /// How many values a result has even for a group of one row.
    fn result_width(&self) -> usize {
        1
    }
}

pub(super) fn list_type(element: &DataType) -> DataType {
    DataType::new_list(element.clone(), true)
}

pub(crate) fn list_array(
    offsets: OffsetBuffer<i32>,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let item = Field::new_list_field(values.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(
        item.into(),
        offsets,
        values,
        nulls,
    )?))
}
