//! The messages and the gRPC service of Spark Connect, generated from Spark's definitions.
//!
//! `scripts/export_descriptors.py` takes the definitions from the PySpark client. They have a crate
//! of their own so that a change to the engine does not compile them again.

#![allow(clippy::all, reason = "generated code")]

mod codec;
mod measure;

pub use codec::{Measured, decode, unreadable};
pub use keyfold_types::SPARK_VERSION;

include!(concat!(env!("OUT_DIR"), "/spark.connect.rs"));
