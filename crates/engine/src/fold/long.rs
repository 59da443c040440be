//! A list in a whale's row that is read in pieces, and loaded only for what needs it whole.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use keyfold_fold::Whale;
use keyfold_operators::BATCH_ROWS;
use keyfold_types::Result;

#[derive(Clone)]
pub(super) enum LongList {
    Values(Whale),
    /// Consecutive numbers from zero or more, such as `posexplode` puts beside the list of a whale.
    Positions(Range<i32>, Whale),
}

impl LongList {
    pub fn values(&self) -> Box<dyn Iterator<Item = Result<ArrayRef>> + Send> {
        match self {
            Self::Values(whale) => Box::new(whale.values()),
            Self::Positions(all, _) => {
                let end = all.end;
                let piece =
                    move |first: i32| first..end.min(first.saturating_add(BATCH_ROWS as i32));
                let pieces = all.clone().step_by(BATCH_ROWS).map(piece);
                Box::new(pieces.map(|piece| Ok(numbers(piece))))
            }
        }
    }

    pub fn count(&self) -> Result<u64> {
        match self {
            Self::Values(whale) => whale.count(),
            Self::Positions(all, _) => Ok(all.len() as u64),
        }
    }

    /// The part at `positions`, as far as the list has them.
    pub fn slice(&self, positions: Range<u64>) -> Self {
        match self {
            Self::Values(whale) => Self::Values(whale.slice(positions)),
            Self::Positions(all, whale) => {
                let place = |position: u64| all.start + position.min(all.len() as u64) as i32;
                Self::Positions(place(positions.start)..place(positions.end), whale.clone())
            }
        }
    }

    /// The list as an array of one, or an error that names the key if it does not fit the budget.
    pub fn whole(&self) -> Result<ArrayRef> {
        match self {
            Self::Values(whale) => whale.whole(),
            Self::Positions(_, whale) => {
                let pieces = self.values().map(|piece| Ok(vec![piece?]));
                Ok(list_of(
                    whale.load(vec![numbers(0..0)], pieces)?.swap_remove(0),
                ))
            }
        }
    }

    pub fn whale(&self) -> &Whale {
        let (Self::Values(whale) | Self::Positions(_, whale)) = self;
        whale
    }
}

pub(super) fn numbers(range: Range<i32>) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(range))
}

pub(super) fn list_of(values: ArrayRef) -> ArrayRef {
    let item = Field::new_list_field(values.data_type().clone(), true);
    let offsets = OffsetBuffer::from_lengths([values.len()]);
    Arc::new(ListArray::new(item.into(), offsets, values, None))
}
