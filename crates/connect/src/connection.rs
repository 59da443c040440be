//! Tells when a client's connection has closed, which gRPC itself tells only to open streams.
//!
//! A client without a stream may be busy with the rows that it has. One without a connection is
//! reconnecting, or dead.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tonic::Request;
use tonic::transport::server::{Connected, TlsConnectInfo};

/// The other end of one connection.
#[derive(Clone, Default)]
pub struct Peer(Arc<OnceLock<Instant>>);

impl Peer {
    /// Who sent a request, and its message.
    pub fn of<T>(request: Request<T>) -> (Self, T) {
        let extensions = request.extensions();
        let behind_tls = || extensions.get::<TlsConnectInfo<Self>>();
        let peer = (extensions.get::<Self>()).or_else(|| Some(behind_tls()?.get_ref()));
        (peer.cloned().unwrap_or_default(), request.into_inner())
    }

    pub fn closed_at(&self) -> Option<Instant> {
        self.0.get().copied()
    }
}

impl PartialEq for Peer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

pub struct Connection {
    stream: TcpStream,
    peer: Peer,
}

impl From<TcpStream> for Connection {
    fn from(stream: TcpStream) -> Self {
        let peer = Peer::default();
        Self { stream, peer }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.peer.0.get_or_init(Instant::now);
    }
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
