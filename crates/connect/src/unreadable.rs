//! Gives a request that was refused before it reached the service an error like any other.

use keyfold_types::{Error, limits};
use tonic::codegen::http::Response;
use tonic::{Code, Status};

use crate::status::status;

/// Such a refusal is all in the headers.
pub fn explained<Body>(response: Response<Body>) -> Response<Body> {
    let refusal = response.extensions().get::<Status>();
    let error = refusal.and_then(|refusal| match refusal.code() {
        // How tonic says that a message is too long.
        Code::OutOfRange => Some(limits::MESSAGE_BYTES.exceeded()),
        _ => Error::find_in(refusal),
    });
    match error {
        Some(error) => status(error).into_http().map(|()| response.into_body()),
        None => response,
    }
}
