//! The gRPC methods. Each finds its session and hands over; none computes on the gRPC thread.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use keyfold_protocol::artifact_statuses_response::ArtifactStatus;
use keyfold_protocol::get_status_response::OperationStatus;
use keyfold_protocol::get_status_response::operation_status::OperationState;
use keyfold_protocol::interrupt_request::{Interrupt, InterruptType};
use keyfold_protocol::release_execute_request::Release;
use keyfold_protocol::spark_connect_service_server::SparkConnectService;
use keyfold_protocol::*;
use keyfold_types::{Error, Result};
use tonic::{Request, Response, Status, Streaming};
use uuid::Uuid;

use crate::artifacts::{self, Upload};
use crate::connection::Peer;
use crate::execution::{self, Responses};
use crate::sessions::{Session, SessionKey, Sessions};
use crate::status::status;
use crate::tasks::Tasks;
use crate::translate::{malformed, required};
use crate::{Hatch, Options, Viewers, analyze, config, hatch};

type Reply<T> = Result<Response<T>, Status>;
type ResponseStream = BoxStream<'static, Result<ExecutePlanResponse, Status>>;

/// The session of a request. Every request names it by the same fields, but they share no type.
macro_rules! session {
    ($service:expr, $request:expr, $peer:expr) => {{
        let key = SessionKey::new(&$request.user_context, &$request.session_id);
        let observed = $request.client_observed_server_side_session_id.as_deref();
        let session = $service.sessions.open(key, observed).map_err(status)?;
        session.hear(&$peer);
        session
    }};
}

pub struct Service {
    sessions: Arc<Sessions>,
    tasks: Tasks,
    viewers: Arc<Viewers>,
    hatch: Option<Hatch>,
}

impl Service {
    pub fn new(sessions: Arc<Sessions>, tasks: Tasks, options: &Options) -> Self {
        Self {
            sessions,
            tasks,
            viewers: options.viewers.clone(),
            hatch: options.hatch.clone(),
        }
    }

    fn reply_with_stream(
        &self,
        session: &Arc<Session>,
        user: &Option<UserContext>,
        mut responses: Result<Responses>,
    ) -> Reply<ResponseStream> {
        if self.hatch.is_some() && hatch::accepts_tickets(user) {
            responses = responses.map(|responses| responses.map_ok(hatch::ticketed).boxed());
        }
        let owner = session.clone();
        let with_statuses = |responses: Responses| {
            responses
                .map_err(move |error| owner.long_errors.status(error))
                .boxed()
        };
        reply(session, responses.map(with_statuses))
    }
}

fn reply<T>(session: &Session, outcome: Result<T>) -> Reply<T> {
    outcome
        .map(Response::new)
        .map_err(|error| session.long_errors.status(error))
}

#[tonic::async_trait]
impl SparkConnectService for Service {
    type ExecutePlanStream = ResponseStream;
    type ReattachExecuteStream = ResponseStream;

    async fn execute_plan(&self, request: Request<ExecutePlanRequest>) -> Reply<ResponseStream> {
        let (peer, request) = Peer::of(request);
        let session = session!(self, request, peer);
        self.sessions.refuse_if_stopping().map_err(status)?;
        let client = (self.sessions.backlog.clone(), peer);
        let user = request.user_context.clone();
        let responses = execution::start(session.clone(), request, &self.tasks, client);
        self.reply_with_stream(&session, &user, responses)
    }

    async fn reattach_execute(
        &self,
        request: Request<ReattachExecuteRequest>,
    ) -> Reply<ResponseStream> {
        let (peer, request) = Peer::of(request);
        let key = SessionKey::new(&request.user_context, &request.session_id);
        let is_new = self.sessions.find(&key).is_none();
        let session = session!(self, request, peer);
        (session.may_be_successor).fetch_or(is_new, Ordering::Relaxed);
        let execution = session.executions.get(&request.operation_id);
        let after = request.last_response_id.as_deref();
        self.reply_with_stream(
            &session,
            &request.user_context,
            execution.and_then(|execution| execution.reattach(after, &peer)),
        )
    }

