//! Reads sort keys as a string of bits, a word at a time and only for the rows that still tie.
//!
//! A column is a few *parts*, each a number for every row: whether it is null, its value, or eight
//! bytes of its text. Of a part only the bits are kept in which the rows at hand differ, so several
//! columns often share one word.

use std::collections::VecDeque;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, downcast_primitive_array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::SortOptions;
use arrow::datatypes::{ArrowNativeType, DataType, Decimal128Type};
use keyfold_fold::{ordered_bits, vectorised};
use keyfold_types::Result;

use super::order::Ties;
use super::sortable_bytes;
use super::text::Text;

const SIGN: u64 = 1 << 63;

/// The parts that are yet to be read.
pub(super) struct Digits(VecDeque<Part>);

enum Part {
    /// Not yet taken apart, since most sorts never reach their last keys.
    Column(ArrayRef, SortOptions),
    Numbers(Vec<u64>),
    /// The low bits of a part that did not fit the last word.
    Rest(Vec<u64>),
    Text(Text),
}

impl Digits {
    pub fn new(keys: Vec<(ArrayRef, SortOptions)>) -> Self {
        let part = |(column, options)| Part::Column(column, options);
        Self(keys.into_iter().map(part).collect())
    }

    pub fn is_spent(&self) -> bool {
        self.0.is_empty()
    }

    /// For each tied row, the next `room` bits of its keys above `row_bits` bits of its number.
    pub fn next_words(&mut self, ties: &Ties, mut room: u32, row_bits: u32) -> Result<Vec<u64>> {
        let mut words = vec![0; ties.count()];
        let mut settled = self.settle_text(ties);
        while room > 0 {
            let Some(mut values) = settled
                .take()
                .map_or_else(|| self.next(ties), |v| Ok(Some(v)))?
            else {
                break;
            };
            let bits = squeeze(&mut values);
            if bits == 0 {
                continue;
            }
            let (taken, left) = (bits.min(room), bits.saturating_sub(room));
            let pairs = words.iter_mut().zip(&mut values);
            vectorised(
                #[inline(always)]
                move || {
                    for (word, value) in pairs {
                        *word = *word << taken | *value >> left;
                        *value &= (1 << left) - 1;
                    }
                },
            );
            room -= taken;
            if left > 0 {
                self.0
                    .push_front(Part::Rest(by_row(values, ties, row_bits)));
            }
        }
        let number = |(word, row): (&mut u64, u32)| *word = *word << row_bits | u64::from(row);
        match &ties.rows {
            Some(rows) => words.iter_mut().zip(rows.iter().copied()).for_each(number),
            None => words.iter_mut().zip(0..).for_each(number),
        }
        Ok(words)
    }

    /// Stands one number in for the remainder of a text that has been begun, if that is cheaper.
    fn settle_text(&mut self, ties: &Ties) -> Option<Vec<u64>> {
        let at = usize::from(matches!(self.0.front()?, Part::Rest(_)));
        let Part::Text(text) = self.0.get(at)? else {
            return None;
        };
        let ranks = text.ranks(ties)?;
        self.0.drain(..=at);
        Some(ranks)
    }

    /// The next part's number for each tied row.
    fn next(&mut self, ties: &Ties) -> Result<Option<Vec<u64>>> {
        while let Some(part) = self.0.pop_front() {
            match part {
                Part::Column(column, options) => {
                    let parts = parts_of(&column, options)?.into_iter();
                    parts.rev().for_each(|part| self.0.push_front(part));
                }
                Part::Numbers(numbers) | Part::Rest(numbers) => {
                    return Ok(Some(match &ties.rows {
                        Some(rows) => rows.iter().map(|&row| numbers[row as usize]).collect(),
                        None => numbers,
                    }));
                }
                Part::Text(text) => {
                    let (numbers, rest) = text.next(ties);
                    rest.into_iter()
                        .for_each(|text| self.0.push_front(Part::Text(text)));
                    return Ok(Some(numbers));
                }
            }
        }
        Ok(None)
    }
}

fn by_row(values: Vec<u64>, ties: &Ties, row_bits: u32) -> Vec<u64> {
    let Some(rows) = &ties.rows else {
        return values;
    };
    let mut all = vec![0; 1 << row_bits];
    for (&row, value) in rows.iter().zip(values) {
        all[row as usize] = value;
    }
    all
}

fn parts_of(column: &ArrayRef, options: SortOptions) -> Result<Vec<Part>> {
    let nulls = column.logical_nulls().filter(|n| n.null_count() > 0);
    let mut parts = Vec::new();
    if let Some(nulls) = &nulls {
        let is_late = |is_valid| u64::from(is_valid == options.nulls_first);
        parts.push(Part::Numbers(nulls.iter().map(is_late).collect()));
    }
    let flip = if options.descending { u64::MAX } else { 0 };
    let text = |bytes: &BinaryViewArray, flip| {
        let views = match &nulls {
            Some(nulls) => alike_under(nulls, bytes.views().to_vec()).into(),
            None => bytes.views().clone(),
        };
        Part::Text(Text::new(views, bytes.data_buffers(), flip))
    };
    match column.data_type() {
        DataType::Null => {}
        DataType::Utf8View => {
            let bytes = column.as_string_view().clone().to_binary_view();
            parts.push(text(&bytes, flip));
        }
        DataType::BinaryView => parts.push(text(column.as_binary_view(), flip)),
        _ => match numbers_of(column, flip) {
            Some(numbers) => parts.extend(numbers.into_iter().map(|numbers| match &nulls {
                Some(nulls) => Part::Numbers(alike_under(nulls, numbers)),
                None => Part::Numbers(numbers),
            })),
            None => {
                let bytes = sortable_bytes(std::slice::from_ref(column), &[options])?;
                parts.push(text(&BinaryViewArray::from(&bytes), 0));
            }
        },
    }
    Ok(parts)
}

