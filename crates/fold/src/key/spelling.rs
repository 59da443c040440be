//! Keys spelled out as bytes, which any key can be.
//!
//! A single string is its own spelling, with null as a byte that UTF-8 never has. Otherwise each
//! column adds a cell:
//!
//! ```text
//! null     | 255 |
//! short    | length < 254 | bytes |
//! long     | 254 | length: 4 | bytes |
//! ```

use arrow::array::{Array, ArrayRef, BinaryViewArray};
use arrow::datatypes::DataType;
use keyfold_types::{Result, normalize};

use crate::column::{Codec, Lane, Texts, bytes_of, copy_bytes, nulls_where};

const NULL: u8 = 255;
const LONG: u8 = 254;

fn is_single_string(codecs: &[Codec]) -> bool {
    matches!(codecs, [only] if only.data_type() == &DataType::Utf8View)
}

pub(super) fn spell(codecs: &[Codec], columns: &[ArrayRef]) -> Result<BinaryViewArray> {
    let encode = |(codec, column): (&Codec, _)| codec.encode(&normalize(column)?);
    let lanes: Vec<Lane> = codecs
        .iter()
        .zip(columns)
        .map(encode)
        .collect::<Result<_>>()?;
    if let (true, [Lane::Varying(strings)]) = (is_single_string(codecs), lanes.as_slice()) {
        return Ok(bytes_of(strings, NULL));
    }

    let mut lengths = vec![0u32; lanes.first().map_or(0, Lane::len)];
    for lane in &lanes {
        lane.for_each_cell(|row, cell| lengths[row] += cell_bytes(cell) as u32);
    }
    let mut heap = Texts::heap_for(&lengths);
    let start_of =
        |end: &mut usize, &length: &u32| Some(std::mem::replace(end, *end + length as usize));
    let mut next: Vec<usize> = lengths.iter().scan(0, start_of).collect();
    for lane in &lanes {
        lane.for_each_cell(
            #[inline(always)]
            |row, cell| {
                write_cell(cell, &mut heap[next[row]..]);
                next[row] += cell_bytes(cell);
            },
        );
    }
    Texts::split(heap, &lengths).finish(None)
}

pub(super) fn read(codecs: &[Codec], keys: &BinaryViewArray) -> Result<Vec<ArrayRef>> {
    if is_single_string(codecs) {
        return Ok(vec![
            codecs[0].decode(Lane::Varying(nulls_where(keys, NULL)))?,
        ]);
    }
    let mut unread: Vec<&[u8]> = (0..keys.len()).map(|row| keys.value(row)).collect();
    let column = |codec: &Codec| {
        let cells = unread.iter_mut().map(pop_cell);
        codec.decode(Lane::of_cells(codec.shape(), cells)?)
    };
    codecs.iter().map(column).collect()
}

#[inline(always)]
fn cell_bytes(cell: Option<&[u8]>) -> usize {
    let length = cell.map_or(0, <[u8]>::len);
    length + if length < LONG.into() { 1 } else { 5 }
}

#[inline(always)]
fn write_cell(cell: Option<&[u8]>, out: &mut [u8]) {
    match cell {
        None => out[0] = NULL,
        Some(cell) if cell.len() < LONG.into() => {
            out[0] = cell.len() as u8;
            copy_bytes(cell, &mut out[1..]);
        }
        Some(cell) => {
            out[0] = LONG;
            out[1..5].copy_from_slice(&(cell.len() as u32).to_le_bytes());
            copy_bytes(cell, &mut out[5..]);
        }
    }
}

#[inline(always)]
fn pop_cell<'a>(unread: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match *unread.split_off_first()? {
        NULL => return None,
        LONG => u32::from_le_bytes(*unread.split_off(..4)?.first_chunk()?) as usize,
        length => length.into(),
    };
    unread.split_off(..length)
}
