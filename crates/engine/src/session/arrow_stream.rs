//! Reads a client's Arrow IPC stream, whatever its bytes.
//!
//! Arrow's reader allocates as much as a stream says that it holds, and panics at some kinds of
//! damage. So the sizes are checked first, and a panic becomes an error.

use std::panic::catch_unwind;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::{self, root_as_message};

/// Stands before the length of each message.
const MARKER: [u8; 4] = [0xff; 4];

/// A column of nulls has no bytes that would bound its length.
const MOST_UNBACKED_ROWS: usize = 1 << 24;

pub(super) fn read(stream: &[u8]) -> Result<(SchemaRef, Vec<RecordBatch>), ArrowError> {
    let damaged = || ArrowError::IpcError("the stream is damaged".into());
    check_sizes(stream).ok_or_else(damaged)?;
    let outcome = catch_unwind(|| {
        let reader = StreamReader::try_new(stream, None)?;
        Ok((reader.schema(), reader.collect::<Result<_, _>>()?))
    });
    outcome.unwrap_or_else(|_| Err(damaged()))
}

fn check_sizes(mut rest: &[u8]) -> Option<()> {
    while !rest.is_empty() {
        rest = rest.strip_prefix(&MARKER).unwrap_or(rest);
        let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        if length == 0 {
            break;
        }
        let message = root_as_message(rest.split_off(..length as usize)?).ok()?;
        let body = rest.split_off(..usize::try_from(message.bodyLength()).ok()?)?;
        let dictionary = message.header_as_dictionary_batch();
        let batch = message.header_as_record_batch();
        if let Some(batch) = batch.or_else(|| dictionary?.data()) {
            fits(batch, body.len()).then_some(())?;
        }
    }
    Some(())
}

/// No client compresses, and a compressed buffer could unpack to any size.
fn fits(batch: ipc::RecordBatch, body: usize) -> bool {
    let up_to = |most: usize, size: i64| usize::try_from(size).is_ok_and(|size| size <= most);
    let is_length = |rows| up_to(body * 8 + MOST_UNBACKED_ROWS, rows);
    let mut buffers = batch.buffers().into_iter().flatten();
    let mut columns = batch.nodes().into_iter().flatten();
    batch.compression().is_none()
        && is_length(batch.length())
        && columns.all(|column| is_length(column.length()))
        && buffers
            .all(|it| up_to(body, it.offset()) && up_to(body - it.offset() as usize, it.length()))
}
