//! One execution's responses, kept until the client says that it has them.
//!
//! The client ends its stream every ten minutes, and loses whatever was on the way. So no response
//! is dropped before it is acknowledged, by a release or by reattaching after it. The buffer is
//! bounded by making the query wait instead.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::stream::{BoxStream, StreamExt, unfold};
use keyfold_protocol::ExecutePlanResponse;
use keyfold_protocol::get_status_response::operation_status::OperationState;
use keyfold_types::{Error, Result};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::buffer::{Backlog, Buffer};
use super::progress::Reporter;
use super::{operation_error, released};
use crate::connection::Peer;

/// A stream that has sent a full buffer ends after this long. The client then reattaches, which
/// acknowledges what it has, so that a lost release cannot stall the query.
const STALL: Duration = Duration::from_secs(5);

pub type Responses = BoxStream<'static, Result<ExecutePlanResponse>>;

pub struct Execution {
    pub id: String,
    pub tags: Vec<String>,
    /// Otherwise the client acknowledges nothing, and the execution ends with its first stream.
    reattachable: bool,
    pub(super) cancellation: CancellationToken,
    /// Why it was cancelled, if not at a user's wish.
    pub(super) cause: OnceLock<Error>,
    reporter: Reporter,
    /// A response's id is this and its position.
    id_prefix: u64,
    buffer: watch::Sender<Buffer>,
}

impl Execution {
    pub(super) fn new(
        (id, tags): (String, Vec<String>),
        reattachable: bool,
        cancellation: CancellationToken,
        reporter: Reporter,
        (backlog, peer): (Arc<Backlog>, Peer),
    ) -> Self {
        Self {
            id,
            tags,
            reattachable,
            cancellation,
            cause: OnceLock::new(),
            reporter,
            id_prefix: Uuid::new_v4().as_u64_pair().0,
            buffer: watch::Sender::new(Buffer::new(backlog, peer)),
        }
    }

    /// Waits until `ready` gives a value.
    async fn wait<T>(&self, ready: impl Fn(&Buffer) -> Option<T>) -> T {
        let mut changes = self.buffer.subscribe();
        loop {
            if let Some(value) = ready(&changes.borrow_and_update()) {
                return value;
            }
            // Fails only without a sender, and `self` holds one.
            let _ = changes.changed().await;
        }
    }

    pub(super) fn has_room(&self) -> bool {
        !self.buffer.borrow().is_full()
    }

    /// Waits until [`Execution::has_room`].
    pub(super) async fn room(&self) {
        self.wait(|buffer| (!buffer.is_full()).then_some(())).await;
    }

    pub(super) fn push(&self, response: ExecutePlanResponse) {
        self.buffer.send_modify(|buffer| {
            if buffer.outcome.is_none() {
                self.append(buffer, response);
            }
        });
    }

    /// Tells the client how far the query has come, if there is room. That it `has_ended` is told
    /// only after earlier reports, since each response costs the client a call.
    pub(super) fn report(&self, has_ended: bool) {
        if has_ended && !self.buffer.borrow().has_reported {
            return;
        }
        let Some(message) = self.reporter.message(has_ended) else {
            return;
        };
        self.buffer.send_modify(|buffer| {
            if buffer.outcome.is_none() && (has_ended || !buffer.is_full()) {
                buffer.has_reported = true;
                self.append(buffer, message);
            }
        });
    }

    /// Ends the execution with its last response, or with an error. A cancelled one keeps no rows.
    pub(super) fn finish(&self, last: Result<ExecutePlanResponse>) {
        self.buffer.send_modify(|buffer| {
            if buffer.outcome.is_none() {
                if last.is_err() && self.cancellation.is_cancelled() {
                    buffer.drop_before(u64::MAX);
                }
                buffer.outcome = Some(last.map(|last| self.append(buffer, last)));
            }
        });
    }

    fn append(&self, buffer: &mut Buffer, mut response: ExecutePlanResponse) {
        response.operation_id = self.id.clone();
        response.response_id = Uuid::from_u64_pair(self.id_prefix, buffer.end()).to_string();
        buffer.push(response);
    }

    fn position_of(&self, response_id: &str) -> Result<u64> {
        match Uuid::try_parse(response_id).map(|id| id.as_u64_pair()) {
            Ok((prefix, position))
                if prefix == self.id_prefix && position < self.buffer.borrow().end() =>
            {
                Ok(position)
            }
            _ => {
                let problem = format!("made no response {response_id}");
                Err(operation_error(
                    "INVALID_CURSOR.POSITION_NOT_FOUND",
                    &self.id,
                    &problem,
                ))
            }
        }
    }

    /// A response that is yet to be acknowledged, or else why it has gone.
    pub fn kept(&self, response_id: &str) -> Result<ExecutePlanResponse> {
        let position = self.position_of(response_id)?;
        let buffer = self.buffer.borrow();
        match (buffer.get(position).flatten(), &buffer.outcome) {
            (Some(response), _) => Ok(response.clone()),
            (None, Some(Err(error))) => Err(error.clone()),
            (None, _) => Err(self.freed()),
        }
    }

    fn freed(&self) -> Error {
        let problem = "has already freed the next response";
        operation_error("INVALID_CURSOR.POSITION_NOT_AVAILABLE", &self.id, problem)
    }

