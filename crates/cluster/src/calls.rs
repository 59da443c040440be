//! What keyfold's nodes say to each other beside Ballista's own protocol, on the same ports.
//!
//! Each call is one request and a stream of answers. Whatever a call starts lasts as long as its
//! stream, so a process that dies takes its jobs, or its place in the cluster, with it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;

use axum::Router;
use axum::extract::Request as HttpRequest;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};
use keyfold_engine::cluster::{Failure, Job, Part, Report, decode, encode};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::MetadataValue;
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};
use tonic_prost::ProstCodec;

use crate::Trust;
use crate::network::{Address, MOST_MESSAGE_BYTES, endpoint, root_cause};

/// A header, since another version's messages cannot even be read.
const VERSION_HEADER: &str = "keyfold-version";

/// A build can be given a version of its own, so that nodes built from different commits of one
/// release refuse each other.
fn version() -> String {
    let own = env!("CARGO_PKG_VERSION");
    match std::env::var("KEYFOLD_BUILD") {
        Ok(build) if !build.is_empty() => format!("{own}+{build}"),
        _ => own.into(),
    }
}

pub(crate) trait Call: Serialize + DeserializeOwned + Send + 'static {
    const PATH: &'static str;
    type Answer: Serialize + DeserializeOwned + Send + 'static;
}

pub(crate) type Answers<C> = BoxStream<'static, Result<<C as Call>::Answer>>;

/// An executor is there until it hangs up.
#[derive(Serialize, Deserialize)]
pub(crate) struct Join {
    pub executor: String,
    pub slots: usize,
    /// Where it listens, which may be on every address of its machine.
    pub socket: SocketAddr,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Notice {
    /// The first answer, with the address by which the other nodes know the executor.
    Welcome(Address),
    /// It is worth asking for a task now.
    Work,
}

impl Call for Join {
    const PATH: &'static str = "/keyfold.Cluster/Join";
    type Answer = Notice;
}

/// The executors in the order in which they joined, when there are any.
#[derive(Serialize, Deserialize)]
pub(crate) struct Roll;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Member {
    pub id: String,
    pub address: Address,
    pub slots: usize,
}

impl Call for Roll {
    const PATH: &'static str = "/keyfold.Cluster/Roll";
    type Answer = Vec<Member>;
}

/// Has an executor copy parts from others. The copies stay until the driver hangs up.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hold {
    pub holder: Member,
    pub parts: Vec<Part>,
}

impl Call for Hold {
    const PATH: &'static str = "/keyfold.Cluster/Hold";
    type Answer = Vec<Part>;
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    Reported(Report),
    /// The last answer. The parts stay until the driver hangs up.
    Done(Vec<Part>),
}

impl Call for Job {
    const PATH: &'static str = "/keyfold.Cluster/Run";
    type Answer = Event;
}

/// For the driver of a job.
#[derive(Serialize, Deserialize)]
pub(crate) struct Tell {
    pub job: String,
    pub news: Result<Report, Failure>,
}

impl Call for Tell {
    const PATH: &'static str = "/keyfold.Cluster/Tell";
    type Answer = ();
}

type Codec = ProstCodec<Bytes, Bytes>;

fn message(value: &impl Serialize) -> Result<Bytes> {
    Ok(encode(value)?.into_vec().into())
}

/// Adds a call to `router`. `answer` also gets the address that it came from.
pub(crate) fn answering<C: Call>(
    router: Router,
    answer: impl Fn(C, Option<SocketAddr>) -> Answers<C> + Clone + Send + Sync + 'static,
) -> Router {
    let begin = move |request: Request<Bytes>| -> Result<_, Status> {
        let theirs = request.metadata().get(VERSION_HEADER);
        let theirs = theirs
            .and_then(|theirs| theirs.to_str().ok())
            .unwrap_or("unknown");
        if theirs != version() {
            return Err(Status::failed_precondition(version()));
        }
        let internal = |error: Error| Status::internal(error.message());
        let call = decode(request.get_ref()).map_err(internal)?;
        let answers = answer(call, request.remote_addr()).map(move |answer| {
            message(&answer.map_err(|error| Failure::from(&error))).map_err(internal)
        });
        Ok(Response::new(answers))
    };
    let service = tower::service_fn(move |request| future::ready(begin(request)));
    let handle = move |request: HttpRequest| {
        let service = service.clone();
        let mut grpc = tonic::server::Grpc::new(Codec::default())
            .max_decoding_message_size(MOST_MESSAGE_BYTES);
        async move { Ok::<_, Infallible>(grpc.server_streaming(service, request).await) }
    };
    router.route_service(C::PATH, tower::service_fn(handle))
}

