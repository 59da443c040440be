//! The engine's batches as the client takes them: Arrow IPC streams of one batch and a few MiB
//! each.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use keyfold_types::{Result, Schema};
use keyfold_workers::plain::{Chunker, Size, encode, joined, plain_schema};

const BATCH: Size = Size {
    // An iterator turns a whole batch into Python objects, which are far larger than narrow rows.
    rows: 1 << 17,
    // Each batch costs the client a call to release it, so small ones are joined up to this size.
    bytes: 4 << 20,
};

/// A client that has stopped reading keeps about three batches in memory, so many get smaller ones.
const CROWDED_BATCH: Size = Size {
    bytes: 512 << 10,
    ..BATCH
};

pub struct Encoded {
    pub rows: usize,
    pub data: Bytes,
}

pub struct Encoder {
    schema: SchemaRef,
    chunker: Chunker,
}

impl Encoder {
    pub fn new(schema: &Schema) -> Self {
        let schema = plain_schema(&schema.arrow_fields(), "UTC");
        Self {
            chunker: Chunker::new(schema.clone(), BATCH),
            schema,
        }
    }

    /// Takes the engine's next batch. Call `next_full` until it gives nothing before adding
    /// another.
    pub fn add(&mut self, batch: RecordBatch, is_crowded: bool) -> Result<()> {
        (self.chunker).resize(if is_crowded { CROWDED_BATCH } else { BATCH });
        self.chunker.add(batch)
    }

    pub fn next_full(&mut self) -> Result<Option<Encoded>> {
        self.chunker.next_full()?.map(encoded).transpose()
    }

    /// Encodes what is waiting, even if that is no row: the client needs at least one batch.
    pub fn flush(&mut self) -> Result<Encoded> {
        encoded(self.chunker.flush()?)
    }

    /// Encodes a small result in one piece.
    pub fn whole(self, batches: Vec<RecordBatch>) -> Result<Encoded> {
        encoded(joined(&batches, &self.schema)?)
    }
}

fn encoded(batch: RecordBatch) -> Result<Encoded> {
    let mut data = Vec::new();
    encode(&batch, &mut data)?;
    Ok(Encoded {
        rows: batch.num_rows(),
        data: data.into(),
    })
}