    async fn release_execute(
        &self,
        request: Request<ReleaseExecuteRequest>,
    ) -> Reply<ReleaseExecuteResponse> {
        let (peer, request) = Peer::of(request);
        let mut response = ReleaseExecuteResponse {
            session_id: request.session_id.clone(),
            ..Default::default()
        };
        // Releases are sent from other threads, and may come after their execution or session has
        // gone.
        let key = SessionKey::new(&request.user_context, &request.session_id);
        if let Some((hatch, loan)) = self.hatch.as_ref().zip(hatch::loan(&request.user_context))
            && let Some(Release::ReleaseUntil(until)) = &request.release
        {
            let session = self.sessions.open(key.clone(), None).map_err(status)?;
            let execution = session.executions.get(&request.operation_id);
            let kept = execution.and_then(|execution| execution.kept(&until.response_id));
            reply(&session, kept.and_then(|kept| hatch.put(loan, &kept)))?;
        }
        if let Some(session) = self.sessions.find(&key) {
            session.hear(&peer);
            match required(request.release, "release").map_err(status)? {
                Release::ReleaseAll(_) => session.executions.release(&request.operation_id),
                Release::ReleaseUntil(until) => {
                    if let Ok(execution) = session.executions.get(&request.operation_id) {
                        (execution.acknowledge(&until.response_id, &peer)).map_err(status)?;
                    }
                }
            }
            response.server_side_session_id = session.server_id.clone();
            response.operation_id = Some(request.operation_id);
        }
        Ok(Response::new(response))
    }

    async fn interrupt(&self, request: Request<InterruptRequest>) -> Reply<InterruptResponse> {
        let (peer, request) = Peer::of(request);
        let session = session!(self, request, peer);
        let executions = &session.executions;
        let interrupted_ids = match (request.interrupt_type(), &request.interrupt) {
            (InterruptType::All, _) => executions.interrupt_where(|_| true),
            (InterruptType::Tag, Some(Interrupt::OperationTag(tag))) => {
                executions.interrupt_where(|execution| execution.tags.contains(tag))
            }
            (InterruptType::OperationId, Some(Interrupt::OperationId(id))) => {
                executions.interrupt_where(|execution| execution.id == *id)
            }
            _ => return Err(status(malformed("an interrupt that names nothing"))),
        };
        Ok(Response::new(InterruptResponse {
            session_id: session.id.clone(),
            server_side_session_id: session.server_id.clone(),
            interrupted_ids,
        }))
    }

    async fn get_status(&self, request: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        let (peer, request) = Peer::of(request);
        let session = session!(self, request, peer);
        let states = session.executions.states();
        let ids = match request.operation_status {
            Some(asked) if asked.operation_ids.is_empty() => states.keys().cloned().collect(),
            Some(asked) => asked.operation_ids,
            None => Vec::new(),
        };
        let statuses = ids.into_iter().map(|operation_id| OperationStatus {
            state: (*states
                .get(&operation_id)
                .unwrap_or(&OperationState::Unknown))
            .into(),
            operation_id,
            extensions: Vec::new(),
        });
        Ok(Response::new(GetStatusResponse {
            session_id: session.id.clone(),
            server_side_session_id: session.server_id.clone(),
            operation_statuses: statuses.collect(),
            extensions: Vec::new(),
        }))
    }

    async fn analyze_plan(
        &self,
        request: Request<AnalyzePlanRequest>,
    ) -> Reply<AnalyzePlanResponse> {
        let (peer, request) = Peer::of(request);
        let session = session!(self, request, peer);
        let engine = session.engine.for_request();
        let work = async move { analyze::analyze(&engine, request.analyze).await };
        let response = self
            .tasks
            .run(work)
            .await
            .map(|answer| AnalyzePlanResponse {
                session_id: session.id.clone(),
                server_side_session_id: session.server_id.clone(),
                result: Some(answer),
            });
        reply(&session, response)
    }

    async fn config(&self, request: Request<ConfigRequest>) -> Reply<ConfigResponse> {
        let (peer, request) = Peer::of(request);
        let session = session!(self, request, peer);
        let response = config::config(&session, &self.viewers, request.operation);
        reply(&session, response)
    }

