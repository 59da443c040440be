//! The loop that takes a [`Reduction`] over window frames, with no state for each stretch of rows.
//!
//! A frame that grows is folded in the order of its rows, and so is a short one, which gives the
//! same floats as Spark. Any other is the merge of a tail and a head, as [`super::frames`]
//! explains.

use std::ops::Range;

use arrow::buffer::NullBuffer;

use super::reduction::Reduction;

/// Up to this many rows are folded again faster than tails are kept for them.
const SHORT_FRAME: usize = 8;

/// The state of each frame. With an `earlier` state, all frames start at zero and include it.
pub(super) fn slide<R: Reduction>(
    earlier: Option<R::State>,
    frames: &[Range<u32>],
    values: &[R::Value],
    valid: Option<&NullBuffer>,
) -> Vec<R::State> {
    let fold = |state: &mut R::State, row: usize| {
        if valid.is_none_or(|valid| valid.is_valid(row)) {
            R::fold(state, values[row]);
        }
    };
    // The head has the rows from `middle` to `reached`, and tail `n` the `n + 1` before `middle`.
    let (mut head, mut middle, mut reached) = (earlier.unwrap_or(R::EMPTY), 0, 0);
    let mut tails = Vec::new();
    let state_of = move |frame: &Range<u32>| {
        let (start, end) = (frame.start as usize, frame.end as usize);
        if start > middle {
            head = R::EMPTY;
            if start >= reached || end - start <= SHORT_FRAME {
                (middle, reached) = (start, start);
            } else {
                (middle, reached) = (end, end);
                let mut tail = R::EMPTY;
                tails.clear();
                tails.extend((start..end).rev().map(|row| {
                    fold(&mut tail, row);
                    tail
                }));
            }
        }
        (reached..end).for_each(|row| fold(&mut head, row));
        reached = end;
        if start == middle {
            return head;
        }
        let mut state = tails[middle - start - 1];
        R::merge(&mut state, &head);
        state
    };
    frames.iter().map(state_of).collect()
}

/// Which frames have a row that is `valid`, or `None` if all do.
pub(super) fn filled(frames: &[Range<u32>], valid: Option<&NullBuffer>) -> Option<Vec<bool>> {
    let filled: Vec<bool> = match valid {
        None => frames.iter().map(|frame| !frame.is_empty()).collect(),
        Some(valid) => {
            let mut count = 0;
            let counts = valid.iter().map(|is_valid| {
                count += u32::from(is_valid);
                count
            });
            let before: Vec<u32> = std::iter::once(0).chain(counts).collect();
            let has_any =
                |frame: &Range<u32>| before[frame.start as usize] < before[frame.end as usize];
            frames.iter().map(has_any).collect()
        }
    };
    filled.contains(&false).then_some(filled)
}
