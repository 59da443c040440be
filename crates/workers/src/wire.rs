//! The messages between the server and a worker. `python/keyfold/_worker/wire.py` is the other end.
//!
//! A message is a tag of one byte, a length of eight in little-endian order, and that many bytes.
//!
//! ```text
//! server   Task  Pickle…  Rows (the results' types)  Rows (the input's)   { [Ends] Rows }…  End
//! worker                                              { Want | Rows | Report }…   Done | Failure
//! ```

use std::io;

use arrow::array::RecordBatch;
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use keyfold_types::Result;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::plain::encode;

/// Changes whenever a server and a worker of different builds would misread each other.
pub(crate) const PROTOCOL: u32 = 1;

const HEADER_BYTES: usize = 9;

/// No batch can be larger, so a longer message is noise from a function that wrote to the socket.
const MAX_BYTES: u64 = 16 << 30;

pub(crate) const TASK: u8 = b'T';
pub(crate) const PICKLE: u8 = b'P';
/// An Arrow IPC stream of one batch.
pub(crate) const ROWS: u8 = b'R';
/// Where groups end in the next rows, as 32-bit positions.
pub(crate) const ENDS: u8 = b'G';
pub(crate) const END: u8 = b'E';
/// The worker is through with its rows, and takes the next.
pub(crate) const WANT: u8 = b'W';
pub(crate) const REPORT: u8 = b'I';
pub(crate) const DONE: u8 = b'D';
pub(crate) const FAILURE: u8 = b'F';

/// Messages that go out in one write.
#[derive(Default)]
pub(crate) struct Outgoing(pub Vec<u8>);

impl Outgoing {
    pub fn push(&mut self, tag: u8, body: &[u8]) {
        self.0.push(tag);
        self.0.extend((body.len() as u64).to_le_bytes());
        self.0.extend(body);
    }

    pub fn push_rows(&mut self, batch: &RecordBatch) -> Result<()> {
        self.push(ROWS, &[]);
        let start = self.0.len();
        encode(batch, &mut self.0)?;
        let length = (self.0.len() - start) as u64;
        self.0[start + 1 - HEADER_BYTES..start].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }
}

/// The next message's tag and body.
pub(crate) async fn receive(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, Buffer)> {
    let (tag, length) = (socket.read_u8().await?, socket.read_u64_le().await?);
    if length > MAX_BYTES || ![ROWS, WANT, REPORT, DONE, FAILURE].contains(&tag) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut body = MutableBuffer::from_len_zeroed(length as usize);
    socket.read_exact(&mut body).await?;
    Ok((tag, body.into()))
}

pub(crate) fn decode(mut body: Buffer) -> Result<RecordBatch, ArrowError> {
    let batch = StreamDecoder::new().decode(&mut body)?;
    batch.ok_or_else(|| ArrowError::IpcError("the message holds no batch".into()))
}
