//! JSON as Spark reads and writes it, for the JSON functions and for JSON files alike.

pub mod build;
mod infer;
pub(crate) mod path;
mod render;
pub mod tape;

pub use infer::Shape;
pub use render::{Member, Renderer};