/// A connection to a node, which is made when it is needed, and made again if it breaks.
/// Its errors speak of a scheduler.
#[derive(Clone)]
pub(crate) struct Line {
    pub address: Address,
    pub channel: Channel,
}

impl Line {
    /// The connection is driven by the runtime that this is called in.
    pub fn new(address: Address, trust: &Trust) -> Result<Self> {
        let uri = address.to_string().parse().map_err(Error::internal)?;
        let channel = endpoint(&uri, trust)
            .map_err(Error::internal)?
            .connect_lazy();
        Ok(Self { address, channel })
    }

    pub async fn call<C: Call>(&self, call: &C) -> Result<Answers<C>> {
        let mut request = Request::new(message(call)?);
        if request.get_ref().len() > MOST_MESSAGE_BYTES {
            return Err(Error::unsupported("a job of over 1 GiB on a cluster")
                .with_hint("Write large local data to files first, and read those."));
        }
        let own = MetadataValue::try_from(version()).map_err(Error::internal)?;
        request.metadata_mut().insert(VERSION_HEADER, own);
        let mut grpc = tonic::client::Grpc::new(self.channel.clone())
            .max_decoding_message_size(MOST_MESSAGE_BYTES);
        grpc.ready()
            .await
            .map_err(|cause| self.unreachable(&cause))?;
        let path = PathAndQuery::from_static(C::PATH);
        let response = grpc.server_streaming(request, path, Codec::default()).await;
        let answers = response
            .map_err(|status| self.refused(&status))?
            .into_inner();
        let line = self.clone();
        let answer = move |bytes: Result<Bytes, Status>| {
            let bytes = bytes.map_err(|_| line.lost())?;
            Ok(decode::<Result<C::Answer, Failure>>(&bytes)??)
        };
        Ok(answers.map(answer).boxed())
    }

    /// The only answer. It is read to its end, since HTTP/2 libraries close a connection on which
    /// too many streams were cut short.
    pub async fn ask<C: Call>(&self, call: &C) -> Result<C::Answer> {
        let mut answers: Vec<_> = self.call(call).await?.try_collect().await?;
        answers.pop().ok_or_else(|| self.lost())
    }

    pub fn lost(&self) -> Error {
        let message = format!("The scheduler at {} was lost.", self.address);
        Error::execution(UNREACHABLE, message)
            .with_hint("Start it again, and then the query. The executors rejoin by themselves.")
    }

    fn refused(&self, status: &Status) -> Error {
        if status.code() != Code::FailedPrecondition {
            return self.unreachable(status);
        }
        let (address, theirs, own) = (&self.address, status.message(), version());
        let message =
            format!("The scheduler at {address} runs keyfold {theirs}, but this is keyfold {own}.");
        Error::execution("CLUSTER_VERSION_MISMATCH", message)
            .with_hint("Install the same wheel on every node.")
    }

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let (address, cause) = (&self.address, root_cause(error));
        if cause.contains("certificate") {
            let message = format!("The scheduler at {address} has another token than this node.");
            return Error::execution("CLUSTER_TOKEN_MISMATCH", message)
                .with_hint(format!("Give every node the same {}.", Trust::VARIABLES[0]));
        }
        let message = format!("The scheduler at {address} cannot be reached: {cause}.");
        Error::execution(UNREACHABLE, message).with_hint(
            "Start `keyfold scheduler` there, with a --host that this machine can reach.",
        )
    }
}

/// The lines to executors, each made when it is first wanted.
pub(crate) struct Lines {
    trust: Trust,
    network: Handle,
    known: Mutex<HashMap<Address, Line>>,
}

impl Lines {
    /// They are driven by the runtime that this is called in.
    pub fn new(trust: &Trust) -> Self {
        Self {
            trust: trust.clone(),
            network: Handle::current(),
            known: Mutex::default(),
        }
    }

    pub fn to(&self, address: &Address) -> Result<Line> {
        let mut known = self.known.lock();
        if let Some(line) = known.get(address) {
            return Ok(line.clone());
        }
        let _driven_there = self.network.enter();
        let line = Line::new(address.clone(), &self.trust)?;
        known.insert(address.clone(), line.clone());
        Ok(line)
    }

    pub fn retain(&self, stays: impl Fn(&Address) -> bool) {
        self.known.lock().retain(|address, _| stays(address));
    }
}

/// The condition of a failure that may pass by itself.
pub(crate) const UNREACHABLE: &str = "SCHEDULER_UNREACHABLE";
