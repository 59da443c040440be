//! The decompressed pages of a column chunk, read one at a time into recycled buffers.

use std::io::BufReader;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::buffer::PageBuffer;
use super::runs::read_varint;
use super::snappy::Block;
use crate::storage::{Blob, BlobReader};

/// Most page headers, statistics included, fit one read of this size.
const HEADER_BYTES: usize = 256;
/// Snappy's densest tag turns 3 bytes into 64.
const MOST_SNAPPY_GROWTH: usize = 22;
/// Twice the usual page. Larger ones are held one at a time.
const LARGEST_PAIRED: usize = 2 << 20;

impl Length for Blob {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for Blob {
    type T = BufReader<BlobReader>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(
            HEADER_BYTES,
            self.reader_from(start),
        ))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if start.saturating_add(length as u64) > self.size() {
            return Err(ParquetError::EOF("a page ends after the file".into()));
        }
        let mut buffer = PageBuffer::new(length);
        self.read_exact_at(buffer.as_mut_slice(), start)?;
        Ok(buffer.freeze())
    }
}

pub(super) fn open(
    blob: &Blob,
    group: &RowGroupMetaData,
    leaf: usize,
) -> Result<Box<dyn PageReader>> {
    let chunk = group.column(leaf);
    let is_snappy = chunk.compression() == Compression::SNAPPY;
    // Some writers give an offset of zero for a dictionary that is not there.
    let dictionary = chunk.dictionary_page_offset().filter(|&offset| offset > 0);
    let mut described = chunk
        .clone()
        .into_builder()
        .set_dictionary_page_offset(dictionary);
    if is_snappy {
        // Told that the chunk is not compressed, the library hands its pages over as they are.
        described = described.set_compression(Compression::UNCOMPRESSED);
    }
    let (blob, rows) = (Arc::new(blob.clone()), group.num_rows() as usize);
    let stored = SerializedPageReader::new(blob, &described.build()?, rows, None)?;
    Ok(match is_snappy {
        true => Box::new(SnappyPages {
            stored,
            ahead: None,
        }),
        false => Box::new(stored),
    })
}

struct SnappyPages {
    stored: SerializedPageReader<Blob>,
    /// A page that was decompressed along with the one before it.
    ahead: Option<Page>,
}

impl PageReader for SnappyPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        if self.ahead.is_some() {
            return Ok(self.ahead.take());
        }
        let Some(page) = self.stored.get_next_page()? else {
            return Ok(None);
        };
        let mut first = Inflating::new(page)?;
        let second = if first.is_slow() {
            self.stored.get_next_page()?
        } else {
            None
        };
        let mut second = second.map(Inflating::new).transpose()?;
        let finished = match &mut second {
            Some(second) => first.block().finish_with(second.block()),
            None => first.block().finish(),
        };
        finished.ok_or_else(not_snappy)?;
        self.ahead = second.map(Inflating::into_page);
        Ok(Some(first.into_page()))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        let Some(page) = &self.ahead else {
            return self.stored.peek_next_page();
        };
        Ok(Some(PageMetadata {
            num_rows: match page {
                Page::DataPageV2 { num_rows, .. } => Some(*num_rows as usize),
                _ => None,
            },
            num_levels: page.is_data_page().then(|| page.num_values() as usize),
            is_dict: page.is_dictionary_page(),
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.ahead
            .take()
            .map_or_else(|| self.stored.skip_next_page(), |_| Ok(()))
    }
}

impl Iterator for SnappyPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

fn not_snappy() -> ParquetError {
    ParquetError::General("a page is not valid Snappy data".into())
}

/// A stored page, and the buffer that it is decompressed into.
struct Inflating {
    page: Page,
    buffer: PageBuffer,
    /// How many bytes at the start are not compressed: the levels of a version 2 page.
    plain: usize,
    tags: Bytes,
}

impl Inflating {
    fn new(page: Page) -> Result<Self> {
        let stored = page.buffer();
        let plain = match page {
            Page::DataPageV2 {
                is_compressed: false,
                ..
            } => stored.len(),
            Page::DataPageV2 {
                def_levels_byte_len,
                rep_levels_byte_len,
                ..
            } => def_levels_byte_len as usize + rep_levels_byte_len as usize,
            _ => 0,
        };
        let (length, header) = match stored.get(plain..).ok_or_else(not_snappy)? {
            [] => (0, 0),
            block => read_varint(block)
                .filter(|(length, _)| *length <= block.len() * MOST_SNAPPY_GROWTH)
                .ok_or_else(not_snappy)?,
        };
        let mut buffer = PageBuffer::new(plain + length);
        buffer.as_mut_slice()[..plain].copy_from_slice(&stored[..plain]);
        let tags = stored.slice(plain + header..);
        Ok(Self {
            page,
            buffer,
            plain,
            tags,
        })
    }

    /// Whether it pays to hold a second page in order to decompress both in step. Data that did not
    /// compress is a few long literals.
    fn is_slow(&self) -> bool {
        let length = self.buffer.as_ref().len();
        self.tags.len() < length - length / 16 && length < LARGEST_PAIRED
    }

    fn block(&mut self) -> Block<'_> {
        Block::new(&self.tags, &mut self.buffer.as_mut_slice()[self.plain..])
    }

    fn into_page(mut self) -> Page {
        let (Page::DataPage { buf, .. }
        | Page::DataPageV2 { buf, .. }
        | Page::DictionaryPage { buf, .. }) = &mut self.page;
        *buf = self.buffer.freeze();
        self.page
    }
}
