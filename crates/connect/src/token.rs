//! The secret that every call must carry, checked before its message is decoded.

use std::sync::Arc;

use subtle::ConstantTimeEq;
use tonic::service::Interceptor;
use tonic::{Request, Status};
use uuid::Uuid;

/// Has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    /// Where both the client and the server look for a token.
    pub const VARIABLE: &str = "SPARK_CONNECT_AUTHENTICATE_TOKEN";

    /// The token in the environment. An empty one protects nothing, and so counts as none.
    pub fn from_environment() -> Option<Self> {
        let secret = std::env::var(Self::VARIABLE).ok()?;
        (!secret.is_empty()).then(|| Self(secret.into()))
    }

    /// 122 bits from the system's secure generator.
    pub fn random() -> Self {
        Self(Uuid::new_v4().simple().to_string().into())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl Interceptor for Token {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let header = request.metadata().get("authorization");
        let problem = match header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer ")) {
            Some(given) if given.ct_eq(self.0.as_bytes()).into() => return Ok(request),
            Some(_) => "The token is wrong",
            None => "The call has no token",
        };
        Err(Status::unauthenticated(format!(
            "{problem}.\nHint: Connect to the address that `keyfold serve` printed, or give both \
             sides the same {}.",
            Self::VARIABLE
        )))
    }
}
