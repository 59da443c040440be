//! Where a query's tasks are stopped while it has no place, and where their work is timed.
//!
//! A task that runs outside the gate is merely not counted, and not paused.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU8, AtomicU64};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures::task::AtomicWaker;
use futures::{StreamExt, stream};
use keyfold_insight::Recording;
use nix::time::ClockId;
use tokio::sync::Notify;
use tokio::task::coop::{consume_budget, has_budget_remaining};

use super::Ticket;
use crate::operator::Batches;

/// How long a task keeps its thread while other queries are under way.
const SLICE: Duration = Duration::from_millis(1);

thread_local! {
    /// The query that this thread is working for, and when it began to.
    static CURRENT: RefCell<Option<(Arc<Ticket>, Instant)>> = const { RefCell::new(None) };
    /// Whether the current task has stopped only to let others run.
    static HAS_YIELDED: Cell<bool> = const { Cell::new(false) };
}

/// What the tasks of one query are doing.
pub(super) struct Activity {
    began: Instant,
    may_work: AtomicBool,
    /// The tasks that are running, or are ready to.
    busy: AtomicIsize,
    worked_nanoseconds: AtomicU64,
    /// When a task last ran, counted from `began`.
    last_nanoseconds: AtomicU64,
    recording: Option<Arc<Recording>>,
    pub trial_ended: Notify,
}

impl Activity {
    pub fn new(recording: Option<Arc<Recording>>) -> Arc<Self> {
        Arc::new(Self {
            began: Instant::now(),
            may_work: AtomicBool::new(false),
            busy: AtomicIsize::new(0),
            worked_nanoseconds: AtomicU64::new(0),
            last_nanoseconds: AtomicU64::new(0),
            recording,
            trial_ended: Notify::new(),
        })
    }

    pub fn allow(&self, may_work: bool) {
        self.may_work.store(may_work, SeqCst);
    }

    pub fn is_recorded_by(&self, recording: &Arc<Recording>) -> bool {
        (self.recording.as_ref()).is_some_and(|own| Arc::ptr_eq(own, recording))
    }

    /// What its operators have claimed, if that is known.
    pub fn state_bytes(&self) -> Option<u64> {
        Some(self.recording.as_ref()?.state_bytes())
    }

    /// The processor time of its tasks.
    pub fn worked(&self) -> Duration {
        Duration::from_nanos(self.worked_nanoseconds.load(Relaxed))
    }

    /// Whether it has had nothing to do for `time`. Waiting for a thread is not being idle.
    pub fn is_idle(&self, now: Instant, time: Duration) -> bool {
        self.busy.load(SeqCst) <= 0 && {
            let last = self.began + Duration::from_nanos(self.last_nanoseconds.load(Relaxed));
            now.duration_since(last) >= time
        }
    }
}

/// Has `work` count as that of the query which this thread is working for. Wrap whatever is spawned
/// in this.
pub(crate) fn carry<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let gate = current().map(Gate::new);
    async move {
        match gate {
            Some(gate) => gate.pass(work).await,
            None => work.await,
        }
    }
}

/// As [`carry`], for a stream that is read by a task which knows nothing of turns.
pub(crate) fn carry_batches(batches: Batches) -> Batches {
    let Some(ticket) = current() else {
        return batches;
    };
    let next = move |mut batches: Batches| {
        Gate::new(ticket.clone()).pass(async { Some((batches.next().await?, batches)) })
    };
    stream::unfold(batches, next).fuse().boxed()
}

/// Lets other queries have the thread, and this one be paused or cancelled. Call it between the
/// steps of anything long.
pub(crate) async fn pause() {
    let is_due = CURRENT.with_borrow(|current| {
        let is_due = |(ticket, began): &(Arc<Ticket>, Instant)| {
            ticket.turns.is_contended() && began.elapsed() >= SLICE
        };
        current.as_ref().is_some_and(is_due)
    });
    if is_due {
        HAS_YIELDED.set(true);
        tokio::task::yield_now().await;
    } else {
        consume_budget().await;
    }
}

