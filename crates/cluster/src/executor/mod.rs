//! Ballista's executor, behind a guarded port and with keyfold's engine in place of its own.
//!
//! An executor that loses its scheduler may have lost messages too. So it drops its tasks and its
//! files, and joins again as a new one.

mod control;
mod tasks;

use std::fs::Permissions;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::serde::protobuf::executor_grpc_server::ExecutorGrpcServer;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor_process::{ExecutorProcessConfig, structure_executor_metadata};
use ballista_executor::flight_service::BallistaFlightService;
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::TryStreamExt;
use keyfold_engine::Engine;
use keyfold_types::{Error, Result};
use tokio::sync::Notify;
use tonic::service::Routes;

use crate::calls::{Answers, Hold, Join, Line, Notice, UNREACHABLE, answering};
use crate::network::{MOST_MESSAGE_BYTES, Port};
use crate::shuffle::{Pick, Reader, executor_id, hold};
use crate::{Address, stages};
use control::Control;
use tasks::Tasks;

const REJOIN_PAUSE: Duration = Duration::from_millis(500);

pub struct Executor {
    engine: Arc<Engine>,
    line: Line,
    socket: SocketAddr,
    reader: Reader,
    /// Holds the shuffle files, where no other user can read them, and is removed with them.
    folder: tempfile::TempDir,
    control: Control,
}

impl Executor {
    /// Works for `scheduler`, and waits for it whenever it is not there. `on_join` is given the
    /// address at which the other nodes reach this one. Returns only if it fails or is refused.
    pub async fn serve(
        port: Port,
        scheduler: Address,
        engine: Arc<Engine>,
        shuffle_dir: &Path,
        on_join: impl Fn(&Address),
    ) -> Result<()> {
        let folder = tempfile::Builder::new()
            .prefix("keyfold-shuffle-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(shuffle_dir);
        let executor = Self {
            engine,
            line: Line::new(scheduler, &port.trust)?,
            socket: port.socket,
            reader: Reader::new(&port.trust),
            folder: folder.map_err(keyfold_fold::spill_failed)?,
            control: Control::default(),
        };
        let files = FlightServiceServer::new(BallistaFlightService::new(executor.work_dir()));
        let routes =
            Routes::new(files).add_service(ExecutorGrpcServer::new(executor.control.clone()));
        let (reader, threads) = (executor.reader.clone(), executor.engine.runtime().clone());
        let folder = executor.folder.path().to_owned();
        let router = answering(routes.into_axum_router(), move |call: Hold, _| {
            hold(call, &reader, &folder, &threads)
        });
        let folder = executor.folder.path().to_owned();
        let router = answering(router, move |pick: Pick, _| pick.answer(&folder));
        tokio::select! {
            served = port.serve(router.into()) => served,
            refusal = executor.keep_joining(on_join) => Err(refusal),
        }
    }

    fn work_dir(&self) -> String {
        self.folder.path().to_string_lossy().into()
    }

    async fn keep_joining(&self, on_join: impl Fn(&Address)) -> Error {
        let mut last_said = String::new();
        loop {
            let error = match self.join().await {
                Ok((id, address, notices)) => {
                    on_join(&address);
                    last_said.clear();
                    self.work(id, address, notices).await
                }
                Err(error) => error,
            };
            if error.condition() != UNREACHABLE {
                return error;
            }
            if last_said != error.message() {
                last_said = error.message().into();
                tracing::warn!("{last_said} Waiting for it.");
            }
            tokio::time::sleep(REJOIN_PAUSE).await;
            for job in std::fs::read_dir(self.folder.path())
                .into_iter()
                .flatten()
                .flatten()
            {
                // What cannot be removed now goes with the whole folder.
                let _ = std::fs::remove_dir_all(job.path());
            }
        }
    }

    async fn join(&self) -> Result<(String, Address, Answers<Join>)> {
        let join = Join {
            executor: executor_id(&self.work_dir()),
            slots: self.engine.threads(),
            socket: self.socket,
        };
        let mut notices = self.line.call(&join).await?;
        let Some(Notice::Welcome(address)) = notices.try_next().await? else {
            return Err(self.line.lost());
        };
        Ok((join.executor, address, notices))
    }

    /// Runs tasks until the scheduler is lost, or has given this executor up.
    async fn work(&self, id: String, address: Address, mut notices: Answers<Join>) -> Error {
        let config = ExecutorProcessConfig {
            executor_id: id,
            external_host: Some(address.host.clone()),
            port: address.port,
            grpc_port: address.port,
            ..Default::default()
        };
        let (slots, poll_now) = (self.engine.threads(), Arc::new(Notify::new()));
        let tasks = Tasks {
            engine: self.engine.clone(),
            line: self.line.clone(),
            reader: self.reader.at(&address),
            control: self.control.clone(),
            poll_now: poll_now.clone(),
        };
        let runtime = Arc::new(RuntimeEnv::default());
        let executor = ballista_executor::executor::Executor::new(
            structure_executor_metadata(&Arc::new(config), slots as u32),
            &self.work_dir(),
            Arc::new(move |_| Ok(runtime.clone())),
            Arc::new(stages::settings),
            Arc::default(),
            Arc::new(LoggingMetricsCollector::default()),
            slots,
            Arc::new(tasks),
        );
        let scheduler = SchedulerGrpcClient::new(self.line.channel.clone())
            .max_decoding_message_size(usize::MAX)
            .max_encoding_message_size(MOST_MESSAGE_BYTES);
        let (codec, wake) = (stages::codec(), Some(poll_now.clone()));
        let polling = poll_loop(
            scheduler,
            executor.into(),
            codec,
            wake,
            None,
            ExecutorHealth::new(),
        );
        let listening = async {
            while let Ok(Some(_)) = notices.try_next().await {
                poll_now.notify_one();
            }
        };
        tokio::select! {
            Err(cause) = polling => Error::internal(cause),
            () = listening => self.line.lost(),
            () = self.control.dismissed() => self.line.lost(),
        }
    }
}
