//! How a CSV file is laid out: its dialect, the lines above its header, and its columns' names.
//!
//! `csv-nose` chooses the separator and the quote.

use csv_nose::{Quote, Sniffer};
use keyfold_types::{Error, Result};

use super::header::{Record, locate, starts_with_data};
use crate::csv::{Dialect, Fields, Rows};
use crate::export::needs_quotes;
use crate::failure::Attempt;
use crate::format::Extent;
use crate::formulas::{self, Author};
use crate::options::Options;
use crate::storage::Entry;
use crate::text::input::{Input, Layout};
use crate::text::room::Room;

/// The library would also split dates at `/`, and a column of names at spaces.
const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
const SAMPLE_RECORDS: usize = 100;
/// The library's time grows with what it is shown.
const SNIFFED_BYTES: usize = 8 << 10;
/// Keeps a quote that is never closed from drawing the rest of a large file into memory.
const LONGEST_RECORD: usize = 32 << 20;

pub(super) struct Head {
    pub(super) dialect: Dialect,
    pub(super) layout: Layout,
    /// How many lines come before the header.
    pub(super) above: usize,
    /// The first of them, if it was not the user who said to leave them out.
    pub(super) title: Option<String>,
    /// An empty one for a column without a name.
    pub(super) names: Vec<String>,
    /// Tells whether an apostrophe before a formula is an escape.
    pub(super) author: Author,
}

/// A way to read the sample.
struct Reading {
    dialect: Dialect,
    records: Vec<Record>,
    header: usize,
    /// Whether the records above the header might be the header and data.
    is_doubtful: bool,
}

impl Head {
    pub(super) fn of(file: &Entry, options: &Options, room: &Room) -> Attempt<Self> {
        let mut layout = Layout::new(options, false, room)?;
        layout.longest = LONGEST_RECORD;
        layout.footer = options.number("footer")?.unwrap_or(0);
        let mut dialect = Dialect::for_reading(options)?;
        let (mut input, skip) = (Input::whole(file, &layout)?, options.number("skip")?);
        let mut above = 0;
        while above < skip.unwrap_or(0) && input.next_line()?.is_some() {
            above += 1;
        }
        input.read_more()?;
        let mut is_told = options.get(options.either("sep", "delimiter")).is_some();
        // Excel's own way to name the separator.
        if let [b's', b'e', b'p', b'=', separator] = input.rest().as_bytes()[..input.line_length()]
        {
            if !std::mem::replace(&mut is_told, true) {
                dialect.separator = char::from(separator).into();
            }
            input.next_line()?;
            above += 1;
        }
        let sample = input.rest();
        if sample[..input.line_length()].contains('\0') {
            let cause = "it has NUL bytes, so it is not text in UTF-8.".to_owned();
            let hint = "For UTF-16, add --encoding UTF-16LE. For another format, --input-format.";
            return Err(doubt(cause, hint).into());
        }
        let seeks_header = skip.is_none() && dialect.has_header;
        let mut reading = Reading::best(sample, dialect, is_told, seeks_header, options)?;
        let start = |record: usize| reading.records.get(record).map_or(0, |r| r.start);
        let line = |record| {
            sample[start(record)..]
                .split(['\n', '\r'])
                .next()
                .unwrap_or_default()
        };
        let before = &sample[..start(reading.header)];
        above += before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
        let shown: String = line(reading.header).chars().take(200).collect();
        if reading.is_doubtful {
            let cause = format!("its header may be line {}, {shown:?}, or above.", above + 1);
            let hint = format!("Say how many lines precede it: --skip {above} or --skip 0.");
            return Err(doubt(cause, &hint).into());
        }
        if options.get("header").is_none() && starts_with_data(&reading.records[reading.header..]) {
            let cause = format!(
                "line {} looks like data, not a header: {shown:?}",
                above + 1
            );
            let hint = "Add --no-header if it is data, --header if it has the names, or --skip \
                        with the number of lines above the header.";
            return Err(doubt(cause, hint).into());
        }
        let title = (reading.header > 0).then(|| line(0).chars().take(60).collect());
        let table = reading.records.get(reading.header..).unwrap_or_default();
        let separator = reading.dialect.separator.bytes().next().unwrap_or(b',');
        let quotes_by_habit = table.first().is_some_and(|header| {
            let has_spare = header
                .cells
                .iter()
                .any(|name| !needs_quotes(name, separator));
            header.author == Author::Another && has_spare
        });
        let sound = table.iter().filter(|record| !record.is_flawed);
        let author = match Author::of_file(sound.map(|record| record.author)) {
            _ if !options.flag(formulas::OPTION, true)? => Author::Another,
            Author::Anyone if options.get(formulas::OPTION).is_some() => Author::Keyfold,
            author => author,
        };
        // A program that quotes every field has no other way to write null.
        if quotes_by_habit && table.iter().all(|record| record.is_all_quoted) {
            reading.dialect.nulls.push(String::new());
        }
        // A header may end in a separator that its rows lack.
        let widths = table.iter().skip(1).map(|record| record.cells.len());
        let width = widths
            .chain(table.first().map(Record::extent))
            .max()
            .unwrap_or(0);
        let name = |cell: &String| match reading.dialect.has_header {
            true if author == Author::Keyfold => formulas::unescaped(cell).trim().to_owned(),
            true => cell.trim().to_owned(),
            false => String::new(),
        };
        Ok(Self {
            names: table
                .iter()
                .take(1)
                .flat_map(|r| &r.cells)
                .take(width)
                .map(name)
                .collect(),
            dialect: reading.dialect,
            layout,
            above,
            title,
            author,
        })
    }

