//! Which of the first records of a CSV file has the names of its columns.
//!
//! `csv-nose` finds a title only by its number of fields, and spreadsheets pad titles to the
//! table's width, so the header is located here, by what its cells stand above.

use std::cmp::Reverse;

use super::names::{are_names, are_usual};
use super::values::{number_kind, time_kind};
use crate::formulas::Author;

/// The most records that stand above a header.
const TITLES: usize = 30;
/// The most of them that fill every column, as the header does.
const WIDE_TITLES: usize = 4;

/// A record of the sample that has a value.
pub(super) struct Record {
    /// Where it starts in the sample.
    pub(super) start: usize,
    pub(super) follows_gap: bool,
    pub(super) cells: Vec<String>,
    pub(super) is_all_quoted: bool,
    pub(super) is_flawed: bool,
    pub(super) author: Author,
}

/// Whether the first record has a number above each column of numbers, and a date above dates.
pub(super) fn starts_with_data(table: &[Record]) -> bool {
    let [header, body @ ..] = table else {
        return false;
    };
    let mut typed = header.over(body).filter(|(_, below)| *below != Class::Text);
    header.has_values()
        && (body.is_empty() || header.over(body).any(|(_, below)| below != Class::Text))
        && typed.all(|(cell, below)| cell.is_empty() || Class::of(cell) == below)
}

/// The position of the header, which is the first record to fill the table's columns, and whether
/// that is in doubt. The first column may lack a name, as an index does.
pub(super) fn locate(records: &[Record]) -> (usize, bool) {
    let extents = || records.iter().map(Record::extent);
    let shared = extents().filter(|&extent| extents().filter(|&other| other == extent).count() > 1);
    let reach = shared.max().or_else(|| extents().max()).unwrap_or(0);
    let is_used = |&position: &usize| records.iter().any(|record| record.fills(position));
    let used: Vec<_> = (1..reach).filter(is_used).collect();
    let is_complete = |record: &Record| used.iter().all(|&position| record.fills(position));
    let is_remark =
        |record: &Record| record.cells[0].ends_with(':') || record.cells[0].starts_with("# ");
    let mut candidates = records.iter().take(TITLES);
    let first = candidates.position(|record| is_complete(record) && !is_remark(record));
    let first = first.unwrap_or(0);
    if let Some((below, is_doubtful)) = below_wide_title(&records[first..], is_complete) {
        return (first + below, is_doubtful);
    }
    let (titles, [header, body @ ..]) = records.split_at(first) else {
        return (0, false);
    };
    let alike = body.iter().filter(|r| r.cells.len() == header.cells.len());
    if titles.is_empty() || alike.count() * 2 < body.len() {
        return (0, false);
    }
    if header.has_values() {
        // It is data, so the header is above it and leaves a column without a name.
        let is_names = |record: &Record| !record.has_values() && record.filled() * 2 >= reach;
        let names = titles.iter().enumerate().filter(|(_, r)| is_names(r));
        let fullest = names.min_by_key(|(_, record)| Reverse(record.filled()));
        return (fullest.map_or(0, |(position, _)| position), false);
    }
    let names_values = |(cell, below)| below != Class::Text && Class::of(cell) == Class::Text;
    let is_title = |record: &Record| {
        let is_padded = record.cells.len() == header.cells.len() && record.filled() * 2 <= reach;
        is_padded || record.cells[0].starts_with('#')
    };
    let is_clear =
        header.over(body).any(names_values) || header.follows_gap || titles.iter().all(is_title);
    (titles.len(), !is_clear)
}

