//! Names columns after the header and, with `inferSchema`, types them after every value.

use keyfold_functions::text::Pattern;
use keyfold_types::{DataType, Error, Field, Result, Schema, same_name};

use super::CsvReader;
use super::records::Record;
use crate::failure::Attempt;
use crate::format::Extent;
use crate::storage::Entry;
use crate::text::infer::{decimal_type, each_piece, number_type, widen};
use keyfold_functions::text::forms::boolean;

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
        for found in each_piece(files, reader.layout, threads, |f, e| guesser.piece(f, e))? {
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
            let mut records = reader.records(file, &Extent::Lines(0..file.size))?;
            let first = records.next(usize::MAX)?;
            Ok(first.map(|first| (names(reader, &first), first.text.to_owned())))
        };
        if let Some(header) = read().map_err(|failure| failure.reading(&file.path))? {
            return Ok(Some(header));
        }
    }
    Ok(None)
}

/// A column without a name is called after its position, and a repeated name gets it appended.
fn names(reader: &CsvReader, first: &Record) -> Vec<String> {
    let given = |position| {
        first
            .value(position)
            .filter(|name| reader.dialect.has_header && !name.is_empty())
    };
    let is_repeated = |name| {
        let same = |other: &&str| same_name(name, other, reader.semantics.case_sensitive);
        (0..first.len()).filter_map(given).filter(same).count() > 1
    };
    let name = |position| match given(position) {
        None => format!("_c{position}"),
        Some(name) if is_repeated(name) => format!("{name}{position}"),
        Some(name) => name.to_owned(),
    };
    (0..first.len()).map(name).collect()
}

/// With `enforceSchema` off, every file's header must name the schema's columns.
pub(super) fn check_header(header: &Record, names: &[&str], case_sensitive: bool) -> Result<()> {
    let agrees = |(position, name): (usize, &&str)| {
        header
            .value(position)
            .is_some_and(|given| same_name(given, name, case_sensitive))
    };
    if header.len() == names.len() && names.iter().enumerate().all(agrees) {
        return Ok(());
    }
    let message = format!(
        "its header is {:?}, and the schema has {}.",
        header.text,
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
}

impl<'a> Guesser<'a> {
    fn new(reader: &'a CsvReader, names: &'a [String], first_line: &'a str) -> Result<Self> {
        let options = &reader.options;
        let date = options.get("dateFormat").unwrap_or("yyyy-MM-dd");
        let is_iso = matches!(
            date,
            "yyyy-MM-dd" | "yyyy-M-d" | "yyyy-M-dd" | "yyyy-MM-d" | "yyyy-MM" | "yyyy-M" | "yyyy"
        );
        Ok(Self {
            reader,
            names: names.iter().map(String::as_str).collect(),
            first_line,
            date: options
                .flag("preferDate", true)?
                .then(|| Pattern::compile(date))
                .transpose()?,
            dates_are_timestamps: is_iso && options.get("timestampFormat").is_none(),
        })
    }

    fn piece(&self, file: &Entry, extent: &Extent) -> Attempt<Vec<DataType>> {
        let mut types = vec![DataType::Null; self.names.len()];
        let mut records = self.reader.data(file, extent, &self.names)?;
        while let Some(record) = records.next(types.len())? {
            // Files joined with `cat` repeat their header.
            if self.reader.dialect.has_header && record.text == self.first_line {
                continue;
            }
            for (position, so_far) in types.iter_mut().enumerate() {
                if !matches!(so_far, DataType::String)
                    && let Some(value) = record.value(position).filter(|value| !value.is_empty())
                {
                    let found = self.type_of(value, so_far);
                    if found != *so_far {
                        *so_far = self.widen(so_far, &found);
                    }
                }
            }
        }
        Ok(types)
    }

    /// The first type that reads `value`, of those from `so_far` on in Spark's order of trial.
    fn type_of(&self, value: &str, so_far: &DataType) -> DataType {
        let forms = &self.reader.forms;
        let number =
            || number_type(value).or_else(|| forms.special(value).map(|_| DataType::Double));
        let date = || {
            self.date
                .as_ref()?
                .parse_date(value.as_bytes())
                .map(|_| DataType::Date)
        };
        let timestamp = || forms.timestamp(value).map(|_| DataType::Timestamp);
        let flag = || boolean(value).map(|_| DataType::Boolean);
        let found = match so_far {
            DataType::Decimal(..) => decimal_type(value).or_else(number),
            DataType::Boolean => flag(),
            DataType::Timestamp => timestamp(),
            DataType::Date => date().or_else(timestamp),
            _ => number().or_else(date).or_else(timestamp).or_else(flag),
        };
        found.unwrap_or(DataType::String)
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
