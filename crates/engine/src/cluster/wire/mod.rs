//! Plans, functions and errors as bytes. Only the same version of keyfold can read them.

mod functions;
mod plan;

use std::collections::BTreeSet;

use keyfold_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub(super) use plan::PackedPlan;

pub fn encode(value: &impl Serialize) -> Result<ByteBuf> {
    let bytes = postcard::to_stdvec(value).map_err(Error::internal)?;
    Ok(bytes.into())
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(Error::internal)
}

/// Refuses by name a part of a plan that cannot travel.
pub(super) fn unsendable(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("{what} on a cluster"))
        .with_hint("Run the job without --cluster.")
}

/// An error on its way to another machine, with all that a client sees of it.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    kind: ErrorKind,
    condition: String,
    message: String,
    hint: Option<String>,
    parameters: Vec<(String, String)>,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        let parameters = error.parameters().iter();
        Self {
            kind: error.kind(),
            condition: error.condition().into(),
            message: error.message().into(),
            hint: error.hint().map(String::from),
            parameters: parameters
                .map(|(name, value)| (name.to_string(), value.clone()))
                .collect(),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let mut error = Self::new(failure.kind, interned(failure.condition), failure.message);
        for (name, value) in failure.parameters {
            error = error.with_parameter(interned(name), value);
        }
        failure.hint.into_iter().fold(error, Self::with_hint)
    }
}

/// These names are constants in the sender's source, so only so many can ever leak.
fn interned(name: String) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock();
    let known = names.get(name.as_str()).copied();
    known.unwrap_or_else(|| {
        let name = &*name.leak();
        names.insert(name);
        name
    })
}
