//! Listens on loopback, and serves until it is told to stop.

use std::io::{self, ErrorKind as IoKind};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::select_all;
use keyfold_engine::Engine;
use keyfold_protocol::spark_connect_service_server::SparkConnectServiceServer;
use keyfold_types::{Error, Result};
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;

use crate::Token;
use crate::service::Service;
use crate::sessions::Sessions;
use crate::tasks::Tasks;

/// The most that a protobuf message can hold. Only callers with the token get as far as sending
/// one.
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;
/// Wide enough that an upload never waits for an acknowledgement.
const WINDOW_BYTES: u32 = 8 << 20;
/// How often to look for sessions and executions whose client has gone.
const SWEEP_PERIOD: Duration = Duration::from_secs(30);
/// How long cancelled queries get to remove their files when the server stops.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
/// A free IPv4 port is seldom taken on IPv6, so a few tries are enough.
const FREE_PORT_TRIES: usize = 16;

pub struct Options {
    pub token: Token,
    /// A session that makes no call for this long is closed.
    pub session_timeout: Option<Duration>,
}

/// Holds its port from `bind` on: a client that connects before `serve` waits its turn.
pub struct Server {
    listeners: Vec<TcpListener>,
    port: u16,
}

impl Server {
    /// Port 0 stands for any free port.
    pub async fn bind(port: u16) -> Result<Self> {
        let mut bound = Self::bind_loopback(port).await;
        for _ in 1..FREE_PORT_TRIES {
            if port == 0 && bound.is_err() {
                bound = Self::bind_loopback(port).await;
            }
        }
        bound.map_err(|error| {
            let message = format!("Cannot listen on port {port}: {error}.");
            Error::execution("CANNOT_LISTEN", message)
                .with_hint("Choose another with --port, or any free one with --port 0.")
        })
    }

    /// Clients dial `localhost`, which names two addresses. Whoever held the other one would be
    /// handed the token, so both are taken.
    async fn bind_loopback(port: u16) -> io::Result<Self> {
        let first = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let port = first.local_addr()?.port();
        let mut listeners = vec![first];
        match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
            Ok(second) => listeners.push(second),
            Err(error) if error.kind() == IoKind::AddrInUse => return Err(error),
            Err(error) => tracing::debug!("no IPv6 loopback: {error}"),
        }
        Ok(Self { listeners, port })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Serves until `stop` completes, then cancels every query and waits for them to clean up.
    ///
    /// Messages are decoded by recursion on the calling runtime, whose threads need large stacks.
    pub async fn serve(
        self,
        engine: Arc<Engine>,
        options: Options,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let tasks = Tasks::new(engine.runtime().clone());
        let sessions = Arc::new(Sessions::new(engine));
        let service = SparkConnectServiceServer::new(Service::new(sessions.clone(), tasks.clone()))
            .max_decoding_message_size(MAX_MESSAGE_BYTES);
        let incoming = self
            .listeners
            .into_iter()
            .map(|listener| TcpIncoming::from(listener).with_nodelay(Some(true)));
        let serving = tonic::transport::Server::builder()
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .serve_with_incoming(
                InterceptedService::new(service, options.token),
                select_all(incoming),
            );
        let sweeping = async {
            loop {
                tokio::time::sleep(SWEEP_PERIOD).await;
                sessions.sweep(options.session_timeout);
            }
        };
        let outcome = tokio::select! {
            outcome = serving => outcome.map_err(Error::internal),
            () = sweeping => Ok(()),
            () = stop => Ok(()),
        };
        sessions.close_all();
        if tokio::time::timeout(STOP_PATIENCE, tasks.finish())
            .await
            .is_err()
        {
            tracing::warn!("stopping while a cancelled query is still running");
        }
        outcome
    }
}
