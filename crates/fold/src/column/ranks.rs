//! Spark's order of values, as integers and bytes that compare the same way.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Decimal128Type};
use arrow::row::{RowConverter, SortField};
use keyfold_types::{Result, normalize};

use super::{Codec, INLINE_BYTES, Lane, Number, Shape, string_of};
use crate::cpu::vectorised;

const SIGN: u64 = 1 << 63;

/// Orders doubles as Spark does: NaN is the greatest, and the two zeros are equal.
#[inline(always)]
pub fn ordered_bits(value: f64) -> u64 {
    let bits = if value.is_nan() {
        f64::NAN
    } else {
        value + 0.0
    }
    .to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | SIGN)
}

pub(crate) fn unordered_bits(bits: u64) -> f64 {
    f64::from_bits(bits ^ ((!bits as i64 >> 63) as u64 | SIGN))
}

/// For each row, a number that never contradicts the order: a smaller one sorts first, and
/// equal ones decide nothing.
pub fn prefixes(column: &ArrayRef, options: SortOptions) -> Result<Vec<u64>> {
    fn map<T: Number>(column: &ArrayRef, flip: u64, bits: impl Fn(T) -> u64) -> Result<Vec<u64>> {
        let (numbers, mut scratch) = (T::column(column)?, Vec::new());
        let values = T::read(&numbers, 0..column.len(), &mut scratch);
        let mut prefixes = vec![0; values.len()];
        vectorised(
            #[inline(always)]
            || std::iter::zip(&mut prefixes, values).for_each(|(out, &v)| *out = bits(v) ^ flip),
        );
        Ok(prefixes)
    }
    let flip = if options.descending { u64::MAX } else { 0 };
    let mut prefixes = match column.data_type() {
        DataType::Float32 | DataType::Float64 => map(column, flip, ordered_bits)?,
        DataType::Decimal128(..) => {
            let clamp = |v: i128| v.clamp(i64::MIN.into(), i64::MAX.into()) as u64 ^ SIGN ^ flip;
            let decimals = column.as_primitive::<Decimal128Type>().values();
            decimals.iter().copied().map(clamp).collect()
        }
        DataType::Struct(fields) if !fields.is_empty() => {
            // A null inside a value is the least, wherever the options put a null value.
            let inner = SortOptions::new(options.descending, !options.descending);
            prefixes(column.as_struct().column(0), inner)?
        }
        data_type if prefix_decides(data_type) => map(column, flip, |v: i64| v as u64 ^ SIGN)?,
        data_type => {
            let lane = Codec::new(data_type)?.encode(&normalize(column)?)?;
            lane_prefixes(&lane, flip)
        }
    };
    if let Some(nulls) = column.logical_nulls() {
        let end = if options.nulls_first { 0 } else { u64::MAX };
        (!nulls.inner())
            .set_indices()
            .for_each(|row| prefixes[row] = end);
    }
    Ok(prefixes)
}

fn lane_prefixes(lane: &Lane, flip: u64) -> Vec<u64> {
    let Lane::Varying(strings) = lane else {
        let prefix = |row| leading_bytes(lane.cell(row).unwrap_or_default()) ^ flip;
        return (0..lane.len()).map(prefix).collect();
    };
    let buffers = strings.data_buffers();
    let prefix = |view: &u128| match *view as u32 as usize <= INLINE_BYTES {
        // A short string stands in its view, with zeros after it.
        true => ((view >> 32) as u64).swap_bytes() ^ flip,
        false => leading_bytes(string_of(view, buffers)) ^ flip,
    };
    strings.views().iter().map(prefix).collect()
}

#[inline(always)]
fn leading_bytes(bytes: &[u8]) -> u64 {
    if let Some(first) = bytes.first_chunk() {
        return u64::from_be_bytes(*first);
    }
    let shifts = (0..8).rev().map(|byte| 8 * byte);
    std::iter::zip(bytes, shifts).fold(0, |all, (&byte, shift)| all | u64::from(byte) << shift)
}

/// Whether values of this type that are not null are equal when their prefixes are.
fn prefix_decides(data_type: &DataType) -> bool {
    match data_type {
        DataType::Boolean | DataType::Null => true,
        DataType::Decimal128(precision, _) => *precision <= 18,
        _ => data_type.primitive_width().is_some_and(|width| width <= 8),
    }
}

/// The whole order of some rows, in a form that a state can keep: rows compare by prefix, and
/// then by the bytes of their tie-breaker if there is one. The first column must not be null.
pub(crate) struct Ranks {
    pub prefixes: Vec<u64>,
    pub ties: Option<Lane>,
}

impl Ranks {
    pub fn need_ties(types: &[DataType]) -> bool {
        !matches!(types, [only] if prefix_decides(only))
    }

    /// `descending` tells for each column whether it runs against the first.
    pub fn ascending(columns: &[ArrayRef], descending: &[bool]) -> Result<Self> {
        let types: Vec<_> = columns.iter().map(|c| c.data_type().clone()).collect();
        let ties = match types.as_slice() {
            types if !Self::need_ties(types) => None,
            [text @ (DataType::Utf8View | DataType::BinaryView)] => {
                Some(Codec::new(text)?.encode(&columns[0])?)
            }
            _ => {
                let field = |(data_type, &descending): (&DataType, &bool)| {
                    let options = SortOptions::new(descending, !descending);
                    SortField::new_with_options(data_type.clone(), options)
                };
                let converter =
                    RowConverter::new(types.iter().zip(descending).map(field).collect())?;
                let columns = columns.iter().map(normalize).collect::<Result<Vec<_>>>()?;
                let rows = converter.convert_columns(&columns)?;
                let cells = rows.iter().map(|row| Some(row.data()));
                Some(Lane::of_cells(Shape::Varying, cells)?)
            }
        };
        let prefixes = prefixes(&columns[0], SortOptions::default())?;
        Ok(Self { prefixes, ties })
    }
}
