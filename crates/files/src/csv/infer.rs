//! Names columns after the header and, with `inferSchema`, types them after every value.

use std::collections::HashMap;

use keyfold_functions::text::Pattern;
use keyfold_functions::text::guess::csv_type;
use keyfold_types::{DataType, Error, Field, Result, Schema, name_key, same_name};

use super::CsvReader;
use super::familiar::Familiar;
use super::rows::Rows;
use crate::failure::Attempt;
use crate::format::Extent;
use crate::storage::Entry;
use crate::text::cells::Span;
use crate::text::infer::{each_piece, widen};

pub(super) fn schema(
    reader: &CsvReader,
    files: &[Entry],
    threads: usize,
) -> Result<Option<Schema>> {
    let Some((names, first_line)) = header(reader, files)? else {
        return Ok((!files.is_empty()).then(|| Schema::new([])));
    };
    let mut types = vec![DataType::Null; names.len()];
    if reader.options.flag("inferSchema", false)? {
        let guesser = Guesser::new(reader, &names, &first_line)?;
        for found in each_piece(
            files,
            |file| reader.layout.split(file),
            threads,
            |f, e| guesser.piece(f, e),
        )? {
            types = types
                .iter()
                .zip(&found)
                .map(|(a, b)| guesser.widen(a, b))
                .collect();
        }
    }
    let field = |(name, data_type)| match data_type {
        DataType::Null => Field::new(name, DataType::String, true),
        data_type => Field::new(name, data_type, true),
    };
    Ok(Some(names.into_iter().zip(types).map(field).collect()))
}

/// The column names and the line they came from. Spark looks in the largest file first.
fn header(reader: &CsvReader, files: &[Entry]) -> Result<Option<(Vec<String>, String)>> {
    let mut files: Vec<_> = files.iter().collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.size));
    for file in files {
        let read = || -> Attempt<_> {
            let mut rows = reader.rows(file, &Extent::Lines(0..file.size))?;
            let Some(first) = rows.next_record()? else {
                return Ok(None);
            };
            let given = (rows.values(first))
                .map(|name| name.filter(|name| reader.dialect.has_header && !name.is_empty()));
            let names = names(&given.collect::<Vec<_>>(), reader.semantics.case_sensitive);
            Ok(Some((names, rows.text(first).to_owned())))
        };
        if let Some(header) = read().map_err(|failure| failure.reading(&file.path))? {
            return Ok(Some(header));
        }
    }
    Ok(None)
}

/// A column without a name is called after its position, and a repeated name gets it appended.
pub(crate) fn names(given: &[Option<&str>], case_sensitive: bool) -> Vec<String> {
    let key = |name: &str| name_key(name, case_sensitive);
    let mut counts = HashMap::<_, usize>::new();
    for name in given.iter().flatten() {
        *counts.entry(key(name)).or_default() += 1;
    }
    let name = |(position, name): (usize, &Option<&str>)| match *name {
        None => format!("_c{position}"),
        Some(name) if counts[&key(name)] > 1 => format!("{name}{position}"),
        Some(name) => name.to_owned(),
    };
    given.iter().enumerate().map(name).collect()
}

/// With `enforceSchema` off, every file's header must name the schema's columns.
pub(super) fn check_header(
    rows: &Rows,
    header: Span,
    names: &[&str],
    case_sensitive: bool,
) -> Result<()> {
    let agrees = |(given, name): (Option<&str>, &&str)| {
        given.is_some_and(|given| same_name(given, name, case_sensitive))
    };
    if rows.fields.count() == names.len() && rows.values(header).zip(names).all(agrees) {
        return Ok(());
    }
    let message = format!(
        "its header is {:?}, and the schema has {}.",
        rows.text(header),
        names.join(", ")
    );
    Err(Error::execution("FAILED_READ_FILE.NO_HINT", message)
        .with_hint("Correct the schema, or drop enforceSchema=false to match columns by position."))
}

struct Guesser<'a> {
    reader: &'a CsvReader,
    names: Vec<&'a str>,
    first_line: &'a str,
    /// Unless dates are to be taken for timestamps.
    date: Option<Pattern>,
    /// Whether the timestamp parser also reads what `date` does.
    dates_are_timestamps: bool,
    has_usual_dates: bool,
    has_usual_timestamps: bool,
}

