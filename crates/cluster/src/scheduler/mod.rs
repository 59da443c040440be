//! Ballista's scheduler, behind a guarded port.
//!
//! Executors pull their tasks, because Ballista's pushing opens a port on each of them that cannot
//! be guarded. They are told when there is something to pull, so none waits for its next poll.

mod jobs;
mod roster;

use std::sync::Arc;

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::metrics::default_metrics_collector;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures::{FutureExt, StreamExt};
use keyfold_engine::cluster::Job;
use keyfold_types::{Error, Result};
use tokio::sync::watch;
use tonic::service::Routes;

use crate::calls::{Join, Roll, Tell, answering};
use crate::network::{MOST_MESSAGE_BYTES, Port, endpoint_hook};
use crate::stages;
use jobs::Jobs;
use roster::Roster;

type Ballista = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;

/// A finished job's plan is of no more use, and may be large.
const FINISHED_JOB_SECONDS: u64 = 5;

pub struct Scheduler;

impl Scheduler {
    /// Returns only if it fails.
    pub async fn serve(port: Port) -> Result<()> {
        let work = watch::Sender::new(());
        let ballista = start(&port, work.clone()).await?;
        let roster = Roster::new(ballista.clone(), work);
        let state = SessionStateBuilder::new().with_config(stages::settings());
        let session = SessionContext::new_with_state(state.build());
        let jobs = Jobs::new(ballista.clone(), session, roster.clone());

        let service =
            SchedulerGrpcServer::new(ballista).max_decoding_message_size(MOST_MESSAGE_BYTES);
        let mut router = Routes::new(service).into_axum_router();
        let (joined, told) = (roster.clone(), jobs.clone());
        router = answering(router, move |join: Join, from| joined.join(join, from));
        router = answering(router, move |_: Roll, _| {
            roster.clone().members().into_stream().boxed()
        });
        router = answering(router, move |job: Job, _| jobs.run(job));
        router = answering(router, move |tell: Tell, _| told.clone().tell(tell));
        port.serve(router.into()).await
    }
}

async fn start(port: &Port, work: watch::Sender<()>) -> Result<Ballista> {
    let config = Arc::new(SchedulerConfig {
        scheduling_policy: TaskSchedulingPolicy::PullStaged,
        on_work_available: Some(Arc::new(move |_| work.send_replace(()))),
        override_create_grpc_client_endpoint: Some(endpoint_hook(&port.trust)),
        // A result stays for as long as its driver wants it.
        finished_job_data_clean_up_interval_seconds: 0,
        finished_job_state_clean_up_interval_seconds: FINISHED_JOB_SECONDS,
        ..SchedulerConfig::default()
    });
    let cluster = BallistaCluster::new_from_config(&config).await;
    let mut ballista = Ballista::new(
        port.address().to_string(),
        cluster.map_err(Error::internal)?,
        stages::codec(),
        config,
        default_metrics_collector().map_err(Error::internal)?,
    );
    ballista.init().await.map_err(Error::internal)?;
    Ok(ballista)
}
