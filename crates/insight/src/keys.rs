//! The heaviest keys of a step, and which of them are hot.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

const LISTED_KEYS: usize = 10;
/// Tasks' lists are cut to this many as they are merged.
const MERGED_KEYS: usize = 256;

/// A sample says little about a lighter key.
const LEAST_SHARE: f64 = 0.01;

/// A hot key has this share of the rows, and this many times the rows of an ordinary key.
const HOT_SHARE: f64 = 0.1;
const HOT_FACTOR: f64 = 3.0;

/// Its rows are estimated from a sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeavyKey {
    /// The user's data, and so any text at all.
    pub key: String,
    pub rows: u64,
    #[serde(default)]
    pub share: f64,
    #[serde(default)]
    pub hot: bool,
}

impl HeavyKey {
    pub(crate) fn new((key, rows): (String, u64)) -> Self {
        Self {
            key,
            rows,
            share: 0.0,
            hot: false,
        }
    }
}

pub(crate) fn merge(keys: &mut Vec<HeavyKey>, others: impl IntoIterator<Item = HeavyKey>) {
    let mut rows: HashMap<String, u64> = HashMap::new();
    for heavy in keys.drain(..).chain(others) {
        *rows.entry(heavy.key).or_default() += heavy.rows;
    }
    keys.extend(rows.into_iter().map(HeavyKey::new));
    keys.sort_by(|a, b| (Reverse(a.rows), &a.key).cmp(&(Reverse(b.rows), &b.key)));
    keys.truncate(MERGED_KEYS);
}

/// `keys` must have been merged. `groups` is how many keys there are in all, as far as is known.
pub(crate) fn summarise(keys: &mut Vec<HeavyKey>, rows: u64, groups: Option<u64>) {
    // Each key that the sample missed is lighter than the lightest that it found.
    let missed = rows.saturating_sub(keys.iter().map(|key| key.rows).sum());
    let lightest = keys
        .last()
        .map_or(1, |key| key.rows.clamp(1, rows / 100 + 1));
    let groups = groups.filter(|&groups| groups >= keys.len() as u64);
    let groups = groups.unwrap_or(keys.len() as u64 + missed / lightest);
    for key in keys.iter_mut() {
        key.rows = key.rows.min(rows);
        key.share = crate::units::ratio(key.rows, rows);
        let ordinary = (rows - key.rows) as f64 / (groups.max(2) - 1) as f64;
        key.hot = key.share >= HOT_SHARE && key.rows as f64 >= HOT_FACTOR * ordinary.max(1.0);
    }
    keys.retain(|key| key.share >= LEAST_SHARE);
    keys.truncate(LISTED_KEYS);
    keys.shrink_to_fit();
}
