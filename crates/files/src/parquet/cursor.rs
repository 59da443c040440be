//! Walks the pages of a column chunk, and hands their values to a decoder with the nulls left out.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::ArrowNativeType;
use arrow::util::bit_chunk_iterator::UnalignedBitChunk;
use bytes::{Buf, Bytes};
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;

use super::runs::{Runs, cut_short};
use crate::failure::{Attempt, Failure};

pub(super) fn is_dictionary(encoding: Encoding) -> bool {
    matches!(
        encoding,
        Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY
    )
}

pub(super) fn split(bytes: &mut Bytes, length: usize) -> Attempt<Bytes> {
    let enough = length <= bytes.len();
    enough.then(|| bytes.split_to(length)).ok_or_else(cut_short)
}

/// The values of a page that are not yet read. Nulls take no room here.
pub(super) enum Values {
    Plain(Bytes),
    Coded(Runs),
}

/// The packed levels of a page, and how many there are of each kind.
pub(super) struct Levels {
    pub(super) repetition: Bytes,
    pub(super) definition: Bytes,
    pub(super) count: usize,
}

/// A position in a column chunk.
pub(super) struct Cursor {
    pages: Box<dyn PageReader>,
    is_optional: bool,
    is_repeated: bool,
    /// The dictionary page and its number of entries, from when it is met until it is taken.
    pub(super) dictionary: Option<(Bytes, usize)>,
    /// Which rows of the page have a value, unless all have.
    presence: Option<Runs>,
    values: Values,
    rows_in_page: usize,
}

impl Cursor {
    pub(super) fn new(pages: Box<dyn PageReader>, chunk: &ColumnChunkMetaData) -> Self {
        Self {
            pages,
            is_optional: chunk.column_descr().max_def_level() > 0,
            is_repeated: chunk.column_descr().max_rep_level() > 0,
            dictionary: None,
            presence: None,
            values: Values::Plain(Bytes::new()),
            rows_in_page: 0,
        }
    }

    /// Passes, without reading them, the pages that hold only rows before `row`. Says how many
    /// rows of the next page come before it.
    pub(super) fn skip_pages(&mut self, mut row: usize) -> Attempt<usize> {
        while row > 0 {
            let next = self.pages.peek_next_page()?.ok_or_else(cut_short)?;
            match next.num_levels {
                _ if next.is_dict => {
                    let page = self.pages.get_next_page()?.ok_or_else(cut_short)?;
                    self.dictionary = Some((page.buffer().clone(), page.num_values() as usize));
                }
                Some(rows) if rows <= row => {
                    self.pages.skip_next_page()?;
                    row -= rows;
                }
                _ => break,
            }
        }
        Ok(row)
    }

    /// The next `rows` values without a copy, if the page already has them as Arrow would.
    pub(super) fn lend<T>(&mut self, rows: usize) -> Attempt<Option<Buffer>> {
        match (&mut self.values, &self.presence) {
            (Values::Plain(bytes), None)
                if rows <= self.rows_in_page && bytes.as_ptr().cast::<T>().is_aligned() =>
            {
                self.rows_in_page -= rows;
                Ok(Some(split(bytes, rows * size_of::<T>())?.into()))
            }
            _ => Ok(None),
        }
    }

    /// The next `rows` rows. `decode` appends so many of a page's values.
    pub(super) fn read<T: ArrowNativeType>(
        &mut self,
        rows: usize,
        mut decode: impl FnMut(&mut Values, usize, &mut Vec<T>) -> Attempt<()>,
    ) -> Attempt<(Buffer, Option<NullBuffer>)> {
        let mut values = Vec::with_capacity(rows);
        let mut valid = BooleanBufferBuilder::new(rows);
        while valid.len() < rows {
            self.reach_rows()?;
            let (start, count) = (valid.len(), self.rows_in_page.min(rows - valid.len()));
            match &mut self.presence {
                Some(presence) => presence.read_bits(count, &mut valid)?,
                None => valid.append_n(count, true),
            }
            let present = UnalignedBitChunk::new(valid.as_slice(), start, count).count_ones();
            decode(&mut self.values, present, &mut values)?;
            self.rows_in_page -= count;
        }
        if values.len() == rows {
            return Ok((Buffer::from_vec(values), None));
        }
        let valid = valid.finish();
        let mut spread = vec![T::default(); rows];
        for (row, value) in valid.set_indices().zip(values) {
            spread[row] = value;
        }
        Ok((Buffer::from_vec(spread), Some(valid.into())))
    }

    /// Says which of the page's next elements have a value. In lists, those are the rows to read.
    pub(super) fn announce(&mut self, valid: &BooleanBuffer) {
        self.presence = (valid.count_set_bits() < valid.len()).then(|| Runs::of_bits(valid));
        self.rows_in_page = valid.len();
    }

    pub(super) fn reach_rows(&mut self) -> Attempt<()> {
        if self.rows_in_page == 0 {
            let levels = self.next_page()?.ok_or_else(cut_short)?;
            let mut presence = Runs::new(levels.definition, 1)?;
            let has_nulls = self.is_optional && !presence.repeats(1, levels.count)?;
            self.presence = has_nulls.then_some(presence);
            self.rows_in_page = levels.count;
        }
        Ok(())
    }

    /// Moves to the values of the next page that has any levels.
    pub(super) fn next_page(&mut self) -> Attempt<Option<Levels>> {
        while let Some(page) = self.pages.get_next_page()? {
            let (count, mut bytes) = (page.num_values() as usize, page.buffer().clone());
            let (repetition, definition) = match page {
                Page::DictionaryPage { .. } => {
                    self.dictionary = Some((bytes, count));
                    continue;
                }
                _ if count == 0 => continue,
                Page::DataPage {
                    rep_level_encoding,
                    def_level_encoding,
                    ..
                } => (
                    prefixed_levels(&mut bytes, self.is_repeated, rep_level_encoding)?,
                    prefixed_levels(&mut bytes, self.is_optional, def_level_encoding)?,
                ),
                Page::DataPageV2 {
                    rep_levels_byte_len,
                    def_levels_byte_len,
                    ..
                } => (
                    split(&mut bytes, rep_levels_byte_len as usize)?,
                    split(&mut bytes, def_levels_byte_len as usize)?,
                ),
            };
            self.values = match page.encoding() {
                Encoding::PLAIN => Values::Plain(bytes),
                coded if is_dictionary(coded) => {
                    // A page of nothing but nulls may lack even the width.
                    let width = bytes.try_get_u8().unwrap_or(0);
                    Values::Coded(Runs::new(bytes, width)?)
                }
                _ => return Err(Failure::damaged("a page's encoding contradicts the footer")),
            };
            return Ok(Some(Levels {
                repetition,
                definition,
                count,
            }));
        }
        Ok(None)
    }
}

/// Takes one kind of levels off a version 1 page, where they follow their length.
fn prefixed_levels(page: &mut Bytes, are_there: bool, encoding: Encoding) -> Attempt<Bytes> {
    match encoding {
        _ if !are_there => Ok(Bytes::new()),
        Encoding::RLE => {
            let length = split(page, 4)?.get_u32_le();
            split(page, length as usize)
        }
        _ => Err(Failure::damaged("levels are not in runs")),
    }
}
