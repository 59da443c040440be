//! Runs the tasks that Ballista's executor is given, on the engine's threads.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::{RunningTaskInfo, ShuffleWritePartition};
use ballista_core::serde::scheduler::PartitionLocation;
use ballista_executor::execution_engine::{ExecutionEngine, QueryStageExecutor};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result as FusionResult;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use keyfold_engine::Engine;
use keyfold_engine::cluster::{Failure, Fetch, Part, Report, Task};
use keyfold_types::{Error, Result};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::control::Control;
use crate::calls::{Line, Tell};
use crate::shuffle::{Place, Reader, Writer, parts_of};
use crate::stages::Assignment;

#[derive(Clone)]
pub(super) struct Tasks {
    pub engine: Arc<Engine>,
    pub line: Line,
    pub reader: Reader,
    pub control: Control,
    pub poll_now: Arc<Notify>,
}

impl ExecutionEngine for Tasks {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        _: usize,
        _: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        folder: &str,
        _: &SessionConfig,
    ) -> FusionResult<Arc<dyn QueryStageExecutor>> {
        let assignment = Assignment::of(&plan);
        Ok(Arc::new(Running {
            assignment: assignment
                .ok_or_else(|| internal_datafusion_err!("Not keyfold's task."))?,
            tasks: self.clone(),
            job,
            stage,
            folder: folder.into(),
        }))
    }
}

struct Running {
    tasks: Tasks,
    job: JobId,
    /// Ballista's number, which is one more than the job's.
    stage: usize,
    assignment: Assignment,
    folder: PathBuf,
}

/// Reads a task's inputs, and remembers the holder and place of the first that was lost.
#[derive(Clone)]
struct Inputs {
    reader: Reader,
    loss: Arc<OnceLock<(String, Place)>>,
}

impl Fetch for Inputs {
    fn fetch(
        &self,
        parts: Vec<Part>,
        columns: Option<Vec<usize>>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let loss = self.loss.clone();
        self.reader.read(parts, columns, move |holder, place| {
            drop(loss.set((holder.into(), place.clone())))
        })
    }
}

impl Running {
    async fn compute(&self, inputs: Inputs) -> Result<(Vec<ShuffleWritePartition>, Report)> {
        let parts = |locations: &Vec<PartitionLocation>| {
            let locations = locations.iter().cloned().map(TryInto::try_into);
            parts_of(
                locations
                    .collect::<Result<Vec<_>, _>>()
                    .map_err(Error::internal)?,
            )
        };
        let Assignment { number, .. } = self.assignment;
        let task = Task {
            fragment: self.assignment.fragment.clone(),
            number,
            shares: self.assignment.shares.clone(),
            inputs: self
                .assignment
                .inputs
                .iter()
                .map(parts)
                .collect::<Result<_>>()?,
        };
        let mut writer = Writer::new(&self.folder, &self.job, self.stage, number)?;
        let (engine, stage) = (self.tasks.engine.clone(), self.stage - 1);
        let work = self.tasks.engine.runtime().spawn(async move {
            let figures = task.run(&engine, &inputs, &mut writer).await?;
            let report = Report {
                stage,
                task: number,
                figures,
            };
            Ok((writer.finish()?, report))
        });
        AbortOnDropHandle::new(work)
            .await
            .map_err(Error::internal)?
    }

    /// Gives up if the scheduler has gone, since the job has then gone too.
    async fn tell(&self, news: Result<Report, Failure>) {
        let job = self.job.to_string();
        let _ = self.tasks.line.ask(&Tell { job, news }).await;
    }
}

#[async_trait]
impl QueryStageExecutor for Running {
    async fn execute_query_stage(
        &self,
        task_id: usize,
        _: Arc<TaskContext>,
    ) -> FusionResult<Vec<ShuffleWritePartition>> {
        let identity = RunningTaskInfo {
            task_id: task_id as u32,
            job_id: self.job.to_string(),
            stage_id: self.stage as u32,
        };
        let inputs = Inputs {
            reader: self.tasks.reader.clone(),
            loss: Arc::default(),
        };
        let outcome = tokio::select! {
            biased;
            () = self.tasks.control.cancelled(&identity) => {
                return Err(BallistaError::Cancelled.into_datafusion());
            }
            outcome = self.compute(inputs.clone()) => outcome,
        };
        let error = match outcome {
            Ok((partitions, report)) => {
                self.tell(Ok(report)).await;
                return Ok(partitions);
            }
            Err(error) => error,
        };
        // Ballista can compute again what an earlier stage of this job wrote. Any other loss is
        // for the driver to make good.
        if let Some((holder, place)) = inputs.loss.get()
            && self.assignment.repeatable
            && place.job == self.job.as_str()
        {
            let (executor, cause) = (holder.clone(), error.message().into());
            let failure = BallistaError::FetchFailed(executor, place.stage, place.partition, cause);
            return Err(failure.into_datafusion());
        }
        self.tell(Err((&error).into())).await;
        Err(error.into())
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        Vec::new()
    }
}

/// Ballista drops a task once its status is ready to send, and sends it with the next poll.
impl Drop for Running {
    fn drop(&mut self) {
        self.tasks.poll_now.notify_one();
    }
}

impl fmt::Display for Running {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "task {} of stage {}", self.assignment.number, self.stage)
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
