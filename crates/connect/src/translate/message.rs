//! Messages that arrive inside others as bytes: plans, and the rows that 4.0 uploads.

use std::io::Read;

use bytes::Bytes;
use keyfold_engine::Session;
use keyfold_protocol::plan::compressed_operation::OpType as CompressedType;
use keyfold_protocol::plan::{CompressedOperation, OpType};
use keyfold_protocol::{self as proto, Measured, decode, unreadable};
use keyfold_syntax::Relation;
use keyfold_types::limits::MESSAGE_BYTES;
use keyfold_types::{Error, Result};
use prost::Name;

use super::{malformed, required};

/// The first byte of an encoded `LocalRelation` with rows. An Arrow stream or a schema has another.
const LOCAL_RELATION: u8 = 0x0a;

pub enum Operation {
    Relation(Box<proto::Relation>),
    Command(Box<proto::Command>),
}

/// A request's plan. A large one stays encoded until there is room for it.
pub enum SentPlan {
    Small(Box<proto::Plan>),
    Large(Measured<proto::Plan>),
}

impl SentPlan {
    pub fn new(plan: Bytes, session: &Session) -> Result<Self> {
        let plan = Measured::new(plan)?;
        Ok(match session.is_large_plan(plan.bytes) {
            true => Self::Large(plan),
            false => Self::Small(Box::new(plan.decode()?)),
        })
    }

    pub fn if_small(&self) -> Option<&proto::Plan> {
        match self {
            Self::Small(plan) => Some(plan),
            Self::Large(_) => None,
        }
    }

    pub async fn operation(self, session: &Session) -> Result<Operation> {
        let plan = match self {
            Self::Small(plan) => *plan,
            Self::Large(plan) => in_room(plan, session).await?,
        };
        match required(plan.op_type, "plan")? {
            OpType::Root(relation) => Ok(Operation::Relation(relation.into())),
            OpType::Command(command) => Ok(Operation::Command(command.into())),
            OpType::CompressedOperation(compressed) => decompressed(&compressed, session).await,
        }
    }
}

async fn in_room<M: Name + Default>(message: Measured<M>, session: &Session) -> Result<M> {
    session.claim_for_plan(message.bytes).await?;
    message.decode()
}

async fn decompressed(compressed: &CompressedOperation, session: &Session) -> Result<Operation> {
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
    session.claim_for_plan(length).await?;
    let mut data = Vec::with_capacity(length);
    let read = contents().and_then(|mut bytes| bytes.read_to_end(&mut data));
    read.map_err(unreadable)?;
    Ok(match compressed.op_type() {
        CompressedType::Relation => Operation::Relation(Box::new(
            in_room(Measured::new(data.into())?, session).await?,
        )),
        CompressedType::Command => Operation::Command(Box::new(
            in_room(Measured::new(data.into())?, session).await?,
        )),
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
