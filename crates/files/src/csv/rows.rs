//! Reads a piece a batch of rows at a time, and tells where the wanted values are.

use super::dialect::Dialect;
use super::fields::{Fields, Flaw};
use super::regular;
use crate::failure::Attempt;
use crate::format::BATCH_ROWS;
use crate::text::cells::{Cells, Span};
use crate::text::input::{Ending, Input};

pub(crate) struct Rows {
    pub(crate) input: Input,
    /// Those of the latest record that was not regular.
    pub(crate) fields: Fields,
    /// How many fields a record should have.
    pub(crate) width: usize,
    /// The fields to find.
    pub(crate) wanted: Vec<usize>,
    /// The text of each row of the batch.
    pub(crate) records: Vec<Span>,
    /// The rows of the batch that have another width.
    pub(crate) ragged: Vec<usize>,
    /// The first record of the batch whose quotes leave a doubt.
    pub(crate) flawed: Option<(Span, Flaw)>,
    /// How many records of bare separators have been left out.
    pub(crate) empty: usize,
    columns: Vec<Vec<Span>>,
    spare: String,
    starts: Vec<u32>,
}

impl Rows {
    pub(crate) fn new(input: Input, dialect: Dialect) -> Self {
        Self {
            input,
            fields: Fields::new(dialect),
            width: 0,
            wanted: Vec::new(),
            records: Vec::new(),
            ragged: Vec::new(),
            flawed: None,
            empty: 0,
            columns: Vec::new(),
            spare: String::new(),
            starts: Vec::new(),
        }
    }

    /// The values of the field `self.wanted[index]`.
    pub(crate) fn cells(&self, index: usize) -> Cells<'_> {
        Cells {
            block: self.input.block(),
            spare: &self.spare,
            spans: &self.columns[index],
        }
    }

    pub(crate) fn text(&self, record: Span) -> &str {
        &self.input.block()[record.range()]
    }

    /// The fields of `record`, which must be the latest that [`Self::next_record`] gave.
    pub(crate) fn values(&self, record: Span) -> impl Iterator<Item = Option<&str>> {
        (0..self.fields.len()).map(move |position| self.fields.value(self.text(record), position))
    }

    /// The next record that is neither blank nor a comment, outside of any batch.
    pub(crate) fn next_record(&mut self) -> Attempt<Option<Span>> {
        while self.input.has_more()? {
            if !self.skip_line()
                && let Some(record) = self.split(true)?
            {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    /// Reads the next batch, all from one block. False at the end of the piece.
    pub(crate) fn fill(&mut self) -> Attempt<bool> {
        self.columns.resize(self.wanted.len(), Vec::new());
        self.columns.iter_mut().for_each(Vec::clear);
        self.records.clear();
        self.ragged.clear();
        self.spare.clear();
        self.flawed = None;
        while self.records.is_empty() && self.input.has_more()? {
            loop {
                self.add_regular();
                if self.records.len() == BATCH_ROWS || self.input.rest().is_empty() {
                    break;
                }
                if !self.skip_line() {
                    let Some(record) = self.split(self.records.is_empty())? else {
                        break;
                    };
                    self.add(record);
                }
            }
        }
        Ok(!self.records.is_empty())
    }

    fn skip_line(&mut self) -> bool {
        let length = self.input.line_length();
        let is_skipped = self.fields.dialect.skips(&self.input.rest()[..length]);
        if is_skipped {
            self.input.consume(length);
        }
        is_skipped
    }

    /// Consumes a record, unless it goes on past the block and no other `may_be_read`.
    fn split(&mut self, may_be_read: bool) -> Attempt<Option<Span>> {
        if !self.fields.dialect.is_multi_line {
            let length = self.input.line_length();
            self.fields.split(&self.input.rest()[..length]);
            return Ok(Some(self.input.consume(length)));
        }
        loop {
            let length = self.fields.split(self.input.rest());
            let is_open = self.fields.flaw == Some(Flaw::Unclosed);
            if is_open && !may_be_read {
                return Ok(None);
            }
            if !is_open || !self.input.read_more()? {
                return Ok(Some(self.input.consume(length)));
            }
        }
    }

    fn add(&mut self, record: Span) {
        let (block, fields) = (self.input.block(), &self.fields);
        let text = &block[record.range()];
        let are_empty_from =
            |first| (first..fields.len()).all(|position| fields.written(text, position).is_empty());
        let is_exact = fields.dialect.is_exact;
        // In a single column, `""` is how a null is kept from being a blank line.
        if is_exact && fields.flaw.is_none() && self.width > 1 && are_empty_from(0) {
            self.empty += 1;
            return;
        }
        let is_padded = is_exact && fields.len() > self.width && are_empty_from(self.width);
        if fields.len() != self.width && !is_padded {
            self.ragged.push(self.records.len());
        }
        self.flawed = self.flawed.or(fields.flaw.map(|flaw| (record, flaw)));
        for (column, &position) in self.columns.iter_mut().zip(&self.wanted) {
            column.push(fields.value(text, position).map_or(Span::NULL, |value| {
                let start = block.len() + self.spare.len();
                self.spare.push_str(value);
                Span::new(start, start + value.len())
            }));
        }
        self.records.push(record);
    }

    fn add_regular(&mut self) {
        let (width, most) = (self.width, BATCH_ROWS - self.records.len());
        if width == 0 || most == 0 || *self.input.ending() != Ending::Line {
            return;
        }
        let (block, start) = (self.input.block(), self.input.position());
        let dialect = &self.fields.dialect;
        let count = regular::lines(block, start, (width, most), dialect, &mut self.starts);
        if count == 0 {
            return;
        }
        let (bytes, starts) = (block.as_bytes(), &self.starts[..=count * width]);
        let lines = || starts.windows(width + 1).step_by(width);
        // A field ends before its separator, or before the line's LF or CRLF.
        let span = |start: u32, next: u32| {
            let (start, end) = (start as usize, next as usize - 1);
            let has_return = end > start && bytes[end - 1] == b'\r';
            (start, end - usize::from(has_return))
        };
        self.records.extend(lines().map(|line| {
            let (start, end) = span(line[0], line[width]);
            Span::new(start, end)
        }));
        let (quote, null_lengths) = (dialect.quote.unwrap_or(0), dialect.null_lengths());
        for (column, &position) in self.columns.iter_mut().zip(&self.wanted) {
            column.extend(lines().map(|line| {
                let (start, end) = (line[position] as usize, line[position + 1] as usize - 1);
                let is_bare = null_lengths >> ((end - start) % 64) & 1 == 0
                    && bytes[start] > b' '
                    && bytes[start] != quote
                    && bytes[end - 1] > b' ';
                if is_bare {
                    return Span::new(start, end);
                }
                let (start, end) = span(line[position], line[position + 1]);
                dialect.value(block, start, end, &mut self.spare)
            }));
        }
        self.input.advance(starts[count * width] as usize - start);
    }
}
