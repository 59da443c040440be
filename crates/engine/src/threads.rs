//! The threads that queries run on.
//!
//! There are two sets. The *main* ones do all the work while requests come one at a time. A few
//! *express* ones take the requests that arrive meanwhile, so that the system, and not a long step
//! of another query, decides when a small query runs. A large one moves to the main threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use keyfold_types::limits::STACK_BYTES;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

/// They mostly wait, and more would only slow the start.
const EXPRESS_THREADS: usize = 4;

/// How long a thread waits for the others to wake and do the same work.
const GATHERING_TIME: Duration = Duration::from_millis(50);

pub(crate) struct Threads {
    pub main: Handle,
    pub express: Handle,
    /// Taken only to shut them down.
    runtimes: Mutex<Vec<Runtime>>,
}

impl Threads {
    pub fn start(threads: usize) -> Result<Self> {
        let start = |name, threads| {
            Builder::new_multi_thread()
                .worker_threads(threads)
                .thread_name(name)
                .thread_stack_size(STACK_BYTES)
                .enable_all()
                .build()
                .map_err(Error::internal)
        };
        let main = start("keyfold", threads)?;
        let express = start("keyfold-express", threads.min(EXPRESS_THREADS))?;
        Ok(Self {
            main: main.handle().clone(),
            express: express.handle().clone(),
            runtimes: Mutex::new(vec![express, main]),
        })
    }

    /// Has each thread do `work`, as far as that can be arranged.
    pub fn on_each(&self, work: impl Fn() + Clone + Send + 'static) {
        for runtime in [&self.main, &self.express] {
            let left = Arc::new(AtomicUsize::new(runtime.metrics().num_workers()));
            for _ in 0..left.load(Relaxed) {
                let (work, left) = (work.clone(), left.clone());
                runtime.spawn(async move {
                    work();
                    // Staying busy leaves the next task to another thread.
                    left.fetch_sub(1, Relaxed);
                    let began = Instant::now();
                    while left.load(Relaxed) > 0 && began.elapsed() < GATHERING_TIME {
                        thread::sleep(Duration::from_micros(200));
                    }
                });
            }
        }
    }

    /// Drops every task, and waits for each set of threads no longer than `patience`.
    pub fn stop(&self, patience: Duration) {
        let runtimes = std::mem::take(&mut *self.runtimes.lock());
        for runtime in runtimes {
            runtime.shutdown_timeout(patience);
        }
    }
}

impl Drop for Threads {
    /// The last reference may go on one of these very threads, which cannot wait for itself.
    fn drop(&mut self) {
        let runtimes = self.runtimes.get_mut().drain(..);
        runtimes.for_each(Runtime::shutdown_background);
    }
}
