//! The format of files that a query names by their path alone.

use keyfold_types::{Error, Result};

use crate::failure::Attempt;
use crate::format::extensions;
use crate::options::Options;
use crate::storage::Entry;
use crate::text::input::{Input, Layout};
use crate::text::room::Room;

/// The one format of all the files that are at `paths`.
pub(crate) fn format(files: &[Entry], paths: &[String], options: &Options) -> Result<String> {
    if let Some(named) = options.get("inputFormat") {
        return Ok(named.to_owned());
    }
    let mut found: Option<(&str, &Entry)> = None;
    for file in files {
        // Looking into one file of a kind is enough.
        if found.is_some_and(|(_, first)| extensions(&first.path).0 == extensions(&file.path).0) {
            continue;
        }
        let format = of_file(file, options).map_err(|failure| failure.reading(&file.path))?;
        let (known, first) = *found.get_or_insert((format, file));
        if format != known {
            let message = format!("{} is {known}, and {} is {format}.", first.path, file.path);
            return Err(Error::analysis("UNABLE_TO_INFER_SCHEMA", message)
                .with_hint("Choose one kind with a glob, such as 'data/*.csv'."));
        }
    }
    let (format, _) = found.ok_or_else(|| {
        let message = format!("No data is at {}.", paths.join(", "));
        Error::analysis("UNABLE_TO_INFER_SCHEMA", message)
            .with_hint("It is empty, or it is a pipe, which must be saved to a file first.")
    })?;
    Ok(format.to_owned())
}

/// The format that a path's extension leaves no doubt of.
pub fn format_by_name(path: &str) -> Option<&'static str> {
    match extensions(path).0.as_str() {
        "parquet" => Some("parquet"),
        "csv" | "tsv" | "tab" | "psv" => Some("csv"),
        "json" | "jsonl" | "ndjson" => Some("json"),
        _ => None,
    }
}

fn of_file(file: &Entry, options: &Options) -> Attempt<&'static str> {
    let is_delimited = options.get(options.either("sep", "delimiter")).is_some();
    if let Some(format) = format_by_name(&file.path) {
        return Ok(format);
    }
    Ok(match extensions(&file.path).0.as_str() {
        _ if is_delimited => "csv",
        "txt" if has_tabbed_columns(file, options)? => "csv",
        "txt" | "log" => "text",
        _ if starts_like_parquet(file)? => "parquet",
        _ => {
            let hint = "Name it with --input-format: csv, json, parquet or text. Save a workbook \
                        as CSV first.";
            let unknown = Error::analysis("UNABLE_TO_INFER_SCHEMA", "its format is not known.");
            return Err(unknown.with_hint(hint).into());
        }
    })
}

/// Excel gives the name `.txt` to the tables that it saves with tabs.
fn has_tabbed_columns(file: &Entry, options: &Options) -> Attempt<bool> {
    let mut input = Input::whole(file, &Layout::new(options, false, &Room::default())?)?;
    let mut tabs = || -> Attempt<_> { Ok(input.next_line()?.map(|l| l.matches('\t').count())) };
    let first = tabs()?;
    Ok(first > Some(0) && tabs()? == first)
}

fn starts_like_parquet(file: &Entry) -> Attempt<bool> {
    let mut start = [0; 4];
    if file.size >= start.len() as u64 {
        file.open()?.read_exact_at(&mut start, 0)?;
    }
    Ok(&start == b"PAR1")
}
