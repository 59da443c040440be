//! Uploads: modules and files for Python functions, and the large inputs that `createDataFrame`
//! sends ahead, named by their hash.
//!
//! An artifact is stored only once it is whole and every chunk's checksum has matched. A file goes
//! to disk as it comes, so its size is not bounded by memory.

use bytes::{Bytes, BytesMut};
use keyfold_protocol::add_artifacts_request::{ArtifactChunk, Payload};
use keyfold_protocol::add_artifacts_response::ArtifactSummary;
use keyfold_types::{Error, Result};
use keyfold_workers::Incoming;
use twox_hash::XxHash64;

use crate::Hatch;
use crate::sessions::Session;
use crate::translate::{malformed, required};

/// The folder of uploaded rows. The others hold code and files for user functions.
const ROWS_FOLDER: &str = "cache/";
/// Comes before a place in the hatch that holds rows. The reply has their name.
const HATCH_FOLDER: &str = "hatch/";

/// Room for this much is made on the client's word. Its chunks are a little over 16 MiB.
const TRUSTED_BYTES: i64 = 20 << 20;

pub fn exists(session: &Session, name: &str) -> bool {
    let hash = name.strip_prefix(ROWS_FOLDER);
    hash.is_some_and(|hash| session.engine.has_upload(hash))
}

/// The state of one `AddArtifacts` stream.
pub struct Upload<'a> {
    session: &'a Session,
    hatch: Option<Hatch>,
    partial: Option<Partial>,
    stored: Vec<ArtifactSummary>,
}

struct Partial {
    name: String,
    total_bytes: i64,
    received: i64,
    content: Content,
}

enum Content {
    Rows(BytesMut),
    File(Incoming),
}

impl<'a> Upload<'a> {
    pub fn new(session: &'a Session, hatch: Option<Hatch>) -> Self {
        Self {
            session,
            hatch,
            partial: None,
            stored: Vec::new(),
        }
    }

    pub fn receive(&mut self, payload: Option<Payload>) -> Result<()> {
        match (required(payload, "payload")?, self.partial.take()) {
            (Payload::Batch(batch), None) => batch.artifacts.into_iter().try_for_each(|artifact| {
                if let Some((hatch, place)) = self
                    .hatch
                    .as_ref()
                    .zip(artifact.name.strip_prefix(HATCH_FOLDER))
                {
                    return self.store_for_one_use(hatch.take(place)?);
                }
                let bytes = artifact.data.as_ref().map_or(0, |chunk| chunk.data.len());
                self.extend(self.begin(artifact.name, bytes as i64)?, artifact.data)
            }),
            (Payload::BeginChunk(begin), None) => {
                let partial = self.begin(begin.name, begin.total_bytes)?;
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

    fn begin(&self, name: String, total_bytes: i64) -> Result<Partial> {
        let content = if name.starts_with(ROWS_FOLDER) {
            Content::Rows(BytesMut::with_capacity(
                total_bytes.clamp(0, TRUSTED_BYTES) as usize
            ))
        } else {
            Content::File(self.session.engine.artifacts().begin(&name)?)
        };
        Ok(Partial {
            name,
            total_bytes,
            received: 0,
            content,
        })
    }

    fn extend(&mut self, mut partial: Partial, chunk: Option<ArtifactChunk>) -> Result<()> {
        let data = verified(&partial.name, chunk)?;
        partial.received += data.len() as i64;
        if partial.received > partial.total_bytes {
            return Err(partial.wrong_size());
        }
        match &mut partial.content {
            Content::Rows(rows) => rows.extend_from_slice(&data),
            Content::File(file) => file.write(&data)?,
        }
        if partial.received == partial.total_bytes {
            return self.store(partial);
        }
        self.partial = Some(partial);
        Ok(())
    }

    fn store(&mut self, Partial { name, content, .. }: Partial) -> Result<()> {
        match content {
            Content::Rows(rows) => {
                let hash = name.strip_prefix(ROWS_FOLDER).unwrap_or(&name);
                for (hash, chunk) in crate::translate::upload_chunks(hash, rows.freeze())? {
                    self.session.engine.upload(hash, chunk)?;
                }
            }
            Content::File(file) => self.session.engine.artifacts().finish(file)?,
        }
        self.report(name);
        Ok(())
    }

    fn store_for_one_use(&mut self, rows: Bytes) -> Result<()> {
        // The session's own rows need no hash that resists an attack, and these are far quicker.
        let (first, second) = (XxHash64::oneshot(0, &rows), crc32fast::hash(&rows));
        let hash = format!("{first:x}-{second:x}-{}", rows.len());
        self.report(self.session.engine.upload_for_one_use(&hash, rows)?);
        Ok(())
    }

    fn report(&mut self, name: String) {
        self.stored.push(ArtifactSummary {
            name,
            is_crc_successful: true,
        });
    }
}

impl Partial {
    fn wrong_size(&self) -> Error {
        let (name, found, total) = (&self.name, self.received, self.total_bytes);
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
