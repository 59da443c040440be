//! Writes a file by the library's encoders of single columns, and adds checksums to their pages.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parking_lot::Mutex;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, PageKey, PageStore, PageStoreArgs,
    PageStoreFactory, compute_leaves,
};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::writer::SerializedFileWriter;

use super::checksum;
use crate::failure::Attempt;
use crate::output::PartFile;

pub(super) struct Columns {
    pub(super) file: SerializedFileWriter<Box<dyn PartFile>>,
    factory: ArrowRowGroupWriterFactory,
    shelves: Arc<Shelves>,
    /// Those of the row group that has begun.
    encoders: Vec<ArrowColumnWriter>,
    rows: usize,
}

impl Columns {
    pub(super) fn new(file: SerializedFileWriter<Box<dyn PartFile>>, schema: SchemaRef) -> Self {
        let shelves = Arc::new(Shelves::default());
        let factory = ArrowRowGroupWriterFactory::new(&file, schema);
        Self {
            factory: factory.with_page_store_factory(shelves.clone()),
            file,
            shelves,
            encoders: Vec::new(),
            rows: 0,
        }
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> Attempt<()> {
        let properties = self.file.properties();
        let most_rows = properties.max_row_group_row_count().unwrap_or(usize::MAX);
        let most_bytes = properties.max_row_group_bytes().unwrap_or(usize::MAX);
        let mut done = 0;
        while done < batch.num_rows() {
            if self.rows == 0 {
                let number = self.file.flushed_row_groups().len();
                self.encoders = self.factory.create_column_writers(number)?;
            }
            let rows = (batch.num_rows() - done).min(most_rows - self.rows);
            let mut encoders = self.encoders.iter_mut();
            for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
                let leaves = compute_leaves(field, &column.slice(done, rows))?;
                (leaves.iter().zip(&mut encoders)).try_for_each(|(leaf, to)| to.write(leaf))?;
            }
            (done, self.rows) = (done + rows, self.rows + rows);
            let sizes = self.encoders.iter().map(|e| e.get_estimated_total_bytes());
            if self.rows == most_rows || sizes.sum::<usize>() >= most_bytes {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub(super) fn buffered(&self) -> usize {
        self.encoders.iter().map(|e| e.memory_size()).sum()
    }

    /// Ends the row group.
    pub(super) fn flush(&mut self) -> Attempt<()> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        let shelves = std::mem::take(&mut *self.shelves.0.lock());
        let mut group = self.file.next_row_group()?;
        for (encoder, shelf) in self.encoders.drain(..).zip(shelves) {
            let closed = encoder.close()?.close().clone();
            let (pages, closed) = with_checksums(std::mem::take(&mut shelf.0.lock()), closed)?;
            group.append_column(&pages, closed)?;
        }
        group.close()?;
        Ok(())
    }
}

/// A column chunk from headers and pages in turn, of which a dictionary is the last to be made.
fn with_checksums(
    parts: Vec<Bytes>,
    mut closed: ColumnCloseResult,
) -> Attempt<(Bytes, ColumnCloseResult)> {
    let (pages, []) = parts.as_chunks() else {
        return Err(checksum::unexpected());
    };
    let (dictionary, data): (Vec<_>, Vec<_>) =
        (pages.iter()).partition(|[header, _]| checksum::is_of_dictionary(header));
    let (metadata, mut data_offset) = (closed.metadata, 0);
    let mut chunk = Vec::with_capacity(metadata.compressed_size() as usize + 4 * parts.len());
    for [header, page] in dictionary.into_iter().chain(data) {
        checksum::write_encoded(header, page, &mut chunk)?;
        if checksum::is_of_dictionary(header) {
            data_offset = chunk.len() as i64;
        }
    }
    let plain = metadata.uncompressed_size() + chunk.len() as i64 - metadata.compressed_size();
    closed.bytes_written = chunk.len() as u64;
    closed.metadata = (metadata.into_builder())
        .set_total_compressed_size(chunk.len() as i64)
        .set_total_uncompressed_size(plain)
        .set_dictionary_page_offset((data_offset > 0).then_some(0))
        .set_data_page_offset(data_offset)
        .build()?;
    Ok((chunk.into(), closed))
}

/// Where each encoder of the row group puts its pages, in the order of the columns.
#[derive(Debug, Default)]
struct Shelves(Mutex<Vec<Shelf>>);

/// With the bytes that have been put on it.
#[derive(Clone, Debug, Default)]
struct Shelf(Arc<Mutex<Vec<Bytes>>>, usize);

impl PageStoreFactory for Shelves {
    fn create(&self, _: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>> {
        let shelf = Shelf::default();
        self.0.lock().push(shelf.clone());
        Ok(Box::new(shelf))
    }
}

impl PageStore for Shelf {
    fn put(&mut self, value: Bytes) -> Result<PageKey> {
        let mut parts = self.0.lock();
        self.1 += value.len();
        parts.push(value);
        Ok(PageKey::new(parts.len() as u64 - 1))
    }

    fn take(&mut self, key: PageKey) -> Result<Bytes> {
        let part = self.0.lock().get(key.get() as usize).cloned();
        part.ok_or_else(|| ParquetError::General("a page is missing".into()))
    }

    fn memory_size(&self) -> usize {
        self.1
    }
}
