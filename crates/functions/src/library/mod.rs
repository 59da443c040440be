//! The functions themselves: one table to a topic.

mod arithmetic;
mod array_order;
mod arrays;
mod characters;
mod comparison;
mod conditional;
mod csv;
mod dates;
mod datetime_forms;
mod elements;
mod encodings;
mod hashes;
mod intervals;
mod joining;
mod json;
mod lambdas;
mod like;
mod logic;
mod maps;
mod math;
mod number_formats;
mod options;
mod printf;
mod random;
mod regex;
mod regex_syntax;
mod rounding;
mod search;
mod sentences;
mod sequence;
mod session;
mod sketches;
mod sort_by;
mod strings;
mod structs;
mod timestamps;
mod urls;

pub use comparison::normalize;
pub use logic::connect_all;
pub(crate) use maps::make_maps;
pub(crate) use random::ROW_BITS;
pub use structs::{extract, make_struct, struct_field, with_field};

use crate::registry::Function;

/// The registry: each table under its heading in the reference.
pub(crate) static CATEGORIES: &[(&str, &[Function])] = &[
    ("Arithmetic", arithmetic::FUNCTIONS),
    ("Comparison and logic", comparison::FUNCTIONS),
    ("Comparison and logic", logic::FUNCTIONS),
    ("Conditionals", conditional::FUNCTIONS),
    ("Mathematics", math::FUNCTIONS),
    ("Mathematics", rounding::FUNCTIONS),
    ("Random values and row positions", random::FUNCTIONS),
    ("Dates and times", dates::FUNCTIONS),
    ("Dates and times", timestamps::FUNCTIONS),
    ("Dates and times", datetime_forms::FUNCTIONS),
    ("Dates and times", intervals::FUNCTIONS),
    ("Strings", strings::FUNCTIONS),
    ("Strings", joining::FUNCTIONS),
    ("Strings", search::FUNCTIONS),
    ("Strings", like::FUNCTIONS),
    ("Strings", characters::FUNCTIONS),
    ("Strings", sentences::FUNCTIONS),
    ("Formatting", printf::FUNCTIONS),
    ("Formatting", number_formats::FUNCTIONS),
    ("Regular expressions", regex::FUNCTIONS),
    ("Encodings", encodings::FUNCTIONS),
    ("Encodings", urls::FUNCTIONS),
    ("Hashes", hashes::FUNCTIONS),
    ("Arrays", arrays::FUNCTIONS),
    ("Arrays", elements::FUNCTIONS),
    ("Arrays", array_order::FUNCTIONS),
    ("Arrays", sequence::FUNCTIONS),
    ("Higher-order functions", lambdas::FUNCTIONS),
    ("Higher-order functions", sort_by::FUNCTIONS),
    ("Maps", maps::FUNCTIONS),
    ("Structs", structs::FUNCTIONS),
    ("JSON and CSV", json::FUNCTIONS),
    ("JSON and CSV", csv::FUNCTIONS),
    ("Sketches", sketches::FUNCTIONS),
    ("Session and types", session::FUNCTIONS),
    ("Session and types", &[crate::cast::CAST]),
];

/// The family of a function that Spark has and keyfold leaves out.
pub(crate) fn refusal(name: &str) -> Option<&'static str> {
    const FAMILIES: &[(&str, &[&str])] = &[
        ("XML", &["xml", "xpath"]),
        ("variant", &["variant", "parse_json"]),
        ("JVM reflection", &["reflect", "java_method", "unwrap_udt"]),
        ("encryption", &["aes_", "hmac"]),
        ("collation", &["collat"]),
        ("sketch", &["count_min_sketch", "approx_top_k_"]),
        ("Avro and Protobuf", &["_avro", "_protobuf"]),
        ("nanosecond", &["_nanos"]),
        ("counter", &["counter_diff"]),
        ("vector", &["vector_"]),
    ];
    if name.starts_with("st_") {
        return Some("geospatial");
    }
    if name.starts_with("time_") || name.ends_with("_time") || name == "localtime" {
        return Some("TIME");
    }
    let family = FAMILIES
        .iter()
        .find(|(_, parts)| parts.iter().any(|part| name.contains(part)));
    family.map(|(family, _)| *family)
}
