//! What a fold and an exchange tell the profile of their query.
//!
//! Each task attaches a [`Probe`] to its [`Task`] and updates it once for a batch. A probe keeps
//! none of the query's batches alive, and makes text of a key only when it is read.

mod sample;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use keyfold_meter::Task;
use parking_lot::Mutex;

use sample::Sample;
pub(crate) use sample::key_text;

/// How a thread found the groups of some rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Direct,
    Table,
    Pages,
}

/// One task's part of a fold, up to the exchange.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// The rows that were left after any filters.
    pub rows: u64,
    /// The rows that were folded directly, folded in a table, and sent to pages as they came.
    pub ways: [u64; 3],
    /// What the inner folds found: each group's values, once each.
    pub distinct_values: u64,
    /// The states and rows that crossed the exchange.
    pub crossed: u64,
    /// What those took: the keys, and the part of each aggregate.
    pub key_bytes: u64,
    pub aggregate_bytes: Vec<u64>,
}

/// A group whose values stayed in their pages. A finisher attaches one for each that it meets.
#[derive(Clone, Debug)]
pub struct WhaleSeen {
    pub key: String,
    pub bytes: u64,
}

/// Watches the rows of one task.
#[derive(Clone, Default)]
pub struct Probe(Option<Arc<Mutex<State>>>);

struct State {
    observed: Observed,
    sample: Sample,
}

impl Probe {
    /// A probe of the current task, for keys of these types. It does nothing outside a query.
    pub fn attach(key_types: impl Iterator<Item = DataType>) -> Self {
        let task = Task::current();
        let probe = Self(task.is_metered().then(|| {
            Arc::new(Mutex::new(State {
                observed: Observed::default(),
                sample: Sample::new(key_types.collect()),
            }))
        }));
        task.attach(probe.clone());
        probe
    }

    /// Takes the keys of `rows` rows. They may be coded or narrowed.
    pub fn saw(&self, keys: &[ArrayRef], rows: usize) {
        self.folded(keys.iter(), rows, [0; 3]);
    }

    /// Also takes how many of the rows went each [`Way`].
    pub(crate) fn folded<'a>(
        &self,
        keys: impl Iterator<Item = &'a ArrayRef> + Clone,
        rows: usize,
        ways: [u64; 3],
    ) {
        if let Some(state) = &self.0 {
            let State { observed, sample } = &mut *state.lock();
            observed.ways = std::array::from_fn(|way| observed.ways[way] + ways[way]);
            // The direct way is so fast that a large sample would show in its time.
            sample.take(keys, observed.rows, rows, ways[Way::Direct as usize] == 0);
            observed.rows += rows as u64;
        }
    }

    /// Lets go of what only further rows would need.
    pub fn close(&self) {
        if let Some(state) = &self.0 {
            state.lock().sample.close();
        }
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Observed)) {
        if let Some(state) = &self.0 {
            change(&mut state.lock().observed);
        }
    }

    pub fn observed(&self) -> Observed {
        let state = self.0.as_ref();
        state.map_or_else(Observed::default, |state| state.lock().observed.clone())
    }

    /// The keys that the sample met most, each with an estimate of its rows.
    pub fn heavy_keys(&self) -> Vec<(String, u64)> {
        let heavy = |state: &Arc<Mutex<State>>| {
            let state = state.lock();
            state.sample.heavy_keys(state.observed.rows)
        };
        self.0.as_ref().map(heavy).unwrap_or_default()
    }
}
