//! Sets batches aside: in memory while the budget lasts, and on disk after that.
//!
//! A spilled column is [shrunk](crate::shrink), and is one Arrow IPC stream, so that it can be read
//! without its neighbours. All blocks of a spool share one file, which goes away with the last.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use keyfold_fold::{Memory, Reservation, SpillFile, spill_failed};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;

use crate::batch_of;
use crate::footprint::tighten_batch;
use crate::shrink::{restored, shrunk};

/// Spilling shows that memory is short. So each time this much has spilled, what the allocator and
/// a finished fold keep for reuse goes back to the system.
const TRIM_BYTES: u64 = 64 << 20;

/// The allocator has about this much at hand, which is therefore not worth saving.
const PLAIN_BYTES: usize = 64 << 20;

/// Makes blocks. Threads may share one.
pub struct Spool {
    memory: Arc<Memory>,
    /// Once this much of the memory is used, blocks are shrunk even if they stay there.
    plain_bytes: usize,
    /// The file and its length, once something has spilled.
    file: Mutex<Option<(Arc<dyn SpillFile>, u64)>>,
}

/// A batch that was set aside. Dropping it gives its memory back.
pub struct Block {
    rows: usize,
    bytes: usize,
    place: Place,
}

enum Place {
    Memory {
        batch: RecordBatch,
        claim: Reservation,
    },
    Shrunk {
        schema: SchemaRef,
        columns: Vec<ArrayRef>,
        _claim: Reservation,
    },
    Disk {
        schema: SchemaRef,
        file: Arc<dyn SpillFile>,
        offset: u64,
        columns: Vec<Range<usize>>,
    },
}

impl Spool {
    pub fn new(memory: Arc<Memory>) -> Self {
        Self {
            memory,
            plain_bytes: usize::MAX,
            file: Mutex::new(None),
        }
    }

    /// For blocks that are read once, and may be many.
    pub fn shrinking(memory: Arc<Memory>) -> Self {
        Self {
            plain_bytes: PLAIN_BYTES.min(memory.limit() / 4),
            ..Self::new(memory)
        }
    }

    pub fn keep(&self, batch: &RecordBatch) -> Result<Block> {
        let batch = tighten_batch(batch)?;
        let (rows, bytes) = (batch.num_rows(), batch.get_array_memory_size());
        let stays_plain = self.memory.used() < self.plain_bytes;
        let place = match stays_plain.then(|| self.claim(bytes)).flatten() {
            Some(claim) => Place::Memory { batch, claim },
            None => self.shrink(&batch, !stays_plain)?,
        };
        Ok(Block { rows, bytes, place })
    }

    /// A block stays where it is put, so it must leave room for work that cannot spill.
    fn claim(&self, bytes: usize) -> Option<Reservation> {
        let mut claim = self.memory.reservation();
        (!self.memory.is_crowded_above() && claim.try_resize(bytes)).then_some(claim)
    }

    fn shrink(&self, batch: &RecordBatch, may_stay: bool) -> Result<Place> {
        let columns = batch.columns().iter().map(shrunk);
        let (schema, columns) = (batch.schema(), columns.collect::<Result<Vec<_>>>()?);
        let bytes = columns.iter().map(Array::get_array_memory_size).sum();
        match may_stay.then(|| self.claim(bytes)).flatten() {
            Some(_claim) => Ok(Place::Shrunk {
                schema,
                columns,
                _claim,
            }),
            None => self.spill(schema, columns, bytes),
        }
    }

    fn spill(&self, schema: SchemaRef, shrunk: Vec<ArrayRef>, size_hint: usize) -> Result<Place> {
        let mut bytes = Vec::with_capacity(size_hint + 1024 * shrunk.len());
        let mut columns = Vec::with_capacity(shrunk.len());
        for column in shrunk {
            let start = bytes.len();
            let column = RecordBatch::try_from_iter([("", column)])?;
            let mut writer = StreamWriter::try_new(&mut bytes, column.schema_ref())?;
            writer.write(&column)?;
            // The decoder gives a batch that has no buffers only if something follows it.
            writer.finish()?;
            columns.push(start..bytes.len());
        }
        let (file, offset) = self.allocate(bytes.len() as u64)?;
        file.write(offset, &bytes).map_err(spill_failed)?;
        if offset % TRIM_BYTES < bytes.len() as u64 {
            self.memory.trim();
        }
        Ok(Place::Disk {
            schema,
            file,
            offset,
            columns,
        })
    }

    fn allocate(&self, bytes: u64) -> Result<(Arc<dyn SpillFile>, u64)> {
        let mut guard = self.file.lock();
        let (file, length) = match &mut *guard {
            Some(open) => open,
            None => guard.insert((self.memory.spill_file()?.into(), 0)),
        };
        *length += bytes;
        Ok((file.clone(), *length - bytes))
    }
}

impl Block {
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of its columns.
    pub(crate) fn width(&self) -> usize {
        match &self.place {
            Place::Memory { batch, .. } => batch.num_columns(),
            Place::Shrunk { schema, .. } | Place::Disk { schema, .. } => schema.fields().len(),
        }
    }

    /// The memory that the rows take, or will take once read.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn read(&self) -> Result<RecordBatch> {
        match &self.place {
            Place::Memory { batch, .. } => Ok(batch.clone()),
            Place::Shrunk { schema, .. } | Place::Disk { schema, .. } => {
                let columns = (0..self.width()).map(|index| self.column(index));
                batch_of(schema, columns.collect::<Result<_>>()?, self.rows)
            }
        }
    }

    pub fn column(&self, index: usize) -> Result<ArrayRef> {
        match &self.place {
            Place::Memory { batch, .. } => Ok(batch.column(index).clone()),
            Place::Shrunk {
                schema, columns, ..
            } => restored(&columns[index], schema.field(index).data_type()),
            Place::Disk {
                schema,
                file,
                offset,
                columns,
            } => {
                let extent = &columns[index];
                let mut bytes = MutableBuffer::from_len_zeroed(extent.len());
                file.read(offset + extent.start as u64, &mut bytes)
                    .map_err(spill_failed)?;
                let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
                let batch =
                    batch.ok_or_else(|| Error::internal("A spilled column is cut short."))?;
                restored(batch.column(0), schema.field(index).data_type())
            }
        }
    }

    /// The batch and the claim that pays for it, unless it was shrunk or spilled.
    pub(crate) fn held(&mut self) -> Option<(&mut RecordBatch, &mut Reservation)> {
        match &mut self.place {
            Place::Memory { batch, claim } => Some((batch, claim)),
            Place::Shrunk { .. } | Place::Disk { .. } => None,
        }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Block({} rows)", self.rows)
    }
}
