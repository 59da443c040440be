//! What a job asks to read or write, in the words of `DataFrameReader` and `DataFrameWriter`.
//!
//! Options may hold the keys to S3, so a request has no `Debug`.

use std::sync::Arc;

use keyfold_fold::Memory;
use keyfold_types::{SaveMode, Schema, Semantics};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct ReadRequest {
    /// `parquet`, `csv`, `json` or `text`, in any case.
    pub format: String,
    /// Files, folders or globs. The `path` option adds one.
    pub paths: Vec<String>,
    pub options: Vec<(String, String)>,
    pub schema: Option<Schema>,
    pub semantics: Semantics,
    /// How many threads may read at once to infer the schema.
    pub threads: usize,
    /// The budget that long records of text are claimed from.
    #[serde(skip, default = "Memory::unlimited")]
    pub memory: Arc<Memory>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WriteRequest {
    /// `parquet`, `csv`, `json`, `text` or `noop`, in any case.
    pub format: String,
    /// The folder to write. The `path` option can name it instead, and `noop` needs none.
    pub path: Option<String>,
    pub mode: SaveMode,
    /// The session's `spark.sql.sources.partitionOverwriteMode` arrives as the option
    /// `partitionOverwriteMode`, and Hadoop's settings under their own names. Later entries win.
    pub options: Vec<(String, String)>,
    pub partition_by: Vec<String>,
    /// Spark's names and types for the plan's columns, by position.
    pub schema: Schema,
    pub semantics: Semantics,
}
