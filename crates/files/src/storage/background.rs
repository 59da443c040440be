//! Work done while the threads of a query go on: requests to S3, `fsync`, and rendering a lone
//! file.
//!
//! It has threads of its own, so that whoever waits for it can never be in its way.

use std::collections::VecDeque;
use std::io;
use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio::task::AbortHandle;

/// A thread that has waited this long hands its other tasks on, so that the server still answers.
const BRIEF: Duration = Duration::from_millis(200);

fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Builder::new_multi_thread()
            // A thread decrypts about as much as four decode.
            .worker_threads(cores.div_ceil(4).max(2))
            // A file system commits concurrent syncs together.
            .max_blocking_threads(32)
            .thread_name("keyfold-io")
            .enable_all()
            .build()
    });
    RUNTIME.as_ref().map_err(io::Error::other)
}

/// A result on its way. Dropping it cancels the work.
#[derive(Debug)]
pub(crate) struct Pending<T> {
    result: Receiver<io::Result<T>>,
    task: AbortHandle,
}

impl<T: Send + 'static> Pending<T> {
    pub(crate) fn spawn(
        work: impl Future<Output = io::Result<T>> + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, result) = sync_channel(1);
        let task = runtime()?.spawn(async move { drop(sender.send(work.await)) });
        let task = task.abort_handle();
        Ok(Self { result, task })
    }

    pub(crate) fn spawn_blocking(
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, result) = sync_channel(1);
        let task = runtime()?.spawn_blocking(move || drop(sender.send(work())));
        let task = task.abort_handle();
        Ok(Self { result, task })
    }

    pub(crate) fn wait(&self) -> io::Result<T> {
        let can_hand_on = || {
            Handle::try_current().is_ok_and(|h| h.runtime_flavor() == RuntimeFlavor::MultiThread)
        };
        let result = match self.result.recv_timeout(BRIEF) {
            Err(RecvTimeoutError::Timeout) if can_hand_on() => {
                tokio::task::block_in_place(|| self.result.recv().ok())
            }
            Err(_) => self.result.recv().ok(),
            Ok(result) => Some(result),
        };
        result.unwrap_or_else(|| Err(io::Error::other("a request ended without an answer")))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Work of which a bounded amount may be unfinished. Once some has failed, every call fails.
pub(crate) struct Backlog {
    capacity: usize,
    state: Mutex<Unfinished>,
}

#[derive(Default)]
struct Unfinished {
    jobs: VecDeque<(usize, Pending<()>)>,
    weight: usize,
    failure: Option<io::Error>,
}

impl Backlog {
    pub(crate) fn new(capacity: usize) -> Self {
        let state = Mutex::default();
        Self { capacity, state }
    }

    /// Takes on a job, and waits for the oldest while there is too much.
    pub(crate) fn add(&self, weight: usize, job: Pending<()>) -> io::Result<()> {
        let mut state = self.state.lock();
        state.jobs.push_back((weight, job));
        state.weight += weight;
        state.reduce_to(self.capacity)
    }

    pub(crate) fn settle(&self) -> io::Result<()> {
        self.state.lock().reduce_to(0)
    }
}

impl Unfinished {
    fn reduce_to(&mut self, most: usize) -> io::Result<()> {
        while self.weight > most
            && let Some((weight, job)) = self.jobs.pop_front()
        {
            self.weight -= weight;
            self.failure = self.failure.take().or(job.wait().err());
        }
        match &self.failure {
            Some(error) => Err(io::Error::new(error.kind(), error.to_string())),
            None => Ok(()),
        }
    }
}
