//! One grouped aggregation from first row to last group. It starts no thread of its own.
//!
//! ```text
//! on each thread:    folder.push(batch) …, then  while folder.step()? {}
//! on one:            Folder::exchange(folders), which may ask for another round of steps
//! on each thread:    for finished in finisher { … }
//! ```

mod aligned;
mod condense;
mod crossing;
mod feed;
mod finisher;
mod folder;
mod gate;
mod gather;
mod pace;
mod plan;
mod side;
mod sizes;
mod states;
mod unit;
mod whale;

use arrow::datatypes::DataType;

pub use finisher::{Finished, Finisher};
pub use folder::{Exchange, Folder};
pub use sizes::BATCH_ROWS;
pub use whale::Whale;

use crate::{Aggregate, Domain};

/// Without keys, there is one group, even of no rows.
#[derive(Clone, Debug)]
pub struct Query {
    /// The columns of each batch.
    pub columns: Vec<Column>,
    pub keys: Vec<usize>,
    pub measures: Vec<Measure>,
    /// For a query without measures, that any this many of the groups will do.
    pub enough_groups: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub data_type: DataType,
    /// The type in which it arrives: its own, a dictionary of `Utf8View`, or a narrower integer.
    pub stored: DataType,
    pub domain: Domain,
}

impl Column {
    pub fn plain(data_type: DataType) -> Self {
        Self {
            stored: data_type.clone(),
            data_type,
            domain: Domain::Unknown,
        }
    }
}

/// An aggregate, and the columns that are its inputs and its filter.
#[derive(Clone, Debug)]
pub struct Measure {
    pub aggregate: Aggregate,
    pub inputs: Vec<usize>,
    pub filter: Option<usize>,
}