    /// Frees the responses up to and including this one, and gives the position after it.
    pub fn acknowledge(&self, response_id: &str, peer: &Peer) -> Result<u64> {
        let next = self.position_of(response_id)? + 1;
        self.buffer.send_modify(|buffer| {
            buffer.drop_before(next);
            buffer.hear(peer);
        });
        Ok(next)
    }

    /// Streams the responses after this one, which the client thereby acknowledges.
    pub fn reattach(self: Arc<Self>, after: Option<&str>, peer: &Peer) -> Result<Responses> {
        if !self.reattachable {
            let problem = "was not started as reattachable";
            return Err(operation_error(
                "INVALID_CURSOR.NOT_REATTACHABLE",
                &self.id,
                problem,
            ));
        }
        let position = after.map_or(Ok(0), |id| self.acknowledge(id, peer))?;
        Ok(self.attach(position, peer))
    }

    /// Streams the responses from `position` on, and takes over from any earlier stream.
    pub(super) fn attach(self: Arc<Self>, position: u64, peer: &Peer) -> Responses {
        let mut stream = 0;
        self.buffer.send_modify(|buffer| {
            buffer.stream += 1;
            buffer.hear(peer);
            stream = buffer.stream;
        });
        let reader = Reader {
            execution: self,
            stream,
            position,
            began: Instant::now(),
            reported: Instant::now(),
        };
        unfold(reader, |mut reader| async move {
            Some((reader.next().await?, reader))
        })
        .boxed()
    }

    /// Asks a running execution to stop. False if it had ended, had been asked, or is committing.
    pub(super) fn interrupt(&self) -> bool {
        self.reporter.recording.cancel()
    }

    /// Stops the execution for good, and says how it ended. `None` if it is too late to stop it: it
    /// then ends as it will, and counts as abandoned.
    pub(super) fn release(&self) -> Option<OperationState> {
        self.interrupt();
        if self.state() == OperationState::Running {
            self.buffer.send_modify(|buffer| buffer.is_unwanted = true);
            return None;
        }
        self.finish(Err(released(&self.id)));
        self.buffer
            .send_modify(|buffer| buffer.drop_before(u64::MAX));
        Some(self.state())
    }

    pub(super) fn state(&self) -> OperationState {
        match (
            &self.buffer.borrow().outcome,
            self.cancellation.is_cancelled(),
        ) {
            (None, false) => OperationState::Running,
            (None, true) => OperationState::Terminating,
            (Some(Ok(())), _) => OperationState::Succeeded,
            (Some(Err(_)), false) => OperationState::Failed,
            (Some(Err(_)), true) => OperationState::Cancelled,
        }
    }

    /// Whether the server's clients have left much unread.
    pub(super) fn is_crowded(&self) -> bool {
        self.buffer.borrow().is_crowded()
    }

    pub fn is_connected(&self) -> bool {
        self.buffer.borrow().peer.closed_at().is_none()
    }

    pub fn is_abandoned(&self, reconnect_timeout: Duration) -> bool {
        let buffer = self.buffer.borrow();
        buffer.is_unwanted || (self.reattachable && buffer.is_abandoned(reconnect_timeout))
    }
}

struct Reader {
    execution: Arc<Execution>,
    stream: u64,
    position: u64,
    began: Instant,
    reported: Instant,
}

impl Reader {
    async fn next(&mut self) -> Option<Result<ExecutePlanResponse>> {
        let (execution, began) = (&self.execution, Instant::now());
        let Reporter {
            interval,
            longest_stream,
            ..
        } = execution.reporter;
        let next = loop {
            if self.reported.elapsed() >= interval {
                self.reported = Instant::now();
                execution.report(false);
            }
            let next = execution.wait(|buffer| self.next_in(buffer));
            let patience = STALL.min(interval).min(longest_stream);
            if let Ok(next) = tokio::time::timeout(patience, next).await {
                break next?;
            }
            let is_stalled = began.elapsed() >= STALL && execution.buffer.borrow().is_full();
            if execution.reattachable && (is_stalled || self.began.elapsed() >= longest_stream) {
                return None;
            }
        };
        self.position += 1;
        if !execution.reattachable {
            execution.buffer.send_modify(|buffer| {
                buffer.drop_before(self.position);
                buffer.last_heard = Instant::now();
            });
        }
        Some(next)
    }

    /// What the stream does next, if that is known yet. The inner `None` ends it.
    fn next_in(&self, buffer: &Buffer) -> Option<Option<Result<ExecutePlanResponse>>> {
        let fail = |error: Error| Some(Some(Err(error)));
        let id = &self.execution.id;
        if buffer.stream != self.stream {
            let problem = "is now read by another stream";
            return fail(operation_error("INVALID_CURSOR.DISCONNECTED", id, problem));
        }
        match (buffer.get(self.position), &buffer.outcome) {
            (Some(Some(response)), _) => Some(Some(Ok(response.clone()))),
            (_, Some(Err(error))) => fail(error.clone()),
            (Some(None), Some(Ok(()))) => Some(None),
            (Some(None), None) => None,
            (None, _) => fail(self.execution.freed()),
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let execution = &self.execution;
        if !execution.reattachable {
            execution.interrupt();
            (execution.buffer).send_modify(|buffer| buffer.is_unwanted = true);
        }
    }
}