/// A header below the first record, though that too fills every column, and whether it is in doubt.
///
/// Two things speak for one: it has words above nothing but numbers or dates, and an empty line
/// sets it off. Either alone may also be a row of units, or of data. Above text alone, a figure
/// in the first record speaks for one too, and so does the way in which the second is spelled.
fn below_wide_title(
    records: &[Record],
    is_complete: impl Fn(&Record) -> bool,
) -> Option<(usize, bool)> {
    (1..records.len().min(WIDE_TITLES + 1)).find_map(|position| {
        let (titles, [header, body @ ..]) = records.split_at(position) else {
            return None;
        };
        let is_names = is_complete(header) && !header.has_values() && !body.is_empty();
        (is_names && header.cells != titles[0].cells).then_some(())?;
        let typed = (0..header.cells.len()).filter(|&at| is_typed(body, at));
        let typed: Vec<_> = typed.filter(|&at| header.fills(at)).collect();
        let has_types = !typed.is_empty();
        let is_word = |record: &Record, at| {
            let cell = record.cells.get(at);
            cell.is_some_and(|c: &String| !is_placeholder(c)) || record.counts_years(at, body)
        };
        let is_title = |record| {
            !has_types
                || typed
                    .iter()
                    .any(|&at| is_word(record, at) || !record.fills(at))
        };
        let are_named =
            typed.iter().all(|&at| is_word(header, at)) && titles[1..].iter().all(is_title);
        let is_set_off = header.follows_gap && !body.iter().any(|record| record.follows_gap);
        let columns = (0..header.cells.len()).filter(|&at| header.fills(at));
        let below = |at| {
            body.iter()
                .filter(move |r| r.fills(at))
                .map(move |r| &*r.cells[at])
        };
        let columns: Vec<(_, Vec<_>)> = columns
            .map(|at| (&*header.cells[at], below(at).collect()))
            .collect();
        let is_likely = match has_types {
            true => is_set_off || body.len() > 1,
            // Further down, it is more likely an empty row in the table.
            false => position == 1 && (is_set_off || titles[0].has_values()),
        };
        let may_be_names = are_named && (position == 1 || are_usual(&header.cells));
        let is_likely = is_likely || (may_be_names && are_names(&titles[0].cells, &columns));
        (are_named && is_likely).then_some((position, !(has_types && is_set_off)))
    })
}

/// Whether a column has numbers or times, and no words.
fn is_typed(records: &[Record], position: usize) -> bool {
    let cells = || records.iter().filter_map(|r| r.cells.get(position));
    cells().any(|cell| Class::of(cell) != Class::Text) && cells().all(|cell| is_placeholder(cell))
}

/// Whether a cell names nothing: it is a figure, or what people write for no value.
pub(super) fn is_placeholder(cell: &str) -> bool {
    const WORDS: [&str; 10] = [
        "n/a", "na", "#n/a", "nan", "null", "none", "nil", "\\n", "unknown", "missing",
    ];
    let letters = cell.chars().filter(|c| c.is_alphabetic()).count();
    letters == 0
        || Class::of(cell) != Class::Text
        || cell.starts_with(|c: char| c.is_ascii_digit())
        || WORDS.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Text,
    Number,
    Time,
}

impl Class {
    fn of(cell: &str) -> Self {
        match (number_kind(cell), time_kind(cell.as_bytes())) {
            (Some(_), _) if cell.contains(|c: char| c.is_ascii_digit()) => Self::Number,
            (_, Some(_)) => Self::Time,
            _ => Self::Text,
        }
    }
}

impl Record {
    fn fills(&self, position: usize) -> bool {
        self.cells
            .get(position)
            .is_some_and(|cell| !cell.is_empty())
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of fields up to its last value.
    pub(super) fn extent(&self) -> usize {
        let last = self.cells.iter().rposition(|cell| !cell.is_empty());
        last.map_or(0, |last| last + 1)
    }

    /// Whether it has a number or a date, other than a year, which often names a column.
    fn has_values(&self) -> bool {
        let mut cells = self.cells.iter().enumerate();
        cells.any(|(at, cell)| Class::of(cell) != Class::Text && self.year(at).is_none())
    }

    fn year(&self, position: usize) -> Option<u16> {
        let number = self.cells.get(position)?.parse().ok();
        number.filter(|number| (1900..2100).contains(number))
    }

    /// Whether a cell is one of a run of years, as in `2023,2024`, above a column without any.
    fn counts_years(&self, position: usize, body: &[Self]) -> bool {
        let is_run = |at: usize| {
            let pair = self.year(at).zip(self.year(at + 1));
            let is_figures = |r: &Self| r.year(at).or(r.year(at + 1)).is_none();
            pair.is_some_and(|(a, b)| a.abs_diff(b) == 1) && body.iter().all(is_figures)
        };
        is_run(position) || position.checked_sub(1).is_some_and(is_run)
    }

    /// Each cell, with the class of most of the first values below it.
    fn over<'a>(&'a self, body: &'a [Self]) -> impl Iterator<Item = (&'a str, Class)> {
        const COMPARED: usize = 20;
        self.cells.iter().enumerate().map(move |(position, cell)| {
            let below = body.iter().filter(|record| record.fills(position));
            let below = below.take(COMPARED).map(|r| Class::of(&r.cells[position]));
            let below: Vec<_> = below.collect();
            let is_most =
                |class: &Class| below.iter().filter(|&c| c == class).count() * 2 > below.len();
            let class = [Class::Number, Class::Time].into_iter().find(is_most);
            (cell.as_str(), class.unwrap_or(Class::Text))
        })
    }
}
