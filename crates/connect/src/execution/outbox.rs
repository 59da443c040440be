//! The way from a query to its execution's buffer: straight, or through an overflow on disk while
//! the reader is slow. Either way the responses keep their order, and an error comes after them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use keyfold_engine::Overflow;
use keyfold_protocol::ExecutePlanResponse;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Execution;

/// How often a query that waits for its reader looks whether it should go on.
const LOOK_PERIOD: Duration = Duration::from_millis(100);

/// Only one task uses it.
pub(super) struct Outbox {
    execution: Arc<Execution>,
    overflow: Mutex<Overflow>,
    overflowed: Notify,
    /// For the reader, in all.
    waited: Mutex<Duration>,
}

impl Outbox {
    pub fn new(execution: Arc<Execution>, overflow: Overflow) -> Self {
        Self {
            execution,
            overflow: Mutex::new(overflow),
            overflowed: Notify::new(),
            waited: Mutex::default(),
        }
    }

    /// Does `work`, and ends when all that it sent is in the buffer.
    pub async fn deliver(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            error = self.keep_forwarding() => return Err(error),
        };
        self.forward().await.and(outcome)
    }

    /// Waits until the buffer or the overflow has room. Call it within [`Outbox::deliver`].
    pub async fn send(&self, response: ExecutePlanResponse) {
        let mut lately = Duration::ZERO;
        loop {
            self.overflow
                .lock()
                .open_if_due(lately, *self.waited.lock());
            let is_next = self.overflow.lock().is_empty();
            if is_next && self.execution.has_room() {
                return self.execution.push(response);
            }
            if self.store(&response) {
                self.overflowed.notify_one();
                // So that what is waiting is forwarded, and a cancellation is noticed.
                return tokio::task::yield_now().await;
            }
            let began = Instant::now();
            match is_next {
                true => _ = timeout(LOOK_PERIOD, self.execution.room()).await,
                false => tokio::time::sleep(LOOK_PERIOD).await,
            }
            lately += began.elapsed();
            *self.waited.lock() += began.elapsed();
        }
    }

    fn store(&self, response: &ExecutePlanResponse) -> bool {
        let mut overflow = self.overflow.lock();
        overflow.has_room(response.encoded_len()) && overflow.push(&response.encode_to_vec())
    }

    async fn keep_forwarding(&self) -> Error {
        loop {
            self.overflowed.notified().await;
            if let Err(error) = self.forward().await {
                return error;
            }
        }
    }

    /// Empties the overflow. It loses nothing if it is dropped.
    async fn forward(&self) -> Result<()> {
        while !self.overflow.lock().is_empty() {
            self.execution.room().await;
            if let Some(record) = self.overflow.lock().pop()? {
                let response = ExecutePlanResponse::decode(Bytes::from(record));
                self.execution.push(response.map_err(Error::internal)?);
            }
        }
        Ok(())
    }
}
