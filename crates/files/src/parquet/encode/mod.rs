//! Writes Parquet files whose columns are all flat, a whole column chunk at a time.
//!
//! The library's writer sees one value after another, and hashes each into a dictionary that it
//! may then give up. With the whole chunk in hand, the encoding is chosen first, small integers
//! are coded by an array, and bounds come from the dictionary alone.

mod chunk;
mod codes;
mod values;

use arrow::array::RecordBatch;
use arrow::compute::concat;
use keyfold_operators::tighten_batch;
use parquet::file::writer::SerializedFileWriter;

pub(super) use self::chunk::closed;
use super::ParquetWriter;
use super::write::MOST_CHUNKS;
use crate::failure::Attempt;
use crate::output::PartFile;
use crate::output::encoder::Encoder;
use crate::parallel;

/// As the library has it. Readers share a file out by row groups.
const ROW_GROUP_ROWS: usize = 1 << 20;

/// Less is encoded in about the time that it takes to start a thread.
const THREAD_BYTES: usize = 1 << 20;

pub(super) struct FlatEncoder {
    format: ParquetWriter,
    file: SerializedFileWriter<Box<dyn PartFile>>,
    /// The next row group.
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    threads: usize,
}

impl FlatEncoder {
    pub(super) fn suits(format: &ParquetWriter) -> bool {
        let fields = format.stored.fields().iter();
        let mut columns = fields.zip(format.descriptor.columns());
        columns.all(|(field, column)| values::is_flat(field.data_type(), column.physical_type()))
            && chunk::can_compress(format.tuning.compression)
            && format.tuning.leaves_layout_open()
    }

    pub(super) fn new(format: ParquetWriter, file: Box<dyn PartFile>) -> Attempt<Self> {
        Ok(Self {
            file: format.open(file, format.properties())?,
            format,
            batches: Vec::new(),
            rows: 0,
            bytes: 0,
            threads: 1,
        })
    }
}

impl Encoder for FlatEncoder {
    fn write(&mut self, batch: &RecordBatch) -> Attempt<()> {
        if self.rows + batch.num_rows() > ROW_GROUP_ROWS {
            self.flush()?;
        }
        let batch = tighten_batch(&self.format.to_stored(batch.columns())?)?;
        self.rows += batch.num_rows();
        self.bytes += batch.get_array_memory_size();
        self.batches.push(batch);
        Ok(())
    }

    fn use_threads(&mut self, threads: usize) {
        self.threads = threads;
    }

    /// Encoding a column takes about twice its size again.
    fn buffered(&self) -> usize {
        let columns = self.format.descriptor.num_columns();
        self.bytes + self.bytes / columns.div_ceil(2) * self.threads.min(columns.div_ceil(2))
    }

    fn flush(&mut self) -> Attempt<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let batches = std::mem::take(&mut self.batches);
        let threads = self.threads.min(1 + self.bytes / THREAD_BYTES);
        (self.rows, self.bytes) = (0, 0);
        let mut group = self.file.next_row_group()?;
        let (columns, tuning) = (self.format.descriptor.columns(), &self.format.tuning);
        let encode = |index: usize| {
            let arrays: Vec<_> = batches.iter().map(|b| b.column(index).as_ref()).collect();
            chunk::encode(&concat(&arrays)?, &columns[index], tuning)
        };
        // Columns differ in the time that they take, which evens out over a few for each thread.
        for some in Vec::from_iter(0..columns.len()).chunks(4 * threads - 3) {
            for encoded in parallel::map(some, threads, |&index| Ok(encode(index)))? {
                let (pages, closed) = encoded?;
                group.append_column(&pages, closed)?;
            }
        }
        group.close()?;
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.file.flushed_row_groups().len() * self.format.descriptor.num_columns() > MOST_CHUNKS
    }

    fn finish(mut self: Box<Self>) -> Attempt<()> {
        self.flush()?;
        Ok(self.file.into_inner()?.close()?)
    }
}
