//! Reads an argument by row number, whether it is a column or a constant.
//!
//! A constant is an array of one row. Masking the row number with zero reads it without a branch.

use std::ops::Index;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, StringViewArray, make_array,
};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType as ArrowType};
use keyfold_types::Result;

pub(super) fn mask_for(length: usize) -> usize {
    if length == 1 { 0 } else { usize::MAX }
}

/// Fixed-width values. Those under nulls are unspecified.
#[derive(Clone)]
pub struct Values<T: ArrowNativeType> {
    values: ScalarBuffer<T>,
    mask: usize,
}

impl<T: ArrowNativeType> Values<T> {
    /// `T` is how the array stores its values: `i32` for a date, say.
    pub fn of(array: &ArrayRef) -> Self {
        let data = array.to_data();
        Self::new(ScalarBuffer::new(
            data.buffers()[0].clone(),
            data.offset(),
            data.len(),
        ))
    }

    pub fn new(values: ScalarBuffer<T>) -> Self {
        Self {
            mask: mask_for(values.len()),
            values,
        }
    }

    /// One value a row, or only one for a constant.
    pub fn all(&self) -> &[T] {
        &self.values
    }
}

impl<T: ArrowNativeType> Index<usize> for Values<T> {
    type Output = T;

    #[inline]
    fn index(&self, row: usize) -> &T {
        &self.values[row & self.mask]
    }
}

/// Any array that stores booleans or integers of up to 64 bits, widened.
pub fn integers(array: &ArrayRef) -> Values<i64> {
    fn widened<T: ArrowNativeType + Into<i64>>(array: &ArrayRef) -> Values<i64> {
        Values::new(
            Values::<T>::of(array)
                .all()
                .iter()
                .map(|value| (*value).into())
                .collect(),
        )
    }
    match array.data_type().primitive_width() {
        None => Values::new(array.as_boolean().values().iter().map(i64::from).collect()),
        Some(1) => widened::<i8>(array),
        Some(2) => widened::<i16>(array),
        Some(4) => widened::<i32>(array),
        Some(_) => Values::of(array),
    }
}

#[derive(Clone, Copy)]
pub struct Texts<'a> {
    values: &'a StringViewArray,
    mask: usize,
}

impl<'a> Texts<'a> {
    pub fn of(array: &'a ArrayRef) -> Self {
        Self {
            values: array.as_string_view(),
            mask: mask_for(array.len()),
        }
    }

    #[inline]
    pub fn at(&self, row: usize) -> &'a str {
        self.values.value(row & self.mask)
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<&'a str> {
        self.values.is_valid(row & self.mask).then(|| self.at(row))
    }

    pub fn constant(&self) -> Option<&'a str> {
        self.get(0).filter(|_| self.mask == 0)
    }
}

impl Index<usize> for Texts<'_> {
    type Output = str;

    #[inline]
    fn index(&self, row: usize) -> &str {
        self.at(row)
    }
}

/// The bytes of binary values or of strings.
pub struct Blobs {
    values: BinaryViewArray,
    mask: usize,
}

impl Blobs {
    pub fn of(array: &ArrayRef) -> Self {
        let values = match array.as_string_view_opt() {
            Some(texts) => texts.clone().to_binary_view(),
            None => array.as_binary_view().clone(),
        };
        Self {
            values,
            mask: mask_for(array.len()),
        }
    }
}

impl Index<usize> for Blobs {
    type Output = [u8];

    #[inline]
    fn index(&self, row: usize) -> &[u8] {
        self.values.value(row & self.mask)
    }
}

/// An array of any type that stores its values as `T`.
pub fn primitive<T: ArrowNativeType>(
    data_type: &ArrowType,
    values: Vec<T>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(values.len());
    let data = data.add_buffer(Buffer::from_vec(values)).nulls(nulls);
    Ok(make_array(data.build()?))
}

/// The array with these nulls besides its own.
pub fn with_nulls(array: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<ArrayRef> {
    Ok(match nulls.filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => arrow::compute::nullif(array, &(!nulls.inner()).into())?,
        None => array.clone(),
    })
}

/// An array of a type that stores integers of any width. High bits are dropped.
pub fn narrowed(
    target: &ArrowType,
    values: Vec<i64>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    match target.primitive_width() {
        Some(1) => primitive(
            target,
            values.iter().map(|value| *value as i8).collect(),
            nulls,
        ),
        Some(2) => primitive(
            target,
            values.iter().map(|value| *value as i16).collect(),
            nulls,
        ),
        Some(4) => primitive(
            target,
            values.iter().map(|value| *value as i32).collect(),
            nulls,
        ),
        _ => primitive(target, values, nulls),
    }
}
