//! Runs a stage over one partition, in one worker.
//!
//! Rows are sent and results received at the same time, so a function may read and give them in any
//! rhythm. The worker is used again only if its task ended well. Otherwise it is killed, as it is
//! when the results are dropped.

mod failure;
mod feed;
mod groups;
mod kept;
mod layout;
mod opening;
mod outlet;

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use keyfold_fold::Memory;
use keyfold_meter::Figure;
use keyfold_operators::Spool;
use keyfold_types::{Error, Result};
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use failure::PYTHON_EXCEPTION;
use failure::{Failure, check_nulls, misfit};
use feed::{Feeder, Progress};
use kept::Zipper;
use layout::Layout;
use outlet::Outlet;

use crate::environment::Job;
use crate::parent::Sockets;
use crate::plain::convert;
use crate::pool::{self, Worker};
use crate::{Batches, Columns, Shape, Stage, wire};

/// How long the parent may be busy importing, before it forks a worker or says how one ended.
const IMPORT_TIME: Duration = Duration::from_secs(5);

/// One partition's share of a stage.
pub struct Task {
    pub stage: Arc<Stage>,
    pub columns: Columns,
    pub input_schema: SchemaRef,
    pub output_schema: SchemaRef,
    /// What `TaskContext` calls the stage and the partition.
    pub ids: (usize, usize),
    pub memory: Arc<Memory>,
    /// The bytes that the task may hold, for rows that wait for their results or for their reader.
    pub allowance: usize,
    /// Gets what the function has reported through `keyfold._insight`.
    pub report: fn(String),
}

impl Task {
    /// Nothing happens before the stream is polled.
    pub fn run(self, input: Batches) -> Batches {
        let begin = async move {
            let (outlet, results) = Outlet::new(self.memory.clone(), self.allowance / 2);
            let work = Some(spawn(self.work(input, outlet)));
            stream::try_unfold((results, work), |(mut results, mut work)| async move {
                loop {
                    let ended = future::OptionFuture::from(work.as_mut());
                    tokio::select! {
                        biased;
                        Some(outcome) = ended => outcome.map_err(Error::internal)??,
                        next = results.recv() => match next {
                            Some((batch, _)) => return Ok(Some((batch, (results, work)))),
                            None => break,
                        },
                    }
                    work = None;
                }
                if let Some(work) = work {
                    work.await.map_err(Error::internal)??;
                }
                Ok(None)
            })
        };
        begin.flatten_stream().boxed()
    }

    async fn work(self, input: Batches, outlet: Outlet) -> Result<()> {
        let stage = self.stage.as_ref();
        let job = Job::of(&stage.calls[0].function)?;
        let (launch, modules) = (
            stage.environment.launch(&job),
            opening::modules(stage, &job),
        );
        pool::prepare(&stage.environment.session, &launch, &modules)?;
        let input = match job.reads_nothing {
            true => stream::empty().boxed(),
            false => input,
        };
        // While the input is being computed, its own Python may need the workers.
        let has_rows = |batch: &RecordBatch| future::ready(batch.num_rows() > 0);
        let mut input = input.try_filter(has_rows).fuse();
        let first = input.try_next().await?;
        if first.is_none() && stage.shape != Shape::Partitions {
            return Ok(());
        }
        let input = stream::iter(first.map(Ok)).chain(input).boxed();

        let (columns, output) = (self.columns.clone(), self.output_schema.clone());
        let layout = Arc::new(Layout::new(stage, columns, &self.input_schema, output)?);
        let opening = opening::opening(stage, &job, &layout, self.ids)?;
        let (kept, zipper) = Zipper::new(layout.results.clone(), layout.output.clone());
        let mut feeder = Feeder::new(
            (stage.shape, stage.environment.batch_rows()),
            layout.clone(),
            input,
            (Spool::new(self.memory.share(self.allowance / 2)), kept),
            outlet.clone(),
        );

        let Worker { sockets, badge } = pool::take(&stage.environment, &launch, &modules)?;
        let socket = UnixStream::from_std(sockets.messages).map_err(Error::internal)?;
        let (reader, mut writer) = socket.into_split();
        let (progress, stop) = (watch::Sender::default(), CancellationToken::new());
        let mut receiver = Receiver {
            task: &self,
            layout: &layout,
            socket: BufReader::new(reader),
            progress: progress.clone(),
            zipper,
            outlet,
        };
        let feeding = spawn({
            let (progress, stop) = (progress.clone(), stop.clone());
            async move {
                let is_whole = feeder.feed(&mut writer, opening, &progress, &stop).await?;
                Ok::<_, Error>((feeder, writer, is_whole))
            }
        });
        let mut leash = Some(sockets.leash);
        let receiving = async {
            let mut failure = receiver.receive().await?;
            stop.cancel();
            // Either way this lets go of the worker, which ends a write that waits for it.
            match (&failure, leash.take_if(|_| failure.is_some())) {
                (Some(Failure::Lost), Some(leash)) => failure = Some(obituary(leash).await),
                (_, leash) => drop(leash),
            }
            Ok(failure)
        };
        let feeding = feeding.map(|outcome| outcome.map_err(Error::internal)?);
        let ((feeder, writer, is_whole), failure) = tokio::try_join!(feeding, receiving)?;

        if let Some(failure) = failure {
            let parcel = progress.borrow().wanted.checked_sub(1);
            let label = future::OptionFuture::from(parcel.map(|parcel| feeder.label(parcel)));
            return Err(failure.explain(stage, label.await.flatten(), &layout.columns.keys));
        }
        if !receiver.zipper.is_even() {
            return Err(misfit(stage, "it has too many rows, or too few"));
        }
        let socket = receiver.socket.into_inner().reunite(writer).ok();
        let messages = socket.and_then(|socket| socket.into_std().ok());
        if let (Some(messages), Some(leash), true) = (messages, leash, is_whole) {
            let sockets = Sockets { messages, leash };
            pool::give_back(Worker { sockets, badge });
        }
        Ok(())
    }
}

