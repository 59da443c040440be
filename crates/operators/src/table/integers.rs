//! The value range of a column of whole numbers, and the narrowest type for it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Int8Type, Int16Type, Int32Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};
use keyfold_fold::vectorised;

pub(crate) type ValueRange = (i64, i64);

/// The least and greatest value, if the type is stored as whole numbers and any value is not null.
/// Decimals past 64 bits are clamped.
pub(crate) fn value_range(array: &ArrayRef) -> Option<ValueRange> {
    match array.data_type() {
        DataType::Decimal128(..) => range_of::<Decimal128Type>(array, |value| {
            value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
        }),
        DataType::Int8 => range_of::<Int8Type>(array, i64::from),
        DataType::Int16 => range_of::<Int16Type>(array, i64::from),
        DataType::Int32 => range_of::<Int32Type>(array, i64::from),
        DataType::Int64 => range_of::<Int64Type>(array, i64::from),
        DataType::Date32 => range_of::<Date32Type>(array, i64::from),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            range_of::<TimestampMicrosecondType>(array, i64::from)
        }
        _ => None,
    }
}

fn range_of<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    widen: impl Fn(T::Native) -> i64,
) -> Option<ValueRange> {
    let array = array.as_primitive::<T>();
    let none = (i64::MAX, i64::MIN);
    let with = |(least, greatest): ValueRange, value| {
        (least.min(widen(value)), greatest.max(widen(value)))
    };
    let range = match array.null_count() {
        0 => vectorised(
            #[inline(always)]
            || array.values().iter().copied().fold(none, with),
        ),
        _ => array.iter().flatten().fold(none, with),
    };
    (range != none).then_some(range)
}

/// `array` in the narrowest type for `range`, within which its values lie.
pub(crate) fn narrowed(array: &ArrayRef, range: Option<ValueRange>) -> ArrayRef {
    fn from<T: ArrowPrimitiveType<Native: Into<i64>>>(
        wide: &PrimitiveArray<T>,
        to: &DataType,
    ) -> ArrayRef {
        match to {
            DataType::Int8 => Arc::new(wide.unary::<_, Int8Type>(|value| value.into() as i8)),
            DataType::Int16 => Arc::new(wide.unary::<_, Int16Type>(|value| value.into() as i16)),
            _ => Arc::new(wide.unary::<_, Int32Type>(|value| value.into() as i32)),
        }
    }
    let to = narrowest(array.data_type(), range);
    match array.data_type() {
        same if *same == to => array.clone(),
        DataType::Int16 => from(array.as_primitive::<Int16Type>(), &to),
        DataType::Int32 => from(array.as_primitive::<Int32Type>(), &to),
        _ => from(array.as_primitive::<Int64Type>(), &to),
    }
}

/// The narrowest type for an integer column. Other types stay as they are.
pub(super) fn narrowest(data_type: &DataType, range: Option<ValueRange>) -> DataType {
    if !data_type.is_signed_integer() {
        return data_type.clone();
    }
    let (least, greatest) = range.unwrap_or_default();
    match greatest.max(!least) {
        ..0x80 => DataType::Int8,
        0x80..0x8000 => DataType::Int16,
        0x8000..0x8000_0000 => DataType::Int32,
        _ => DataType::Int64,
    }
}
