//! Which queries may work, when there are more than the memory limit has room for.
//!
//! Each query holds a [`Ticket`] to the `line`, which gives it a place by its `demand` and by what
//! it has done. All its tasks pass the `gate`, where they wait while it has none. So:
//!
//! - no more large queries work at once than the limit allows for;
//! - a small query works at once, on the express threads;
//! - a query that waits for Python, or for its client, keeps no other waiting.
//!
//! A query that is alone is never held up, and is not looked at.

mod demand;
mod gate;
mod line;
mod read_ahead;

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::thread::Thread;
use std::time::Duration;

use datafusion::logical_expr::LogicalPlan;
use keyfold_insight::Recording;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use gate::{carry, carry_batches, pause};
pub(crate) use line::Company;
pub(crate) use read_ahead::ReadAhead;

use crate::config::Limits;
use crate::threads::Threads;
use demand::Demand;
use gate::{Activity, Gate};
use line::{Line, Place, Pressure};

pub(crate) struct Turns {
    line: Mutex<Line>,
    /// Whether the line has more than one query.
    is_contended: AtomicBool,
    bytes_ahead: AtomicU64,
    memory_limit: usize,
    main: Handle,
    express: Handle,
    /// The thread that calls [`Turns::review`].
    reviewer: OnceLock<Thread>,
}

/// What a review found.
pub(crate) struct Load {
    /// The server's limit, or less if only sessions with lower ones have queries.
    pub memory_limit: usize,
    /// Whether several queries hold memory.
    pub is_shared: bool,
    /// Whether a query waits that might not, if less memory were resident.
    pub wants_room: bool,
}

impl Turns {
    pub fn new(limits: Limits, threads: &Threads) -> Arc<Self> {
        Arc::new(Self {
            line: Mutex::new(Line::new(limits)),
            is_contended: AtomicBool::new(false),
            bytes_ahead: AtomicU64::new(0),
            memory_limit: limits.memory,
            main: threads.main.clone(),
            express: threads.express.clone(),
            reviewer: OnceLock::new(),
        })
    }

    /// Puts a query in line. One that `only_reads` may be asked for a trial.
    pub fn enter(
        self: &Arc<Self>,
        plan: &LogicalPlan,
        only_reads: bool,
        has_large_plan: bool,
        memory_limit: usize,
        recording: Option<Arc<Recording>>,
    ) -> Arc<Ticket> {
        let activity = Activity::new(recording);
        let (mut line, mut demand) = (self.line.lock(), Demand::UNKNOWN);
        if line.len() > 0 {
            // This may read a file's footer.
            drop(line);
            demand = Demand::of(plan, only_reads, self.memory_limit);
            line = self.line.lock();
        }
        line.enter(activity.clone(), demand, memory_limit, has_large_plan);
        self.is_contended.store(line.len() > 1, Ordering::Relaxed);
        if (line.len() == 2 || memory_limit < self.memory_limit)
            && let Some(reviewer) = self.reviewer.get()
        {
            reviewer.unpark();
        }
        let turns = self.clone();
        Arc::new(Ticket { turns, activity })
    }

    /// Has `thread` unparked when reviews begin to matter.
    pub fn be_reviewed_by(&self, thread: Thread) {
        self.reviewer.get_or_init(|| thread);
    }

    /// Moves the queries along. Call it often while [`Turns::is_contended`].
    pub fn review(&self, resident: usize) -> Load {
        let mut line = self.line.lock();
        line.pressure = Pressure::of(resident, self.memory_limit);
        line.review();
        Load {
            memory_limit: (line.memory_limit().unwrap_or(usize::MAX)).min(self.memory_limit),
            is_shared: line.started() > 1,
            wants_room: line.has_waiting() && line.pressure > Pressure::Roomy,
        }
    }

    pub fn is_contended(&self) -> bool {
        self.is_contended.load(Ordering::Relaxed)
    }

    pub fn company(&self) -> Company {
        self.line.lock().company()
    }

    /// Lets a query that is only giving up its rows go on without a turn, since that frees memory.
    pub fn let_drain(&self, recording: &Arc<Recording>) {
        self.line.lock().let_drain(recording);
    }

    /// Whether no query that is under way has worked for `time`.
    pub fn is_quiet(&self, time: Duration) -> bool {
        self.line.lock().is_quiet(time)
    }

    /// Whether each query with a large plan has waited `time` for its reader or for Python.
    pub fn are_large_plans_stalled(&self, time: Duration) -> bool {
        self.line.lock().are_large_plans_stalled(time)
    }
}

/// A query's place in line. It leaves when the last of its tasks has gone.
pub(crate) struct Ticket {
    turns: Arc<Turns>,
    activity: Arc<Activity>,
}

impl Ticket {
    /// Waits until the query may begin.
    pub async fn admission(self: &Arc<Self>) -> Admission {
        let place = poll_fn(|context| self.ask(context.waker()).map_or(Poll::Pending, Poll::Ready));
        Admission {
            place: Gate::new(self.clone()).pass(place).await,
            ticket: self.clone(),
        }
    }

    fn ask(&self, waker: &Waker) -> Option<Place> {
        self.turns.line.lock().ask(&self.activity, waker)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut line = self.turns.line.lock();
        line.leave(&self.activity);
        (self.turns.is_contended).store(line.len() > 1, Ordering::Relaxed);
    }
}

/// Leave to begin. The query stays on the threads of the place that it begins in.
pub(crate) struct Admission {
    ticket: Arc<Ticket>,
    place: Place,
}

impl Admission {
    /// Whether it is only for [`Admission::try_out`].
    pub fn is_trial(&self) -> bool {
        self.place == Place::Trial
    }

    /// Does some of the query's work, whenever the query has a place.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let work = Gate::new(self.ticket.clone()).pass(work);
        let home = match self.place {
            Place::Turn => &self.ticket.turns.main,
            _ => &self.ticket.turns.express,
        };
        if Handle::current().id() == home.id() {
            return work.await;
        }
        let task = AbortOnDropHandle::new(home.spawn(work));
        task.await.map_err(Error::internal)?
    }

    /// Does all of the query's work, unless that takes too long or gives up. Then it is dropped,
    /// with all that it holds, and the query needs another admission.
    pub async fn try_out<T: Send + 'static>(
        self,
        work: impl Future<Output = Result<Option<T>>> + Send + 'static,
    ) -> Result<Option<T>> {
        let Ticket { turns, activity } = self.ticket.as_ref();
        let outcome = tokio::select! {
            biased;
            () = activity.trial_ended.notified() => None,
            outcome = self.run(work) => outcome?,
        };
        if outcome.is_none() {
            turns.line.lock().end_trial(activity);
        }
        Ok(outcome)
    }
}
