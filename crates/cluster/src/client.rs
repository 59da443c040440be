//! A driver's way to a cluster.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{TryStreamExt, future};
use keyfold_engine::cluster::{Cluster, Fetch, Job, Members, Outcome, Part, Report, lost};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use crate::calls::{Event, Hold, Line, Member, Roll, UNREACHABLE};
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
            let mut answers = line.call(&Roll).await?;
            let members = tokio::time::timeout(GLANCE, answers.try_next()).await;
            let slots = slots_of(&members.unwrap_or(Ok(None))?.unwrap_or_default());
            Ok::<_, Error>((line, Reader::new(&trust), slots))
        })?;
        Ok(Arc::new(Self {
            line,
            reader,
            slots: slots.into(),
            network: Some(network),
        }))
    }

    async fn hold(&self, hold: Hold) -> Result<Outcome> {
        let address = &hold.holder.address;
        let line = self.reader.lines().to(address)?;
        let copied = async {
            let mut answers = line.call(&hold).await?;
            let parts = answers.try_next().await?.ok_or_else(|| line.lost())?;
            let lease = Arc::new(Mutex::new(answers));
            Ok(Outcome { parts, lease })
        };
        copied
            .await
            .map_err(|error: Error| match error.condition() {
                UNREACHABLE => lost(format_args!("{address} cannot be reached")),
                _ => error,
            })
    }
}

fn slots_of(members: &[Member]) -> usize {
    members.iter().map(|member| member.slots).sum()
}

/// Who holds the copies of an executor's parts: the next one, on another machine if any is.
fn partner<'a>(members: &'a [Member], executor: &str) -> Result<Option<&'a Member>> {
    let place = members.iter().position(|member| member.id == executor);
    let place = place.ok_or_else(|| lost("it left the cluster"))?;
    let mut others = members[place + 1..].iter().chain(&members[..place]);
    let next = others.clone().next();
    let is_apart = |other: &&Member| other.address.host != members[place].address.host;
    Ok(others.find(is_apart).or(next))
}

impl Fetch for Client {
    fn fetch(
        &self,
        parts: Vec<Part>,
        columns: Option<Vec<usize>>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        self.reader.read(parts, columns, |_, _| {})
    }
}

#[async_trait]
impl Cluster for Client {
    async fn members(&self) -> Result<Members> {
        let members = self.line.ask(&Roll).await?;
        let slots = slots_of(&members);
        self.slots.store(slots, Ordering::Relaxed);
        let executors = members.into_iter().map(|member| member.id).collect();
        Ok(Members { slots, executors })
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
                    let lease = Arc::new(Mutex::new(events));
                    return Ok(Outcome { parts, lease });
                }
            }
        }
    }

    async fn copy(&self, parts: Vec<Part>) -> Result<Vec<Outcome>> {
        let members = self.line.ask(&Roll).await?;
        let is_member = |address: &Address| members.iter().any(|it| it.address == *address);
        self.reader.lines().retain(is_member);
        let mut calls = HashMap::new();
        for part in parts {
            if let Some(holder) = partner(&members, &part.holder)? {
                let call = calls.entry(&holder.id).or_insert_with(|| Hold {
                    holder: holder.clone(),
                    parts: Vec::new(),
                });
                call.parts.push(part);
            }
        }
        let calls = Vec::from_iter(calls.into_values());
        future::try_join_all(calls.into_iter().map(|call| self.hold(call))).await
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
