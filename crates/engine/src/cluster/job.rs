//! What the engine asks of a cluster. Everything here is plain data, and opaque to a scheduler.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::stream::BoxStream;
use keyfold_types::Result;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// Each comes after those that it reads, and is read by one other. The last gives the result.
    pub stages: Vec<Stage>,
    /// Whether a task that runs again sends each row to the same partition. If not, rows could be
    /// lost or doubled by mixing two runs, so the job must fail as lost when an executor goes.
    pub repeatable: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Stage {
    pub fragment: ByteBuf,
    /// The number of each task, and what it reads. Only a stage without inputs may leave any out.
    pub tasks: Vec<(usize, ByteBuf)>,
    pub inputs: Vec<Input>,
}

/// Task `n` reads partition `n` of an earlier stage, or with `broadcast` its only partition.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Input {
    pub stage: usize,
    pub broadcast: bool,
}

/// The rows that one task wrote for one partition. There is none for no rows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub task: usize,
    pub rows: usize,
    /// That of the task's rows, if they are to last.
    pub digest: u64,
    /// The executor that has them.
    pub holder: String,
    /// Where they are, in the cluster's own terms.
    pub address: ByteBuf,
}

/// What a task says of its work when it is done. A task that runs again reports again.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub stage: usize,
    pub task: usize,
    pub figures: ByteBuf,
}

/// The result of a job, which stays on the executors.
pub struct Outcome {
    /// In the order of their tasks.
    pub parts: Vec<Part>,
    /// The parts are removed when this is dropped.
    pub lease: Arc<dyn Any + Send + Sync>,
}

/// The executors of a cluster, of which there is at least one.
pub struct Members {
    /// How many tasks can run at once.
    pub slots: usize,
    /// One that leaves never comes back under the same name.
    pub executors: HashSet<String>,
}

pub trait Fetch: Send + Sync {
    /// The rows of `parts`, one after another, with `columns` or all. If any cannot be had, the
    /// error is [`super::lost`].
    fn fetch(
        &self,
        parts: Vec<Part>,
        columns: Option<Vec<usize>>,
    ) -> BoxStream<'static, Result<RecordBatch>>;
}

/// Takes a task's rows, with the partitions in ascending order.
pub trait Sink: Send {
    fn write(&mut self, partition: usize, batch: &RecordBatch) -> Result<()>;

    /// Ends the last partition, and gives the bytes written. Each part will bear `digest`.
    fn flush(&mut self, digest: u64) -> Result<u64>;
}

#[async_trait]
pub trait Cluster: Fetch {
    /// Waits a while for there to be any.
    async fn members(&self) -> Result<Members>;

    /// The slots as last seen, without asking. Zero if no executor has been seen.
    fn known_slots(&self) -> usize;

    /// Dropping the future cancels the job.
    async fn run(&self, job: Job, on_report: &mut (dyn FnMut(Report) + Send)) -> Result<Outcome>;

    /// Copies each part to another executor than its holder, if there is one.
    async fn copy(&self, parts: Vec<Part>) -> Result<Vec<Outcome>>;
}
