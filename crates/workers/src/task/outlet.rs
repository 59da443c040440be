//! Lets a task run ahead of its reader by some bytes.
//!
//! A reader that wants rows in order takes one partition after another. Python is slow, so the
//! later partitions must not stand still meanwhile.

use std::sync::Arc;

use arrow::array::RecordBatch;
use keyfold_fold::{Memory, Reservation};
use keyfold_operators::BATCH_ROWS;
use keyfold_types::{Error, Result};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MAX_BYTES: usize = 128 << 20;

/// Rows, and the room that they take until they are read.
pub(super) type Waiting = (RecordBatch, Option<(OwnedSemaphorePermit, Reservation)>);

#[derive(Clone)]
pub(super) struct Outlet {
    queue: UnboundedSender<Waiting>,
    memory: Arc<Memory>,
    room: Arc<Semaphore>,
    bytes: usize,
}

impl Outlet {
    pub fn new(memory: Arc<Memory>, bytes: usize) -> (Self, UnboundedReceiver<Waiting>) {
        let ((queue, receiver), bytes) = (unbounded_channel(), bytes.clamp(1, MAX_BYTES));
        let outlet = Self {
            queue,
            memory,
            room: Arc::new(Semaphore::new(bytes)),
            bytes,
        };
        (outlet, receiver)
    }

    pub async fn send(&self, batch: RecordBatch) -> Result<()> {
        let bytes = batch.get_array_memory_size().max(size_of::<Waiting>());
        let room = self.room.clone();
        // Running ahead is a luxury. When memory is short, a batch waits for all before it.
        let is_short = self.memory.used() > self.memory.limit() / 2;
        let needed = if is_short {
            self.bytes
        } else {
            bytes.min(self.bytes)
        };
        let permit = room.acquire_many_owned(needed as u32).await;
        let mut claim = self.memory.reservation();
        claim.resize(bytes);
        let mut paid = Some((permit.map_err(Error::internal)?, claim));
        let rows = batch.num_rows();
        for start in (0..rows).step_by(BATCH_ROWS) {
            let end = rows.min(start + BATCH_ROWS);
            let slice = batch.slice(start, end - start);
            // Without a reader the task is about to be dropped.
            drop(self.queue.send((slice, paid.take_if(|_| end == rows))));
        }
        Ok(())
    }
}