/// Gives every null the value of one row, so that nulls tie and add no bits that differ.
fn alike_under<T: Copy>(nulls: &NullBuffer, mut values: Vec<T>) -> Vec<T> {
    let stand_in = values[nulls.valid_indices().next().unwrap_or(0)];
    for row in (!nulls.inner()).set_indices() {
        values[row] = stand_in;
    }
    values
}

/// The parts of a column of numbers, or `None` for another type.
fn numbers_of(column: &dyn Array, flip: u64) -> Option<Vec<Vec<u64>>> {
    fn map<T: Copy>(values: &[T], flip: u64, number: impl Fn(T) -> u64) -> Vec<u64> {
        let mut numbers = vec![0; values.len()];
        let pairs = numbers.iter_mut().zip(values);
        vectorised(
            #[inline(always)]
            move || pairs.for_each(|(out, &value)| *out = number(value) ^ flip),
        );
        numbers
    }
    fn cells<T: ArrowNativeType>(column: &dyn Array) -> Option<ScalarBuffer<T>> {
        downcast_primitive_array!(
            column => Some(column.values().inner().clone().into()),
            _ => None
        )
    }
    let signed = |value: i64| value as u64 ^ SIGN;
    let data_type = column.data_type();
    Some(vec![match (data_type, data_type.primitive_width()) {
        (DataType::Boolean, _) => {
            let flags = column.as_boolean().values().iter();
            flags.map(|flag| u64::from(flag) ^ flip).collect()
        }
        (DataType::Decimal128(precision, _), _) => {
            let values = column.as_primitive::<Decimal128Type>().values();
            if *precision > 18 && values.iter().any(|&value| value as i64 as i128 != value) {
                let high = map(values, flip, |value| signed((value >> 64) as i64));
                return Some(vec![high, map(values, flip, |value| value as u64)]);
            }
            map(values, flip, |value| signed(value as i64))
        }
        (DataType::Float32, _) => map(&cells::<f32>(column)?, flip, |value| {
            // Widening leaves the low bits zero, or in a negative number's order all ones.
            ordered_bits(value.into()) >> (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS)
        }),
        (DataType::Float64, _) => map(&cells(column)?, flip, ordered_bits),
        (DataType::UInt32, _) => map(&cells::<u32>(column)?, flip, u64::from),
        (DataType::UInt64, _) => map(&cells::<u64>(column)?, flip, |value| value),
        _ if data_type.is_unsigned_integer() => return None,
        (_, Some(1)) => map(&cells::<i8>(column)?, flip, |value| signed(value.into())),
        (_, Some(2)) => map(&cells::<i16>(column)?, flip, |value| signed(value.into())),
        (_, Some(4)) => map(&cells::<i32>(column)?, flip, |value| signed(value.into())),
        (_, Some(8)) => map(&cells(column)?, flip, signed),
        _ => return None,
    }])
}

/// Makes numbers as small as is cheap without changing their order, and gives the bits they need.
fn squeeze(values: &mut [u64]) -> u32 {
    let first = values[0];
    let (least, greatest, differing) = vectorised(
        #[inline(always)]
        || {
            let seen = |(least, greatest, differing): (u64, u64, u64), &value: &u64| {
                let differing = differing | (value ^ first);
                (least.min(value), greatest.max(value), differing)
            };
            values.iter().fold((first, first, 0), seen)
        },
    );
    if differing == 0 {
        return 0;
    }
    let width = |value: u64| u64::BITS - value.leading_zeros();
    let zeros = differing.trailing_zeros();
    let range_bits = width((greatest - least) >> zeros);

    // Text differs in the low bits of each byte, and these can be pushed together.
    let (mut moves, mut byte_bits) = ([(0, 0); 8], 0);
    for (byte, (shift, mask)) in (0..).zip(&mut moves) {
        let bits = width(differing >> (8 * byte) & 0xff);
        (*shift, *mask) = (8 * byte - byte_bits, ((1 << bits) - 1) << byte_bits);
        byte_bits += bits;
    }
    vectorised(
        #[inline(always)]
        move || {
            if range_bits <= byte_bits + 2 {
                for value in values {
                    *value = (*value - least) >> zeros;
                }
                return range_bits;
            }
            for value in values {
                let moved = |all, &(shift, mask): &(u32, u64)| all | (*value >> shift & mask);
                *value = moves.iter().fold(0, moved);
            }
            byte_bits
        },
    )
}
