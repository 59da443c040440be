//! The value range of a column of whole numbers, and the narrowest type for it.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use keyfold_types::Result;

pub(super) type ValueRange = (i64, i64);

/// The least and greatest value, if the type is stored as whole numbers and any value is not null.
/// Decimals past 64 bits are clamped.
pub(super) fn value_range(array: &ArrayRef) -> Result<Option<ValueRange>> {
    Ok(match array.data_type() {
        DataType::Decimal128(..) => {
            let values = array.as_primitive::<Decimal128Type>();
            let clamp = |value: i128| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            min(values).map(clamp).zip(max(values).map(clamp))
        }
        DataType::Int8
        | DataType::Int16
        | DataType::Int32
        | DataType::Int64
        | DataType::Date32
        | DataType::Timestamp(..) => {
            let values = cast(array, &DataType::Int64)?;
            let values = values.as_primitive::<Int64Type>();
            min(values).zip(max(values))
        }
        _ => None,
    })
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
