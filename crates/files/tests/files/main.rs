//! The parts of the file formats that a client cannot reach directly.

mod decoding;
mod whale;

use std::path::Path;

use keyfold_files::{ReadRequest, Source};
use keyfold_fold::Memory;
use keyfold_types::{Result, Semantics};

fn open_parquet(path: &Path) -> Result<Source> {
    Source::open(&ReadRequest {
        format: "parquet".into(),
        paths: vec![path.to_string_lossy().into()],
        options: Vec::new(),
        schema: None,
        semantics: Semantics::default(),
        threads: 1,
        memory: Memory::unlimited(),
    })
}
