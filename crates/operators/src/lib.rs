//! What surrounds a group-by and touches every row: joins, sorts, windows and stored tables.
//!
//! Arrow in, Arrow out. Whatever is held for longer than one batch is claimed from a
//! [`keyfold_fold::Memory`], and goes to its disk when the claim is refused.

mod choose;
mod explode;
mod footprint;
mod heavy;
pub mod join;
mod narrow;
mod portions;
mod rows;
mod shrink;
pub mod sort;
mod spool;
pub mod table;
mod weight;
pub mod window;

pub use choose::choose;
pub use explode::explode;
pub use footprint::tighten_batch;
pub use narrow::{Narrower, widen};
pub use portions::Portions;
pub use rows::{BATCH_ROWS, batch_of, owners, pick, sequence, weave};
pub use spool::{Block, Spool};
pub use weight::{value_bytes, weight};
