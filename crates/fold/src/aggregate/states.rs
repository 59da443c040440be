//! The states of a mergeable aggregate, one for each group of a table.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use keyfold_types::Result;

use crate::column::{Lane, Shape};
use crate::table::Groups;

/// Laws, which tests check against a recomputation: a group's result is the same, but for rounding,
/// however its rows are split among states and in whatever order those are merged. A group that
/// nothing was folded into has the state of no rows.
pub(crate) trait States: Send {
    /// Folds each row that `mask` doesn't null into its group.
    fn fold(
        &mut self,
        groups: Groups,
        inputs: &[ArrayRef],
        mask: Option<&NullBuffer>,
    ) -> Result<()>;

    /// The shapes of the lanes that [`States::export`] gives.
    fn shapes(&self) -> Vec<Shape>;

    /// The states of some groups, which must ascend, as plain bytes that can be paged, spilled and
    /// shipped.
    fn export(&mut self, groups: &[u32]) -> Result<Vec<Lane>>;

    /// Merges each exported state into its group.
    fn merge(&mut self, groups: Groups, states: &[Lane]) -> Result<()>;

    /// For each pair in turn, merges the state of its second group into that of its first. All are
    /// below `count`.
    fn merge_within(&mut self, pairs: &[(u32, u32)], count: usize);

    /// Replaces the states by one for each frame, which is a range of the rows. Neither starts nor
    /// ends may decrease. If there is a state already, the frames start at zero and go on from it.
    /// Gives false, and changes nothing, if these states have no such loop.
    fn fold_frames(
        &mut self,
        _frames: &[Range<u32>],
        _inputs: &[ArrayRef],
        _mask: Option<&NullBuffer>,
    ) -> Result<bool> {
        Ok(false)
    }

    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef>;

    /// Forgets every group.
    fn clear(&mut self);

    fn bytes(&self) -> usize;
}

/// Calls `visit` with each row that `mask` doesn't null, and its group.
#[inline(always)]
pub(super) fn for_each_row(
    groups: Groups,
    mask: Option<&NullBuffer>,
    mut visit: impl FnMut(usize, usize),
) {
    for (row, &group) in groups.of_rows.iter().enumerate() {
        if mask.is_none_or(|mask| mask.is_valid(row)) {
            visit(row, group as usize);
        }
    }
}

/// How many states there must be for these groups, which ascend.
pub(super) fn count_for(groups: &[u32]) -> usize {
    groups.last().map_or(0, |&last| last as usize + 1)
}
