//! The only way in which a node listens or connects: through TLS, and with pings, so that a peer
//! that has gone silent becomes an error.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use keyfold_types::{Error, Result};
use serde::{Deserialize, Serialize};
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server, Uri};

use crate::Trust;

/// How long a peer may take to accept a connection, or to answer a ping.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);
const PING_INTERVAL: Duration = Duration::from_secs(5);

/// A job holds the client's own rows and its pickled functions.
pub(crate) const MOST_MESSAGE_BYTES: usize = 1 << 30;

/// What a stream may have in flight, and so what an unread one holds in memory.
const STREAM_WINDOW_BYTES: u32 = 2 << 20;
/// With HTTP/2's default of 16 KiB, each costs a system call.
const FRAME_BYTES: u32 = 1 << 20;
/// So large that unread streams never hold up the others of their connection.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// A node's `HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uri = text.parse::<Uri>().ok();
        let uri = uri.filter(|uri| uri.scheme().is_none() && !text.contains('@'));
        let address = uri.and_then(|uri| {
            let host = uri.host().filter(|host| !host.is_empty())?.into();
            let port = uri.port_u16()?;
            Some(Self { host, port })
        });
        address.ok_or("expected HOST:PORT, such as localhost:50050")
    }
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Self {
        let host = match socket.ip().to_canonical() {
            IpAddr::V4(host) => host.to_string(),
            IpAddr::V6(host) => format!("[{host}]"),
        };
        let port = socket.port();
        Self { host, port }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// The way to the node at the host and port of `peer`, whatever its scheme.
pub(crate) fn endpoint(peer: &Uri, trust: &Trust) -> Result<Endpoint, tonic::transport::Error> {
    let authority = peer.authority().map_or("", |authority| authority.as_str());
    Endpoint::from_shared(format!("https://{authority}"))?
        .connect_timeout(PATIENCE)
        .tcp_nodelay(true)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PATIENCE)
        .keep_alive_while_idle(true)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .tls_config(trust.client())
}

/// For the connections that Ballista makes itself.
pub(crate) fn endpoint_hook(trust: &Trust) -> ballista_core::extension::EndpointOverrideFn {
    let trust = trust.clone();
    std::sync::Arc::new(move |plain| Ok(endpoint(plain.uri(), &trust)?))
}

/// A port that is bound, and serves nobody yet.
pub struct Port {
    incoming: TcpIncoming,
    pub(crate) socket: SocketAddr,
    pub(crate) trust: Trust,
}

impl Port {
    /// Call it within a runtime.
    pub fn bind(socket: SocketAddr, trust: Trust) -> Result<Self> {
        if !socket.ip().is_loopback() {
            trust.check_strength()?;
        }
        let bound = TcpIncoming::bind(socket).and_then(|port| Ok((port.local_addr()?, port)));
        let (socket, incoming) = bound.map_err(|cause| {
            Error::execution(
                "CANNOT_BIND_PORT",
                format!("Cannot listen on {socket}: {cause}."),
            )
            .with_hint("Choose another --port, or a --host that is this machine's.")
        })?;
        Ok(Self {
            incoming: incoming.with_nodelay(Some(true)),
            socket,
            trust,
        })
    }

    pub fn address(&self) -> Address {
        self.socket.into()
    }

    pub(crate) async fn serve(self, routes: Routes) -> Result<()> {
        let server = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PATIENCE))
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            // Peers are trusted, and may hold or give up any number of streams.
            .max_concurrent_streams(None)
            .http2_max_pending_accept_reset_streams(Some(usize::MAX))
            .tls_config(self.trust.server());
        let router = server.map_err(Error::internal)?.add_routes(routes);
        let served = router.serve_with_incoming(self.incoming).await;
        served.map_err(Error::internal)
    }
}

/// The last of an error's causes, which is the one that says what happened.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |cause| cause.source());
    causes.last().unwrap_or(error).to_string()
}
