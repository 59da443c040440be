//! One pass over a whole CSV file, on all cores: it checks every row, finds the kinds of value in
//! each column, and settles where the file can be split.

use std::ops::Range;

use keyfold_types::{Error, Result};
use serde::{Deserialize, Serialize};

use super::head::{Head, doubt};
use super::values::{self, Kinds, Values};
use super::{ExactCsv, check_quotes, wrong_width};
use crate::csv::{Familiar, Fields, Flaw, Rows};
use crate::failure::Attempt;
use crate::format::Extent;
use crate::parallel;
use crate::storage::Entry;
use crate::text::input::{Input, Place};

/// The condition of a piece that ends inside quotes, before its file does. No user sees it.
const SPLIT_IN_QUOTES: &str = "INTERNAL_ERROR";
/// After so many texts, and fewer other values, a column is plainly text.
const ENOUGH_TEXTS: usize = 32;
const TOTALS: [&str; 8] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "totale",
    "totaal",
];

pub(super) struct Survey {
    pub(super) head: Head,
    pub(super) pieces: Vec<Extent>,
    pub(super) columns: Vec<Tally>,
    /// How many rows have nothing but separators.
    pub(super) empty: usize,
}

/// What a column holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) kinds: Kinds,
    pub(super) texts: usize,
    pub(super) others: usize,
    /// The first value that is text, or a number with a comma.
    pub(super) oddity: Option<(String, Place)>,
}

#[derive(Default)]
struct Findings {
    columns: Vec<Tally>,
    empty: usize,
    rows: usize,
    last: Option<(String, Place)>,
}

impl Survey {
    pub(super) fn of(reader: &ExactCsv, file: &Entry, threads: usize) -> Result<Self> {
        let head =
            Head::of(file, &reader.options, &reader.room).map_err(|f| f.reading(&file.path))?;
        let examine = |pieces: &[Extent]| {
            parallel::map(pieces, threads, |piece| {
                examine(reader, &head, file, piece).map_err(|f| f.reading(&file.path))
            })
        };
        // If every piece ends outside quotes, then each of them also starts there.
        let is_cut =
            |found: &Result<_>| matches!(found, Err(e) if e.condition() == SPLIT_IN_QUOTES);
        let mut pieces = head.layout.split(file)?;
        let mut found = examine(&pieces);
        if is_cut(&found) {
            pieces = joined_inside_quotes(&head, file, &pieces, threads)?;
            found = examine(&pieces);
        }
        if is_cut(&found) {
            pieces = vec![Extent::Lines(0..file.size)];
            found = examine(&pieces);
        }
        let all = found?
            .into_iter()
            .reduce(Findings::then)
            .unwrap_or_default();
        if reader.options.get("footer").is_none() {
            check_totals(&head, file, &all).map_err(|failure| failure.reading(&file.path))?;
        }
        Ok(Self {
            head,
            pieces,
            columns: all.columns,
            empty: all.empty,
        })
    }

    /// All but the head, which the first lines tell.
    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        let lines = self.pieces.iter().filter_map(|piece| match piece {
            Extent::Lines(range) => Some(range),
            _ => None,
        });
        let sent = (Vec::from_iter(lines), &self.columns, self.empty);
        postcard::to_stdvec(&sent).map_err(Error::internal)
    }

    pub(super) fn decode(reader: &ExactCsv, file: &Entry, bytes: &[u8]) -> Result<Self> {
        let (lines, columns, empty): (Vec<_>, _, _) =
            postcard::from_bytes(bytes).map_err(Error::internal)?;
        Ok(Self {
            head: Head::of(file, &reader.options, &reader.room)
                .map_err(|f| f.reading(&file.path))?,
            pieces: lines.into_iter().map(Extent::Lines).collect(),
            columns,
            empty,
        })
    }
}

fn examine(reader: &ExactCsv, head: &Head, file: &Entry, piece: &Extent) -> Attempt<Findings> {
    let (mut rows, mut found) = (head.rows(file, piece)?, Findings::default());
    found.columns = vec![Tally::default(); rows.width];
    loop {
        let is_open = |&position: &usize| !found.columns[position].is_settled();
        rows.wanted = (0..rows.width).filter(is_open).collect();
        let familiar = |&position: &usize| reader.values.familiar(found.columns[position].kinds);
        rows.familiar = rows.wanted.iter().map(familiar).collect();
        if !rows.fill()? {
            found.empty = rows.empty;
            return Ok(found);
        }
        if matches!(rows.flawed, Some((_, Flaw::Unclosed))) && !rows.input.ends_file() {
            return Err(Error::execution(SPLIT_IN_QUOTES, "A piece ends inside quotes.").into());
        }
        check_quotes(&rows)?;
        let mut dropped = &[][..];
        if let Some(&row) = rows.ragged.first() {
            let fault = wrong_width(&rows, row);
            if !reader.mode.keeps(&rows.input, rows.records[row], &fault)? {
                dropped = &rows.ragged;
            }
        }
        for (index, &position) in rows.wanted.iter().enumerate() {
            found.columns[position].add(&rows, index, dropped, &reader.values);
        }
        found.rows += rows.records.len();
        found.last = (rows.records.last())
            .map(|&last| (rows.text(last).into(), rows.input.place(last.range().start)));
    }
}

