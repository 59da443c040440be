//! Runs one request, and turns its answer into responses.
//!
//! The client makes a call for each response that it gets. So the schema rides with the first
//! batch, and a command that answers nothing sends only the mark that it is complete.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::{StreamExt, TryStreamExt};
use keyfold_engine::Output;
use keyfold_protocol as proto;
use keyfold_protocol::execute_plan_request::request_option::RequestOption;
use keyfold_protocol::execute_plan_response::{
    ArrowBatch, ObservedMetrics, ResponseType, SqlCommandResult,
};
use keyfold_protocol::relation::RelType;
use keyfold_protocol::{ExecutePlanRequest, ExecutePlanResponse};
use keyfold_syntax::{Command, Statement};
use keyfold_types::{DataType, Error, Result};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::origin::origin;
use super::outbox::Outbox;
use super::progress::Reporter;
use super::rows::{Encoded, Encoder};
use super::size_limit::SizeLimit;
use super::{Backlog, Execution, Responses, observe};
use crate::connection::Peer;
use crate::sessions::Session;
use crate::tasks::{Tasks, catch_panic};
use crate::translate::{self, Action, SentPlan, data_type_message, unsupported_extension};

/// A batch is larger than this only if one row is. It then goes in chunks, since the client refuses
/// a message of over 128 MiB.
const CHUNK_BYTES: usize = 8 << 20;

/// Starts the request's work, and gives the first stream of its responses.
pub fn start(
    session: Arc<Session>,
    request: ExecutePlanRequest,
    tasks: &Tasks,
    (backlog, peer): (Arc<Backlog>, Peer),
) -> Result<Responses> {
    if let Some(execution) = session.executions.repeated(request.operation_id()) {
        return execution.reattach(None, &peer);
    }
    let (mut reattachable, mut chunk_bytes) = (false, usize::MAX);
    for option in request
        .request_options
        .iter()
        .filter_map(|option| option.request_option.as_ref())
    {
        match option {
            RequestOption::ReattachOptions(asked) => reattachable = asked.reattachable,
            RequestOption::ResultChunkingOptions(asked) if asked.allow_arrow_batch_chunking => {
                let preferred = usize::try_from(asked.preferred_arrow_chunk_size()).ok();
                chunk_bytes = preferred
                    .filter(|bytes| *bytes >= 1024)
                    .unwrap_or(CHUNK_BYTES);
            }
            RequestOption::ResultChunkingOptions(_) => {}
            RequestOption::Extension(extension) => return Err(unsupported_extension(extension)),
        }
    }
    let (history, cancellation) = (session.engine.history(), CancellationToken::new());
    let plan = SentPlan::new(request.plan.clone(), &session.engine)?;
    let origin = origin(&request, plan.if_small());
    let size_limit = SizeLimit::new(&session, request.client_type(), &origin);
    // A client that knows this session by the server's name for it has spoken to no other.
    let may_be_repeat = session.may_be_successor.load(Ordering::Relaxed)
        && request.client_observed_server_side_session_id().is_empty();
    let recording = history.begin(origin, Some(session.owner.clone()), cancellation.clone());
    let reporter = Reporter::new(&session, recording.clone());
    let id = request
        .operation_id
        .unwrap_or_else(|| Uuid::new_v4().to_string());
    let execution = Arc::new(Execution::new(
        (id, request.tags),
        reattachable,
        cancellation,
        reporter,
        (backlog, peer.clone()),
    ));
    let added = session.executions.add(execution.clone());
    added.inspect_err(|_| history.end(&recording, None))?;
    let responses = execution.clone().attach(0, &peer);
    let run = Run {
        engine: session.engine.recorded(recording.clone()),
        outbox: Outbox::new(
            execution.clone(),
            session.engine.overflow(recording.clone()),
        ),
        session,
        execution,
        chunk_bytes,
        may_be_repeat,
    };
    tasks.spawn(async move {
        // Dropping the work stops the query, and has it clean up before the client hears of it.
        let work = catch_panic(run.outbox.deliver(async {
            run.act(plan, size_limit).await?;
            for additions in recording.additions() {
                run.send_metrics(observe::additions(additions)).await;
            }
            Ok(())
        }));
        let outcome = run.execution.cancellation.run_until_cancelled(work).await;
        let is_cancelled = run.execution.cancellation.is_cancelled();
        let outcome = outcome.filter(|outcome| outcome.is_ok() || !is_cancelled);
        let outcome = outcome.unwrap_or_else(|| Err(cancelled(&run.execution)));
        if outcome.is_ok() {
            run.execution.report(true);
        }
        run.engine.history().end(&recording, outcome.as_ref().err());
        let complete = ResponseType::ResultComplete(Default::default());
        run.execution
            .finish(outcome.map(|()| run.response(complete)));
    });
    Ok(responses)
}

fn cancelled(execution: &Execution) -> Error {
    execution
        .cause
        .get()
        .cloned()
        .unwrap_or_else(keyfold_engine::interrupted)
}

