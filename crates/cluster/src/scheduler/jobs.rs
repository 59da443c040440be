//! Gives a driver's job to Ballista, and follows it until the driver hangs up. Whatever still runs
//! of it is then cancelled, and its files are removed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::JobId;
use ballista_core::serde::protobuf::JobStatus;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_scheduler::cluster::ClusterStateEvent;
use datafusion::prelude::SessionContext;
use futures::{FutureExt, StreamExt, stream};
use keyfold_engine::cluster::{Job, Part, lost};
use keyfold_types::{Error, Result};
use tokio::sync::{Mutex, mpsc};

use super::Ballista;
use super::roster::Roster;
use crate::calls::{Answers, Event, Tell};
use crate::shuffle::parts_of;
use crate::stages::plan_of;

/// Ballista drops a job's news if this many are unread. It sends one for each stage.
const UNREAD_STATUSES: usize = 4096;

/// When a job is cancelled and cleaned up, counted from the time before. Once is not enough: a job
/// that Ballista is still planning cannot be cancelled, and a task may finish as it is cancelled.
const SWEEPS: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(2)];

type Events = mpsc::UnboundedSender<Result<Event>>;

pub(super) struct Jobs {
    ballista: Ballista,
    session: Arc<SessionContext>,
    roster: Arc<Roster>,
    drivers: Mutex<HashMap<String, Events>>,
}

impl Jobs {
    pub fn new(ballista: Ballista, session: SessionContext, roster: Arc<Roster>) -> Arc<Self> {
        Arc::new(Self {
            ballista,
            session: Arc::new(session),
            roster,
            drivers: Mutex::default(),
        })
    }

    pub fn run(self: &Arc<Self>, job: Job) -> Answers<Job> {
        let (events, mut unread) = mpsc::unbounded_channel();
        let jobs = self.clone();
        tokio::spawn(async move {
            if let Err(error) = jobs.hold(job, &events).await {
                let _ = events.send(Err(error));
            }
        });
        stream::poll_fn(move |context| unread.poll_recv(context)).boxed()
    }

    /// Passes a task's news on. Ballista would make text of an error, and lose its condition.
    pub fn tell(self: Arc<Self>, Tell { job, news }: Tell) -> Answers<Tell> {
        let pass_on = async move {
            if let Some(driver) = self.drivers.lock().await.get(&job) {
                let _ = driver.send(news.map(Event::Reported).map_err(Error::from));
            }
            Ok(())
        };
        pass_on.into_stream().boxed()
    }

    async fn hold(&self, job: Job, driver: &Events) -> Result<()> {
        let changes = self.ballista.cluster_state_events().await;
        let (repeatable, gone) = (job.repeatable, self.roster.leavers());
        let mut fatal_losses = changes.map_err(Error::internal)?.filter(|change| {
            std::future::ready(match change {
                ClusterStateEvent::RemovedExecutor { executor_id } => {
                    !repeatable && !gone.contains(executor_id)
                }
                _ => false,
            })
        });
        let (subscriber, statuses) = mpsc::channel(UNREAD_STATUSES);
        let (session, plan) = (self.session.clone(), plan_of(job)?);
        // A task may have news before Ballista has told the job's id.
        let mut drivers = self.drivers.lock().await;
        let id = self
            .ballista
            .submit_physical_plan("", session, plan, Some(subscriber));
        let id = id.await.map_err(Error::internal)?;
        drivers.insert(id.to_string(), driver.clone());
        drop(drivers);

        let outcome = tokio::select! {
            biased;
            () = driver.closed() => None,
            Some(_) = fatal_losses.next() => Some(Err(lost("it left the cluster"))),
            outcome = outcome(statuses) => Some(outcome),
            error = self.roster.clone().deserted() => Some(Err(error)),
        };
        drop(fatal_losses);
        self.drivers.lock().await.remove(id.as_str());
        let has_result = matches!(outcome, Some(Ok(_)));
        if let Some(outcome) = outcome {
            let _ = driver.send(outcome.map(Event::Done));
        }
        if has_result {
            driver.closed().await;
        }
        self.sweep(id, has_result).await;
        Ok(())
    }

    async fn sweep(&self, id: JobId, has_finished: bool) {
        for pause in &SWEEPS[..if has_finished { 1 } else { SWEEPS.len() }] {
            tokio::time::sleep(*pause).await;
            if !has_finished {
                // This fails only once the scheduler itself is stopping.
                let _ = self.ballista.cancel_job(id.clone()).await;
            }
            self.ballista
                .state
                .executor_manager
                .clean_up_job_data(id.clone());
        }
    }
}

async fn outcome(mut statuses: mpsc::Receiver<JobStatus>) -> Result<Vec<Part>> {
    while let Some(JobStatus { status, .. }) = statuses.recv().await {
        match status {
            Some(Status::Successful(job)) => return parts_of(job.partition_location),
            // A task tells of its own error first. What is left is Ballista giving up on a stage.
            Some(Status::Failed(job)) => return Err(lost(job.error.trim())),
            _ => {}
        }
    }
    Err(Error::internal("The scheduler forgot a job."))
}
