//! Uploads: modules and files for Python functions, and the large inputs that `createDataFrame`
//! sends ahead, named by their hash.
//!
//! An artifact is stored only once it is whole and every chunk's checksum has matched.

use bytes::{Bytes, BytesMut};
use keyfold_protocol::add_artifacts_request::{ArtifactChunk, Payload};
use keyfold_protocol::add_artifacts_response::ArtifactSummary;
use keyfold_types::{Error, Result};
use keyfold_workers::Artifacts;

use crate::sessions::Session;
use crate::translate::{malformed, required};

/// The folder of uploaded rows. The others hold code and files for user functions.
const ROWS_FOLDER: &str = "cache/";

pub fn exists(session: &Session, name: &str) -> bool {
    let hash = name.strip_prefix(ROWS_FOLDER);
    hash.is_some_and(|hash| session.engine.has_upload(hash))
}

/// The state of one `AddArtifacts` stream.
pub struct Upload<'a> {
    session: &'a Session,
    partial: Option<Partial>,
    stored: Vec<ArtifactSummary>,
}

struct Partial {
    name: String,
    total_bytes: i64,
    data: BytesMut,
}

impl<'a> Upload<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            session,
            partial: None,
            stored: Vec::new(),
        }
    }

    pub fn receive(&mut self, payload: Option<Payload>) -> Result<()> {
        match (required(payload, "payload")?, self.partial.take()) {
            (Payload::Batch(batch), None) => batch.artifacts.into_iter().try_for_each(|artifact| {
                let data = verified(&artifact.name, artifact.data)?;
                self.store(artifact.name, data)
            }),
            (Payload::BeginChunk(begin), None) => {
                if !begin.name.starts_with(ROWS_FOLDER) {
                    Artifacts::check(&begin.name)?;
                }
                let partial = Partial {
                    name: begin.name,
                    total_bytes: begin.total_bytes,
                    data: BytesMut::new(),
                };
                self.extend(partial, begin.initial_chunk)
            }
            (Payload::Chunk(chunk), Some(partial)) => self.extend(partial, Some(chunk)),
            (Payload::Chunk(_), None) => Err(malformed("a chunk that belongs to no artifact")),
            (_, Some(partial)) => Err(partial.wrong_size()),
        }
    }

    pub fn finish(self) -> Result<Vec<ArtifactSummary>> {
        match self.partial {
            Some(partial) => Err(partial.wrong_size()),
            None => Ok(self.stored),
        }
    }

    fn extend(&mut self, mut partial: Partial, chunk: Option<ArtifactChunk>) -> Result<()> {
        partial
            .data
            .extend_from_slice(&verified(&partial.name, chunk)?);
        if partial.data.len() as i64 == partial.total_bytes {
            return self.store(partial.name, partial.data.freeze());
        }
        self.partial = Some(partial);
        Ok(())
    }

    fn store(&mut self, name: String, data: Bytes) -> Result<()> {
        match name.strip_prefix(ROWS_FOLDER) {
            Some(hash) => self.session.engine.upload(hash.into(), data)?,
            None => self.session.engine.add_artifact(&name, &data)?,
        }
        self.stored.push(ArtifactSummary {
            name,
            is_crc_successful: true,
        });
        Ok(())
    }
}

impl Partial {
    fn wrong_size(&self) -> Error {
        let (name, found, total) = (&self.name, self.data.len(), self.total_bytes);
        malformed(format_args!(
            "{found} bytes of the artifact {name}, which has {total}"
        ))
    }
}

/// The client ignores a summary that reports a bad checksum, so one fails the call.
fn verified(name: &str, chunk: Option<ArtifactChunk>) -> Result<Bytes> {
    let chunk = required(chunk, "chunk")?;
    if i64::from(crc32fast::hash(&chunk.data)) != chunk.crc {
        return Err(malformed(format_args!(
            "a wrong checksum for the artifact {name}"
        )));
    }
    Ok(chunk.data)
}
