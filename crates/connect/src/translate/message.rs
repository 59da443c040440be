//! Messages that arrive inside others as bytes: compressed plans, and the rows that 4.0 uploads.

use std::io::Read;

use bytes::Bytes;
use keyfold_protocol::plan::compressed_operation::OpType as CompressedType;
use keyfold_protocol::plan::{CompressedOperation, OpType};
use keyfold_protocol::{self as proto, decode, unreadable};
use keyfold_syntax::Relation;
use keyfold_types::limits::MESSAGE_BYTES;
use keyfold_types::{Error, Result};

use super::{malformed, required};

/// The first byte of an encoded `LocalRelation` with rows. An Arrow stream or a schema has another.
const LOCAL_RELATION: u8 = 0x0a;

pub(super) enum Operation {
    Relation(Box<proto::Relation>),
    Command(Box<proto::Command>),
}

pub(super) fn operation(plan: Option<proto::Plan>) -> Result<Operation> {
    match required(plan.and_then(|plan| plan.op_type), "plan")? {
        OpType::Root(relation) => Ok(Operation::Relation(relation.into())),
        OpType::Command(command) => Ok(Operation::Command(command.into())),
        OpType::CompressedOperation(compressed) => decompressed(&compressed),
    }
}

fn decompressed(compressed: &CompressedOperation) -> Result<Operation> {
    if compressed.compression_codec() != proto::CompressionCodec::Zstd {
        return Err(Error::unsupported(
            "plans that are compressed with anything but zstd",
        ));
    }
    let contents = || {
        let decoder = zstd::Decoder::with_buffer(&*compressed.data)?;
        Ok(decoder.take(MESSAGE_BYTES.most as u64 + 1))
    };
    // Counted first, so that a few bytes which unpack to too many take no memory.
    let length = contents().and_then(|mut bytes| std::io::copy(&mut bytes, &mut std::io::sink()));
    let length = length.map_err(unreadable)? as usize;
    MESSAGE_BYTES.check(length)?;
    let mut data = Vec::with_capacity(length);
    let read = contents().and_then(|mut bytes| bytes.read_to_end(&mut data));
    read.map_err(unreadable)?;
    Ok(match compressed.op_type() {
        CompressedType::Relation => Operation::Relation(Box::new(decode(data.into())?)),
        CompressedType::Command => Operation::Command(Box::new(decode(data.into())?)),
        CompressedType::Unspecified => return Err(malformed("a compressed plan of no type")),
    })
}

/// The chunks in an upload, each with its hash. Since 4.1 an upload is one chunk. Before, it is a
/// message that holds the rows and perhaps their schema.
pub fn upload_chunks(hash: &str, upload: Bytes) -> Result<Vec<(String, Bytes)>> {
    if upload.first() != Some(&LOCAL_RELATION) {
        return Ok(vec![(hash.into(), upload)]);
    }
    let local: proto::LocalRelation = decode(upload)?;
    Ok(vec![
        (schema_hash(hash), local.schema.unwrap_or_default().into()),
        (hash.into(), required(local.data, "rows")?),
    ])
}

/// The relation that a client before 4.1 uploaded in one piece.
pub(super) fn uploaded_whole(hash: &str) -> Relation {
    Relation::CachedLocal {
        data: vec![hash.into()],
        schema: Some(schema_hash(hash)),
    }
}

fn schema_hash(hash: &str) -> String {
    format!("{hash}.schema")
}