fn refuse_write(action: &Action) -> Result<()> {
    let (Action::Rows(Statement::Command(Command::Write(_)))
    | Action::Run(Command::Write(_))
    | Action::RunSql(Command::Write(_))) = action
    else {
        return Ok(());
    };
    let message =
        "The server was restarted after this write was sent, and may have done it before.";
    Err(
        Error::execution("INVALID_HANDLE.OPERATION_ABANDONED", message)
            .with_hint("See whether its files are there, and run it again if they are not."),
    )
}

struct Run {
    /// The session's engine, recording this execution.
    engine: keyfold_engine::Session,
    session: Arc<Session>,
    execution: Arc<Execution>,
    outbox: Outbox,
    chunk_bytes: usize,
    /// Whether a server before this one may have run the same request.
    may_be_repeat: bool,
}

impl Run {
    async fn act(&self, plan: SentPlan, size_limit: SizeLimit) -> Result<()> {
        let engine = &self.engine;
        let (action, observations) = translate::action(plan.operation(engine).await?)?;
        if self.may_be_repeat {
            refuse_write(&action)?;
        }
        // These come first, since a write may replace the files that they read.
        for observation in observations {
            let metrics = observe::measure(engine, observation).await?;
            self.send_metrics(metrics).await;
        }
        match action {
            Action::Rows(statement) => {
                let output = match statement {
                    Statement::Query(plan) => engine.execute(&plan).await?,
                    Statement::Command(command) => engine.run(&command).await?,
                };
                self.send_rows(output, size_limit).await?;
            }
            Action::Run(command) => drop(engine.run(&command).await?),
            Action::CheckSql(plan, relation) => {
                engine.schema(&plan).await?;
                self.send_relation(*relation).await;
            }
            Action::RunSql(command) => {
                let Output { schema, batches } = engine.run(&command).await?;
                let rows = Encoder::new(&schema).whole(batches.try_collect().await?)?;
                let local = proto::LocalRelation {
                    data: Some(rows.data),
                    schema: Some(schema.to_json()),
                };
                self.send_relation(proto::Relation {
                    common: None,
                    rel_type: Some(RelType::LocalRelation(local)),
                })
                .await;
            }
            Action::Checkpoint { input, eager } => {
                let relation_id = engine.checkpoint(&input, eager).await?;
                let relation = Some(proto::CachedRemoteRelation { relation_id });
                self.send(ResponseType::CheckpointCommandResult(
                    proto::CheckpointCommandResult { relation },
                ))
                .await;
            }
            Action::DropCheckpoint { id } => engine.drop_checkpoint(&id),
            Action::Acknowledge => {}
        }
        Ok(())
    }

    async fn send_rows(&self, output: Output, mut size_limit: SizeLimit) -> Result<()> {
        let Output {
            schema,
            mut batches,
        } = output;
        let mut encoder = Encoder::new(&schema);
        let mut schema = Some(data_type_message(&DataType::Struct(schema)));
        let mut offset = 0;
        let mut ended = false;
        while !ended {
            let batch = match encoder.next_full()? {
                Some(batch) => batch,
                None => match batches.next().await.transpose()? {
                    Some(batch) => {
                        encoder.add(batch, self.execution.is_crowded())?;
                        continue;
                    }
                    None => {
                        ended = true;
                        encoder.flush()?
                    }
                },
            };
            if let Some(refusal) = size_limit.admit(batch.data.len())? {
                self.send(refusal).await;
            }
            for chunk in self.chunks(&batch, offset) {
                let mut response = self.response(ResponseType::ArrowBatch(chunk));
                response.schema = schema.take();
                self.outbox.send(response).await;
            }
            offset += batch.rows;
        }
        Ok(())
    }

    fn chunks(&self, batch: &Encoded, offset: usize) -> Vec<ArrowBatch> {
        let chunks = batch.data.chunks(self.chunk_bytes);
        let count = chunks.len() as i64;
        let chunks = (0..).zip(chunks).map(|(index, chunk)| ArrowBatch {
            row_count: batch.rows as i64,
            data: batch.data.slice_ref(chunk),
            start_offset: Some(offset as i64),
            chunk_index: Some(index),
            num_chunks_in_batch: Some(count),
        });
        chunks.collect()
    }

    async fn send_relation(&self, relation: proto::Relation) {
        let relation = Some(relation);
        self.send(ResponseType::SqlCommandResult(SqlCommandResult {
            relation,
        }))
        .await;
    }

    async fn send_metrics(&self, metrics: ObservedMetrics) {
        let response = ExecutePlanResponse {
            observed_metrics: vec![metrics],
            ..self.envelope()
        };
        self.outbox.send(response).await;
    }

    async fn send(&self, content: ResponseType) {
        self.outbox.send(self.response(content)).await;
    }

    fn response(&self, content: ResponseType) -> ExecutePlanResponse {
        ExecutePlanResponse {
            response_type: Some(content),
            ..self.envelope()
        }
    }

    fn envelope(&self) -> ExecutePlanResponse {
        ExecutePlanResponse {
            session_id: self.session.id.clone(),
            server_side_session_id: self.session.server_id.clone(),
            ..Default::default()
        }
    }
}
