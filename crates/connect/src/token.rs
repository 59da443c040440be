//! The secret that every call must carry, checked before its message is decoded.

use std::sync::Arc;

use subtle::ConstantTimeEq;
use tonic::service::Interceptor;
use tonic::{Request, Status};
use uuid::Uuid;

/// Has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Token {
    secret: Arc<str>,
    is_made_up: bool,
}

impl Token {
    /// Where both the client and the server look for a token.
    pub const VARIABLE: &str = "SPARK_CONNECT_AUTHENTICATE_TOKEN";

    pub fn from_environment() -> Option<Self> {
        Self::from_variable(Self::VARIABLE)
    }

    /// An empty token protects nothing, and so counts as none.
    pub fn from_variable(name: &str) -> Option<Self> {
        let secret = std::env::var(name).ok()?;
        (!secret.is_empty()).then(|| Self {
            secret: secret.into(),
            is_made_up: false,
        })
    }

    /// 122 bits from the system's secure generator.
    pub fn random() -> Self {
        Self {
            secret: Uuid::new_v4().simple().to_string().into(),
            is_made_up: true,
        }
    }

    pub fn reveal(&self) -> &str {
        &self.secret
    }

    /// The secret, unless the user chose it: then it is not ours to print.
    pub fn made_up(&self) -> Option<&str> {
        self.is_made_up.then_some(&self.secret)
    }

    /// Takes the same time wherever the two differ.
    pub fn is(&self, given: &[u8]) -> bool {
        given.ct_eq(self.secret.as_bytes()).into()
    }
}

impl Interceptor for Token {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let header = request.metadata().get("authorization");
        let problem = match header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer ")) {
            Some(given) if self.is(given) => return Ok(request),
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
