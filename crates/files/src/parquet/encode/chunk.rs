//! One flat column chunk as version 1 pages: all of codes after a dictionary, or all plain.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType};
use parquet::column::page::{CompressedPage, Page};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::schema::types::ColumnDescPtr;

use super::codes;
use super::values::Values;
use crate::failure::{Attempt, Failure};
use crate::parquet::checksum;
use crate::parquet::tuning::Tuning;

/// A page stays in the L2 cache while it is compressed, and when it is read.
const PAGE_BYTES: usize = 256 << 10;
const PAGE_ROWS: usize = 1 << 16;
/// A reader holds the dictionary of each of its columns.
const MOST_DICTIONARY_BYTES: usize = 2 << 20;

pub(super) fn can_compress(codec: Compression) -> bool {
    use Compression::{SNAPPY, UNCOMPRESSED, ZSTD};
    matches!(codec, UNCOMPRESSED | SNAPPY | ZSTD(_))
}

/// The pages, and what the footer says of them.
pub(super) fn encode(
    array: &ArrayRef,
    column: &ColumnDescPtr,
    tuning: &Tuning,
) -> Attempt<(Bytes, ColumnCloseResult)> {
    let values = Values::of(array, column.physical_type())?;
    let plain_bytes = values.plain_bytes();
    let coded = match tuning.has_dictionaries {
        true => values.code(column.physical_type())?,
        false => None,
    };
    let code_bytes = |distinct: &Values| values.len() * codes::width(distinct.len()) / 8;
    let coded = coded.filter(|(distinct, _)| {
        let bytes = distinct.plain_bytes();
        bytes <= MOST_DICTIONARY_BYTES && bytes + code_bytes(distinct) < plain_bytes
    });
    let (encoding, value_bytes, bounded) = match &coded {
        Some((distinct, _)) => (Encoding::RLE_DICTIONARY, code_bytes(distinct), distinct),
        None => (Encoding::PLAIN, plain_bytes, &values),
    };

    let mut pages = Pages::new(tuning.compression, value_bytes);
    if let Some((distinct, _)) = &coded {
        distinct.write_plain(0..distinct.len(), &mut pages.next);
        pages.add(|buf| Page::DictionaryPage {
            buf,
            num_values: distinct.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
    }
    let (rows, data_offset, mut done) = (array.len(), pages.written.len(), 0);
    let page_rows = (PAGE_BYTES / (value_bytes / rows).max(1)).clamp(1, PAGE_ROWS);
    for start in (0..rows).step_by(page_rows) {
        let (count, page) = (page_rows.min(rows - start), &mut pages.next);
        let nulls = array.nulls().map(|nulls| nulls.slice(start, count));
        let present = done..done + count - nulls.as_ref().map_or(0, NullBuffer::null_count);
        done = present.end;
        if column.max_def_level() > 0 {
            write_levels(nulls, count, page);
        }
        match &coded {
            Some((distinct, codes)) => {
                let width = codes::width(distinct.len());
                page.push(width as u8);
                codes::write_runs(&codes[present], width, page);
            }
            None => values.write_plain(present, page),
        }
        pages.add(|buf| Page::DataPage {
            buf,
            num_values: count as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
    }

    let pages_of = |page_type, encoding, count| PageEncodingStats {
        page_type,
        encoding,
        count,
    };
    let dictionary =
        (coded.is_some()).then(|| pages_of(PageType::DICTIONARY_PAGE, Encoding::PLAIN, 1));
    let data = pages_of(
        PageType::DATA_PAGE,
        encoding,
        rows.div_ceil(page_rows) as i32,
    );
    let bytes = Bytes::from(pages.written);
    let metadata = ColumnChunkMetaData::builder(column.clone())
        .set_compression(tuning.compression)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
        .set_page_encoding_stats(dictionary.into_iter().chain([data]).collect())
        .set_num_values(rows as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(pages.uncompressed_bytes as i64)
        .set_dictionary_page_offset(coded.is_some().then_some(0))
        .set_data_page_offset(data_offset as i64)
        .set_statistics(bounded.statistics(array.null_count()));
    let closed = closed(metadata.build()?, rows);
    Ok((bytes, closed))
}

/// A chunk without filters or indexes, as the library takes one to splice into a file.
pub(in crate::parquet) fn closed(metadata: ColumnChunkMetaData, rows: usize) -> ColumnCloseResult {
    ColumnCloseResult {
        bytes_written: metadata.compressed_size() as u64,
        rows_written: rows as u64,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    }
}

/// Definition levels, after their length. Packed, they are Arrow's own bits.
fn write_levels(nulls: Option<NullBuffer>, rows: usize, page: &mut Vec<u8>) {
    let mut levels = Vec::new();
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        None => codes::write_repeated(1, rows, 1, &mut levels),
        Some(nulls) => {
            codes::start_packed(rows, &mut levels);
            levels.extend_from_slice(&nulls.inner().sliced()[..rows.div_ceil(8)]);
        }
    }
    page.extend((levels.len() as u32).to_le_bytes());
    page.extend(levels);
}

struct Pages {
    codec: Compression,
    /// The page being filled.
    next: Vec<u8>,
    snappy: snap::raw::Encoder,
    written: Vec<u8>,
    uncompressed_bytes: usize,
}

impl Pages {
    fn new(codec: Compression, expected_bytes: usize) -> Self {
        Self {
            codec,
            next: Vec::new(),
            snappy: snap::raw::Encoder::new(),
            written: Vec::with_capacity(expected_bytes + expected_bytes / 32),
            uncompressed_bytes: 0,
        }
    }

    fn add(&mut self, describe: impl FnOnce(Bytes) -> Page) -> Attempt<()> {
        if i32::try_from(self.next.len()).is_err() {
            return Err(Failure::damaged("a value is too long for a Parquet page"));
        }
        let stored = match self.codec {
            Compression::SNAPPY => self
                .snappy
                .compress_vec(&self.next)
                .map_err(Failure::damaged)?,
            Compression::ZSTD(level) => {
                zstd::bulk::compress(&self.next, level.compression_level())?
            }
            _ => self.next.clone(),
        };
        let page = CompressedPage::new(describe(stored.into()), self.next.len());
        self.uncompressed_bytes += checksum::write_page(page, &mut self.written)?;
        self.next.clear();
        Ok(())
    }
}
