//! Looks in a file for a column that Spark's options did not find, to say which option is wrong.

use super::{Dialect, Fields};
use crate::failure::Attempt;
use crate::options::Options;
use crate::storage::Entry;
use crate::text::input::{Input, Layout};
use crate::text::room::Room;

/// How far down a header is looked for.
const LINES: usize = 30;

/// The hint, if `name` is on a line that looks like the header, and that was not read as one.
pub(crate) fn hint(file: &Entry, options: &Options, name: &str) -> Attempt<Option<String>> {
    let given = Dialect::for_reading(options)?;
    let mut input = Input::whole(file, &Layout::new(options, false, &Room::default())?)?;
    let mut first = None;
    for number in 1..=LINES {
        let Some(line) = input.next_line()? else {
            break;
        };
        if given.skips(line) {
            continue;
        }
        let is_first = first.is_none();
        let first: &String = first.get_or_insert_with(|| line.to_owned());
        for separator in [&given.separator, ",", ";", "\t", "|", ":", " "] {
            let names = cells(line, &given, separator);
            // A row of data may hold the word too, but it is no fuller than the header.
            let is_header = is_first || names.len() > cells(first, &given, separator).len();
            if !is_header || !names.iter().any(|cell| cell.eq_ignore_ascii_case(name)) {
                continue;
            }
            let path = &file.path;
            let remedies = [
                (separator != given.separator).then(|| format!("sep={separator:?}")),
                (!given.has_header).then(|| "header=True".to_owned()),
            ];
            let remedy = remedies
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" and ");
            return Ok(match is_first {
                false => Some(format!(
                    "The header row of {path} seems to be line {number}, and spark.read takes the \
                     first. Remove the lines above it, or use spark.sql(\"SELECT * FROM \
                     '{path}'\")."
                )),
                true => (!remedy.is_empty()).then(|| {
                    format!(
                        "The first line of {path} has that name, so the separator or the header \
                         row is wrong. Read it with {remedy}."
                    )
                }),
            });
        }
    }
    Ok(None)
}

/// The fields of a line that are not empty.
fn cells(line: &str, dialect: &Dialect, separator: &str) -> Vec<String> {
    let mut fields = Fields::new(Dialect {
        separator: separator.to_owned(),
        ..dialect.clone()
    });
    fields.split(line);
    let cells = (0..fields.count()).map(|position| fields.written(line, position).trim());
    cells
        .filter(|cell| !cell.is_empty())
        .map(str::to_owned)
        .collect()
}
