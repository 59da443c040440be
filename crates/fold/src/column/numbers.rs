//! Numeric columns of any width, read as and made from the few widths that kernels are written for.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{
    ArrowNativeType, ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type,
    Int8Type, Int32Type, Int64Type, UInt8Type, UInt16Type,
};
use keyfold_types::Result;

use super::{Codec, Lane, Shape, coded};
use crate::cpu::{Targets, prefetch, update_each, vectorised};

/// The values of a fixed-width column as integers of its own width, nulls aside.
#[derive(Clone, Debug)]
pub(crate) enum Integers {
    U8(ScalarBuffer<u8>),
    U16(ScalarBuffer<u16>),
    I8(ScalarBuffer<i8>),
    I16(ScalarBuffer<i16>),
    I32(ScalarBuffer<i32>),
    I64(ScalarBuffer<i64>),
}

/// Evaluates `$body` with `$values` bound to the buffer inside an [`Integers`].
macro_rules! with_integers {
    ($integers:expr, $values:ident => $body:expr) => {
        match $integers {
            Integers::U8($values) => $body,
            Integers::U16($values) => $body,
            Integers::I8($values) => $body,
            Integers::I16($values) => $body,
            Integers::I32($values) => $body,
            Integers::I64($values) => $body,
        }
    };
}
pub(crate) use with_integers;

impl Integers {
    /// A float gives its bits. A 128-bit value that needs more than 64 gives `i64::MIN`.
    pub fn of(array: &ArrayRef) -> Result<Self> {
        fn own<T: ArrowPrimitiveType>(array: &ArrayRef) -> ScalarBuffer<T::Native> {
            array.as_primitive::<T>().values().clone()
        }
        // The usual types take the short way, since this is done for every column of every batch.
        match array.data_type() {
            DataType::UInt8 => return Ok(Self::U8(own::<UInt8Type>(array))),
            DataType::UInt16 => return Ok(Self::U16(own::<UInt16Type>(array))),
            DataType::Int8 => return Ok(Self::I8(own::<Int8Type>(array))),
            DataType::Int32 => return Ok(Self::I32(own::<Int32Type>(array))),
            DataType::Int64 => return Ok(Self::I64(own::<Int64Type>(array))),
            _ => {}
        }
        let codec = Codec::new(array.data_type())?;
        let bytes = codec.encode(array)?.buffer();
        Ok(match codec.shape() {
            Shape::Fixed(1) => Self::I8(bytes.into()),
            Shape::Fixed(2) => Self::I16(bytes.into()),
            Shape::Fixed(4) => Self::I32(bytes.into()),
            Shape::Fixed(8) => Self::I64(bytes.into()),
            _ => {
                let cells = bytes.as_chunks::<16>().0;
                let mut narrowed = vec![0; cells.len()];
                let pairs = narrowed.iter_mut().zip(cells);
                vectorised(
                    #[inline(always)]
                    move || {
                        for (out, cell) in pairs {
                            let [low, high]: [i64; 2] = bytemuck::cast(*cell);
                            *out = if high == low >> 63 { low } else { i64::MIN };
                        }
                    },
                );
                Self::I64(narrowed.into())
            }
        })
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let widened = with_integers!(self, values => rows.iter().map(|&row| widen(values[row as usize])).collect());
        Self::I64(widened)
    }

    #[inline(always)]
    fn convert_into<T>(&self, rows: Range<usize>, out: &mut Vec<T>, convert: impl Fn(i64) -> T) {
        with_integers!(self, values => out.extend(streamed(values, rows).iter().map(|&v| convert(widen(v)))));
    }
}

/// Some of `values`, with a prefetch of those that a reader who goes on will want soon. A loop that
/// does more than add them up is too slow for the processor to fetch far enough ahead by itself.
#[inline(always)]
fn streamed<T>(values: &[T], rows: Range<usize>) -> &[T] {
    const AHEAD: usize = 512;
    if rows.len() <= AHEAD {
        let lines = rows.clone().step_by(64 / size_of::<T>());
        lines.for_each(|row| prefetch(values, row + AHEAD));
    }
    &values[rows]
}

/// For code that is written once for every width.
#[inline(always)]
pub(crate) fn widen(value: impl Into<i64>) -> i64 {
    value.into()
}

/// A type that arithmetic is done in.
pub(crate) trait Number: ArrowNativeType {
    /// A column prepared for [`Number::read`].
    type Column;

    fn column(array: &ArrayRef) -> Result<Self::Column>;

    /// Some rows of a column: its own memory if that has this type, and otherwise `scratch`.
    fn read<'a>(
        column: &'a Self::Column,
        rows: Range<usize>,
        scratch: &'a mut Vec<Self>,
    ) -> &'a [Self];

    /// Calls `update` with the value in each of `rows` and the state at the target beside it.
    #[inline(always)]
    fn update_with<S>(
        column: &Self::Column,
        rows: Range<usize>,
        scratch: &mut Vec<Self>,
        states: &mut [S],
        targets: Targets,
        update: impl Fn(&mut S, Self),
    ) {
        update_each(states, targets, Self::read(column, rows, scratch), update);
    }

    /// An array of `data_type`, which each value must fit.
    fn array(
        values: Vec<Self>,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef>;
}

impl Number for i64 {
    type Column = Integers;

    fn column(array: &ArrayRef) -> Result<Integers> {
        Integers::of(array)
    }

    fn read<'a>(column: &'a Integers, rows: Range<usize>, scratch: &'a mut Vec<i64>) -> &'a [i64] {
        if let Integers::I64(values) = column {
            return streamed(values, rows);
        }
        scratch.clear();
        vectorised(
            #[inline(always)]
            || column.convert_into(rows, scratch, |v| v),
        );
        scratch
    }

