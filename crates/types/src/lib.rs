//! Spark's data types and errors: the vocabulary that every other crate shares.

mod arrow_type;
mod data_type;
mod error;
mod json;
pub mod limits;
mod names;
mod normalize;
mod python;
mod save_mode;
mod schema;
mod secrets;
mod semantics;
mod text;

pub use data_type::{DataType, IntervalUnit, MAX_DECIMAL_PRECISION};
pub use error::{Error, ErrorKind, Result};
pub use names::{
    did_you_mean, name_key, nearest_names, quote, quote_if_needed, quote_parts, same_name,
};
pub use normalize::{needs_normalizing, normalize};
pub use python::{PythonFunction, PythonRole};
pub use save_mode::SaveMode;
pub use schema::{Field, Schema};
pub use secrets::{LEAST_REMOTE_TOKEN, REDACTED, is_secret, without_secrets};
pub use semantics::{SPARK_VERSION, Semantics, TIME_ZONE_KEY};