struct Receiver<'a> {
    task: &'a Task,
    layout: &'a Layout,
    socket: BufReader<OwnedReadHalf>,
    progress: watch::Sender<Progress>,
    zipper: Zipper,
    outlet: Outlet,
}

impl Receiver<'_> {
    /// Passes results on until the worker is done, or has failed.
    async fn receive(&mut self) -> Result<Option<Failure>> {
        let patience = self.task.stage.environment.patience()?;
        let text = |body: &Buffer| String::from_utf8_lossy(body).into_owned();
        loop {
            let (tag, body) = tokio::select! {
                message = wire::receive(&mut self.socket) => match message {
                    Ok(message) => message,
                    Err(_) => return Ok(Some(Failure::Lost)),
                },
                time = silence(&self.progress, patience) => return Ok(Some(Failure::Silent(time))),
            };
            match tag {
                wire::WANT => self.progress.send_modify(|now| now.wanted += 1),
                wire::ROWS => self.take(body.clone()).await?,
                wire::REPORT => (self.task.report)(text(&body)),
                wire::FAILURE => return Ok(Some(Failure::Raised(text(&body)))),
                _ => {}
            }
            while let Some(batch) = self.zipper.next()? {
                self.outlet.send(batch).await?;
            }
            if tag == wire::DONE {
                let nanoseconds = text(&body).parse().unwrap_or(0);
                keyfold_meter::Task::current().add(Figure::Nanoseconds, nanoseconds);
                return Ok(None);
            }
        }
    }

    async fn take(&mut self, body: Buffer) -> Result<()> {
        let (stage, layout) = (&self.task.stage, self.layout);
        let results = wire::decode(body).map_err(|cause| misfit(stage, cause))?;
        let results = convert(&results, &layout.results);
        let results = results.map_err(|cause| misfit(stage, cause.message()))?;
        check_nulls(stage, &results)?;
        match stage.shape {
            _ if results.num_rows() == 0 => {}
            Shape::Rows | Shape::Aggregate { .. } | Shape::Window => self.zipper.push(results),
            _ => self.outlet.send(layout.alone(&results)?).await?,
        }
        Ok(())
    }
}

/// Completes once a worker has had work for `patience`. Waiting for rows is not its fault.
async fn silence(progress: &watch::Sender<Progress>, patience: Option<Duration>) -> Duration {
    let Some(patience) = patience else {
        return future::pending().await;
    };
    let has_work = |now: &Progress| now.wanted <= now.sent;
    drop(progress.subscribe().wait_for(has_work).await);
    if progress.borrow().wanted == 0 {
        tokio::time::sleep(IMPORT_TIME).await;
    }
    tokio::time::sleep(patience).await;
    patience
}

/// How a worker ended, whose socket has.
async fn obituary(leash: std::os::unix::net::UnixStream) -> Failure {
    let status = async { UnixStream::from_std(leash)?.read_i32_le().await };
    match tokio::time::timeout(IMPORT_TIME, status).await {
        Ok(Ok(status)) => Failure::Died(status),
        _ => Failure::Lost,
    }
}

fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(tokio::spawn(keyfold_meter::Task::current().carry(work)))
}
