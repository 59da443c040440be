//! The values that recent pivots have found, so that asking for a schema and then for the rows
//! reads the input once more, not twice.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use keyfold_syntax::Plan;
use keyfold_types::Semantics;
use parking_lot::Mutex;

const MOST_PIVOTS: usize = 32;

/// The newest first.
#[derive(Default)]
pub(super) struct Pivots(Mutex<VecDeque<Found>>);

struct Found {
    pivot: Plan,
    semantics: Semantics,
    values: RecordBatch,
}

impl Found {
    /// Equal plans with different ids are different DataFrames, and the data may change between.
    fn is_of(&self, pivot: &Plan) -> bool {
        pivot.id().is_some() && self.pivot.id() == pivot.id() && self.pivot == *pivot
    }
}

impl Pivots {
    pub(super) fn remember(&self, pivot: &Plan, semantics: &Semantics, values: &RecordBatch) {
        let mut recent = self.0.lock();
        recent.retain(|found| !found.is_of(pivot));
        recent.truncate(MOST_PIVOTS - 1);
        recent.push_front(Found {
            pivot: pivot.clone(),
            semantics: semantics.clone(),
            values: values.clone(),
        });
    }

    pub(super) fn recall(&self, pivot: &Plan, semantics: &Semantics) -> Option<RecordBatch> {
        let recent = self.0.lock();
        let found = recent.iter().find(|found| found.is_of(pivot))?;
        (found.semantics == *semantics).then(|| found.values.clone())
    }

    /// For when a view or a file may have changed.
    pub(super) fn forget(&self) {
        self.0.lock().clear();
    }
}
