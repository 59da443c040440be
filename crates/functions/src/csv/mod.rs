//! CSV records as Spark reads and writes them, for the CSV functions and for CSV files alike.

mod dialect;
mod fields;
mod nested;
mod render;

pub use dialect::Dialect;
pub use fields::{Fields, Flaw};
pub use render::{Renderer, in_hex};
