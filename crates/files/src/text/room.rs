//! What reading text may use beyond a thread and its block: memory for long records, and a second
//! thread to decompress on.

use std::sync::Arc;

use keyfold_fold::{Memory, Reservation};
use keyfold_types::{Error, Result};

/// Less than this is within what a thread may use without a claim.
const UNCLAIMED_BYTES: usize = 24 << 20;

#[derive(Clone)]
pub(crate) struct Room {
    /// The long records of one table share it, whichever threads read them.
    memory: Arc<Memory>,
    pub(super) has_threads: bool,
}

impl Default for Room {
    fn default() -> Self {
        Self::new(&Memory::unlimited(), 1)
    }
}

impl Room {
    pub(crate) fn new(budget: &Arc<Memory>, threads: usize) -> Self {
        Self {
            memory: budget.share(budget.limit()),
            has_threads: threads > 1,
        }
    }

    pub(super) fn claim(&self) -> Claim {
        Claim {
            reservation: self.memory.reservation(),
            memory: self.memory.clone(),
        }
    }
}

/// The memory of one piece's longest record. It only grows, as the buffers do.
pub(super) struct Claim {
    memory: Arc<Memory>,
    reservation: Reservation,
}

impl Claim {
    /// A record cannot spill, so it claims even what operators hold, and they then do. It is
    /// refused only if long records alone would outgrow the budget.
    pub(super) fn raise(&mut self, bytes: usize) -> Result<()> {
        let (wanted, held) = (
            bytes.saturating_sub(UNCLAIMED_BYTES),
            self.reservation.bytes(),
        );
        if wanted <= held {
            return Ok(());
        }
        self.reservation.resize(wanted);
        if self.memory.used() <= self.memory.limit() {
            return Ok(());
        }
        self.reservation.resize(held);
        let cause = format!(
            "a record takes {} MiB or more while it is read, and does not fit in memory.",
            bytes >> 20
        );
        Err(Error::execution("UNABLE_TO_ACQUIRE_MEMORY", cause).with_hint(
            "Raise --memory-limit, or put each row on a line. With multiLine=True, a JSON array \
             is read an object at a time. Look also for a quote or bracket that is never closed.",
        ))
    }
}