    /// The rows of a piece that come after the header.
    pub(super) fn rows(&self, file: &Entry, extent: &Extent) -> Attempt<Rows> {
        let mut rows = Rows::new(
            Input::open(file, extent, &self.layout)?,
            self.dialect.clone(),
        );
        if rows.input.starts_file() {
            for _ in 0..self.above {
                rows.input.next_line()?;
            }
            if self.dialect.has_header {
                rows.next_record()?;
            }
        }
        rows.width = self.names.len();
        Ok(rows)
    }
}

pub(super) fn doubt(cause: String, hint: &str) -> Error {
    Error::execution("FAILED_READ_FILE.NO_HINT", cause).with_hint(hint)
}

impl Reading {
    /// The library's choice, unless another leaves fewer records that do not fit the header.
    fn best(
        sample: &str,
        given: Dialect,
        has_separator: bool,
        seeks_header: bool,
        options: &Options,
    ) -> Result<Self> {
        let shown = &sample[..sample.floor_char_boundary(SNIFFED_BYTES)];
        let mut separators: Vec<_> = SEPARATORS
            .iter()
            .filter(|&&separator| !has_separator && shown.contains(separator))
            .map(char::to_string)
            .collect();
        let mut quote = given.quote;
        // An apostrophe may start a value, but it does not start a header.
        let may_be_single = options.get("quote").is_none() && shown.starts_with('\'');
        if (separators.len() > 1 || may_be_single)
            && let Ok(found) = Sniffer::new().sniff_bytes(shown.as_bytes())
        {
            separators.sort_by_key(|separator| separator.as_bytes() != [found.dialect.delimiter]);
            if may_be_single && found.dialect.quote == Quote::Some(b'\'') {
                quote = Some(b'\'');
            }
        }
        let read = |separator: &str| -> Result<_> {
            let escaping = |escape: Option<u8>| {
                let dialect = Dialect {
                    separator: separator.to_owned(),
                    quote,
                    escape,
                    escape_escape: escape.filter(|_| escape != quote),
                    ..given.clone()
                };
                Self::new(sample, dialect, seeks_header)
            };
            let usual = escaping(options.character("escape", quote)?);
            // Spark and MySQL put a backslash before a quote.
            let may_differ = options.get("escape").is_none() && usual.misfits() > 0;
            let other = may_differ.then(|| escaping(Some(b'\\')));
            Ok(other
                .filter(|other| other.misfits() < usual.misfits())
                .unwrap_or(usual))
        };
        let readings = separators.iter().map(|separator| read(separator));
        let readings = readings.collect::<Result<Vec<_>>>()?;
        let splitting = readings.into_iter().filter(|reading| reading.width() > 1);
        (splitting.min_by_key(Self::misfits)).map_or_else(|| read(&given.separator), Ok)
    }

    fn new(sample: &str, dialect: Dialect, seeks_header: bool) -> Self {
        let (mut fields, mut records) = (Fields::new(dialect.clone()), Vec::new());
        let (mut start, mut follows_gap) = (0, false);
        while start < sample.len() && records.len() < SAMPLE_RECORDS {
            let rest = &sample[start..];
            let line = rest.split(['\n', '\r']).next().unwrap_or_default();
            let (mut length, mut cells) = (line.len(), Vec::new());
            if !dialect.skips(line) {
                length = fields.split(rest);
                cells.extend((0..fields.count()).map(|at| fields.written(rest, at).to_owned()));
            }
            let is_gap = cells.iter().all(String::is_empty);
            records.extend((!is_gap).then(|| Record {
                start,
                follows_gap,
                cells,
                is_all_quoted: fields.are_all_quoted(),
                is_flawed: fields.flaw.is_some(),
                author: Author::of(&fields, rest),
            }));
            follows_gap = is_gap;
            start += length + 1 + usize::from(rest[length..].starts_with("\r\n"));
        }
        let (header, is_doubtful) = match seeks_header {
            true => locate(&records),
            false => (0, false),
        };
        Self {
            dialect,
            records,
            header,
            is_doubtful,
        }
    }

    fn width(&self) -> usize {
        (self.records.get(self.header)).map_or(0, |header| header.cells.len())
    }

    fn misfits(&self) -> usize {
        let width = self.width();
        let misfits = |r: &&Record| r.is_flawed || r.cells.len() < width || r.extent() > width;
        self.header + self.records[self.header..].iter().filter(misfits).count()
    }
}
