//! Reads a row group batch by batch. It holds a page or two of each column, never a whole chunk.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::DataType as Arrow;
use keyfold_fold::with_plain_numbers;
use keyfold_operators::batch_of;
use keyfold_types::Field;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Type;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};

use super::conform::Conform;
use super::cursor::Cursor;
use super::footer::Footer;
use super::lists::ListReader;
use super::{calendar, flat, leaves, pages};
use crate::failure::{Attempt, Failure};
use crate::format::{BATCH_BYTES, BATCH_ROWS, Decoded, Selection};
use crate::storage::Blob;

/// A repetition and a definition level.
const LEVEL_BYTES: i64 = 4;

#[derive(Clone, Debug)]
pub(crate) struct RowGroup {
    pub(super) footer: Arc<Footer>,
    index: usize,
}

/// Reads the next so many rows of a column.
type Reader = Box<dyn FnMut(usize) -> Attempt<ArrayRef> + Send>;

/// Where the values of a selected column come from.
enum Decoder {
    /// The file lacks the column.
    Nulls,
    Own(Reader),
    /// The library's reader, with the column's position among the file's.
    Library(usize),
}

impl RowGroup {
    /// Those that have rows.
    pub(super) fn all(footer: &Arc<Footer>) -> impl Iterator<Item = Self> {
        let group = |index| Self {
            footer: footer.clone(),
            index,
        };
        (0..footer.metadata.num_row_groups())
            .map(group)
            .filter(|group| group.rows() > 0)
    }

    pub(super) fn metadata(&self) -> &RowGroupMetaData {
        self.footer.metadata.row_group(self.index)
    }

    pub(crate) fn rows(&self) -> usize {
        self.metadata().num_rows() as usize
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.metadata().compressed_size().max(0) as u64
    }

    /// The memory of the footer that it shares with its file's other row groups.
    pub(crate) fn footer_bytes(&self) -> usize {
        self.footer.bytes
    }

    /// The column chunks of a top-level field.
    pub(super) fn chunks(&self, field: usize) -> &[ColumnChunkMetaData] {
        let (all, first) = (self.metadata().columns(), &self.footer.first_leaves);
        let end = first.get(field + 1).copied().unwrap_or(all.len());
        all.get(first[field]..end).unwrap_or_default()
    }

    /// The positions of the chunks that hold a column, or those of its fields that it names.
    fn leaves(&self, column: &Field, case_sensitive: bool) -> Vec<usize> {
        let Some(field) = self.footer.find(&column.name, case_sensitive) else {
            return Vec::new();
        };
        let needed = leaves::needed(self.footer.fields[field].data_type(), &column.data_type);
        let all = self.footer.first_leaves[field]..self.metadata().num_columns();
        all.zip(needed)
            .filter_map(|(leaf, is_needed)| is_needed.then_some(leaf))
            .collect()
    }

    /// About what an average row of a column takes once it is read.
    pub(crate) fn row_bytes(&self, column: &Field, case_sensitive: bool) -> usize {
        self.decoded_bytes(&self.leaves(column, case_sensitive)) / self.rows()
    }

    /// Where the chunks of a column lie in the file.
    pub(crate) fn byte_ranges(&self, column: &Field, case_sensitive: bool) -> Vec<Range<u64>> {
        let leaves = self.leaves(column, case_sensitive).into_iter();
        let chunks = leaves.map(|leaf| self.metadata().column(leaf));
        let range = |chunk: &ColumnChunkMetaData| {
            let dictionary = chunk.dictionary_page_offset().filter(|&offset| offset > 0);
            let start = u64::try_from(dictionary.unwrap_or(chunk.data_page_offset())).ok()?;
            Some(start..start + u64::try_from(chunk.compressed_size()).ok()?)
        };
        chunks.filter_map(range).collect()
    }

    /// The elements of lists may be stored in next to no bytes, so they count by their number too.
    fn decoded_bytes(&self, leaves: &[usize]) -> usize {
        let bytes = |chunk: &ColumnChunkMetaData| {
            let element = match chunk.column_type() {
                _ if chunk.column_descr().max_rep_level() == 0 => 0,
                Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY => 16 + LEVEL_BYTES,
                _ => 8 + LEVEL_BYTES,
            };
            let elements = chunk.num_values().max(0).saturating_mul(element);
            elements.saturating_add(chunk.uncompressed_size().max(0)) as usize
        };
        leaves
            .iter()
            .map(|&leaf| bytes(self.metadata().column(leaf)))
            .fold(0, usize::saturating_add)
    }

    /// Whether a column is best read as codes into a dictionary of `data_type`.
    pub(crate) fn has_codes(&self, column: &str, data_type: &Arrow, case_sensitive: bool) -> bool {
        let field = self.footer.find(column, case_sensitive);
        field.is_some_and(|field| {
            let is_worthwhile =
                |chunk| *data_type == Arrow::Utf8View || flat::has_few_numbers(chunk);
            self.holds_codes(field, data_type) && self.chunks(field).iter().all(is_worthwhile)
        })
    }

    fn holds_codes(&self, field: usize, data_type: &Arrow) -> bool {
        self.footer.fields[field].data_type() == data_type
            && matches!(self.chunks(field), [chunk] if flat::holds_codes(chunk, data_type))
    }

