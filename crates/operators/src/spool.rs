//! Sets batches aside: in memory while the budget lasts, and on disk after that.
//!
//! A spilled column is one Arrow IPC stream, so that it can be read without its neighbours. All
//! blocks of a spool share one file, which goes away with the last of them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use keyfold_fold::{Memory, Reservation, SpillFile, spill_failed};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;

use crate::batch_of;
use crate::footprint::tighten_batch;

/// Spilling shows that memory is short. So each time this much has spilled, what the allocator and
/// a finished fold keep for reuse goes back to the system.
const TRIM_BYTES: u64 = 64 << 20;

/// Makes blocks. Threads may share one.
pub struct Spool {
    memory: Arc<Memory>,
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
            file: Mutex::new(None),
        }
    }

    pub fn keep(&self, batch: &RecordBatch) -> Result<Block> {
        let batch = tighten_batch(batch)?;
        let (rows, bytes) = (batch.num_rows(), batch.get_array_memory_size());
        let mut claim = self.memory.reservation();
        // A block stays where it is put, so it must leave room for work that cannot spill.
        let place = if !self.memory.is_crowded_above() && claim.try_resize(bytes) {
            Place::Memory { batch, claim }
        } else {
            self.spill(&batch, bytes)?
        };
        Ok(Block { rows, bytes, place })
    }

    fn spill(&self, batch: &RecordBatch, size_hint: usize) -> Result<Place> {
        let mut bytes = Vec::with_capacity(size_hint + 1024 * batch.num_columns());
        let mut columns = Vec::with_capacity(batch.num_columns());
        for index in 0..batch.num_columns() {
            let start = bytes.len();
            let column = batch.project(&[index])?;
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
            schema: batch.schema(),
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
            Place::Disk { columns, .. } => columns.len(),
        }
    }

    /// The memory that the rows take, or will take once read.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn read(&self) -> Result<RecordBatch> {
        match &self.place {
            Place::Memory { batch, .. } => Ok(batch.clone()),
            Place::Disk {
                schema, columns, ..
            } => {
                let columns = (0..columns.len()).map(|index| self.column(index));
                batch_of(schema, columns.collect::<Result<_>>()?, self.rows)
            }
        }
    }

    pub fn column(&self, index: usize) -> Result<ArrayRef> {
        match &self.place {
            Place::Memory { batch, .. } => Ok(batch.column(index).clone()),
            Place::Disk {
                file,
                offset,
                columns,
                ..
            } => {
                let extent = &columns[index];
                let mut bytes = MutableBuffer::from_len_zeroed(extent.len());
                file.read(offset + extent.start as u64, &mut bytes)
                    .map_err(spill_failed)?;
                let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
                let batch =
                    batch.ok_or_else(|| Error::internal("A spilled column is cut short."))?;
                Ok(batch.column(0).clone())
            }
        }
    }

    /// The batch and the claim that pays for it, unless it was spilled.
    pub(crate) fn held(&mut self) -> Option<(&mut RecordBatch, &mut Reservation)> {
        match &mut self.place {
            Place::Memory { batch, claim } => Some((batch, claim)),
            Place::Disk { .. } => None,
        }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Block({} rows)", self.rows)
    }
}
