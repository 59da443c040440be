//! Decodes the values that group-bys mostly read: numbers, plain or through a dictionary, and
//! numbers or text as their dictionary codes. The library's Arrow reader decodes the rest.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, StringViewBuilder, UInt32Array, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use bytemuck::Pod;
use bytes::Bytes;
use keyfold_fold::{coded, gather};
use parquet::basic::{Encoding, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use super::cursor::{Cursor, Values, is_dictionary, split};
use super::runs::cut_short;
use crate::failure::{Attempt, Failure};

/// Reads the next so many rows of a column chunk.
pub(super) type Decode = Box<dyn FnMut(&mut Cursor, usize) -> Attempt<ArrayRef> + Send>;

/// Whether its encodings are known here. Its column must be at the top level, or a list's element.
#[expect(deprecated, reason = "files still name BIT_PACKED")]
fn is_simple(chunk: &ColumnChunkMetaData) -> bool {
    let column = chunk.column_descr();
    let has_levels = column.max_def_level() > 0;
    let known = |encoding| match encoding {
        Encoding::BIT_PACKED if column.max_rep_level() > 0 => false,
        Encoding::PLAIN | Encoding::RLE => true,
        // parquet-java names it for the levels that a column does not have.
        Encoding::BIT_PACKED => !has_levels || chunk.encodings_mask().is_set(Encoding::RLE),
        other => is_dictionary(other),
    };
    chunk.encodings().all(known)
}

/// Whether [`numbers`] can read the chunk: a value of `data_type` has the bits that are stored,
/// or is a decimal of a fixed width.
pub(super) fn holds_numbers(chunk: &ColumnChunkMetaData, data_type: &DataType) -> bool {
    let same_bits = matches!(
        (chunk.column_type(), data_type),
        (Type::INT32, DataType::Int32 | DataType::Date32)
            | (Type::INT64, DataType::Int64 | DataType::Timestamp(..))
            | (Type::FLOAT, DataType::Float32)
            | (Type::DOUBLE, DataType::Float64)
    );
    let is_decimal = matches!(data_type, DataType::Decimal128(..))
        && matches!(
            chunk.column_type(),
            Type::INT32 | Type::INT64 | Type::FIXED_LEN_BYTE_ARRAY
        )
        && (1..=16).contains(&stored_width(chunk));
    (same_bits || is_decimal) && is_simple(chunk)
}

/// Whether the chunk can be read as its codes: no page fell back to plain values, and it is text or
/// [numbers](holds_numbers).
pub(super) fn holds_codes(chunk: &ColumnChunkMetaData, data_type: &DataType) -> bool {
    let all_coded = match chunk.page_encoding_stats_mask() {
        Some(data_pages) => data_pages.encodings().all(is_dictionary),
        None => !chunk.encodings_mask().is_set(Encoding::PLAIN),
    };
    let coded = all_coded && chunk.encodings().any(is_dictionary);
    let is_text = *data_type == DataType::Utf8View && chunk.column_type() == Type::BYTE_ARRAY;
    coded && (is_text && is_simple(chunk) || holds_numbers(chunk, data_type))
}

/// Whether the dictionary of a chunk of numbers is so short that work is better done for each entry
/// than for each row.
pub(super) fn has_few_numbers(chunk: &ColumnChunkMetaData) -> bool {
    const ROWS_PER_ENTRY: i64 = 8;
    let start = chunk.dictionary_page_offset().filter(|&offset| offset > 0);
    let bytes = start.map_or(i64::MAX, |start| chunk.data_page_offset() - start);
    bytes / stored_width(chunk) as i64 <= chunk.num_values() / ROWS_PER_ENTRY
}

/// With `as_codes`, it gives dictionary arrays, as [`text_codes`] does.
pub(super) fn numbers(chunk: &ColumnChunkMetaData, data_type: DataType, as_codes: bool) -> Decode {
    let width = stored_width(chunk);
    let form = (data_type.clone(), width, as_codes);
    match (data_type, chunk.column_type()) {
        (DataType::Decimal128(..), Type::FIXED_LEN_BYTE_ARRAY) => {
            numbers_of(form, append_decimals::<false>)
        }
        (DataType::Decimal128(..), _) => numbers_of(form, append_decimals::<true>),
        _ if width == 4 => numbers_of(form, append_plain::<u32>),
        _ => numbers_of(form, append_plain::<u64>),
    }
}

fn stored_width(chunk: &ColumnChunkMetaData) -> usize {
    match chunk.column_type() {
        Type::INT32 | Type::FLOAT => 4,
        Type::FIXED_LEN_BYTE_ARRAY => chunk.column_descr().type_length() as usize,
        _ => 8,
    }
}

/// `append` turns stored values of `width` bytes into Arrow's.
fn numbers_of<T: ArrowNativeType>(
    (data_type, width, as_codes): (DataType, usize, bool),
    append: fn(&[u8], usize, &mut Vec<T>),
) -> Decode {
    let entries = move |page: Bytes, count: usize| -> Attempt<Vec<T>> {
        let mut entries = Vec::new();
        append(
            page.get(..count * width).ok_or_else(cut_short)?,
            width,
            &mut entries,
        );
        Ok(entries)
    };
    if as_codes {
        return codes(move |page, count| {
            array_of(
                &data_type,
                count,
                Buffer::from_vec(entries(page, count)?),
                None,
            )
        });
    }
    let has_same_bits = !matches!(data_type, DataType::Decimal128(..));
    let mut dictionary: Option<Vec<T>> = None;
    let mut codes = Vec::new();
    Box::new(move |cursor, rows| {
        cursor.reach_rows()?;
        let (values, nulls) = match has_same_bits
            .then(|| cursor.lend::<T>(rows))
            .transpose()?
            .flatten()
        {
            Some(values) => (values, None),
            None => {
                if let Some((page, count)) = cursor.dictionary.take() {
                    dictionary = Some(entries(page, count)?);
                }
                cursor.read(rows, |stored, count, values: &mut Vec<T>| match stored {
                    Values::Plain(bytes) => {
                        append(&split(bytes, count * width)?, width, values);
                        Ok(())
                    }
                    Values::Coded(runs) => {
                        codes.resize(count, 0);
                        runs.read(&mut codes)?;
                        let found =
                            gather(dictionary.as_deref().unwrap_or_default(), &codes, values);
                        found.ok_or_else(unknown_code)
                    }
                })?
            }
        };
        array_of(&data_type, rows, values, nulls)
    })
}

fn array_of(
    data_type: &DataType,
    rows: usize,
    values: Buffer,
    nulls: Option<NullBuffer>,
) -> Attempt<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(rows);
    Ok(make_array(data.add_buffer(values).nulls(nulls).build()?))
}

