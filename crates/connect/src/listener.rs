//! The server's port. It is open to other machines only behind TLS and a token that cannot be
//! guessed, since whoever gets in can run Python.

use std::io::{self, ErrorKind as IoKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use futures::stream::select_all;
use futures::{Stream, TryStreamExt};
use keyfold_types::{Error, ErrorKind, LEAST_REMOTE_TOKEN, Result};
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use crate::Token;
use crate::connection::Connection;

/// A free IPv4 port is seldom taken on IPv6, so a few tries are enough.
const FREE_PORT_TRIES: usize = 16;
/// A caller that has shown no token gets no longer than this to finish its handshake.
const HANDSHAKE_TIME: Duration = Duration::from_secs(20);

/// A certificate and its key, which are known to fit.
pub struct Tls(Server);

impl Tls {
    pub fn read(certificate: &Path, key: &Path) -> Result<Self> {
        let hint = "--tls-cert takes a certificate chain in PEM, and --tls-key its private key, in \
                    PEM and without a password.";
        let read = |path: &Path| {
            let failed = |cause| refusal(format!("Cannot read {}: {cause}.", path.display()), hint);
            std::fs::read(path).map_err(failed)
        };
        let identity = Identity::from_pem(read(certificate)?, read(key)?);
        let config = ServerTlsConfig::new().identity(identity);
        let server = Server::builder().tls_config(config.timeout(HANDSHAKE_TIME));
        server.map(Self).map_err(|error| {
            let cause = std::error::Error::source(&error)
                .unwrap_or(&error)
                .to_string();
            let (certificate, key) = (certificate.display(), key.display());
            let cause = cause.trim_end_matches('.');
            refusal(
                format!("Cannot serve TLS with {certificate} and {key}: {cause}."),
                hint,
            )
        })
    }
}

/// Holds its port from `bind` on: a client that connects before the server serves waits its turn.
pub struct Listener {
    listeners: Vec<TcpListener>,
    socket: SocketAddr,
    tls: Option<Tls>,
}

impl Listener {
    /// Port 0 stands for any free port.
    pub async fn bind(socket: SocketAddr, tls: Option<Tls>, token: &Token) -> Result<Self> {
        if !socket.ip().is_loopback() {
            check_guards(socket, tls.is_some(), token)?;
        }
        let mut bound = listen(socket).await;
        for _ in 1..FREE_PORT_TRIES {
            if socket.port() == 0 && bound.is_err() {
                bound = listen(socket).await;
            }
        }
        let (socket, listeners) = bound.map_err(|error| {
            let (host, port) = (socket.ip(), socket.port());
            let message = format!("Cannot listen on port {port} of {host}: {error}.");
            Error::execution("CANNOT_LISTEN", message).with_hint(match error.kind() {
                IoKind::AddrNotAvailable => "Give --host one of this machine's addresses.",
                _ => "Choose another with --port, or any free one with --port 0.",
            })
        })?;
        Ok(Self {
            listeners,
            socket,
            tls,
        })
    }

    pub fn socket(&self) -> SocketAddr {
        self.socket
    }

    pub fn is_localhost(&self) -> bool {
        is_localhost(self.socket)
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// The connections, and the server that they must be given to.
    pub(crate) fn open(self) -> (Server, impl Stream<Item = io::Result<Connection>>) {
        let accept = |listener| TcpIncoming::from(listener).with_nodelay(Some(true));
        let incoming = select_all(self.listeners.into_iter().map(accept));
        let server = self.tls.map_or_else(Server::builder, |tls| tls.0);
        (server, incoming.map_ok(Connection::from))
    }
}

fn check_guards(socket: SocketAddr, has_tls: bool, token: &Token) -> Result<()> {
    let host = socket.ip();
    if !has_tls {
        return Err(refusal(
            format!("Other machines can reach {host}, so serving there needs TLS."),
            "Give --tls-cert and --tls-key, or leave --host out to serve this machine only.",
        ));
    }
    if token.reveal().len() < LEAST_REMOTE_TOKEN {
        return Err(refusal(
            format!(
                "A token of fewer than {LEAST_REMOTE_TOKEN} characters can only guard loopback."
            ),
            &format!(
                "Put one from `openssl rand -hex 16` in {}.",
                Token::VARIABLE
            ),
        ));
    }
    Ok(())
}

fn is_localhost(socket: SocketAddr) -> bool {
    socket.ip() == Ipv4Addr::LOCALHOST || socket.ip() == Ipv6Addr::LOCALHOST
}

/// Clients dial `localhost`, which names two addresses. Whoever held the other one would be handed
/// the token, so both are taken.
async fn listen(socket: SocketAddr) -> io::Result<(SocketAddr, Vec<TcpListener>)> {
    let first = TcpListener::bind(socket).await?;
    let (socket, mut listeners) = (first.local_addr()?, vec![first]);
    if is_localhost(socket) {
        let other = match socket {
            SocketAddr::V4(_) => Ipv6Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv4Addr::LOCALHOST.into(),
        };
        match TcpListener::bind(SocketAddr::new(other, socket.port())).await {
            Ok(second) => listeners.push(second),
            Err(error) if error.kind() == IoKind::AddrInUse => return Err(error),
            Err(error) => tracing::debug!("cannot listen on {other}: {error}"),
        }
    }
    Ok((socket, listeners))
}

fn refusal(message: String, hint: &str) -> Error {
    Error::new(ErrorKind::IllegalArgument, "INVALID_CONF_VALUE", message).with_hint(hint)
}
