//! Reads a piece a batch of rows at a time, and tells where the wanted values are.

use keyfold_fold::vectorised;
use keyfold_functions::csv::{Dialect, Fields, Flaw};

use super::familiar::Familiar;
use super::regular::{self, Marks};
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
    /// For the first so many of them, values that may be given as null, which saves finding them.
    pub(crate) familiar: Vec<Familiar>,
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
    marks: Marks,
}

impl Rows {
    pub(crate) fn new(input: Input, dialect: Dialect) -> Self {
        Self {
            input,
            fields: Fields::new(dialect),
            width: 0,
            wanted: Vec::new(),
            familiar: Vec::new(),
            records: Vec::new(),
            ragged: Vec::new(),
            flawed: None,
            empty: 0,
            columns: Vec::new(),
            spare: String::new(),
            marks: Marks::default(),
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
        (0..self.fields.count()).map(move |position| self.fields.value(self.text(record), position))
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
                vectorised(
                    #[inline(always)]
                    || self.add_regular(),
                );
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
        let are_empty_from = |first| {
            (first..fields.count()).all(|position| fields.written(text, position).is_empty())
        };
        let is_exact = fields.dialect.is_exact;
        // In a single column, `""` is how a null is kept from being a blank line.
        if is_exact && fields.flaw.is_none() && self.width > 1 && are_empty_from(0) {
            self.empty += 1;
            return;
        }
        let is_padded = is_exact && fields.count() > self.width && are_empty_from(self.width);
        if fields.count() != self.width && !is_padded {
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

    #[inline(always)]
    fn add_regular(&mut self) {
        let (width, most) = (self.width, BATCH_ROWS - self.records.len());
        if width == 0 || most == 0 || *self.input.ending() != Ending::Line {
            return;
        }
        let (block, start) = (self.input.block(), self.input.position());
        let dialect = &self.fields.dialect;
        let bytes = block.as_bytes();
        let count = regular::lines(bytes, start, (width, most), dialect, &mut self.marks);
        if count == 0 {
            return;
        }
        let lines = &self.marks.lines[..=count];
        let record = |line: &[u32]| Span::new(line[0] as usize, end_before(bytes, line[1]));
        self.records.extend(lines.windows(2).map(record));
        for (index, (column, &position)) in self.columns.iter_mut().zip(&self.wanted).enumerate() {
            let first = column.len();
            column.resize(first + count, Span::NULL);
            let run = Run {
                block,
                dialect,
                starts: &self.marks.fields[position..],
                width,
                is_last: position + 1 == width,
                spans: &mut column[first..],
                spare: &mut self.spare,
            };
            // Each arm becomes a loop of its own, which does not ask what is familiar.
            match self.familiar.get(index).unwrap_or(&Familiar::Nothing) {
                Familiar::Nothing => run.find(Familiar::Nothing),
                Familiar::Integer(longest) => run.find(Familiar::Integer(*longest)),
                Familiar::Number(point) => run.find(Familiar::Number(*point)),
                other => run.find(*other),
            }
        }
        self.input.advance(lines[count] as usize - start);
    }
}

/// The end of the last field of a line, given where the next line starts.
#[inline(always)]
fn end_before(bytes: &[u8], next: u32) -> usize {
    // A regular line is never blank.
    let feed = next as usize - 1;
    feed - usize::from(bytes[feed - 1] == b'\r')
}

/// One column of some regular lines.
struct Run<'a> {
    block: &'a str,
    dialect: &'a Dialect,
    /// The starts of all fields, from this column's first.
    starts: &'a [u32],
    width: usize,
    is_last: bool,
    /// All null at first.
    spans: &'a mut [Span],
    spare: &'a mut String,
}

impl Run<'_> {
    #[inline(always)]
    fn find(self, familiar: Familiar) {
        let (bytes, dialect) = (self.block.as_bytes(), self.dialect);
        let (quote, null_lengths) = (dialect.quote.unwrap_or(0), dialect.null_lengths());
        for (row, span) in self.spans.iter_mut().enumerate() {
            let (next, start) = (
                self.starts[row * self.width + 1],
                self.starts[row * self.width],
            );
            let (start, end) = match self.is_last {
                true => (start as usize, end_before(bytes, next)),
                false => (start as usize, next as usize - 1),
            };
            if familiar.knows(bytes, start, end - start) {
                continue;
            }
            let is_bare = null_lengths >> ((end - start) % 64) & 1 == 0
                && bytes[start] > b' '
                && bytes[start] != quote
                && bytes[end - 1] > b' ';
            *span = match is_bare {
                true => Span::new(start, end),
                false => value(dialect, self.block, start, end, self.spare),
            };
        }
    }
}

/// The value of a field of a regular line. One that is not in `block` is added to `spare`.
#[inline]
fn value(dialect: &Dialect, block: &str, start: usize, end: usize, spare: &mut String) -> Span {
    let (mut start, mut end, bytes) = (start, end, block.as_bytes());
    if start < end && Some(bytes[start]) == dialect.quote {
        (start, end) = (start + 1, end - 1);
        if start == end && !dialect.is_null(&dialect.empty) {
            start = block.len() + spare.len();
            spare.push_str(&dialect.empty);
            return Span::new(start, start + dialect.empty.len());
        } else if start == end {
            return Span::NULL;
        }
    } else {
        while dialect.trims_start && start < end && dialect.is_padding(bytes[start].into()) {
            start += 1;
        }
        while dialect.trims_end && start < end && dialect.is_padding(bytes[end - 1].into()) {
            end -= 1;
        }
    }
    match start == end || dialect.is_null(&block[start..end]) {
        true => Span::NULL,
        false => Span::new(start, end),
    }
}
