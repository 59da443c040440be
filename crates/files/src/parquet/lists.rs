//! Decodes a top-level list of numbers or of coded text.
//!
//! A page has two levels for each element, and for each list that is empty or null. A repetition
//! level of zero starts a row, which may go on in later pages. The definition level counts how much
//! is there: the list, an element, its value. The values are read as those of a flat column.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, ListArray, new_empty_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use keyfold_fold::{in_form, joined};
use parquet::basic::Repetition;
use parquet::file::metadata::ColumnChunkMetaData;

use super::cursor::Cursor;
use super::flat::Decode;
use super::runs::{Runs, cut_short};
use crate::failure::{Attempt, Failure};

/// So many levels are unpacked at a time, however many a page has.
const LEVELS: usize = 4096;

pub(super) struct ListReader {
    cursor: Cursor,
    decode: Decode,
    element: DataType,
    /// The least definition levels of an element, and of one that is not null.
    has_element: u32,
    has_value: u32,
    /// The page's repetition and definition levels, and how many of them are still packed.
    packed: Option<(Runs, Runs, usize)>,
    repetition: Vec<u32>,
    definition: Vec<u32>,
    /// How many of the unpacked levels are used.
    used: usize,
}

/// The rows of a batch while it is read.
struct Rows {
    count: usize,
    elements: usize,
    /// For each row, its first element and its first definition level. There is one place to spare.
    starts: Vec<i32>,
    levels: Vec<u8>,
    /// The elements from earlier pages, and which of this page's have a value.
    pieces: Vec<ArrayRef>,
    valid: BooleanBufferBuilder,
}

impl ListReader {
    /// `cursor` is at the start of the chunk, and `decode` gives elements, which may be coded.
    pub(super) fn new(
        cursor: Cursor,
        decode: Decode,
        chunk: &ColumnChunkMetaData,
        element: DataType,
    ) -> Self {
        let column = chunk.column_descr();
        let is_optional = column.self_type().get_basic_info().repetition() == Repetition::OPTIONAL;
        let has_value = column.max_def_level() as u32;
        Self {
            cursor,
            decode,
            element,
            has_element: has_value - u32::from(is_optional),
            has_value,
            packed: None,
            repetition: Vec::new(),
            definition: Vec::new(),
            used: 0,
        }
    }

    pub(super) fn read(&mut self, count: usize) -> Attempt<ArrayRef> {
        let mut rows = Rows {
            count: 0,
            elements: 0,
            starts: vec![0; count + 1],
            levels: vec![0; count + 1],
            pieces: Vec::new(),
            valid: BooleanBufferBuilder::new(0),
        };
        while self.used < self.repetition.len() || self.unpack(&mut rows)? {
            // No level starts more than one row, and the last row ends where another starts.
            let ahead = &self.repetition[self.used..];
            let levels = match count - rows.count {
                0 => ahead.iter().take_while(|&&level| level > 0).count(),
                missing => missing.min(ahead.len()),
            };
            if levels == 0 {
                break;
            }
            self.take(levels, &mut rows);
        }
        self.read_elements(&mut rows)?;
        if rows.count < count {
            return Err(cut_short());
        }
        if rows.starts[0] > 0 {
            return Err(Failure::damaged("a column starts within a list"));
        }
        rows.starts[count] = i32::try_from(rows.elements)
            .map_err(|_| Failure::damaged("some lists have over two billion elements"))?;

        let is_list = |row: usize| u32::from(rows.levels[row]) + 1 >= self.has_element;
        let nulls = NullBuffer::new(BooleanBuffer::collect_bool(count, is_list));
        let values = match rows.pieces.is_empty() {
            true => new_empty_array(&self.element),
            false => joined(&rows.pieces)?,
        };
        Ok(Arc::new(ListArray::try_new(
            Field::new_list_field(self.element.clone(), true).into(),
            OffsetBuffer::new(rows.starts.into()),
            values,
            Some(nulls).filter(|nulls| nulls.null_count() > 0),
        )?))
    }

    /// Adds what the next `count` levels say. Lists have random lengths, so no branch follows them.
    fn take(&mut self, count: usize, rows: &mut Rows) {
        let (has_element, has_value) = (self.has_element, self.has_value);
        let definition = &self.definition[self.used..][..count];
        let (mut row, mut elements) = (rows.count, rows.elements);
        let (starts, levels) = (&mut rows.starts[..], &mut rows.levels[..]);
        for (&repeats, &defined) in self.repetition[self.used..].iter().zip(definition) {
            (starts[row], levels[row]) = (elements as i32, defined as u8);
            row += usize::from(repeats == 0);
            elements += usize::from(defined >= has_element);
        }
        let added = elements - rows.elements;
        if definition.iter().filter(|&&it| it >= has_value).count() == added {
            rows.valid.append_n(added, true);
        } else {
            let of_elements = definition.iter().filter(|&&level| level >= has_element);
            of_elements.for_each(|&level| rows.valid.append(level >= has_value));
        }
        (rows.count, rows.elements) = (row, elements);
        self.used += count;
    }

    /// Unpacks more levels, unless the chunk has ended.
    fn unpack(&mut self, rows: &mut Rows) -> Attempt<bool> {
        if self.packed.as_ref().is_none_or(|(_, _, left)| *left == 0) {
            self.read_elements(rows)?;
            let width = self.has_value.ilog2() as u8 + 1;
            self.packed = match self.cursor.next_page()? {
                Some(page) => Some((
                    Runs::new(page.repetition, 1)?,
                    Runs::new(page.definition, width)?,
                    page.count,
                )),
                None => None,
            };
        }
        let Some((repetition, definition, left)) = &mut self.packed else {
            return Ok(false);
        };
        let count = LEVELS.min(*left);
        (*left, self.used) = (*left - count, 0);
        self.repetition.resize(count, 0);
        self.definition.resize(count, 0);
        repetition.read(&mut self.repetition)?;
        definition.read(&mut self.definition)?;
        Ok(true)
    }

    /// Decodes the elements that `rows` has in the present page.
    fn read_elements(&mut self, rows: &mut Rows) -> Attempt<()> {
        let valid = rows.valid.finish();
        if !valid.is_empty() {
            self.cursor.announce(&valid);
            let elements = (self.decode)(&mut self.cursor, valid.len())?;
            rows.pieces.push(in_form(&elements, &self.element)?);
        }
        Ok(())
    }
}
