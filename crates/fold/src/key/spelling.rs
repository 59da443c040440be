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

use crate::column::{Codec, Lane, LaneBuilder, Texts, bytes_of, nulls_where};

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

    let rows = lanes.first().map_or(0, Lane::len);
    let mut heap = Vec::with_capacity(lanes.iter().map(|lane| lane.bytes() + rows).sum());
    let mut spell_row = |row| {
        let start = heap.len();
        lanes
            .iter()
            .for_each(|lane| push_cell(&mut heap, lane.cell(row)));
        (heap.len() - start) as u32
    };
    let lengths: Vec<u32> = (0..rows).map(&mut spell_row).collect();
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
        codec.decode(LaneBuilder::collect(codec.shape(), cells)?)
    };
    codecs.iter().map(column).collect()
}

#[inline]
fn push_cell(heap: &mut Vec<u8>, cell: Option<&[u8]>) {
    match cell {
        None => heap.push(NULL),
        Some(cell) if cell.len() < LONG.into() => heap.push(cell.len() as u8),
        Some(cell) => {
            heap.push(LONG);
            heap.extend_from_slice(&(cell.len() as u32).to_le_bytes());
        }
    }
    heap.extend_from_slice(cell.unwrap_or_default());
}

#[inline]
fn pop_cell<'a>(unread: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match *unread.split_off_first()? {
        NULL => return None,
        LONG => u32::from_le_bytes(*unread.split_off(..4)?.first_chunk()?) as usize,
        length => length.into(),
    };
    unread.split_off(..length)
}
