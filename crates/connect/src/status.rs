//! Errors as the client reads them: an `ErrorInfo` with Spark's class, condition and SQL state.

use std::collections::HashMap;

use keyfold_protocol::fetch_error_details_response as details;
use keyfold_types::{Error, ErrorKind};
use parking_lot::Mutex;
use serde_json::json;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};
use uuid::Uuid;

use crate::recent::Recent;
use crate::sql_state::sql_state;

/// A status travels in headers, of which the client takes 8 KiB. The text is in them twice, once
/// percent-encoded (up to three times its size) and once in base 64.
const INLINE_BYTES: usize = 1400;

/// The client looks for these anywhere in a status's text, and then submits its query again or
/// retries for ten minutes. A message may well quote them, from a log or from a function's error.
const CUES: [&str; 3] = [
    "INVALID_HANDLE.OPERATION_NOT_FOUND",
    "INVALID_HANDLE.SESSION_NOT_FOUND",
    "INVALID_CURSOR.DISCONNECTED",
];

/// Errors too long for a status. It carries their beginning, and the client fetches the whole.
#[derive(Default)]
pub struct LongErrors(Mutex<Recent<String, Error, 20>>);

impl LongErrors {
    pub fn status(&self, error: Error) -> Status {
        status_with(error, |error| {
            let id = Uuid::new_v4().to_string();
            self.0.lock().remember(id.clone(), error);
            Some(id)
        })
    }

    pub fn fetch(&self, id: &str) -> Option<details::Error> {
        let error = self.0.lock().get(id)?.clone();
        Some(details::Error {
            error_type_hierarchy: classes(&error).iter().map(|&class| class.into()).collect(),
            message: error.to_string(),
            spark_throwable: Some(details::SparkThrowable {
                error_class: Some(error.condition().into()),
                message_parameters: parameters(&error),
                sql_state: sql_state(error.condition()).map(Into::into),
                ..Default::default()
            }),
            ..Default::default()
        })
    }
}

/// For an error that has no session to be fetched from.
pub fn status(error: Error) -> Status {
    status_with(error, |_| None)
}

fn status_with(error: Error, keep: impl FnOnce(Error) -> Option<String>) -> Status {
    let classes = classes(&error);
    let mut message = error.to_string();
    let mut parameters = json!(parameters(&error)).to_string();
    let mut metadata = HashMap::from([
        ("classes".into(), json!(classes).to_string()),
        ("errorClass".into(), error.condition().into()),
    ]);
    metadata.extend(sql_state(error.condition()).map(|state| ("sqlState".into(), state.into())));
    let cues = CUES.into_iter().filter(|&cue| cue != error.condition());
    let quoted = cues.filter_map(|cue| message.find(cue)).min();
    if quoted.is_some() || message.len() + parameters.len() > INLINE_BYTES {
        let end = quoted.unwrap_or(INLINE_BYTES).min(INLINE_BYTES);
        message.truncate(message.floor_char_boundary(end));
        parameters = "{}".into();
        metadata.extend(keep(error).map(|id| ("errorId".into(), id)));
    }
    metadata.insert("messageParameters".into(), parameters);
    // Never `Unavailable`, which the client would retry for ten minutes.
    let details = ErrorDetails::with_error_info(classes[0], "org.apache.spark", metadata);
    Status::with_error_details(Code::Internal, message, details)
}

fn parameters(error: &Error) -> HashMap<String, String> {
    let parameters = error.parameters().iter();
    parameters
        .map(|(name, value)| (name.to_string(), value.clone()))
        .collect()
}

/// The JVM classes of Spark's exception, the narrowest first. The client raises the first it knows.
fn classes(error: &Error) -> &'static [&'static str] {
    match error.kind() {
        _ if error.condition() == keyfold_workers::PYTHON_EXCEPTION => {
            &["org.apache.spark.api.python.PythonException"]
        }
        ErrorKind::Analysis => &["org.apache.spark.sql.AnalysisException"],
        ErrorKind::Parse => &[
            "org.apache.spark.sql.catalyst.parser.ParseException",
            "org.apache.spark.sql.AnalysisException",
        ],
        ErrorKind::Arithmetic => &[
            "org.apache.spark.SparkArithmeticException",
            "java.lang.ArithmeticException",
        ],
        ErrorKind::NumberFormat => &[
            "org.apache.spark.SparkNumberFormatException",
            "java.lang.NumberFormatException",
        ],
        ErrorKind::DateTime => &[
            "org.apache.spark.SparkDateTimeException",
            "java.time.DateTimeException",
        ],
        ErrorKind::IndexOutOfBounds => &[
            "org.apache.spark.SparkArrayIndexOutOfBoundsException",
            "java.lang.ArrayIndexOutOfBoundsException",
        ],
        ErrorKind::IllegalArgument => &[
            "org.apache.spark.SparkIllegalArgumentException",
            "java.lang.IllegalArgumentException",
        ],
        ErrorKind::Unsupported => &[
            "org.apache.spark.SparkUnsupportedOperationException",
            "java.lang.UnsupportedOperationException",
        ],
        ErrorKind::Runtime => &["org.apache.spark.SparkRuntimeException"],
        ErrorKind::Execution => &["org.apache.spark.SparkException"],
    }
}
