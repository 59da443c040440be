//! What an aggregation did: a fold of the engine's, or a keyed operation of an RDD or a pipeline.

use std::cmp::Reverse;

use keyfold_fold::Growth;
use serde::{Deserialize, Serialize};

use crate::keys::{self, HeavyKey};
use crate::{Api, units};

/// Of more aggregates than this, those with the most state are listed.
const LISTED_AGGREGATES: usize = 50;
const LISTED_WHALES: usize = 10;

/// The key that has a bit for each key that a grouping set leaves out.
const GROUPING_ID: &str = "grouping_id";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grouping {
    pub keys: Vec<Key>,
    /// The conditions that it applies as it reads.
    pub filters: Vec<String>,
    /// The columns that it computes as it reads.
    pub computes: String,
    pub aggregates: Vec<AggregateState>,
    pub unlisted_aggregates: usize,
    /// The rows that passed the filters.
    pub rows: u64,
    pub groups: u64,
    /// What the aggregates over distinct values found, in all groups.
    pub distinct_values: u64,
    /// The rows that went each way, in the order of [`Way::ALL`].
    pub rows_by_way: [u64; 3],
    /// The way that most rows went.
    pub way: Option<Way>,
    /// The states and rows that crossed the exchange.
    pub crossed: u64,
    /// The share of the rows that did not have to.
    pub combining_saved: f64,
    pub key_bytes: u64,
    pub whales: Vec<Whale>,
    /// Only advice needs them, so no profile has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
}

/// What a fold's expressions are made of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    /// The plan's ids of its keys, which tell it from other folds by keys of the same names.
    pub key_ids: Vec<String>,
    pub columns: Vec<String>,
    /// Its string literals.
    pub texts: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Key {
    pub name: String,
    /// How it is computed, unless it is a column of the input.
    pub formula: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AggregateState {
    /// As in `sum(amount)`.
    pub call: String,
    pub growth: Growth,
    /// Its states or values at the exchange, for all groups, in memory or on disk.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    Direct,
    Table,
    Pages,
}

/// A group whose values were too many to hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Whale {
    pub key: String,
    pub bytes: u64,
}

/// The side of an RDD's or a pipeline's keyed operation that feeds its shuffle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyedShuffle {
    pub api: Api,
    pub operation: String,
    /// Whether accumulators crossed the shuffle, and not the values.
    pub combines: bool,
    /// The built-in function that is all that the groups are used for, if there is one.
    pub reduced_by: Option<String>,
    pub records: u64,
    /// What the records would have taken in the shuffle, or zero if that was not measured.
    pub input_bytes: u64,
    pub shipped: u64,
    pub shipped_bytes: u64,
    #[serde(default)]
    pub combining_saved: f64,
    pub heavy_keys: Vec<HeavyKey>,
}

impl Grouping {
    pub(crate) fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.groups += other.groups;
        self.distinct_values += other.distinct_values;
        self.crossed += other.crossed;
        self.key_bytes += other.key_bytes;
        self.whales.extend(other.whales);
        for (rows, more) in self.rows_by_way.iter_mut().zip(other.rows_by_way) {
            *rows += more;
        }
        for (aggregate, other) in self.aggregates.iter_mut().zip(other.aggregates) {
            aggregate.bytes += other.bytes;
        }
    }

    pub(crate) fn summarise(&mut self) {
        let ways = Way::ALL.into_iter().zip(self.rows_by_way);
        let used = ways.filter(|&(_, rows)| rows > 0);
        self.way = used.max_by_key(|&(_, rows)| rows).map(|(way, _)| way);
        self.combining_saved = saved(self.rows, self.crossed);
        self.whales.sort_by_key(|whale| Reverse(whale.bytes));
        self.whales.truncate(LISTED_WHALES);
        if self.aggregates.len() > LISTED_AGGREGATES {
            self.unlisted_aggregates = self.aggregates.len() - LISTED_AGGREGATES;
            self.aggregates
                .sort_by_key(|state| (Reverse(state.bytes), state.growth.is_fixed()));
            self.aggregates = self.aggregates[..LISTED_AGGREGATES].to_vec();
        }
    }

    pub fn key_names(&self) -> Vec<&str> {
        self.keys.iter().map(|key| key.name.as_str()).collect()
    }

    /// Whether it makes the levels of a rollup, a cube or grouping sets.
    pub(crate) fn adds_subtotals(&self) -> bool {
        self.keys.iter().any(|key| key.name == GROUPING_ID)
    }

    /// Whether `key` is heavy only because its group takes in copies of other groups' rows or
    /// states, which is no skew in the data.
    pub(crate) fn is_subtotal(&self, key: &str) -> bool {
        let Some(from_end) = self
            .keys
            .iter()
            .rev()
            .position(|key| key.name == GROUPING_ID)
        else {
            return false;
        };
        // Fixed states come from a fold below, which has seen the rows and their hot keys.
        let merges_states = self.aggregates.iter().all(|state| state.growth.is_fixed());
        merges_states || key.rsplit(", ").nth(from_end) != Some("0")
    }

    /// Whether the figures of the exchange are in: they come when a thread has read its input.
    pub fn has_exchanged(&self) -> bool {
        self.crossed > 0
    }

    /// All that was held at the exchange.
    pub fn state_bytes(&self) -> u64 {
        self.key_bytes + self.aggregates.iter().map(|state| state.bytes).sum::<u64>()
    }
}

impl KeyedShuffle {
    pub(crate) fn merge(&mut self, other: Self) {
        self.records += other.records;
        self.input_bytes += other.input_bytes;
        self.shipped += other.shipped;
        self.shipped_bytes += other.shipped_bytes;
        keys::merge(&mut self.heavy_keys, other.heavy_keys);
    }

    pub(crate) fn summarise(&mut self) {
        self.combining_saved = saved(self.records, self.shipped);
        keys::merge(&mut self.heavy_keys, []);
        keys::summarise(&mut self.heavy_keys, self.records, None);
    }
}

/// Zero while nothing has crossed, since the figure is then still to come.
fn saved(rows: u64, crossed: u64) -> f64 {
    match crossed {
        0 => 0.0,
        _ => units::ratio(rows.saturating_sub(crossed), rows),
    }
}

impl AggregateState {
    /// What the state of a group grows with, in words.
    pub fn growth_text(&self) -> String {
        let (kind, how_many, noun) = match self.growth {
            Growth::DistinctValues => return "state grows with a group's distinct values".into(),
            Growth::Rows => return "state grows with a group's rows".into(),
            Growth::Fixed(None) => return "fixed state, one value or sketch a group".into(),
            Growth::Fixed(Some(bytes)) => ("", bytes, "byte"),
            Growth::Leaders(rows) => ("the leading ", rows, "row"),
            Growth::Pivot(columns) => ("", columns, "column"),
        };
        let amount = units::counted(how_many as u64, noun);
        format!("fixed state, {kind}{amount} a group")
    }
}

impl Way {
    pub const ALL: [Self; 3] = [Self::Direct, Self::Table, Self::Pages];

    /// In words that follow "folded".
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Direct => "directly in an array",
            Self::Table => "in a hash table",
            Self::Pages => "by partition",
        }
    }
}
