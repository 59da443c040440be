//! The errors for a name that stands for no column.

use itertools::Itertools;
use keyfold_types::{Error, did_you_mean, nearest_names, quote, quote_parts};

use super::ColumnRef;
use crate::resolver::invalid;

/// Suggests the `columns` whose names are nearest.
pub(crate) fn unresolved_column(name: &[String], columns: &[ColumnRef]) -> Error {
    let wanted = quote_parts(name);
    let candidates = columns.iter().map(|column| match name.len() {
        1 => quote(column.name()),
        _ => quote_parts(&column.full_name()),
    });
    let proposal = nearest_names(&wanted, candidates.unique()).join(", ");
    let error = if columns.is_empty() {
        let message = format!("There is no column named {wanted}.");
        Error::analysis("UNRESOLVED_COLUMN.WITHOUT_SUGGESTION", message)
    } else {
        let message = format!("There is no column named {wanted}. The nearest are [{proposal}].");
        Error::analysis("UNRESOLVED_COLUMN.WITH_SUGGESTION", message)
    };
    let error = error
        .with_hint(hint(name, columns))
        .with_parameter("objectName", wanted);
    if columns.is_empty() {
        error
    } else {
        error.with_parameter("proposal", proposal)
    }
}

fn hint(name: &[String], columns: &[ColumnRef]) -> String {
    let whole = name.join(".");
    let names = || columns.iter().map(|column| column.name());
    if name.len() > 1 && names().any(|name| name.eq_ignore_ascii_case(&whole)) {
        return format!(
            "A name with a dot in it needs backticks: {}.",
            quote(&whole)
        );
    }
    if let Some(hint) = misread_header(&whole, &names().collect::<Vec<_>>()) {
        return hint;
    }
    match name.last().and_then(|last| did_you_mean(last, names())) {
        Some(nearest) => format!("Did you mean {}?", quote(nearest)),
        None => {
            "Check its spelling. If it is meant as text, write lit(\"…\"), or '…' in SQL.".into()
        }
    }
}

/// The hint for columns whose names show that a file was read with the wrong options.
fn misread_header(wanted: &str, names: &[&str]) -> Option<String> {
    let is_wanted = |name: &str| {
        name.trim_matches([' ', '"', '\u{a0}'])
            .eq_ignore_ascii_case(wanted)
    };
    let is_unnamed = |name: &str| {
        name.strip_prefix("_c")
            .is_some_and(|n| n.parse::<u32>().is_ok())
    };
    let mut separators = [';', '\t', '|', ','].into_iter();
    let (&first, others) = names.split_first()?;
    let hint = if let Some(name) = names.iter().find(|name| is_wanted(name)) {
        format!(
            "The column {} has spaces or quotes in its name. If it is from a CSV header, read the \
             file with ignoreLeadingWhiteSpace=True and ignoreTrailingWhiteSpace=True.",
            quote(name)
        )
    } else if let Some(sep) = separators.find(|&s| names.iter().any(|n| n.split(s).any(is_wanted)))
    {
        format!(
            "One column's name holds it, so the separator may be wrong. If that is a CSV header, \
             read the file with sep={sep:?} (--delimiter in keyfold sql)."
        )
    } else if is_unnamed(first) && others.is_empty() {
        "If this is a CSV file whose first line has the names, read it with header=True. It has \
         one column, so check its separator (sep) too."
            .into()
    } else if is_unnamed(first) && others.iter().all(|name| is_unnamed(name)) {
        "If this is a CSV file whose first line has the names, read it with header=True.".into()
    } else if first.starts_with("sep=")
        || others.iter().filter(|name| is_unnamed(name)).count() * 2 >= names.len()
    {
        format!(
            "If this is a CSV file, its header row may be below the line {first:?}. \
             spark.sql(\"SELECT * FROM 'path'\") finds it, and keyfold sql takes --skip."
        )
    } else if names == ["_corrupt_record"] {
        "No line of the file is JSON. If its objects span lines, read it with multiLine=True."
            .into()
    } else if is_unnamed(wanted) {
        "A CSV file has such columns only if it is read without a header row.".into()
    } else {
        return None;
    };
    Some(hint)
}

/// For `df["x"]` where `df`, or that column of it, is not among the inputs.
pub(crate) fn foreign_column(name: &[String]) -> Error {
    let name = quote_parts(name);
    invalid(
        "CANNOT_RESOLVE_DATAFRAME_COLUMN",
        format!(
            "The column {name} belongs to another DataFrame, or has been dropped or replaced since."
        ),
        "Refer to it by name with col(), or join the two DataFrames first.",
    )
    .with_parameter("name", name)
}
