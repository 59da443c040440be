//! One execution's responses, kept until the client says that it has them.
//!
//! The client ends its stream every ten minutes, and loses whatever was on the way. So no response
//! is dropped before it is acknowledged, by a release or by reattaching after it. The buffer is
//! bounded by making the query wait instead.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{BoxStream, StreamExt, unfold};
use keyfold_protocol::ExecutePlanResponse;
use keyfold_protocol::get_status_response::operation_status::OperationState;
use keyfold_types::{Error, Result};
use prost::Message;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::progress::Reporter;
use super::{operation_error, released};

/// A few batches: enough to compute the next while the client reads the last.
const BUFFER_BYTES: usize = 12 << 20;
/// A stream that has sent a full buffer ends after this long. The client then reattaches, which
/// acknowledges what it has, so that a lost release cannot stall the query.
const STALL: Duration = Duration::from_secs(5);
/// An execution with no stream and no word from its client for this long is given up. An iterator
/// may spend all that time on the rows that it already has.
const ABANDONED_AFTER: Duration = Duration::from_secs(30 * 60);
/// A client that has had no response has nothing to do but reattach, so this much silence is its
/// death.
const UNANSWERED_ABANDONED_AFTER: Duration = Duration::from_secs(60);

pub type Responses = BoxStream<'static, Result<ExecutePlanResponse>>;

pub struct Execution {
    pub id: String,
    pub tags: Vec<String>,
    /// Otherwise the client acknowledges nothing, and the execution ends with its first stream.
    reattachable: bool,
    pub(super) cancellation: CancellationToken,
    reporter: Reporter,
    /// A response's id is this and its position.
    id_prefix: u64,
    buffer: watch::Sender<Buffer>,
}

struct Buffer {
    responses: VecDeque<ExecutePlanResponse>,
    /// The position of the first of `responses` among all that the execution has made.
    first: u64,
    bytes: usize,
    /// How many of all the responses told of progress.
    reports: u64,
    outcome: Option<Result<()>>,
    /// Counts the streams. Only the newest may read.
    stream: u64,
    attached: bool,
    last_heard: Instant,
}

impl Buffer {
    fn end(&self) -> u64 {
        self.first + self.responses.len() as u64
    }

    fn is_full(&self) -> bool {
        self.bytes >= BUFFER_BYTES
    }

    fn drop_before(&mut self, position: u64) {
        while self.first < position
            && let Some(response) = self.responses.pop_front()
        {
            self.first += 1;
            self.bytes -= response.encoded_len();
        }
        self.last_heard = Instant::now();
    }
}