    /// An integer is widened by the instruction that loads it, so this needs no scratch.
    #[inline(always)]
    fn update_with<S>(
        column: &Integers,
        rows: Range<usize>,
        _: &mut Vec<i64>,
        states: &mut [S],
        targets: Targets,
        update: impl Fn(&mut S, i64),
    ) {
        with_integers!(column, values => {
        update_each(states, targets, streamed(values, rows), |state, value| update(state, widen(value)));
                });
    }

    fn array(
        values: Vec<i64>,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        fn convert<T: ArrowNativeType>(values: &[i64], to: impl Fn(i64) -> T) -> (usize, Buffer) {
            let converted: Vec<T> = values.iter().map(|&v| to(v)).collect();
            (size_of::<T>(), Buffer::from_vec(converted))
        }
        let codec = Codec::new(data_type)?;
        let (width, bytes) = match codec.shape() {
            Shape::Fixed(1) => convert(&values, |v| v as i8),
            Shape::Fixed(2) => convert(&values, |v| v as i16),
            Shape::Fixed(4) => convert(&values, |v| v as i32),
            Shape::Fixed(8) => (8, Buffer::from_vec(values)),
            _ => convert(&values, i128::from),
        };
        codec.decode(Lane::fixed(width, bytes, nulls))
    }
}

impl Number for i128 {
    type Column = ScalarBuffer<i128>;

    fn column(array: &ArrayRef) -> Result<Self::Column> {
        Ok(array.as_primitive::<Decimal128Type>().values().clone())
    }

    fn read<'a>(column: &'a Self::Column, rows: Range<usize>, _: &'a mut Vec<i128>) -> &'a [i128] {
        &column[rows]
    }

    fn array(
        values: Vec<i128>,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        match data_type {
            DataType::Decimal128(..) => {
                Codec::new(data_type)?.decode(Lane::fixed(16, Buffer::from_vec(values), nulls))
            }
            _ => i64::array(values.iter().map(|&v| v as i64).collect(), nulls, data_type),
        }
    }
}

pub(crate) enum Reals {
    Doubles(ScalarBuffer<f64>),
    Floats(ScalarBuffer<f32>),
    Whole(Integers),
}

impl Number for f64 {
    type Column = Reals;

    fn column(array: &ArrayRef) -> Result<Reals> {
        Ok(match array.data_type() {
            DataType::Float64 => {
                Reals::Doubles(array.as_primitive::<Float64Type>().values().clone())
            }
            DataType::Float32 => {
                Reals::Floats(array.as_primitive::<Float32Type>().values().clone())
            }
            _ => Reals::Whole(Integers::of(array)?),
        })
    }

    fn read<'a>(column: &'a Reals, rows: Range<usize>, scratch: &'a mut Vec<f64>) -> &'a [f64] {
        scratch.clear();
        match column {
            Reals::Doubles(values) => return streamed(values, rows),
            Reals::Floats(values) => scratch.extend(values[rows].iter().map(|&v| f64::from(v))),
            Reals::Whole(integers) => vectorised(
                #[inline(always)]
                || integers.convert_into(rows, scratch, |v| v as f64),
            ),
        }
        scratch
    }

    /// The processor converts an integer while it waits for the state.
    #[inline(always)]
    fn update_with<S>(
        column: &Reals,
        rows: Range<usize>,
        scratch: &mut Vec<f64>,
        states: &mut [S],
        targets: Targets,
        update: impl Fn(&mut S, f64),
    ) {
        match column {
            Reals::Whole(whole) => i64::update_with(
                whole,
                rows,
                &mut Vec::new(),
                states,
                targets,
                |state, value| update(state, value as f64),
            ),
            _ => update_each(states, targets, Self::read(column, rows, scratch), update),
        }
    }

    fn array(
        values: Vec<f64>,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let doubles = arrow::array::Float64Array::new(values.into(), nulls);
        match data_type {
            DataType::Float64 => Ok(Arc::new(doubles)),
            // Arrow scales a double as a double, which makes up any digits past the fifteenth.
            DataType::Decimal128(16.., _) => {
                let digits = doubles.iter().map(|value| Some(value?.to_string()));
                let digits = arrow::array::LargeStringArray::from_iter(digits);
                Ok(arrow::compute::cast(&digits, data_type)?)
            }
            DataType::Float32 | DataType::Decimal128(..) => {
                Ok(arrow::compute::cast(&doubles, data_type)?)
            }
            _ => {
                let whole = doubles.values().iter().map(|&v| v as i64).collect();
                i64::array(whole, doubles.nulls().cloned(), data_type)
            }
        }
    }
}

/// Each integer, date or unscaled decimal of a range.
pub fn values_in(range: &RangeInclusive<i64>, data_type: &DataType) -> Result<ArrayRef> {
    i64::array(range.clone().collect(), None, data_type)
}

/// A column as codes into `values`, which are the [`values_in`] a short `range`. `None` if it has a
/// value outside.
pub fn code_by_range(
    column: &ArrayRef,
    range: &RangeInclusive<i64>,
    values: ArrayRef,
) -> Result<Option<ArrayRef>> {
    let (least, size) = (*range.start(), values.len() as u64);
    let code = |value: i64| (value.wrapping_sub(least) as u64).min(size) as u32;
    let (integers, mut codes) = (Integers::of(column)?, Vec::new());
    vectorised(
        #[inline(always)]
        || integers.convert_into(0..column.len(), &mut codes, code),
    );
    let codes = UInt32Array::new(codes.into(), column.logical_nulls());
    Ok(coded(codes, values))
}
