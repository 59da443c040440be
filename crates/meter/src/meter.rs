//! What the tasks of one operator report to, and what reads it while they run.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Figure, Task};

/// Bytes that are held now, and the most that ever were.
#[derive(Debug, Default)]
pub struct Gauge {
    now: AtomicU64,
    peak: AtomicU64,
}

impl Gauge {
    pub fn now(&self) -> u64 {
        self.now.load(Relaxed)
    }

    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    pub(crate) fn raise(&self, bytes: u64) {
        let now = self.now.fetch_add(bytes, Relaxed) + bytes;
        if now > self.peak() {
            self.peak.fetch_max(now, Relaxed);
        }
    }

    pub(crate) fn lower(&self, bytes: u64) {
        self.now.fetch_sub(bytes, Relaxed);
    }
}

/// Something that happened to the data, which the user must hear of though the query succeeds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    /// A sentence in which `{count}` stands for the count, until a profile fills that in.
    pub message: String,
    pub hint: String,
    pub count: u64,
}

/// What an operator's tasks have said, besides their figures.
#[derive(Clone, Default)]
pub struct Remarks {
    pub notices: Vec<Notice>,
    /// Each with the number of its task.
    pub attachments: Vec<(usize, Arc<dyn Any + Send + Sync>)>,
}

pub(crate) struct Shared {
    pub state: Gauge,
    pub query_state: Arc<Gauge>,
    pub remarks: Mutex<Remarks>,
}

/// The figures of one operator. It keeps none of the query's data alive.
pub struct Meter {
    shared: Arc<Shared>,
    tasks: Mutex<BTreeMap<usize, Task>>,
}

impl Meter {
    /// What the operator holds also counts towards `query_state`.
    pub fn new(query_state: Arc<Gauge>) -> Arc<Self> {
        Arc::new(Self {
            shared: Arc::new(Shared {
                state: Gauge::default(),
                query_state,
                remarks: Mutex::default(),
            }),
            tasks: Mutex::default(),
        })
    }

    /// The task of this number, which begins to exist if it did not.
    pub fn task(self: &Arc<Self>, number: usize) -> Task {
        let new = || Task::new(number, self.shared.clone(), Arc::downgrade(self));
        self.tasks.lock().entry(number).or_insert_with(new).clone()
    }

    /// Every task so far, by number.
    pub fn tasks(&self) -> Vec<Task> {
        self.tasks.lock().values().cloned().collect()
    }

    /// What all the tasks hold together.
    pub fn state(&self) -> &Gauge {
        &self.shared.state
    }

    pub fn has_notices(&self) -> bool {
        !self.shared.remarks.lock().notices.is_empty()
    }

    pub fn task_count(&self) -> usize {
        self.tasks.lock().len()
    }

    /// The sum of each of `figures` over the tasks.
    pub fn totals<const N: usize>(&self, figures: [Figure; N]) -> [u64; N] {
        let tasks = self.tasks.lock();
        figures.map(|figure| tasks.values().map(|task| task.figure(figure)).sum())
    }

    pub fn remarks(&self) -> Remarks {
        self.shared.remarks.lock().clone()
    }
}
