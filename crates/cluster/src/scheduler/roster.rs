//! Tells drivers how many executors there are, executors when there is work, and Ballista at once
//! when an executor hangs up, which it would take minutes to notice.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::serde::protobuf::ExecutorStoppedParams;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use futures::{StreamExt, stream};
use keyfold_types::{Error, Result};
use tokio::sync::watch;

use super::Ballista;
use crate::calls::{Answers, Join, Notice};

/// How long a query waits for a first executor, or for another once all have gone.
const EXECUTOR_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Roster {
    ballista: Ballista,
    slots: watch::Sender<usize>,
    work: watch::Sender<()>,
}

/// An executor's place, which it has until this is dropped.
struct Member {
    roster: Arc<Roster>,
    join: Join,
    from: SocketAddr,
}

impl Roster {
    pub fn new(ballista: Ballista, work: watch::Sender<()>) -> Arc<Self> {
        Arc::new(Self {
            ballista,
            slots: watch::Sender::new(0),
            work,
        })
    }

    pub fn join(self: &Arc<Self>, join: Join, from: Option<SocketAddr>) -> Answers<Join> {
        let from = from.ok_or_else(|| Error::internal("A call came from nowhere."));
        let from = match from.and_then(|from| check_reachable(&join, from)) {
            Ok(from) => from,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        tracing::info!("An executor joined from {}.", from.ip());
        self.slots.send_modify(|slots| *slots += join.slots);
        let roster = self.clone();
        let next = |(member, mut work): (Member, watch::Receiver<()>)| async move {
            work.changed().await.ok()?;
            Some((Ok(Notice::Work), (member, work)))
        };
        let notices = stream::unfold((Member { roster, join, from }, self.work.subscribe()), next);
        stream::iter([Ok(Notice::Welcome(from))])
            .chain(notices)
            .boxed()
    }

    /// Waits a while for there to be any.
    pub async fn slots(self: Arc<Self>) -> Result<usize> {
        let mut slots = self.slots.subscribe();
        let some = slots.wait_for(|slots| *slots > 0);
        match tokio::time::timeout(EXECUTOR_PATIENCE, some).await {
            Ok(Ok(slots)) => Ok(*slots),
            _ => {
                let seconds = EXECUTOR_PATIENCE.as_secs();
                let message = format!("The cluster has had no executor for {seconds} seconds.");
                Err(Error::execution("NO_EXECUTORS", message)
                    .with_hint("Start one with `keyfold executor --scheduler HOST:PORT`."))
            }
        }
    }

    /// Completes when the cluster has been without executors for too long.
    pub async fn deserted(self: Arc<Self>) -> Error {
        loop {
            let _ = self.slots.subscribe().wait_for(|slots| *slots == 0).await;
            if let Err(error) = self.clone().slots().await {
                return error;
            }
        }
    }
}

fn check_reachable(join: &Join, from: SocketAddr) -> Result<SocketAddr> {
    if !join.is_local || from.ip().to_canonical().is_loopback() {
        return Ok(from);
    }
    let message = "This executor listens on loopback, where other machines cannot reach it.";
    Err(Error::execution("CANNOT_BIND_PORT", message)
        .with_hint(format!("Start it with --host {}.", from.ip())))
}

impl Drop for Member {
    fn drop(&mut self) {
        tracing::warn!("An executor on {} has left.", self.from.ip());
        let roster = self.roster.clone();
        roster.slots.send_modify(|slots| *slots -= self.join.slots);
        let stopped = ExecutorStoppedParams {
            executor_id: std::mem::take(&mut self.join.executor),
            reason: "it hung up".into(),
        };
        tokio::spawn(async move {
            // This fails only once the scheduler itself is stopping.
            let _ = roster
                .ballista
                .executor_stopped(tonic::Request::new(stopped))
                .await;
        });
    }
}
