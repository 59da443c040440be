//! The functions themselves: one table to a topic.

mod collections;
mod comparison;
mod conditional;
mod exact;
mod formats;
mod logic;
mod numbers;
mod session;
mod strings;
mod times;

pub(crate) use collections::maps::make_maps;
pub use collections::structs::{extract, make_struct, struct_field, with_field};
pub use comparison::normalize;
pub use exact::{exact_bytes, exact_value};
pub use formats::json::json_member;
pub use logic::connect_all;
pub use numbers::random::ROW_BITS;

use crate::registry::Function;

/// The registry: each table under its heading in the reference.
pub(crate) static CATEGORIES: &[(&str, &[Function])] = &[
    ("Arithmetic", numbers::arithmetic::FUNCTIONS),
    ("Comparison and logic", comparison::FUNCTIONS),
    ("Comparison and logic", logic::FUNCTIONS),
    ("Comparison and logic", exact::FUNCTIONS),
    ("Conditionals", conditional::FUNCTIONS),
    ("Mathematics", numbers::math::FUNCTIONS),
    ("Mathematics", numbers::rounding::FUNCTIONS),
    (
        "Random values and row positions",
        numbers::random::FUNCTIONS,
    ),
    ("Dates and times", times::dates::FUNCTIONS),
    ("Dates and times", times::timestamps::FUNCTIONS),
    ("Dates and times", times::forms::FUNCTIONS),
    ("Dates and times", times::intervals::FUNCTIONS),
    ("Strings", strings::cutting::FUNCTIONS),
    ("Strings", strings::joining::FUNCTIONS),
    ("Strings", strings::search::FUNCTIONS),
    ("Strings", strings::like::FUNCTIONS),
    ("Strings", strings::characters::FUNCTIONS),
    ("Strings", strings::sentences::FUNCTIONS),
    ("Formatting", strings::printf::FUNCTIONS),
    ("Formatting", numbers::number_formats::FUNCTIONS),
    ("Regular expressions", strings::regex::FUNCTIONS),
    ("Encodings", formats::encodings::FUNCTIONS),
    ("Encodings", formats::urls::FUNCTIONS),
    ("Hashes", formats::hashes::FUNCTIONS),
    ("Arrays", collections::arrays::FUNCTIONS),
    ("Arrays", collections::elements::FUNCTIONS),
    ("Arrays", collections::array_order::FUNCTIONS),
    ("Arrays", collections::sequence::FUNCTIONS),
    ("Higher-order functions", collections::lambdas::FUNCTIONS),
    ("Higher-order functions", collections::sort_by::FUNCTIONS),
    ("Maps", collections::maps::FUNCTIONS),
    ("Structs", collections::structs::FUNCTIONS),
    ("JSON and CSV", formats::json::FUNCTIONS),
    ("JSON and CSV", formats::csv::FUNCTIONS),
    ("Sketches", formats::frequent::FUNCTIONS),
    ("Sketches", formats::sketches::FUNCTIONS),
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
