//! Runs a request's work on the engine's threads, where a panic fails only that request.
//!
//! The gRPC thread stays free to answer pings and interrupts, and a query changes thread only
//! twice: here, and when its answer goes back.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use keyfold_engine::Engine;
use keyfold_types::{Error, Result};
use tokio::runtime::Handle;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

#[derive(Clone)]
pub struct Tasks {
    main: Handle,
    express: Handle,
    tracker: TaskTracker,
}

impl Tasks {
    pub fn new(engine: &Engine) -> Self {
        Self {
            main: engine.runtime().clone(),
            express: engine.express_runtime().clone(),
            tracker: TaskTracker::new(),
        }
    }

    /// Starts work that outlives the call.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn_on(work, self.runtime());
    }

    /// Does work that stops if the caller hangs up.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let task = self.tracker.spawn_on(catch_panic(work), self.runtime());
        AbortOnDropHandle::new(task)
            .await
            .map_err(Error::internal)?
    }

    /// Waits for all work to end.
    pub async fn finish(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }

    /// Work that comes while other work is under way must not wait for that one's threads.
    fn runtime(&self) -> &Handle {
        match self.tracker.is_empty() {
            true => &self.main,
            false => &self.express,
        }
    }
}

pub async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Err(Error::internal(text.unwrap_or("The query panicked.")))
    })
}