impl<'a> Guesser<'a> {
    fn new(reader: &'a CsvReader, names: &'a [String], first_line: &'a str) -> Result<Self> {
        let options = &reader.options;
        let date = options.get("dateFormat").unwrap_or("yyyy-MM-dd");
        // Spark 2 inferred no dates, and timestamps only by their pattern.
        let is_legacy = reader.semantics.legacy_patterns;
        let is_iso = matches!(
            date,
            "yyyy-MM-dd" | "yyyy-M-d" | "yyyy-M-dd" | "yyyy-MM-d" | "yyyy-MM" | "yyyy-M" | "yyyy"
        );
        Ok(Self {
            reader,
            names: names.iter().map(String::as_str).collect(),
            first_line,
            date: (options.flag("preferDate", true)? && !is_legacy)
                .then(|| Pattern::compile(date))
                .transpose()?,
            has_usual_dates: date == "yyyy-MM-dd",
            has_usual_timestamps: options.get("timestampFormat").is_none() && !is_legacy,
            dates_are_timestamps: is_iso && options.get("timestampFormat").is_none(),
        })
    }

    fn piece(&self, file: &Entry, extent: &Extent) -> Attempt<Vec<DataType>> {
        let mut types = vec![DataType::Null; self.names.len()];
        let mut familiar = vec![Familiar::Nothing; types.len()];
        let mut rows = self.reader.data(file, extent, &self.names)?;
        loop {
            let is_open = |&position: &usize| types[position] != DataType::String;
            rows.wanted = (0..types.len()).filter(is_open).collect();
            rows.familiar = rows.wanted.iter().map(|&at| familiar[at]).collect();
            if rows.wanted.is_empty() || !rows.fill()? {
                return Ok(types);
            }
            for (index, &position) in rows.wanted.iter().enumerate() {
                self.column(&rows, index, &mut types[position], &mut familiar[position]);
            }
        }
    }

    /// The values that leave a column's type as it is. `latest` is one of its values.
    fn familiar(&self, so_far: &DataType, latest: &str) -> Familiar {
        match so_far {
            DataType::Integer => Familiar::Integer(9),
            DataType::Long => Familiar::Integer(19),
            DataType::Double => Familiar::Number(b'.'),
            DataType::Date if self.has_usual_dates => Familiar::Date,
            DataType::Timestamp if self.has_usual_timestamps => {
                let time = latest.get("2024-01-31".len()..).unwrap_or_default();
                match time.contains(['Z', '+', '-']) {
                    true => Familiar::ZonedTime,
                    false => Familiar::LocalTime,
                }
            }
            _ => Familiar::Nothing,
        }
    }

    /// `familiar` is kept up to date with the type `so_far`.
    fn column(&self, rows: &Rows, index: usize, so_far: &mut DataType, familiar: &mut Familiar) {
        let (cells, mut row) = (rows.cells(index), 0);
        loop {
            if *so_far == DataType::String {
                return;
            }
            row = cells.first_other(row, *familiar);
            let Some(&span) = cells.spans.get(row) else {
                return;
            };
            // Files joined with `cat` repeat their header.
            let is_header = || {
                self.reader.dialect.has_header && rows.text(rows.records[row]) == self.first_line
            };
            if let Some(value) = cells.text(span).filter(|value| !value.is_empty()) {
                let found = self.type_of(value, so_far);
                if found != *so_far && !is_header() {
                    *so_far = self.widen(so_far, &found);
                }
                *familiar = self.familiar(so_far, value);
            }
            row += 1;
        }
    }

    fn type_of(&self, value: &str, so_far: &DataType) -> DataType {
        csv_type(value, so_far, self.date.as_ref(), &self.reader.forms)
    }

    fn widen(&self, a: &DataType, b: &DataType) -> DataType {
        match widen(a, b) {
            DataType::Timestamp
                if !self.dates_are_timestamps && [a, b].contains(&&DataType::Date) =>
            {
                DataType::String
            }
            wider => wider,
        }
    }
}