impl Execution {
    pub(super) fn new(
        id: String,
        tags: Vec<String>,
        reattachable: bool,
        cancellation: CancellationToken,
        reporter: Reporter,
    ) -> Self {
        Self {
            id,
            tags,
            reattachable,
            cancellation,
            reporter,
            id_prefix: Uuid::new_v4().as_u64_pair().0,
            buffer: watch::Sender::new(Buffer {
                responses: VecDeque::new(),
                first: 0,
                bytes: 0,
                reports: 0,
                outcome: None,
                stream: 0,
                attached: false,
                last_heard: Instant::now(),
            }),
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

    /// Adds a response, once there is room.
    pub(super) async fn push(&self, response: ExecutePlanResponse) {
        self.wait(|buffer| (!buffer.is_full()).then_some(())).await;
        self.buffer
            .send_modify(|buffer| self.append(buffer, response));
    }

    /// Tells the client how far the query has come, if there is room. That it `has_ended` is told
    /// only after earlier reports, since each response costs the client a call.
    pub(super) fn report(&self, has_ended: bool) {
        if has_ended && self.buffer.borrow().reports == 0 {
            return;
        }
        let Some(message) = self.reporter.message(has_ended) else {
            return;
        };
        self.buffer.send_modify(|buffer| {
            if buffer.outcome.is_none() && (has_ended || !buffer.is_full()) {
                buffer.reports += 1;
                self.append(buffer, message);
            }
        });
    }

    /// Ends the execution with its last response, or with an error.
    pub(super) fn finish(&self, last: Result<ExecutePlanResponse>) {
        self.buffer.send_modify(|buffer| {
            if buffer.outcome.is_none() {
                buffer.outcome = Some(last.map(|last| self.append(buffer, last)));
            }
        });
    }

    fn append(&self, buffer: &mut Buffer, mut response: ExecutePlanResponse) {
        response.operation_id = self.id.clone();
        response.response_id = Uuid::from_u64_pair(self.id_prefix, buffer.end()).to_string();
        buffer.bytes += response.encoded_len();
        buffer.responses.push_back(response);
    }

    /// Frees the responses up to and including this one, and gives the position after it.
    pub fn acknowledge(&self, response_id: &str) -> Result<u64> {
        let pair = Uuid::try_parse(response_id).map(|id| id.as_u64_pair());
        match pair {
            Ok((prefix, position))
                if prefix == self.id_prefix && position < self.buffer.borrow().end() =>
            {
                self.buffer
                    .send_modify(|buffer| buffer.drop_before(position + 1));
                Ok(position + 1)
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

    /// Streams the responses after this one, which the client thereby acknowledges.
    pub fn reattach(self: Arc<Self>, after: Option<&str>) -> Result<Responses> {
        if !self.reattachable {
            let problem = "was not started as reattachable";
            return Err(operation_error(
                "INVALID_CURSOR.NOT_REATTACHABLE",
                &self.id,
                problem,
            ));
        }
        let position = after.map_or(Ok(0), |id| self.acknowledge(id))?;
        Ok(self.attach(position))
    }

    /// Streams the responses from `position` on, and takes over from any earlier stream.
    pub(super) fn attach(self: Arc<Self>, position: u64) -> Responses {
        let mut stream = 0;
        self.buffer.send_modify(|buffer| {
            buffer.stream += 1;
            buffer.attached = true;
            stream = buffer.stream;
        });
        let reader = Reader {
            execution: self,
            stream,
            position,
            reported: Instant::now(),
        };
        unfold(reader, |mut reader| async move {
            Some((reader.next().await?, reader))
        })
        .boxed()
    }

    /// Asks a running execution to stop. False if it had already ended, or been asked.
    pub(super) fn interrupt(&self) -> bool {
        let running = self.state() == OperationState::Running;
        if running {
            self.cancellation.cancel();
        }
        running
    }

    /// Stops the execution for good, and says how it ended.
    pub(super) fn release(&self) -> OperationState {
        self.interrupt();
        self.finish(Err(released(&self.id)));
        self.buffer
            .send_modify(|buffer| buffer.drop_before(u64::MAX));
        self.state()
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

    pub fn is_abandoned(&self) -> bool {
        let buffer = self.buffer.borrow();
        let patience = if buffer.end() == buffer.reports {
            UNANSWERED_ABANDONED_AFTER
        } else {
            ABANDONED_AFTER
        };
        !buffer.attached && (!self.reattachable || buffer.last_heard.elapsed() > patience)
    }
}

struct Reader {
    execution: Arc<Execution>,
    stream: u64,
    position: u64,
    reported: Instant,
}

impl Reader {
    async fn next(&mut self) -> Option<Result<ExecutePlanResponse>> {
        let (execution, began) = (&self.execution, Instant::now());
        let interval = execution.reporter.interval;
        let next = loop {
            if self.reported.elapsed() >= interval {
                self.reported = Instant::now();
                execution.report(false);
            }
            let next = execution.wait(|buffer| self.next_in(buffer));
            match tokio::time::timeout(STALL.min(interval), next).await {
                Ok(next) => break next?,
                Err(_) if began.elapsed() >= STALL && execution.buffer.borrow().is_full() => {
                    return None;
                }
                Err(_) => {}
            }
        };
        self.position += 1;
        if !execution.reattachable {
            execution
                .buffer
                .send_modify(|buffer| buffer.drop_before(self.position));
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
        let offset = self.position.checked_sub(buffer.first);
        match (
            offset.map(|offset| buffer.responses.get(offset as usize)),
            &buffer.outcome,
        ) {
            (Some(Some(response)), _) => Some(Some(Ok(response.clone()))),
            (_, Some(Err(error))) => fail(error.clone()),
            (Some(None), Some(Ok(()))) => Some(None),
            (Some(None), None) => None,
            (None, _) => {
                let problem = "has already freed the next response";
                fail(operation_error(
                    "INVALID_CURSOR.POSITION_NOT_AVAILABLE",
                    id,
                    problem,
                ))
            }
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if !self.execution.reattachable {
            self.execution.interrupt();
        }
        self.execution.buffer.send_if_modified(|buffer| {
            if buffer.stream == self.stream {
                buffer.attached = false;
                buffer.last_heard = Instant::now();
            }
            false
        });
    }
}