    async fn add_artifacts(
        &self,
        requests: Request<Streaming<AddArtifactsRequest>>,
    ) -> Reply<AddArtifactsResponse> {
        let (peer, mut requests) = Peer::of(requests);
        let Some(first) = requests.message().await? else {
            return Ok(Response::new(AddArtifactsResponse::default()));
        };
        let session = session!(self, first, peer);
        let (owner, hatch) = (session.clone(), self.hatch.clone());
        let work = async move {
            let mut upload = Upload::new(&owner, hatch);
            upload.receive(first.payload)?;
            let broken =
                |status: Status| malformed(format_args!("a broken upload ({})", status.message()));
            while let Some(request) = requests.message().await.map_err(broken)? {
                upload.receive(request.payload)?;
            }
            upload.finish()
        };
        let response = self
            .tasks
            .run(work)
            .await
            .map(|artifacts| AddArtifactsResponse {
                session_id: session.id.clone(),
                server_side_session_id: session.server_id.clone(),
                artifacts,
            });
        reply(&session, response)
    }

    async fn artifact_status(
        &self,
        request: Request<ArtifactStatusesRequest>,
    ) -> Reply<ArtifactStatusesResponse> {
        let (peer, request) = Peer::of(request);
        let session = session!(self, request, peer);
        let statuses = request.names.into_iter().map(|name| {
            let exists = artifacts::exists(&session, &name);
            (name, ArtifactStatus { exists })
        });
        Ok(Response::new(ArtifactStatusesResponse {
            session_id: session.id.clone(),
            server_side_session_id: session.server_id.clone(),
            statuses: statuses.collect(),
        }))
    }

    async fn fetch_error_details(
        &self,
        request: Request<FetchErrorDetailsRequest>,
    ) -> Reply<FetchErrorDetailsResponse> {
        let (peer, request) = Peer::of(request);
        let session = session!(self, request, peer);
        let error = session.long_errors.fetch(&request.error_id);
        Ok(Response::new(FetchErrorDetailsResponse {
            session_id: session.id.clone(),
            server_side_session_id: session.server_id.clone(),
            root_error_idx: error.is_some().then_some(0),
            errors: error.into_iter().collect(),
        }))
    }

    async fn clone_session(
        &self,
        request: Request<CloneSessionRequest>,
    ) -> Reply<CloneSessionResponse> {
        let (peer, request) = Peer::of(request);
        let session = session!(self, request, peer);
        let id = request
            .new_session_id
            .unwrap_or_else(|| Uuid::new_v4().to_string());
        let key = SessionKey::new(&request.user_context, &id);
        if self.sessions.find(&key).is_some() {
            let condition = "INVALID_CLONE_SESSION_REQUEST.TARGET_SESSION_ID_ALREADY_EXISTS";
            let error = Error::execution(condition, format!("The session {id} already exists."));
            return Err(status(
                error.with_hint("Leave the clone's id out, to get a new one."),
            ));
        }
        let original = session.engine.clone();
        let copy = self.tasks.run(async move { original.fork() }).await;
        let clone = copy.and_then(|copy| self.sessions.begin(key, copy));
        let clone = clone.map_err(status)?;
        clone.hear(&peer);
        Ok(Response::new(CloneSessionResponse {
            session_id: session.id.clone(),
            server_side_session_id: session.server_id.clone(),
            new_session_id: clone.id.clone(),
            new_server_side_session_id: clone.server_id.clone(),
        }))
    }

    async fn release_session(
        &self,
        request: Request<ReleaseSessionRequest>,
    ) -> Reply<ReleaseSessionResponse> {
        let request = request.into_inner();
        let key = SessionKey::new(&request.user_context, &request.session_id);
        let session = self.sessions.close(&key, request.allow_reconnect);
        // Freeing its caches takes time, which the gRPC thread does not have.
        let freed = async { Ok(session.map(|session| session.server_id.clone())) };
        let server_id = self.tasks.run(freed).await.map_err(status)?;
        Ok(Response::new(ReleaseSessionResponse {
            session_id: request.session_id,
            server_side_session_id: server_id.unwrap_or_default(),
        }))
    }
}
