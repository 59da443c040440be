//! Decodes what clients send, once it is known to be within the limits.

use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::Arc;

use keyfold_types::{Error, ErrorKind, Result};
use prost::Name;
use prost::bytes::{Buf, Bytes};
use tonic::Status;
use tonic::codec::{DecodeBuf, Decoder};
use tonic_prost::ProstEncoder;

use crate::measure::measure;

/// The only safe way to decode a client's bytes: `Message::decode` has no bound on its recursion.
pub fn decode<M: Name + Default>(message: Bytes) -> Result<M> {
    Measured::new(message)?.decode()
}

/// A message that is within the limits, and has yet to be decoded.
pub struct Measured<M> {
    message: Bytes,
    /// About what it takes once it is decoded, and its SQL parsed.
    pub bytes: usize,
    kind: PhantomData<M>,
}

impl<M: Name + Default> Measured<M> {
    pub fn new(message: Bytes) -> Result<Self> {
        Ok(Self {
            bytes: measure(&M::full_name(), &message)?,
            message,
            kind: PhantomData,
        })
    }

    pub fn decode(self) -> Result<M> {
        M::decode(self.message).map_err(unreadable)
    }
}

/// On this condition a client also stops compressing its plans.
pub fn unreadable(why: impl Display) -> Error {
    // prost names each field on the way to the fault.
    let message = format!("The request cannot be read: {:.300}.", why.to_string());
    let condition = "CONNECT_INVALID_PLAN.CANNOT_PARSE";
    Error::new(ErrorKind::IllegalArgument, condition, message)
        .with_hint("Run the query again, with a client of PySpark 4.")
}

/// The service's codec. A status from it has the [`Error`] as its source.
pub struct Codec<Response, Request>(PhantomData<(Response, Request)>);

impl<Response, Request> Default for Codec<Response, Request> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Response, Request> tonic::codec::Codec for Codec<Response, Request>
where
    Response: prost::Message + 'static,
    Request: Name + Default + 'static,
{
    type Encode = Response;
    type Decode = Request;
    type Encoder = ProstEncoder<Response>;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Response, Request: Name + Default> Decoder for Codec<Response, Request> {
    type Item = Request;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Request>, Status> {
        let request = decode(message.copy_to_bytes(message.remaining()));
        request.map(Some).map_err(|error| {
            let mut status = Status::invalid_argument(error.to_string());
            status.set_source(Arc::new(error));
            status
        })
    }
}
