//! Values in other forms: encodings, hashes, sketches, JSON and CSV.

pub(super) mod csv;
pub(super) mod encodings;
pub(super) mod frequent;
pub(super) mod hashes;
pub(super) mod json;
mod options;
pub(super) mod sketches;
pub(super) mod urls;
