//! What a query moved and held, and what that means for its author.
//!
//! A running query reports to a [`Recording`], which costs a few additions for each batch. Only
//! when somebody looks does it become a [`Profile`]: plain data, with names, keys and [`Advice`].
//! The server's [`History`] keeps a bounded number of both.

mod advice;
mod grouping;
mod history;
mod keys;
mod measure;
mod profile;
mod progress;
mod recording;
mod step;
pub mod text;
pub mod units;

pub use advice::Advice;
pub use grouping::{AggregateState, Grouping, Key, KeyedShuffle, Terms, Way, Whale};
pub use history::{History, Totals};
pub use keyfold_fold::Growth;
pub use keyfold_meter::Notice;
pub use keys::HeavyKey;
pub use measure::LayerReport;
pub use profile::{Api, Failure, Origin, Profile, Repartition, Status, Summary};
pub use progress::{Progress, StageProgress};
pub use recording::{Describe, Owner, Recording};
pub use step::{Figures, Role, Spread, Step};
