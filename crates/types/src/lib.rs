//! Spark's data types and errors: the vocabulary that every other crate shares.

mod error;
mod semantics;

pub use error::{Error, ErrorKind, Result};
pub use semantics::Semantics;
