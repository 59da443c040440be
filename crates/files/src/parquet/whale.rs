//! Writes one row whose lists are too long for memory.
//!
//! The library's writer keeps a row within one page, but the format lets a row run on through any
//! number of version 1 pages. So each stretch of a list is encoded as if it were the whole list,
//! and its first repetition level is then changed from "a new row" to "the same list". The pages
//! of each column chunk gather in a scratch file until they are spliced into the part file.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, RecordBatch, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use bytes::Bytes;
use keyfold_fold::Memory;
use keyfold_types::Result;
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::EnabledStatistics;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::TrackedWrite;

use super::checksum::unexpected;
use super::codec::compress;
use super::runs::read_varint;
use super::scratch::Scratch;
use super::{ParquetWriter, checksum, encode};
use crate::failure::Attempt;
use crate::output::PartFile;

/// Values to a page. As many short strings make about the usual 1 MiB.
const PAGE_VALUES: usize = 1 << 16;

/// A list that arrives in stretches.
pub struct StreamedList<'a> {
    /// Which column of the row it is. The row's own value there is not used.
    pub column: usize,
    /// The elements, in order. Each array is dropped before the next is asked for.
    pub values: Box<dyn Iterator<Item = Result<ArrayRef>> + Send + 'a>,
}

impl ParquetWriter {
    pub(crate) fn write_whale(
        &self,
        file: Box<dyn PartFile>,
        memory: &Memory,
        row: &RecordBatch,
        lists: Vec<StreamedList>,
    ) -> Attempt<()> {
        let chunks = (0..self.descriptor.num_columns()).map(|_| Chunk::new(memory));
        let mut chunks = chunks.collect::<Attempt<Vec<_>>>()?;
        let blank: Vec<_> = row
            .columns()
            .iter()
            .map(|c| new_null_array(c.data_type(), 1))
            .collect();

        let mut whole = row.columns().to_vec();
        for list in lists {
            for values in list.values {
                let values = values?;
                for start in (0..values.len()).step_by(PAGE_VALUES) {
                    let stretch = values.slice(start, PAGE_VALUES.min(values.len() - start));
                    let mut columns = blank.clone();
                    columns[list.column] = as_one_list(stretch)?;
                    self.encode(&columns, &mut chunks, |column, _| column == list.column)?;
                }
            }
            // Stands in for a list that turned out to have no values.
            if let arrow::datatypes::DataType::List(item) = row.column(list.column).data_type() {
                whole[list.column] = as_one_list(new_null_array(item.data_type(), 0))?;
            }
        }
        self.encode(&whole, &mut chunks, |_, chunk| chunk.levels == 0)?;

        let mut writer = self.open(file, self.properties())?;
        let mut group = writer.next_row_group()?;
        for (chunk, column) in chunks.into_iter().zip(self.descriptor.columns()) {
            let bytes = chunk.pages.bytes_written() as i64;
            let metadata = ColumnChunkMetaData::builder(column.clone())
                .set_compression(self.tuning.compression)
                .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
                .set_num_values(chunk.levels)
                .set_total_compressed_size(bytes)
                .set_total_uncompressed_size(chunk.uncompressed_bytes)
                .set_data_page_offset(0);
            let closed = encode::closed(metadata.build()?, 1);
            group.append_column(&chunk.pages.into_inner()?, closed)?;
        }
        group.close()?;
        Ok(writer.into_inner()?.close()?)
    }

    /// Has the library encode one row, and adds its pages to the chunks that are `wanted`, given
    /// their top-level column.
    fn encode(
        &self,
        row: &[ArrayRef],
        chunks: &mut [Chunk],
        wanted: impl Fn(usize, &Chunk) -> bool,
    ) -> Attempt<()> {
        let properties = (self.properties())
            .set_compression(Compression::UNCOMPRESSED)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_parquet_schema(self.descriptor.clone())
            .with_skip_arrow_metadata(true);
        let mut writer =
            ArrowWriter::try_new_with_options(Vec::new(), self.stored.clone(), options)?;
        writer.write(&self.to_stored(row)?)?;
        let reader = SerializedFileReader::new(Bytes::from(writer.into_inner()?))?;
        let group = reader.get_row_group(0)?;
        for (leaf, chunk) in chunks.iter_mut().enumerate() {
            if wanted(self.descriptor.get_column_root_idx(leaf), chunk) {
                let continues = chunk.levels > 0;
                for (index, page) in group.get_column_page_reader(leaf)?.enumerate() {
                    chunk.add(page?, continues && index == 0, self.tuning.compression)?;
                }
            }
        }
        Ok(())
    }
}

fn as_one_list(values: ArrayRef) -> Attempt<ArrayRef> {
    let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths([values.len()]);
    Ok(Arc::new(ListArray::try_new(item, offsets, values, None)?))
}

struct Chunk {
    pages: TrackedWrite<Scratch>,
    levels: i64,
    uncompressed_bytes: i64,
}

impl Chunk {
    fn new(memory: &Memory) -> Attempt<Self> {
        Ok(Self {
            pages: TrackedWrite::new(Scratch::new(memory)?),
            levels: 0,
            uncompressed_bytes: 0,
        })
    }

    fn add(&mut self, mut page: Page, continues_list: bool, codec: Compression) -> Attempt<()> {
        let Page::DataPage { buf, .. } = &mut page else {
            return Err(unexpected());
        };
        let mut bytes = buf.to_vec();
        if continues_list {
            // The levels follow their 4-byte length. The first is the only zero, so whichever kind
            // of run holds it, it is the low bits of the byte after the run's header.
            let (_, header) = bytes
                .get(4..)
                .and_then(read_varint)
                .ok_or_else(unexpected)?;
            *bytes.get_mut(4 + header).ok_or_else(unexpected)? |= 1;
        }
        let length = bytes.len();
        *buf = compress(bytes, codec)?;
        let page = CompressedPage::new(page, length);
        self.levels += i64::from(page.num_values());
        self.uncompressed_bytes += checksum::write_page(page, &mut self.pages)? as i64;
        Ok(())
    }
}