pub(super) fn current() -> Option<Arc<Ticket>> {
    CURRENT.with_borrow(|current| Some(current.as_ref()?.0.clone()))
}

/// One task's way through.
pub(super) struct Gate {
    ticket: Arc<Ticket>,
    alarm: Arc<Alarm>,
}

impl Gate {
    pub fn new(ticket: Arc<Ticket>) -> Self {
        let alarm = Arc::new(Alarm {
            activity: ticket.activity.clone(),
            state: AtomicU8::new(Alarm::ASLEEP),
            task: AtomicWaker::new(),
        });
        alarm.count_as_ready();
        Self { ticket, alarm }
    }

    pub async fn pass<F: Future>(self, work: F) -> F::Output {
        let (mut work, waker) = (pin!(work), Waker::from(self.alarm.clone()));
        poll_fn(|context| {
            self.alarm.task.register(context.waker());
            let _shift = Shift::begin(&self);
            if !self.ticket.activity.may_work.load(SeqCst) && self.ticket.ask(&waker).is_none() {
                return Poll::Pending;
            }
            let outcome = work.as_mut().poll(&mut Context::from_waker(&waker));
            // Tokio wakes a task that has yielded only once the others have had their go.
            if HAS_YIELDED.take() || !has_budget_remaining() {
                self.alarm.count_as_ready();
            }
            outcome
        })
        .await
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.alarm.enter(Alarm::GONE);
    }
}

/// Stands between a task and what it waits for, to count it as busy from the moment it is woken.
struct Alarm {
    activity: Arc<Activity>,
    state: AtomicU8,
    task: AtomicWaker,
}

impl Alarm {
    const ASLEEP: u8 = 0;
    const READY: u8 = 1;
    const GONE: u8 = 2;

    fn count_as_ready(&self) {
        let changed = (self.state).compare_exchange(Self::ASLEEP, Self::READY, SeqCst, SeqCst);
        if changed.is_ok() {
            self.activity.busy.fetch_add(1, SeqCst);
        }
    }

    fn enter(&self, state: u8) {
        if self.state.swap(state, SeqCst) == Self::READY {
            self.activity.busy.fetch_sub(1, SeqCst);
        }
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.count_as_ready();
        self.task.wake();
    }
}

/// One poll of a task. It ends in order after a panic too.
struct Shift<'a> {
    activity: &'a Activity,
    began: Instant,
    /// A busy machine must not make a small query look long. This clock takes a system call to
    /// read, which a query that is alone is spared.
    thread_time: Option<Duration>,
    outer: Option<(Arc<Ticket>, Instant)>,
}

impl<'a> Shift<'a> {
    fn begin(gate: &'a Gate) -> Self {
        let (activity, began) = (gate.ticket.activity.as_ref(), Instant::now());
        activity.busy.fetch_add(1, SeqCst);
        gate.alarm.enter(Alarm::ASLEEP);
        Self {
            activity,
            began,
            thread_time: gate.ticket.turns.is_contended().then(thread_time).flatten(),
            outer: CURRENT.replace(Some((gate.ticket.clone(), began))),
        }
    }
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        let (activity, now) = (self.activity, Instant::now());
        let worked = (self.thread_time).and_then(|before| thread_time()?.checked_sub(before));
        let (worked, age) = (worked.unwrap_or(now - self.began), now - activity.began);
        (activity.worked_nanoseconds).fetch_add(worked.as_nanos() as u64, Relaxed);
        (activity.last_nanoseconds).fetch_max(age.as_nanos() as u64, Relaxed);
        activity.busy.fetch_sub(1, SeqCst);
        CURRENT.set(self.outer.take());
    }
}

fn thread_time() -> Option<Duration> {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().ok().map(Into::into)
}
