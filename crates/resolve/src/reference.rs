//! Reference text for the functions that the resolver itself turns into steps, and the names of all.

use itertools::Itertools;
use keyfold_functions::Function;
use keyfold_types::{Error, nearest_names, quote};

/// The category, the names and the summary of each.
#[rustfmt::skip]
pub const FUNCTIONS: &[(&str, &str, &str)] = &[
    ("Aggregates", "grouping", "Whether a group's grouping set leaves a key out."),
    ("Aggregates", "grouping_id", "A bit for each key that a group's grouping set leaves out."),
    ("Windows", "row_number", "The row's position in its partition, from 1."),
    ("Windows", "rank", "The position of the first row that ties with this one."),
    ("Windows", "dense_rank", "As `rank`, but without gaps after ties."),
    ("Windows", "percent_rank", "The rank, scaled to go from 0 to 1."),
    ("Windows", "cume_dist", "The share of the rows that do not come after this one."),
    ("Windows", "ntile", "Which of a number of equal parts holds the row."),
    ("Windows", "lag", "The value some rows earlier, or a default."),
    ("Windows", "lead", "The value some rows later, or a default."),
    ("Windows", "nth_value", "The value at a position in the frame."),
    ("Generators", "explode explode_outer", "A row for each element or entry."),
    ("Generators", "posexplode posexplode_outer", "As `explode`, with the position."),
    ("Generators", "inline inline_outer", "A row for each struct of an array."),
    ("Generators", "stack", "The arguments, laid out in a number of rows."),
    ("Generators", "json_tuple", "A column for each given key of a JSON object."),
    ("Dates and times", "window", "The tumbling or sliding windows that hold a timestamp."),
    ("Dates and times", "session_window", "The run of a key's rows that has no gap of a given length."),
    ("Dates and times", "window_time", "The last instant of a window."),
    ("Session and types", "input_file_name", "The URI of the row's file."),
];

/// In lower case.
pub(crate) fn built_in_names() -> impl Iterator<Item = &'static str> {
    let aggregates = keyfold_fold::reference().map(|(name, _)| name);
    let own = FUNCTIONS.iter().flat_map(|(_, names, _)| names.split(' '));
    let scalars = keyfold_functions::functions().flat_map(Function::names);
    aggregates.chain(own).chain(scalars)
}

/// Adds a hint, if the error is that no function has this name.
pub(crate) fn with_nearest_functions(error: Error, name: &str) -> Error {
    if error.condition() != "UNRESOLVED_ROUTINE" || error.hint().is_some() {
        return error;
    }
    let nearest = nearest_names(name, built_in_names()).into_iter().take(3);
    error.with_hint(format!(
        "The nearest names are {}.",
        nearest.map(quote).join(", ")
    ))
}
