//! The values of a column chunk, without its nulls, in one of Parquet's physical types.

use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, MAX_INLINE_VIEW_LEN, PrimitiveArray,
    UInt32Array,
};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{self, cast, filter, take};
use arrow::datatypes::{
    ArrowNativeType, ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type,
    Int32Type, Int64Type,
};
use parquet::basic::Type;
use parquet::file::statistics::Statistics;

use super::codes::{self, Coded};
use crate::failure::{Attempt, Failure};

/// Longer bounds would swell the footer, and are left out.
const LONGEST_BOUND: usize = 256;

pub(super) enum Values {
    Boolean(BooleanArray),
    Int32(PrimitiveArray<Int32Type>),
    Int64(PrimitiveArray<Int64Type>),
    Float(PrimitiveArray<Float32Type>),
    Double(PrimitiveArray<Float64Type>),
    Bytes(BinaryViewArray),
}

pub(super) fn is_flat(data_type: &DataType, stored: Type) -> bool {
    use DataType::*;
    match data_type {
        Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 => true,
        Date32 | Timestamp(..) | Utf8View | BinaryView => true,
        Decimal128(..) => matches!(stored, Type::INT32 | Type::INT64),
        _ => false,
    }
}

impl Values {
    /// For a column that [`is_flat`].
    pub(super) fn of(array: &ArrayRef, stored: Type) -> Attempt<Self> {
        let array = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => &filter(array, &BooleanArray::from(nulls.inner().clone()))?,
            None => array,
        };
        let decimals = array.as_primitive_opt::<Decimal128Type>();
        Ok(match (stored, decimals) {
            (Type::INT32, Some(decimals)) => Self::Int32(decimals.unary(|value| value as i32)),
            (Type::INT64, Some(decimals)) => Self::Int64(decimals.unary(|value| value as i64)),
            (Type::INT32, _) => Self::Int32(cast(array, &DataType::Int32)?.as_primitive().clone()),
            (Type::INT64, _) => Self::Int64(cast(array, &DataType::Int64)?.as_primitive().clone()),
            (Type::FLOAT, _) => Self::Float(array.as_primitive().clone()),
            (Type::DOUBLE, _) => Self::Double(array.as_primitive().clone()),
            (Type::BOOLEAN, _) => Self::Boolean(array.as_boolean().clone()),
            (Type::BYTE_ARRAY, _) => {
                Self::Bytes(cast(array, &DataType::BinaryView)?.as_binary_view().clone())
            }
            (other, _) => return Err(Failure::damaged(format_args!("{other} is not flat"))),
        })
    }

    fn array(&self) -> &dyn Array {
        match self {
            Self::Boolean(array) => array,
            Self::Int32(array) => array,
            Self::Int64(array) => array,
            Self::Float(array) => array,
            Self::Double(array) => array,
            Self::Bytes(array) => array,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.array().len()
    }

    /// What they take in the plain encoding.
    pub(super) fn plain_bytes(&self) -> usize {
        match self {
            Self::Boolean(array) => array.len().div_ceil(8),
            Self::Int32(_) | Self::Float(_) => 4 * self.len(),
            Self::Int64(_) | Self::Double(_) => 8 * self.len(),
            Self::Bytes(array) => array.lengths().map(|length| 4 + length as usize).sum(),
        }
    }

    /// The distinct values and each value's place among them, if they are few.
    pub(super) fn code(&self, stored: Type) -> Attempt<Option<(Self, Vec<u32>)>> {
        let coded = match self {
            Self::Boolean(_) => None,
            Self::Int32(array) => codes::of_integers(array.values()),
            Self::Int64(array) => codes::of_integers(array.values()),
            // By their bits, so that −0.0 and each NaN stay what they are.
            Self::Float(array) => codes::by_hash(bits::<_, u32>(array).iter().copied()),
            Self::Double(array) => codes::by_hash(bits::<_, u64>(array).iter().copied()),
            Self::Bytes(array) if array.lengths().all(|length| length <= MAX_INLINE_VIEW_LEN) => {
                codes::by_hash(array.views().iter().copied())
            }
            Self::Bytes(array) => codes::by_hash((0..array.len()).map(|row| array.value(row))),
        };
        let Some(Coded { firsts, codes }) = coded else {
            return Ok(None);
        };
        let distinct = take(self.array(), &UInt32Array::from(firsts), None)?;
        Ok(Some((Self::of(&distinct, stored)?, codes)))
    }

    pub(super) fn write_plain(&self, range: Range<usize>, page: &mut Vec<u8>) {
        match self {
            Self::Boolean(array) => {
                let bits = array.values().slice(range.start, range.len()).sliced();
                page.extend_from_slice(&bits[..range.len().div_ceil(8)]);
            }
            Self::Int32(array) => page.extend(bytemuck::cast_slice(&array.values()[range])),
            Self::Int64(array) => page.extend(bytemuck::cast_slice(&array.values()[range])),
            Self::Float(array) => page.extend(bytemuck::cast_slice(&array.values()[range])),
            Self::Double(array) => page.extend(bytemuck::cast_slice(&array.values()[range])),
            Self::Bytes(array) => {
                for row in range {
                    let view = array.views()[row];
                    if view as u32 <= MAX_INLINE_VIEW_LEN {
                        // Such a view is the plain encoding, and some padding.
                        let end = page.len() + 4 + view as u32 as usize;
                        page.extend_from_slice(&view.to_le_bytes());
                        page.truncate(end);
                    } else {
                        page.extend_from_slice(&(view as u32).to_le_bytes());
                        page.extend_from_slice(array.value(row));
                    }
                }
            }
        }
    }

    pub(super) fn statistics(&self, nulls: usize) -> Statistics {
        let nulls = Some(nulls as u64);
        match self {
            Self::Boolean(array) => {
                let (least, most) = (compute::min_boolean(array), compute::max_boolean(array));
                Statistics::new(least, most, None, nulls, false)
            }
            Self::Int32(a) => Statistics::new(compute::min(a), compute::max(a), None, nulls, false),
            Self::Int64(a) => Statistics::new(compute::min(a), compute::max(a), None, nulls, false),
            Self::Float(array) => {
                let (least, most) = float_bounds(array, 0.0).unzip();
                Statistics::new(least, most, None, nulls, false)
            }
            Self::Double(array) => {
                let (least, most) = float_bounds(array, 0.0).unzip();
                Statistics::new(least, most, None, nulls, false)
            }
            Self::Bytes(array) => {
                let bounds = compute::min_binary_view(array).zip(compute::max_binary_view(array));
                let (least, most) = bounds
                    .filter(|(least, most)| least.len().max(most.len()) <= LONGEST_BOUND)
                    .map(|(least, most)| (least.to_vec().into(), most.to_vec().into()))
                    .unzip();
                Statistics::byte_array(least, most, None, nulls, false)
            }
        }
    }
}

fn bits<T: ArrowPrimitiveType, Bits: ArrowNativeType>(
    array: &PrimitiveArray<T>,
) -> ScalarBuffer<Bits> {
    array.values().inner().clone().into()
}

/// None if there is a NaN, which readers order differently. The format wants both zeros within.
fn float_bounds<T, F>(array: &PrimitiveArray<T>, zero: F) -> Option<(F, F)>
where
    T: ArrowPrimitiveType<Native = F>,
    F: PartialOrd + Copy + std::ops::Neg<Output = F>,
{
    // The kernels put a NaN at one end or the other.
    let (least, most) = compute::min(array).zip(compute::max(array))?;
    let widened = |bound, signed_zero| if bound == zero { signed_zero } else { bound };
    (least <= most).then(|| (widened(least, -zero), widened(most, zero)))
}
