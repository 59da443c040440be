//! Rows to and from files, as Spark reads and writes them. Arrow in, Arrow out.
//!
//! A [`Source`] is a table made of files. It splits into [`Piece`]s that threads read apart. An
//! [`Output`] is a folder being written: threads add parts to it, and none shows before the commit.

mod csv;
mod exact;
mod export;
mod failure;
mod format;
mod formulas;
mod hive;
mod json;
mod listing;
mod memo;
mod output;
mod parallel;
mod parquet;
mod piece;
mod request;
mod source;
mod storage;
mod text;

use keyfold_functions::options;

pub use self::parquet::{Bounds, StreamedList, release_spare_buffers};
pub use exact::detect::format_by_name;
pub use export::{ESCAPED, Export, Notation};
pub use format::extensions;
pub use output::{Output, PartWriter};
pub use piece::Piece;
pub use request::{ReadRequest, WriteRequest};
pub use source::{Batches, Extract, Source};
pub use storage::locate;
