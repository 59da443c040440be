//! A driver's way to a cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use keyfold_engine::cluster::{Cluster, Fetch, Job, Outcome, Part, Report};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use crate::calls::{Event, Line, Slots};
use crate::shuffle::Reader;
use crate::{Address, Trust};

/// A server starts without executors if the scheduler has none to tell of in this time.
const GLANCE: Duration = Duration::from_millis(200);

pub struct Client {
    line: Line,
    reader: Reader,
    slots: AtomicUsize,
    /// A thread of its own answers pings however busy the engine is. Taken only to shut it down.
    network: Option<Runtime>,
}

impl Client {
    /// Refuses a scheduler that cannot be reached, or has another token or version. Not for async
    /// code to call.
    pub fn connect(scheduler: Address, trust: Trust) -> Result<Arc<Self>> {
        let network = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("cluster")
            .enable_all()
            .build()
            .map_err(Error::internal)?;
        let (line, reader, slots) = network.block_on(async {
            let line = Line::new(scheduler, &trust)?;
            let mut answers = line.call(&Slots).await?;
            let slots = tokio::time::timeout(GLANCE, answers.try_next()).await;
            let slots = slots.unwrap_or(Ok(None))?.unwrap_or(0);
            Ok::<_, Error>((line, Reader::new(&trust, None), slots))
        })?;
        Ok(Arc::new(Self {
            line,
            reader,
            slots: slots.into(),
            network: Some(network),
        }))
    }
}

impl Fetch for Client {
    fn fetch(&self, parts: Vec<Part>) -> BoxStream<'static, Result<RecordBatch>> {
        self.reader.read(parts, |_| {})
    }
}

#[async_trait]
impl Cluster for Client {
    async fn slots(&self) -> Result<usize> {
        let slots = self.line.ask(&Slots).await?;
        self.slots.store(slots, Ordering::Relaxed);
        Ok(slots)
    }

    fn known_slots(&self) -> usize {
        self.slots.load(Ordering::Relaxed)
    }

    async fn run(&self, job: Job, on_report: &mut (dyn FnMut(Report) + Send)) -> Result<Outcome> {
        let mut events = self.line.call(&job).await?;
        drop(job);
        loop {
            match events.try_next().await?.ok_or_else(|| self.line.lost())? {
                Event::Reported(report) => on_report(report),
                Event::Done(parts) => {
                    let lease = Box::new(Mutex::new(events));
                    return Ok(Outcome { parts, lease });
                }
            }
        }
    }
}

impl Drop for Client {
    /// The last reference may go in async code, which cannot wait for a runtime.
    fn drop(&mut self) {
        if let Some(network) = self.network.take() {
            network.shutdown_background();
        }
    }
}
