//! What the engine asks of a cluster. Everything here is plain data, and opaque to a scheduler.

use std::any::Any;
use std::fmt::Display;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::stream::BoxStream;
use keyfold_types::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

const LOST: &str = "EXECUTOR_LOST";

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// Each comes after those that it reads, and is read by one other. The last gives the result.
    pub stages: Vec<Stage>,
    /// Whether a task that runs again sends each row to the same partition. If not, rows could be
    /// lost or doubled by mixing two runs, so the job must fail as [`lost`] when an executor goes.
    pub repeatable: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Stage {
    pub fragment: ByteBuf,
    /// What each task reads.
    pub tasks: Vec<ByteBuf>,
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
    pub lease: Box<dyn Any + Send + Sync>,
}

pub trait Fetch: Send + Sync {
    /// The rows of `parts`, one after another. If any cannot be had, the error is [`lost`].
    fn fetch(&self, parts: Vec<Part>) -> BoxStream<'static, Result<RecordBatch>>;
}

/// Takes a task's rows, with the partitions in ascending order.
pub trait Sink: Send {
    fn write(&mut self, partition: usize, batch: &RecordBatch) -> Result<()>;

    /// Ends the last partition, and gives the bytes written.
    fn flush(&mut self) -> Result<u64>;
}

#[async_trait]
pub trait Cluster: Fetch {
    /// How many tasks can run at once, which is at least one.
    async fn slots(&self) -> Result<usize>;

    /// The same as last seen, without asking. Zero if no executor has been seen.
    fn known_slots(&self) -> usize;

    /// Dropping the future cancels the job.
    async fn run(&self, job: Job, on_report: &mut (dyn FnMut(Report) + Send)) -> Result<Outcome>;
}

/// Rows went with an executor. The driver answers this by computing them again.
pub fn lost(cause: impl Display) -> Error {
    Error::execution(LOST, format!("An executor was lost: {cause}."))
}

pub fn is_lost(error: &Error) -> bool {
    error.condition() == LOST
}
