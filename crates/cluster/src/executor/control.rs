//! What Ballista's scheduler tells an executor unasked: to cancel tasks, or that it was given up.

use std::collections::VecDeque;
use std::sync::Arc;

use ballista_core::serde::protobuf::executor_grpc_server::ExecutorGrpc;
use ballista_core::serde::protobuf::{
    CancelTasksParams, CancelTasksResult, LaunchMultiTaskParams, LaunchMultiTaskResult,
    LaunchTaskParams, LaunchTaskResult, RemoveJobDataParams, RemoveJobDataResult, RunningTaskInfo,
    StopExecutorParams, StopExecutorResult,
};
use tokio::sync::{Notify, watch};
use tonic::{Request, Response, Status};

/// An order to cancel can overtake its task, so the latest are remembered.
const REMEMBERED: usize = 1024;

#[derive(Clone, Default)]
pub(super) struct Control {
    cancelled: watch::Sender<VecDeque<RunningTaskInfo>>,
    dismissal: Arc<Notify>,
}

impl Control {
    /// Completes when the task is cancelled. Only one task is stopped by each order, since
    /// Ballista numbers tasks anew when it runs a stage again.
    pub async fn cancelled(&self, task: &RunningTaskInfo) {
        let _ = self
            .cancelled
            .subscribe()
            .wait_for(|tasks| tasks.contains(task))
            .await;
        self.cancelled
            .send_modify(|tasks| tasks.retain(|other| other != task));
    }

    pub async fn dismissed(&self) {
        self.dismissal.notified().await;
    }
}

type Answer<T> = Result<Response<T>, Status>;

fn pulled<T>() -> Answer<T> {
    Err(Status::unimplemented("This executor asks for its work."))
}

#[tonic::async_trait]
impl ExecutorGrpc for Control {
    async fn cancel_tasks(&self, request: Request<CancelTasksParams>) -> Answer<CancelTasksResult> {
        self.cancelled.send_modify(|tasks| {
            tasks.extend(request.into_inner().task_infos);
            tasks.drain(..tasks.len().saturating_sub(REMEMBERED));
        });
        Ok(Response::new(CancelTasksResult { cancelled: true }))
    }

    async fn stop_executor(&self, _: Request<StopExecutorParams>) -> Answer<StopExecutorResult> {
        self.dismissal.notify_waiters();
        Ok(Response::new(StopExecutorResult {}))
    }

    async fn launch_task(&self, _: Request<LaunchTaskParams>) -> Answer<LaunchTaskResult> {
        pulled()
    }

    async fn launch_multi_task(
        &self,
        _: Request<LaunchMultiTaskParams>,
    ) -> Answer<LaunchMultiTaskResult> {
        pulled()
    }

    async fn remove_job_data(
        &self,
        _: Request<RemoveJobDataParams>,
    ) -> Answer<RemoveJobDataResult> {
        pulled()
    }
}
