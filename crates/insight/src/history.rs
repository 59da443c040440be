//! The queries that a server is running, and a bounded number of those that have ended.
//!
//! Brief queries are kept apart, so that a loop of them never pushes out the slow or failed one
//! that somebody will come looking for.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use keyfold_types::Error;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{Origin, Owner, Recording, Role, Status};

/// Making a profile costs under a hundredth of a query that took this long.
const BRIEF: Duration = Duration::from_millis(100);

/// Each of the two lists keeps this many queries, or fewer if their plans are large.
const KEPT_QUERIES: usize = 100;
const KEPT_STEPS: usize = 4000;

/// The meters of more tasks than this take more memory than their profile.
const UNSETTLED_TASKS: usize = 32;

type Listener = Box<dyn Fn(&Recording) + Send + Sync>;

#[derive(Default)]
pub struct History {
    last_id: AtomicU64,
    lists: Mutex<Lists>,
    listener: OnceLock<Listener>,
}

#[derive(Default)]
struct Lists {
    running: BTreeMap<u64, Arc<Recording>>,
    brief: Ended,
    notable: Ended,
    totals: Totals,
}

#[derive(Default)]
struct Ended {
    /// Each with the number of its steps.
    queries: VecDeque<(Arc<Recording>, usize)>,
    steps: usize,
}

/// Of all the queries that have ended since the server started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
    /// Those that the history no longer has.
    pub forgotten: u64,
    pub time: Duration,
    pub rows_read: u64,
    pub spilled_bytes: u64,
    pub shuffled_bytes: u64,
}

impl History {
    /// Starts to record a query, which must be given to [`History::end`]. It stops when
    /// `cancellation` is cancelled, which only [`Recording::cancel`] may do.
    pub fn begin(
        &self,
        origin: Origin,
        owner: Option<Arc<Owner>>,
        cancellation: CancellationToken,
    ) -> Arc<Recording> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let mut recording = Recording::new(id, origin, Some(cancellation));
        recording.owner = owner;
        let recording = Arc::new(recording);
        self.lists.lock().running.insert(id, recording.clone());
        recording
    }

    /// Call it before the client hears of the end, so that what the listener prints comes first.
    pub fn end(&self, recording: &Arc<Recording>, error: Option<&Error>) {
        let extent = recording.end(error);
        let is_notable =
            extent.elapsed >= BRIEF || extent.status != Status::Succeeded || extent.has_notices;
        if is_notable || extent.tasks > UNSETTLED_TASKS {
            recording.profile();
        }
        let mut guard = self.lists.lock();
        let lists = &mut *guard;
        lists.running.remove(&recording.id);
        // A statement that ran no plan, such as one that makes a view, is no query.
        if extent.steps > 0 || extent.status != Status::Succeeded {
            let ended = if is_notable {
                &mut lists.notable
            } else {
                &mut lists.brief
            };
            let totals = &mut lists.totals;
            totals.forgotten += ended.push(recording.clone(), extent.steps);
            *match extent.status {
                Status::Failed => &mut totals.failed,
                Status::Cancelled => &mut totals.cancelled,
                Status::Succeeded | Status::Running => &mut totals.succeeded,
            } += 1;
            totals.time += extent.elapsed;
            totals.rows_read += extent.totals.rows_read;
            totals.spilled_bytes += extent.totals.spilled_bytes;
            totals.shuffled_bytes += extent.totals.shuffled_bytes;
        } else {
            // Its number goes to the next query, unless a later one has begun.
            let id = recording.id;
            let _ = self
                .last_id
                .compare_exchange(id, id - 1, Ordering::Relaxed, Ordering::Relaxed);
        }
        drop(guard);
        if let Some(listener) = self.listener.get().filter(|_| is_notable) {
            listener(recording);
        }
    }

    /// Has `listener` told of each query that ends, unless it was brief and has nothing to say.
    /// There is one listener at most.
    pub fn listen(&self, listener: impl Fn(&Recording) + Send + Sync + 'static) {
        self.listener.get_or_init(|| Box::new(listener));
    }

    /// The oldest first.
    pub fn running(&self) -> Vec<Arc<Recording>> {
        self.lists.lock().running.values().cloned().collect()
    }

    /// Running or not, the oldest first.
    pub fn all(&self) -> Vec<Arc<Recording>> {
        let lists = self.lists.lock();
        let ended = lists.brief.queries.iter().chain(&lists.notable.queries);
        let ended = ended.map(|(recording, _)| recording);
        let mut all: Vec<_> = lists.running.values().chain(ended).cloned().collect();
        all.sort_by_key(|recording| recording.id);
        all
    }

    pub fn find(&self, id: u64) -> Option<Arc<Recording>> {
        self.all().into_iter().find(|recording| recording.id == id)
    }

    pub fn totals(&self) -> Totals {
        self.lists.lock().totals
    }
}

impl Ended {
    /// Gives the number of queries that had to go.
    fn push(&mut self, recording: Arc<Recording>, steps: usize) -> u64 {
        self.queries.push_back((recording, steps));
        self.steps += steps;
        let mut forgotten = 0;
        while (self.queries.len() > KEPT_QUERIES
            || self.steps > KEPT_STEPS && self.queries.len() > 1)
            && let Some((_, steps)) = self.queries.pop_front()
        {
            self.steps -= steps;
            forgotten += 1;
        }
        forgotten
    }
}

impl Totals {
    pub fn ended(&self) -> u64 {
        self.succeeded + self.failed + self.cancelled
    }

    pub(crate) fn add(&mut self, role: Role, [rows, spilled, shuffled]: [u64; 3]) {
        self.rows_read += if role == Role::Source { rows } else { 0 };
        self.spilled_bytes += spilled;
        self.shuffled_bytes += shuffled;
    }
}
