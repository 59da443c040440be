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
    for separator in [';', '\t', '|', ','] {
        let mut joined = names().filter(|name| name.contains(separator));
        if joined.any(|name| {
            name.split(separator)
                .any(|part| part.trim().eq_ignore_ascii_case(&whole))
        }) {
            return format!(
                "One column's name holds it. If that is a CSV header, read the file with sep={separator:?}."
            );
        }
    }
    if names().next() == Some("_c0") {
        return "If this is a CSV file whose first line has the names, read it with header=True."
            .into();
    }
    match name.last().and_then(|last| did_you_mean(last, names())) {
        Some(nearest) => format!("Did you mean {}?", quote(nearest)),
        None => {
            "Check the name against df.columns. Text values need lit() or single quotes.".into()
        }
    }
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
