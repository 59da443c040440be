//! Stands before `object_store` for the two answers that it would misread.
//!
//! It takes any XML for a listing with nothing in it, and a listing without a token for the last
//! page, so rows would be missed and an overwrite would leave old files. And it takes a completed
//! upload for a failure if the object's key has the name of a passing fault in it.

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

#[derive(Debug)]
pub(super) struct CheckedConnector;

impl HttpConnector for CheckedConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Checked(client)))
    }
}

#[derive(Debug)]
struct Checked(HttpClient);

#[async_trait]
impl HttpService for Checked {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut parameters = request.uri().query().unwrap_or_default().split('&');
        let check = match request.method().as_str() {
            "GET" if parameters.any(|it| it == "list-type=2") => listing,
            "POST" if parameters.any(|it| it.starts_with("uploadId=")) => completion,
            _ => return self.0.execute(request).await,
        };
        let response = self.0.execute(request).await?;
        if !response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let text = check(String::from_utf8(body.bytes().await?.into()).map_err(unreadable)?)?;
        Ok(HttpResponse::from_parts(head, text.into()))
    }
}

/// A key cannot pass for a tag, since its brackets are escaped.
fn listing(text: String) -> Result<String, HttpError> {
    let has_token =
        text.contains("<NextContinuationToken>") && !text.contains("<NextContinuationToken></");
    let problem = if !text.contains("<ListBucketResult") {
        "the answer to a listing is not one, and may be a proxy's"
    } else if text.contains("<IsTruncated>true<") && !has_token {
        "a listing stops short and does not say how to go on, so the store may lack ListObjectsV2"
    } else {
        return Ok(text);
    };
    Err(unreadable(std::io::Error::other(problem)))
}

/// The library reads nothing of a success but its tag.
fn completion(text: String) -> Result<String, HttpError> {
    Ok(match text.contains("<CompleteMultipartUploadResult") {
        true => text.replace("InternalError", "-").replace("SlowDown", "-"),
        false => text,
    })
}

fn unreadable(cause: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Decode, cause)
}
