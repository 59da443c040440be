//! Profiles as web pages, reports and metrics.
//!
//! Pages are made on the server, by templates that escape all that they are given. Each is whole in
//! itself: it loads nothing, and the same templates make the one file of a [`Report`].

mod metrics;
mod report;
mod server;
mod view;

use std::sync::Arc;

use keyfold_insight::{History, Owner, Profile, Recording};
use keyfold_types::{Error, Result};
use serde::Serialize;

pub use report::Report;
pub use server::{Ui, link};

/// The process that the pages are about.
#[derive(Clone)]
pub struct Subject {
    pub history: Arc<History>,
    pub threads: usize,
    pub memory_limit: u64,
    /// Gives its resident memory now.
    pub resident: fn() -> u64,
}

/// Whose queries a token shows.
#[derive(Clone)]
pub enum Sight {
    All,
    Own(Arc<Owner>),
    /// Only the totals in the metrics.
    None,
}

impl Sight {
    fn shows(&self, query: &Recording) -> bool {
        match self {
            Self::All => true,
            Self::Own(owner) => query.belongs_to(owner),
            Self::None => false,
        }
    }
}

/// What programs get, from a report or from the server.
#[derive(Serialize)]
struct Document {
    version: &'static str,
    threads: usize,
    memory_limit: u64,
    /// The queries that the history no longer has.
    forgotten: u64,
    /// The oldest first.
    queries: Vec<Arc<Profile>>,
}

impl Subject {
    fn document(&self, sight: &Sight) -> Document {
        let mut queries = self.history.all();
        queries.retain(|query| sight.shows(query));
        Document {
            version: env!("CARGO_PKG_VERSION"),
            threads: self.threads,
            memory_limit: self.memory_limit,
            forgotten: self.history.totals().forgotten,
            queries: queries.iter().map(|query| query.profile()).collect(),
        }
    }
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string_pretty(value).map_err(Error::internal)
}
