//! Gives each page that is written its CRC-32, which the library compares but does not write.
//!
//! A page's header is a Thrift struct that starts with three integers, and the checksum is its
//! optional fourth field. So it is spliced into the header that the library has encoded.

use std::io::Write;

use parquet::column::page::{CompressedPage, PageWriter};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::runs::{read_varint, write_varint};
use crate::failure::{Attempt, Failure};

/// Starts a field of 32 bits whose number is one more than the last.
const NEXT_INTEGER: u8 = 0x15;
/// In the byte that starts a field, one step from the number of the last.
const STEP: u8 = 0x10;

/// Writes a page, and says how many bytes it takes before compression.
pub(super) fn write_page(page: CompressedPage, sink: &mut impl Write) -> Attempt<usize> {
    let (stored, plain) = (page.compressed_size(), page.uncompressed_size());
    let mut encoded = TrackedWrite::new(Vec::with_capacity(stored + 64));
    SerializedPageWriter::new(&mut encoded).write_page(page)?;
    let encoded = encoded.into_inner()?;
    let (header, data) = encoded.split_at(encoded.len() - stored);
    Ok(write_encoded(header, data, sink)? + plain)
}

/// Writes a header and the stored bytes of its page, and says how long the header has become.
pub(super) fn write_encoded(header: &[u8], data: &[u8], sink: &mut impl Write) -> Attempt<usize> {
    let header = with_checksum(header, data).ok_or_else(unexpected)?;
    sink.write_all(&header)?;
    sink.write_all(data)?;
    Ok(header.len())
}

pub(super) fn is_of_dictionary(header: &[u8]) -> bool {
    // Its type is 2, and Thrift stores twice that.
    header.starts_with(&[NEXT_INTEGER, 4])
}

pub(super) fn unexpected() -> Failure {
    Failure::damaged("a page was encoded in an unexpected form")
}

fn with_checksum(header: &[u8], data: &[u8]) -> Option<Vec<u8>> {
    let (mut rest, mut stored_bytes) = (header, 0);
    for _ in 0..3 {
        let (value, length) = read_varint(rest.strip_prefix(&[NEXT_INTEGER])?)?;
        (rest, stored_bytes) = (&rest[1 + length..], value / 2);
    }
    let (&next, tail) = rest.split_first()?;
    (stored_bytes == data.len() && next >= 2 * STEP).then_some(())?;
    let checksum = crc32fast::hash(data).cast_signed();
    let mut spliced = [&header[..header.len() - rest.len()], &[NEXT_INTEGER]].concat();
    let zigzag = (checksum << 1 ^ checksum >> 31).cast_unsigned();
    write_varint(zigzag as usize, &mut spliced);
    spliced.push(next - STEP);
    spliced.extend(tail);
    Some(spliced)
}
