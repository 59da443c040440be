//! The one error type. It keeps its condition and hint on the way through Arrow and DataFusion.

use std::fmt;

use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Decides which exception class the client raises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    Analysis,
    Parse,
    Arithmetic,
    NumberFormat,
    DateTime,
    IndexOutOfBounds,
    IllegalArgument,
    Unsupported,
    Runtime,
    Execution,
}

/// A failure as Spark would report it, with a hint that says what to do about it.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    condition: &'static str,
    message: String,
    hint: Option<String>,
    parameters: Vec<(&'static str, String)>,
}

impl Error {
    /// `condition` is Spark's name for the failure, such as `UNRESOLVED_COLUMN.WITH_SUGGESTION`.
    pub fn new(kind: ErrorKind, condition: &'static str, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            condition,
            message: message.into(),
            hint: None,
            parameters: Vec::new(),
        }))
    }

    /// The query is wrong, whatever the data.
    pub fn analysis(condition: &'static str, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Analysis, condition, message)
    }

    /// The query failed while it ran.
    pub fn execution(condition: &'static str, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Execution, condition, message)
    }

    /// Refuses by name something that Spark does and keyfold does not.
    pub fn unsupported(what: impl fmt::Display) -> Self {
        let message = format!("keyfold does not support {what}.");
        Self::new(ErrorKind::Unsupported, "UNSUPPORTED_FEATURE", message)
            .with_hint("In keyfold's repository, docs/compatibility.md lists what is supported.")
    }

    /// A broken invariant: keyfold's fault, never the user's.
    pub fn internal(what: impl fmt::Display) -> Self {
        Self::execution("INTERNAL_ERROR", what.to_string())
            .with_hint("This is a bug in keyfold. Please report it with the query.")
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds one of the values that `getMessageParameters()` returns in the client.
    pub fn with_parameter(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.0.parameters.push((name, value.into()));
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn condition(&self) -> &'static str {
        self.0.condition
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    pub fn parameters(&self) -> &[(&'static str, String)] {
        &self.0.parameters
    }

    /// The keyfold error that caused a library's error, if one did.
    pub fn find_in(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |cause| cause.source())
            .find_map(|cause| cause.downcast_ref::<Self>())
            .cloned()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", self.0.condition, self.0.message)?;
        match &self.0.hint {
            Some(hint) => write!(f, "\nHint: {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::find_in(&error).unwrap_or_else(|| Self::internal(error))
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

#[cfg(feature = "datafusion")]
mod datafusion {
    use datafusion_common::DataFusionError;

    use super::Error;

    impl From<DataFusionError> for Error {
        fn from(error: DataFusionError) -> Self {
            Self::find_in(&error).unwrap_or_else(|| match error.find_root() {
                DataFusionError::NotImplemented(what) => Self::unsupported(what),
                DataFusionError::ResourcesExhausted(what) => {
                    Self::execution("UNABLE_TO_ACQUIRE_MEMORY", what)
                        .with_hint("Raise --memory-limit.")
                }
                _ => Self::internal(error.strip_backtrace()),
            })
        }
    }

    impl From<Error> for DataFusionError {
        fn from(error: Error) -> Self {
            Self::External(Box::new(error))
        }
    }
}
