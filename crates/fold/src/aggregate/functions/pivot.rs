//! The second step of a pivot: each row of a group puts its value in a numbered slot.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Int32Type};
use keyfold_types::Result;

use crate::aggregate::holistic::{list_array, list_type};
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Holistic, Lists, Method};
use crate::column::look_up;

/// The arguments are the value, its slot or null, and the number of slots.
pub const FUNCTIONS: &[Function] = &[Function::new(&["pivot_first"], 3..=3, "", |call| {
    let slots = Slots(call.number(2)?.unwrap_or_default() as usize);
    let inputs = [call.data_type(0).clone(), DataType::Int32];
    let method = Method::Holistic(Arc::new(slots));
    Ok(Aggregate::new(call, &inputs, list_type(&inputs[0]), method).never_null())
})];

/// In a slot that no row has filled.
const EMPTY: u32 = u32::MAX;

struct Slots(usize);

impl Holistic for Slots {
    fn skips_nulls_of(&self) -> Option<usize> {
        Some(1)
    }

    fn finish(&self, lists: Lists) -> Result<ArrayRef> {
        let slot_of_row = lists.columns[1].as_primitive::<Int32Type>().values();
        let mut rows = vec![EMPTY; lists.groups().len() * self.0];
        for (group, slots) in lists.groups().zip(rows.chunks_mut(self.0.max(1))) {
            for row in group {
                if let Some(slot) = slots.get_mut(slot_of_row[row] as usize) {
                    *slot = row as u32;
                }
            }
        }
        let filled = BooleanBuffer::collect_bool(rows.len(), |slot| rows[slot] != EMPTY);
        // Rows are taken fastest if even the number under a null is that of a row.
        rows.iter_mut()
            .for_each(|row| *row *= u32::from(*row != EMPTY));
        let rows = UInt32Array::new(rows.into(), Some(filled.into()));
        let values = look_up(&lists.columns[0], &rows)?;
        list_array(
            OffsetBuffer::from_repeated_length(self.0, lists.groups().len()),
            values,
            None,
        )
    }

    fn is_pivot(&self) -> bool {
        true
    }

    fn result_width(&self) -> usize {
        self.0
    }
}
