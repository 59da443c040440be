//! The hatch: memory that a private server shares with its owner, so that rows need not pass
//! through gRPC. `python/keyfold/_hatch.py` is the other side.
//!
//! The owner lends a slot of it for the length of one call, and the server touches no other byte.
//! So order, errors and the bounds on memory are still those of the calls.

use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use keyfold_protocol::execute_plan_response::ResponseType;
use keyfold_protocol::{ExecutePlanResponse, UserContext};
use keyfold_types::{Error, Result};
use prost_types::Any;

use crate::translate::malformed;

/// Names an extension. In a query it accepts tickets, in a response it is one, and in a release it
/// lends a slot.
const MESSAGE: &str = "keyfold/hatch";
/// Holds a batch of either direction, with its headers and padding.
const SLOT_BYTES: usize = 6 << 20;
/// Fewer bytes arrive sooner in the response itself.
const LEAST_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Hatch(Arc<File>);

impl Hatch {
    /// Takes over a descriptor that this process has inherited. Its children do not get it.
    pub fn inherited(descriptor: RawFd) -> Result<Self> {
        let path = format!("/proc/self/fd/{descriptor}");
        let file = File::options().read(true).write(true).open(path);
        let file = file.map_err(Error::internal)?;
        nix::unistd::close(descriptor).map_err(Error::internal)?;
        Ok(Self(Arc::new(file)))
    }

    /// The bytes that the owner has put at `place`, which is `offset:length`.
    pub(crate) fn take(&self, place: &str) -> Result<Bytes> {
        let (offset, length) = place.split_once(':').unwrap_or_default();
        let length = length.parse().ok().filter(|length| *length <= SLOT_BYTES);
        let mut bytes = vec![0; length.ok_or_else(no_slot)?];
        let read = self.0.read_exact_at(&mut bytes, self.slot(offset)?);
        read.map_err(Error::internal)?;
        Ok(bytes.into())
    }

    /// Puts the rows that a ticket stood for in the slot that `loan` names.
    pub(crate) fn put(&self, loan: &Any, response: &ExecutePlanResponse) -> Result<()> {
        let rows = large_rows(response).ok_or_else(|| malformed("a ticket that was not given"))?;
        let offset = self.slot(&String::from_utf8_lossy(&loan.value))?;
        self.0.write_all_at(rows, offset).map_err(Error::internal)
    }

    fn slot(&self, offset: &str) -> Result<u64> {
        let size = self.0.metadata().map_err(Error::internal)?.len();
        let is_inside = |offset: &u64| size.saturating_sub(*offset) >= SLOT_BYTES as u64;
        offset.parse().ok().filter(is_inside).ok_or_else(no_slot)
    }
}

fn no_slot() -> Error {
    malformed("a slot outside the shared memory")
}

fn mention(user: &Option<UserContext>) -> Option<&Any> {
    let mut extensions = user.iter().flat_map(|user| &user.extensions);
    extensions.find(|extension| extension.type_url == MESSAGE)
}

pub(crate) fn accepts_tickets(user: &Option<UserContext>) -> bool {
    mention(user).is_some()
}

/// The slot that a release lends. PySpark's own releases repeat their query's empty extension.
pub(crate) fn loan(user: &Option<UserContext>) -> Option<&Any> {
    mention(user).filter(|loan| !loan.value.is_empty())
}

/// The response with a ticket in place of its rows, if they are many.
pub(crate) fn ticketed(mut response: ExecutePlanResponse) -> ExecutePlanResponse {
    if let Some(bytes) = large_rows(&response).map(Bytes::len) {
        let ticket = format!("{} {bytes} {}", response.response_id, response.operation_id);
        response.response_type = Some(ResponseType::Extension(Any {
            type_url: MESSAGE.into(),
            value: ticket.into(),
        }));
    } else if let Some(ResponseType::ArrowBatch(batch)) = &mut response.response_type {
        // PySpark checks it against the rows that it has seen itself.
        batch.start_offset = None;
    }
    response
}

fn large_rows(response: &ExecutePlanResponse) -> Option<&Bytes> {
    let Some(ResponseType::ArrowBatch(batch)) = &response.response_type else {
        return None;
    };
    let fits = (LEAST_BYTES..=SLOT_BYTES).contains(&batch.data.len());
    (fits && batch.num_chunks_in_batch() == 1).then_some(&batch.data)
}