fn append_plain<T: Pod>(bytes: &[u8], _: usize, values: &mut Vec<T>) {
    let stored = bytes.chunks_exact(size_of::<T>());
    values.extend(stored.map(bytemuck::pod_read_unaligned::<T>));
}

/// Integers of `width` bytes in two's complement, the lowest byte first or last.
fn append_decimals<const LOW_FIRST: bool>(bytes: &[u8], width: usize, values: &mut Vec<i128>) {
    let decimal = |stored: &[u8]| {
        let mut wide = [0; 16];
        let value = if LOW_FIRST {
            wide[16 - width..].copy_from_slice(stored);
            i128::from_le_bytes(wide)
        } else {
            wide[..width].copy_from_slice(stored);
            i128::from_be_bytes(wide)
        };
        value >> (8 * (16 - width))
    };
    values.extend(bytes.chunks_exact(width).map(decimal));
}

/// Gives `Dictionary(UInt32, Utf8View)` arrays that share the chunk's dictionary.
pub(super) fn text_codes() -> Decode {
    codes(text_dictionary)
}

/// `entries` decodes a dictionary page with so many of them.
fn codes(entries: impl Fn(Bytes, usize) -> Attempt<ArrayRef> + Send + 'static) -> Decode {
    let mut dictionary = None;
    Box::new(move |cursor, rows| {
        let (codes, nulls) = cursor.read(rows, |stored, count, codes: &mut Vec<u32>| {
            let Values::Coded(runs) = stored else {
                return Err(Failure::damaged("a page's encoding contradicts the footer"));
            };
            let start = codes.len();
            codes.resize(start + count, 0);
            runs.read(&mut codes[start..])
        })?;
        if let Some((page, count)) = cursor.dictionary.take() {
            dictionary = Some(entries(page, count)?);
        }
        let dictionary = dictionary
            .clone()
            .map_or_else(|| entries(Bytes::new(), 0), Ok)?;
        coded(UInt32Array::try_new(codes.into(), nulls)?, dictionary).ok_or_else(unknown_code)
    })
}

fn unknown_code() -> Failure {
    Failure::damaged("a code is not in its dictionary")
}

fn text_dictionary(page: Bytes, count: usize) -> Attempt<ArrayRef> {
    let mut entries = StringViewBuilder::with_capacity(count.min(page.len()));
    let block = entries.append_block(page.clone().into());
    let mut position = 0;
    for _ in 0..count {
        let length = page.get(position..).and_then(<[u8]>::first_chunk);
        let length = u32::from_le_bytes(*length.ok_or_else(cut_short)?);
        entries.try_append_view(block, position as u32 + 4, length)?;
        position += 4 + length as usize;
    }
    Ok(Arc::new(entries.finish()))
}
