//! Repeats the requests that `object_store` gives up on though their fault will pass.
//!
//! It retries a status of 5xx or 429, and a connection that fails before the answer starts. That
//! leaves a listing that breaks off, a deletion whose connection breaks, a key that a deletion's
//! answer asks to be tried again, and the 400 with which S3 ends an idle upload.

use std::error::Error;
use std::time::Duration;

use object_store::client::{HttpError, HttpErrorKind};

/// Each attempt may hold the library's own retries.
const MOST_RETRIES: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn persisting<T, F>(
    retries: usize,
    attempt: impl Fn() -> F,
) -> object_store::Result<T>
where
    F: Future<Output = object_store::Result<T>>,
{
    for done in 0..retries.min(MOST_RETRIES) {
        match attempt().await {
            Err(error) if will_pass(&error) => {}
            other => return other,
        }
        tokio::time::sleep(FIRST_PAUSE * 4_u32.pow(done as u32)).await;
    }
    attempt().await
}

/// The library tells these apart only in its messages.
fn will_pass(error: &object_store::Error) -> bool {
    const PASSING: [&str; 5] = [
        "(code: InternalError)",
        "(code: SlowDown)",
        "(code: ServiceUnavailable)",
        "<Code>RequestTimeout</Code>",
        "<Code>OperationAborted</Code>",
    ];
    let text = error.to_string();
    let mut broken = causes(error).filter_map(|cause| cause.downcast_ref::<HttpError>());
    let has_had_retries = text.contains(" retries, max_retries: ");
    PASSING.iter().any(|words| text.contains(words))
        || (broken.any(|cause| cause.kind() != HttpErrorKind::Connect) && !has_had_retries)
}

/// The error itself comes first.
pub(super) fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(Some(error as &dyn Error), |&error| error.source())
}
