//! The responses that a client has yet to acknowledge, and how much room all clients have for them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use keyfold_protocol::ExecutePlanResponse;
use keyfold_types::Result;
use prost::Message;

use crate::connection::Peer;

/// A few batches: enough to compute the next while the client reads the last.
const BUFFER_BYTES: usize = 12 << 20;
/// What is left of that once the backlog is full.
const CROWDED_BUFFER_BYTES: usize = 1 << 20;
/// So little that it is worth keeping for a client that may come back.
const SLIGHT_BYTES: usize = 64 << 10;
/// All buffers together may fill this part of the memory limit.
const BACKLOG_SHARE: u64 = 16;
/// A client that acknowledges nothing for this long is given up, though it is connected. An
/// iterator may spend all that time on the rows that it already has.
const UNREAD_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// The bytes in all the buffers of a server.
pub struct Backlog {
    bytes: AtomicUsize,
    limit: usize,
}

impl Backlog {
    pub fn new(memory_limit: u64) -> Arc<Self> {
        let share = usize::try_from(memory_limit / BACKLOG_SHARE).unwrap_or(usize::MAX);
        Arc::new(Self {
            bytes: AtomicUsize::new(0),
            limit: share.max(BUFFER_BYTES),
        })
    }
}

pub(super) struct Buffer {
    responses: VecDeque<ExecutePlanResponse>,
    /// The position of the first of `responses` among all that the execution has made.
    first: u64,
    bytes: usize,
    backlog: Arc<Backlog>,
    /// Whether a response has told of progress.
    pub has_reported: bool,
    pub outcome: Option<Result<()>>,
    /// Counts the streams. Only the newest may read.
    pub stream: u64,
    /// It was released too late to stop, or has lost the one stream that it can have.
    pub is_unwanted: bool,
    /// The connection that the client was last heard on.
    pub peer: Peer,
    /// When that was, or when there was last nothing for it to answer.
    pub last_heard: Instant,
}

impl Buffer {
    pub fn new(backlog: Arc<Backlog>, peer: Peer) -> Self {
        Self {
            responses: VecDeque::new(),
            first: 0,
            bytes: 0,
            backlog,
            has_reported: false,
            outcome: None,
            stream: 0,
            is_unwanted: false,
            peer,
            last_heard: Instant::now(),
        }
    }

    /// The position of the next response.
    pub fn end(&self) -> u64 {
        self.first + self.responses.len() as u64
    }

    /// `None` if that response is freed, and the inner `None` if it is yet to come.
    pub fn get(&self, position: u64) -> Option<Option<&ExecutePlanResponse>> {
        let offset = position.checked_sub(self.first)?;
        Some(self.responses.get(offset as usize))
    }

    pub fn is_crowded(&self) -> bool {
        self.backlog.bytes.load(Relaxed) >= self.backlog.limit
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= BUFFER_BYTES || (self.bytes >= CROWDED_BUFFER_BYTES && self.is_crowded())
    }

    pub fn push(&mut self, response: ExecutePlanResponse) {
        if self.responses.is_empty() {
            self.last_heard = Instant::now();
        }
        let bytes = response.encoded_len();
        self.bytes += bytes;
        self.backlog.bytes.fetch_add(bytes, Relaxed);
        self.responses.push_back(response);
    }

    pub fn drop_before(&mut self, position: u64) {
        while self.first < position
            && let Some(response) = self.responses.pop_front()
        {
            let bytes = response.encoded_len();
            self.first += 1;
            self.bytes -= bytes;
            self.backlog.bytes.fetch_sub(bytes, Relaxed);
        }
    }

    pub fn hear(&mut self, peer: &Peer) {
        (self.peer, self.last_heard) = (peer.clone(), Instant::now());
    }

    /// An execution that has ended and holds next to nothing is kept longer, so that a client which
    /// comes back learns that its write was done.
    pub fn is_abandoned(&self, reconnect_timeout: Duration) -> bool {
        let is_cheap = self.outcome.is_some() && self.bytes < SLIGHT_BYTES;
        let has_left = |at: Instant| at.elapsed() > reconnect_timeout;
        let awaits_client = self.outcome.is_some() || !self.responses.is_empty();
        (!is_cheap && self.peer.closed_at().is_some_and(has_left))
            || (awaits_client && self.last_heard.elapsed() > UNREAD_TIMEOUT.max(reconnect_timeout))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.drop_before(u64::MAX);
    }
}
