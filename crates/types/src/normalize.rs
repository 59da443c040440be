//! One representative for values that Spark holds equal but whose bits differ.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, make_comparator};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{DataType, Float32Type, Float64Type};

use crate::Result;

/// Whether [`normalize`] can change a value of this type.
pub fn needs_normalizing(data_type: &DataType) -> bool {
    match data_type {
        DataType::Float32 | DataType::Float64 | DataType::Map(..) => true,
        DataType::List(item) => needs_normalizing(item.data_type()),
        DataType::Struct(fields) => fields.iter().any(|f| needs_normalizing(f.data_type())),
        _ => false,
    }
}

/// At any depth, makes −0.0 into 0.0, every NaN into the positive one, and sorts maps by key.
/// After that, equal values have equal bytes, and Arrow's order is Spark's.
pub fn normalize(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        data_type if !needs_normalizing(data_type) => Arc::clone(array),
        DataType::Float32 => {
            let floats = array.as_primitive::<Float32Type>();
            Arc::new(
                floats.unary::<_, Float32Type>(|v| if v.is_nan() { f32::NAN } else { v + 0.0 }),
            )
        }
        DataType::Float64 => {
            let floats = array.as_primitive::<Float64Type>();
            Arc::new(
                floats.unary::<_, Float64Type>(|v| if v.is_nan() { f64::NAN } else { v + 0.0 }),
            )
        }
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            let (offsets, values) = visible(list.offsets(), list.values());
            let nulls = list.nulls().cloned();
            Arc::new(ListArray::try_new(
                Arc::clone(item),
                offsets,
                normalize(&values)?,
                nulls,
            )?)
        }
        DataType::Map(entry, sorted) => {
            let map = array.as_map();
            let (offsets, entries) = visible(map.offsets(), map.entries());
            let entries = sort_entries(&offsets, normalize(&entries)?.as_struct())?;
            let nulls = map.nulls().cloned();
            Arc::new(MapArray::try_new(
                Arc::clone(entry),
                offsets,
                entries,
                nulls,
                *sorted,
            )?)
        }
        _ => {
            let (fields, columns, nulls) = array.as_struct().clone().into_parts();
            let columns = columns.iter().map(normalize).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields, columns, nulls)?)
        }
    })
}

/// The children of a sliced list, without those of the rows that were sliced off.
fn visible(offsets: &OffsetBuffer<i32>, values: &dyn Array) -> (OffsetBuffer<i32>, ArrayRef) {
    let rebased = OffsetBuffer::<i32>::from_lengths(offsets.lengths());
    let values = values.slice(offsets[0] as usize, rebased[rebased.len() - 1] as usize);
    (rebased, values)
}

fn sort_entries(offsets: &OffsetBuffer<i32>, entries: &StructArray) -> Result<StructArray> {
    let keys = entries.column(0);
    let compare = make_comparator(keys, keys, SortOptions::default())?;
    let mut order: Vec<u32> = (0..entries.len() as u32).collect();
    for map in offsets.windows(2) {
        order[map[0] as usize..map[1] as usize].sort_by(|&a, &b| compare(a as usize, b as usize));
    }
    let order = arrow::array::UInt32Array::from(order);
    Ok(take(entries, &order, None)?.as_struct().clone())
}
