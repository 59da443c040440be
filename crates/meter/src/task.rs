//! One partition's work in one operator, and which task each thread is working for.
//!
//! A thread's time belongs to the innermost task, so an operator's time leaves out its inputs'.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use crate::Gauge;
use crate::meter::{Meter, Notice, Shared};

/// A number that only grows. The engine counts rows, bytes and time around every operator, and the
/// budget counts what is spilled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    RowsIn,
    BytesIn,
    RowsOut,
    BytesOut,
    /// Time on the engine's threads. Add the time of work done elsewhere, as in a Python worker.
    Nanoseconds,
    SpilledBytes,
    /// Bytes handed from one task to others, in memory or over the network.
    ShuffledBytes,
    /// Bytes read from or written to files, as they are stored.
    StoredBytes,
    /// What a source has to read, in any unit. Progress is [`Figure::WorkDone`] out of this.
    Work,
    WorkDone,
    /// The groups that a fold has finished.
    Groups,
    /// One, once the task has given its last row.
    Finished,
}

const FIGURES: usize = Figure::Finished as usize + 1;

/// A cheap handle. The default one belongs to no query, and ignores what it is told.
#[derive(Clone, Default)]
pub struct Task(Option<Arc<Counters>>);

/// Aligned, so that two threads' counters never share a cache line.
#[repr(align(64))]
struct Counters {
    number: usize,
    figures: [AtomicU64; FIGURES],
    state: Gauge,
    shared: Arc<Shared>,
    meter: Weak<Meter>,
}

thread_local! {
    static CURRENT: RefCell<Task> = const { RefCell::new(Task(None)) };
    /// When this thread last changed tasks.
    static SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl Task {
    pub(crate) fn new(number: usize, shared: Arc<Shared>, meter: Weak<Meter>) -> Self {
        Self(Some(Arc::new(Counters {
            number,
            figures: Default::default(),
            state: Gauge::default(),
            shared,
            meter,
        })))
    }

    /// The task that this thread is working for: that of the operator whose `execute` is running,
    /// or whose stream is being polled.
    pub fn current() -> Self {
        CURRENT
            .try_with(|task| task.borrow().clone())
            .unwrap_or_default()
    }

    /// Another task of the same operator.
    pub fn sibling(&self, number: usize) -> Self {
        let meter = self.0.as_ref().and_then(|task| task.meter.upgrade());
        meter.map(|meter| meter.task(number)).unwrap_or_default()
    }

    /// Does `work` as this task, as a thread of its own must.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let _outer = Resume(switch_to(self.clone()));
        work()
    }

    /// Does `work` as this task wherever it is polled. Wrap whatever is spawned in this.
    pub async fn carry<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| self.run(|| work.as_mut().poll(context))).await
    }

    pub fn add(&self, figure: Figure, amount: u64) {
        if let Some(task) = &self.0 {
            task.figures[figure as usize].fetch_add(amount, Relaxed);
        }
    }

    /// Counts a batch as this task's output, and as the input of the current one.
    pub fn gave(&self, rows: u64, bytes: u64) {
        self.add(Figure::RowsOut, rows);
        self.add(Figure::BytesOut, bytes);
        CURRENT.with_borrow(|reader| {
            reader.add(Figure::RowsIn, rows);
            reader.add(Figure::BytesIn, bytes);
        });
    }

    /// Counts memory that no budget does. Every call needs its [`Task::release`].
    pub fn hold(&self, bytes: u64) {
        self.gauges().for_each(|gauge| gauge.raise(bytes));
    }

    pub fn release(&self, bytes: u64) {
        self.gauges().for_each(|gauge| gauge.lower(bytes));
    }

    /// Tells the user of something that happened `count` times, when the query ends. `{count}` in
    /// `message` stands for the sum of the counts of all notices with that message.
    pub fn notice(&self, message: &str, hint: &str, count: u64) {
        let Some(task) = self.0.as_ref().filter(|_| count > 0) else {
            return;
        };
        let notices = &mut task.shared.remarks.lock().notices;
        match notices.iter_mut().find(|known| known.message == message) {
            Some(known) => known.count += count,
            None => notices.push(Notice {
                message: message.to_owned(),
                hint: hint.to_owned(),
                count,
            }),
        }
    }

    /// Keeps a small value for whoever makes the profile, who knows it by its type.
    pub fn attach(&self, value: impl Any + Send + Sync) {
        if let Some(task) = &self.0 {
            let attachments = &mut task.shared.remarks.lock().attachments;
            attachments.push((task.number, Arc::new(value)));
        }
    }

    /// Whether anybody listens.
    pub fn is_metered(&self) -> bool {
        self.0.is_some()
    }

    pub fn number(&self) -> usize {
        self.0.as_ref().map_or(0, |task| task.number)
    }

    pub fn figure(&self, figure: Figure) -> u64 {
        let read = |task: &Arc<Counters>| task.figures[figure as usize].load(Relaxed);
        self.0.as_ref().map_or(0, read)
    }

    pub fn peak_state(&self) -> u64 {
        self.0.as_ref().map_or(0, |task| task.state.peak())
    }

    fn gauges(&self) -> impl Iterator<Item = &Gauge> {
        let tasks = self.0.iter();
        tasks.flat_map(|task| [&task.state, &task.shared.state, &*task.shared.query_state])
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Task({})", self.number())
    }
}

/// Gives the task that this thread was working for, which is charged for its time.
fn switch_to(task: Task) -> Task {
    let (before, now) = (CURRENT.replace(task), Instant::now());
    if let Some(since) = SINCE.replace(Some(now)) {
        before.add(Figure::Nanoseconds, (now - since).as_nanos() as u64);
    }
    before
}

/// Goes back to the outer task, after a panic too.
struct Resume(Task);

impl Drop for Resume {
    fn drop(&mut self) {
        switch_to(std::mem::take(&mut self.0));
    }
}
