//! Bounds the batches that all queries together have computed ahead of their readers.
//!
//! The limit allows for those of the queries that have turns. But a query whose client has stopped
//! reading keeps its batches without one, and there may be any number of such clients.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use keyfold_operators::weight;

use super::Turns;
use super::gate::current;

/// They may fill this part of the memory limit.
const SHARE: u64 = 16;
/// A result that is larger than this waits for its client, and not for the threads.
const PLENTY_BYTES: u64 = 64 << 20;

/// Counts a batch as waiting for its reader, until it is dropped.
pub(crate) struct ReadAhead {
    turns: Arc<Turns>,
    bytes: u64,
}

impl ReadAhead {
    /// Whether the current query may compute a batch that nobody has asked for yet.
    pub fn has_room() -> bool {
        current().is_none_or(|ticket| {
            let turns = &ticket.turns;
            !turns.is_contended()
                || turns.bytes_ahead.load(Relaxed) < turns.memory_limit as u64 / SHARE
        })
    }

    /// Whether a partition whose turn has not come may go on past its own few batches.
    pub fn has_plenty() -> bool {
        current().is_some_and(|ticket| {
            let turns = &ticket.turns;
            let plenty = (turns.memory_limit as u64 / SHARE / 2).min(PLENTY_BYTES);
            turns.bytes_ahead.load(Relaxed) < plenty
        })
    }

    pub fn of(batch: &RecordBatch) -> Option<Self> {
        let (turns, bytes) = (current()?.turns.clone(), weight(batch));
        turns.bytes_ahead.fetch_add(bytes, Relaxed);
        Some(Self { turns, bytes })
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.turns.bytes_ahead.fetch_sub(self.bytes, Relaxed);
    }
}