/// Joins the pieces between which an odd number of quotes has gone by.
fn joined_inside_quotes(
    head: &Head,
    file: &Entry,
    pieces: &[Extent],
    threads: usize,
) -> Result<Vec<Extent>> {
    let count = |piece: &Extent| -> Attempt<_> {
        let (mut input, mut count) = (Input::open(file, piece, &head.layout)?, 0);
        while input.has_more()? {
            let quote = head.dialect.quote.unwrap_or_default();
            count += memchr::memchr_iter(quote, input.rest().as_bytes()).count();
            input.advance(input.rest().len());
        }
        Ok(count)
    };
    let counts = parallel::map(pieces, threads, |piece| {
        count(piece).map_err(|failure| failure.reading(&file.path))
    })?;
    let (mut joined, mut start, mut quotes) = (Vec::new(), 0, 0);
    for (piece, count) in pieces.iter().zip(counts) {
        quotes += count;
        if let Extent::Lines(Range { end, .. }) = *piece
            && (quotes % 2 == 0 || end == file.size)
        {
            joined.push(Extent::Lines(std::mem::replace(&mut start, end)..end));
        }
    }
    Ok(joined)
}

/// A row of totals would be counted twice by any sum.
fn check_totals(head: &Head, file: &Entry, found: &Findings) -> Attempt<()> {
    let Some((text, place)) = found.last.as_ref().filter(|_| found.rows > 1) else {
        return Ok(());
    };
    let mut fields = Fields::new(head.dialect.clone());
    fields.split(text);
    let cells = (0..fields.count()).map(|position| fields.written(text, position));
    let mut cells = cells.filter(|cell| !cell.is_empty()).peekable();
    let label = cells.next().unwrap_or_default().trim_end_matches(':');
    let is_label = TOTALS.iter().any(|total| total.eq_ignore_ascii_case(label));
    let is_figure = |cell: &str| cell.contains(|c: char| c.is_ascii_digit());
    if !is_label || cells.peek().is_none() || !cells.all(is_figure) {
        return Ok(());
    }
    let line = place.line(file, &head.layout)?;
    let cause = format!("line {line} looks like a row of totals: {text:?}");
    Err(doubt(
        cause,
        "--footer 1 leaves it out, and --footer 0 reads it as data.",
    )
    .into())
}

impl Findings {
    fn then(mut self, later: Self) -> Self {
        for (tally, later) in self.columns.iter_mut().zip(later.columns) {
            tally.kinds |= later.kinds;
            tally.texts += later.texts;
            tally.others += later.others;
            tally.oddity = tally.oddity.take().or(later.oddity);
        }
        self.empty += later.empty;
        self.rows += later.rows;
        self.last = later.last.or(self.last);
        self
    }
}

impl Tally {
    fn is_settled(&self) -> bool {
        self.kinds & values::CODE != 0 || self.texts > self.others.max(ENOUGH_TEXTS)
    }

    fn add(&mut self, rows: &Rows, index: usize, dropped: &[usize], values: &Values) {
        let (cells, mut row) = (rows.cells(index), 0);
        while !self.is_settled() {
            let familiar = values.familiar(self.kinds);
            let next = cells.first_other(row, familiar);
            // Familiar values look like nulls here, so a column with any counts both.
            self.others += if familiar == Familiar::Nothing {
                0
            } else {
                next - row
            };
            let Some(&span) = cells.spans.get(next) else {
                return;
            };
            row = next + 1;
            let is_read = dropped.binary_search(&next).is_err();
            let Some(text) = cells.text(span).filter(|text| is_read && !text.is_empty()) else {
                continue;
            };
            let kind = values.kind(text);
            self.kinds |= kind;
            self.texts += usize::from(kind == values::TEXT);
            self.others += usize::from(kind != values::TEXT);
            let is_odd = kind & (values::TEXT | values::COMMA | values::COMMA_THREE) != 0;
            if is_odd && self.oddity.is_none() {
                let place = rows.input.place(rows.records[next].range().start);
                self.oddity = Some((text.chars().take(60).collect(), place));
            }
        }
    }
}