    pub(super) fn read(
        &self,
        blob: &Blob,
        selection: Selection,
        case_sensitive: bool,
    ) -> Attempt<Decoded> {
        let (mut decoders, mut left_to_library, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut library_fields = Vec::new();
        let part = selection.part.clone().unwrap_or(0..self.rows());
        for (wanted, &column) in selection.output.fields().iter().zip(&selection.columns) {
            let Some(field) = self.footer.find(wanted.name(), case_sensitive) else {
                decoders.push(Decoder::Nulls);
                continue;
            };
            let mut leaves = self.leaves(&selection.table[column], case_sensitive);
            bytes += self.decoded_bytes(&leaves);
            decoders.push(
                match self.own_reader(blob, field, wanted.data_type(), part.start)? {
                    Some(reader) => Decoder::Own(reader),
                    None => {
                        left_to_library.append(&mut leaves);
                        library_fields.push(field);
                        Decoder::Library(field)
                    }
                },
            );
        }
        // Its batches have each column once, in the file's order.
        library_fields.sort_unstable();
        library_fields.dedup();
        let batch_rows = (BATCH_BYTES / (bytes / self.rows()).max(1)).clamp(1, BATCH_ROWS);
        let mut library = self.library_reader(blob, left_to_library, batch_rows, &part)?;

        let is_legacy = calendar::is_legacy(&self.footer);
        let mut next_batch = move |rows| -> Attempt<RecordBatch> {
            let decoded = library.as_mut().and_then(Iterator::next).transpose()?;
            let mut columns = Vec::with_capacity(decoders.len());
            for (decoder, wanted) in decoders.iter_mut().zip(selection.output.fields()) {
                let array: ArrayRef = match decoder {
                    Decoder::Nulls => new_null_array(wanted.data_type(), rows),
                    Decoder::Own(reader) => reader(rows)?,
                    Decoder::Library(field) => (decoded
                        .as_ref()
                        .zip(library_fields.binary_search(field).ok()))
                    .and_then(|(batch, at)| batch.columns().get(at).cloned())
                    .ok_or_else(|| Failure::damaged("a column ends before its row group"))?,
                };
                let column = wanted.name();
                if is_legacy {
                    calendar::refuse_early(&with_plain_numbers(&array)?.to_data(), column)?;
                }
                let conform = Conform {
                    column,
                    case_sensitive,
                };
                columns.push(conform.apply(&array, wanted.data_type())?);
            }
            Ok(batch_of(&selection.output, columns, rows)?)
        };
        let starts = part.clone().step_by(batch_rows);
        Ok(Box::new(starts.map(move |start| {
            next_batch(batch_rows.min(part.end - start))
        })))
    }

    fn own_reader(
        &self,
        blob: &Blob,
        field: usize,
        wanted: &Arrow,
        first_row: usize,
    ) -> Attempt<Option<Reader>> {
        let [chunk] = self.chunks(field) else {
            return Ok(None);
        };
        let (stored, is_list) = match self.footer.fields[field].data_type() {
            // Pages do not say how many lists they hold, and the library skips those faster.
            Arrow::List(item) if first_row == 0 => (item.data_type(), true),
            other => (other, false),
        };
        let as_codes = match wanted {
            _ if is_list => *stored == Arrow::Utf8View && flat::holds_codes(chunk, stored),
            Arrow::Dictionary(_, entries) => self.holds_codes(field, entries),
            _ => false,
        };
        let mut decode = match flat::holds_numbers(chunk, stored) {
            true => flat::numbers(chunk, stored.clone(), as_codes),
            false if as_codes => flat::text_codes(),
            false => return Ok(None),
        };
        let pages = pages::open(blob, self.metadata(), self.footer.first_leaves[field])?;
        let mut cursor = Cursor::new(pages, chunk);
        if is_list {
            let mut lists = ListReader::new(cursor, decode, chunk, stored.clone());
            return Ok(Some(Box::new(move |rows| lists.read(rows))));
        }
        let in_page = cursor.skip_pages(first_row)?;
        let mut reader: Reader = Box::new(move |rows| decode(&mut cursor, rows));
        for start in (0..in_page).step_by(BATCH_ROWS) {
            reader(BATCH_ROWS.min(in_page - start))?;
        }
        Ok(Some(reader))
    }

    fn library_reader(
        &self,
        blob: &Blob,
        leaves: Vec<usize>,
        batch_rows: usize,
        part: &Range<usize>,
    ) -> Attempt<Option<ParquetRecordBatchReader>> {
        if leaves.is_empty() {
            return Ok(None);
        }
        let descriptor = self.metadata().schema_descr();
        let mask = ProjectionMask::leaves(descriptor, leaves);
        let levels = parquet_to_arrow_field_levels(descriptor, mask, Some(&self.footer.fields))?;
        let pages = Opened { group: self, blob };
        let rows = (part.len() < self.rows())
            .then(|| RowSelection::from_consecutive_ranges([part.clone()].into_iter(), part.end));
        let reader =
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &pages, batch_rows, rows);
        Ok(Some(reader?))
    }
}

/// Feeds the library's reader from our pages.
struct Opened<'a> {
    group: &'a RowGroup,
    blob: &'a Blob,
}

impl RowGroups for Opened<'_> {
    fn num_rows(&self) -> usize {
        self.group.rows()
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        Ok(Box::new(OneChunk(Some(pages::open(
            self.blob,
            self.group.metadata(),
            leaf,
        )?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group.metadata()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.group.footer.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
