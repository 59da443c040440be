//! Serves until it is told to stop, and meanwhile frees what clients have left behind.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use keyfold_engine::Engine;
use keyfold_protocol::spark_connect_service_server::SparkConnectServiceServer;
use keyfold_types::{Error, Result, limits};
use tokio::time::{sleep, timeout};
use tonic::service::interceptor::InterceptedService;
use tower::util::MapResponse;

use crate::service::Service;
use crate::sessions::Sessions;
use crate::tasks::Tasks;
use crate::{Hatch, Listener, Token, Viewers, unreadable};

/// Wide enough that an upload never waits for an acknowledgement.
const WINDOW_BYTES: u32 = 8 << 20;
/// HTTP/2 would otherwise cut an upload into frames of 16 KiB, and read each on its own.
const FRAME_BYTES: u32 = 256 << 10;
/// How often to look for sessions and executions whose client has gone.
const SWEEP_PERIOD: Duration = Duration::from_secs(1);
/// When the server stops, clients get this long to hear of it, and then queries to clean up.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
/// A client makes a few more calls before it raises an error, and would retry them for ten minutes.
const LAST_CALLS: Duration = Duration::from_millis(500);
/// How often a server that is stopping looks whether it may go.
const LOOK_PERIOD: Duration = Duration::from_millis(10);
/// A client that has no call under way may take some seconds to answer a ping.
const LEAST_PING_PATIENCE: Duration = Duration::from_secs(10);

pub struct Options {
    pub token: Token,
    pub viewers: Arc<Viewers>,
    pub hatch: Option<Hatch>,
    /// A session that is idle for this long is closed. `None` is for a server with one owner, who
    /// is waited for however long it is silent, as under a debugger.
    pub session_timeout: Option<Duration>,
    /// A query whose client has had no connection for this long is stopped.
    pub reconnect_timeout: Duration,
}

/// Serves until `stop` completes, then fails every query and waits for them to clean up.
///
/// Messages are decoded by recursion on the calling runtime, whose threads need large stacks.
pub async fn serve(
    listener: Listener,
    engine: Arc<Engine>,
    options: Options,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let tasks = Tasks::new(&engine);
    let sessions = Arc::new(Sessions::new(engine));
    let service = Service::new(sessions.clone(), tasks.clone(), &options);
    let service = SparkConnectServiceServer::new(service)
        .max_decoding_message_size(limits::MESSAGE_BYTES.most);
    let service = MapResponse::new(service, unreadable::explained);
    let is_shared = options.session_timeout.is_some();
    // A machine that loses its power or its network closes no connection.
    let ping = is_shared.then_some(options.reconnect_timeout);
    let (server, incoming) = listener.open();
    let serving = server
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .http2_keepalive_interval(ping)
        .http2_keepalive_timeout(ping.map(|time| time.max(LEAST_PING_PATIENCE)));
    let service = InterceptedService::new(service, options.token.clone());
    let mut serving = pin!(serving.serve_with_incoming(service, incoming));
    let stopping = async {
        stop.await;
        sessions.stop();
        // In S3, a commit that is cut short would leave some of its files.
        if sessions.are_committing() {
            tracing::warn!("Stopping once a write has published its files.");
        }
        while sessions.are_committing() {
            sleep(LOOK_PERIOD).await;
        }
        if is_shared {
            drop(timeout(STOP_PATIENCE, take_leave(&sessions)).await);
        }
    };
    let outcome = tokio::select! {
        outcome = &mut serving => outcome.map_err(Error::internal),
        () = sweep(&sessions, &tasks, &options) => Ok(()),
        () = stopping => Ok(()),
    };
    sessions.close_all();
    if timeout(STOP_PATIENCE, tasks.finish()).await.is_err() {
        tracing::warn!("stopping while a cancelled query is still running");
    }
    outcome
}

async fn sweep(sessions: &Sessions, tasks: &Tasks, options: &Options) {
    loop {
        sleep(SWEEP_PERIOD).await;
        sessions.abandon_executions(options.reconnect_timeout);
        let expired = options.session_timeout.map(|time| sessions.expire(time));
        for session in expired.into_iter().flatten() {
            tasks.spawn(async { drop(session) });
        }
    }
}

/// Lets the clients of the queries that were stopped hear why.
async fn take_leave(sessions: &Sessions) {
    if sessions.owe_answers() {
        while sessions.owe_answers() {
            sleep(LOOK_PERIOD).await;
        }
        sleep(LAST_CALLS).await;
    }
}
