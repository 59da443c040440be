//! Tells drivers which executors there are, executors when there is work, and Ballista at once when
//! an executor hangs up, which it would take minutes to notice.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::serde::protobuf::ExecutorStoppedParams;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use futures::{StreamExt, stream};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Ballista;
use crate::Address;
use crate::calls::{Answers, Join, Member, Notice};

/// How long a query waits for a first executor, or for another once all have gone.
const EXECUTOR_PATIENCE: Duration = Duration::from_secs(30);

/// How long to wait after each time that Ballista is told of a departure. Once is not enough: a
/// poll that was under way registers the executor again, or is given tasks that nobody would ever
/// run.
const DISMISSALS: [Duration; 3] = [
    Duration::from_millis(20),
    Duration::from_secs(2),
    Duration::from_millis(500),
];

pub(super) struct Roster {
    ballista: Ballista,
    members: watch::Sender<Vec<Member>>,
    leavers: Mutex<HashSet<String>>,
    work: watch::Sender<()>,
}

/// An executor is a member until this is dropped.
struct Membership {
    roster: Arc<Roster>,
    member: Member,
}

impl Roster {
    pub fn new(ballista: Ballista, work: watch::Sender<()>) -> Arc<Self> {
        Arc::new(Self {
            ballista,
            members: watch::Sender::default(),
            leavers: Mutex::default(),
            work,
        })
    }

    pub fn join(self: &Arc<Self>, join: Join, from: Option<SocketAddr>) -> Answers<Join> {
        let from = from.ok_or_else(|| Error::internal("A call came from nowhere."));
        let address = match from.and_then(|from| address_of(join.socket, from)) {
            Ok(address) => address,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        tracing::info!("The executor at {address} has joined.");
        let member = Member {
            id: join.executor,
            address: address.clone(),
            slots: join.slots,
        };
        self.members.send_modify(|all| all.push(member.clone()));
        let roster = self.clone();
        let next = |(membership, mut work): (Membership, watch::Receiver<()>)| async move {
            work.changed().await.ok()?;
            Some((Ok(Notice::Work), (membership, work)))
        };
        let notices = stream::unfold((Membership { roster, member }, self.work.subscribe()), next);
        stream::iter([Ok(Notice::Welcome(address))])
            .chain(notices)
            .boxed()
    }

    /// Waits a while for there to be any.
    pub async fn members(self: Arc<Self>) -> Result<Vec<Member>> {
        let mut members = self.members.subscribe();
        let some = members.wait_for(|members| !members.is_empty());
        match tokio::time::timeout(EXECUTOR_PATIENCE, some).await {
            Ok(Ok(members)) => Ok(members.clone()),
            _ => {
                let seconds = EXECUTOR_PATIENCE.as_secs();
                let message = format!("The cluster has had no executor for {seconds} seconds.");
                Err(Error::execution("NO_EXECUTORS", message)
                    .with_hint("Start one with `keyfold executor --scheduler HOST:PORT`."))
            }
        }
    }

    /// The executors that have left, and that Ballista will report as removed once more.
    pub fn leavers(&self) -> HashSet<String> {
        self.leavers.lock().clone()
    }

    /// Completes when the cluster has been without executors for too long.
    pub async fn deserted(self: Arc<Self>) -> Error {
        loop {
            let _ = self.members.subscribe().wait_for(Vec::is_empty).await;
            if let Err(error) = self.clone().members().await {
                return error;
            }
        }
    }

    async fn dismiss(self: Arc<Self>, executor: String) {
        for pause in DISMISSALS {
            let stopped = ExecutorStoppedParams {
                executor_id: executor.clone(),
                reason: "it hung up".into(),
            };
            // This fails only once the scheduler itself is stopping.
            let _ = (self.ballista.executor_stopped(tonic::Request::new(stopped))).await;
            tokio::time::sleep(pause).await;
            // Ballista frees its tasks without telling the others.
            self.work.send_replace(());
        }
        self.leavers.lock().remove(&executor);
    }
}

/// By which the other nodes reach an executor that listens on `socket` and calls `from` there.
fn address_of(mut socket: SocketAddr, from: SocketAddr) -> Result<Address> {
    if socket.ip().is_loopback() && !from.ip().to_canonical().is_loopback() {
        let message = "This executor listens on loopback, where other machines cannot reach it.";
        return Err(Error::execution("CANNOT_BIND_PORT", message)
            .with_hint(format!("Start it with --host {}.", from.ip())));
    }
    if socket.ip().is_unspecified() {
        socket.set_ip(from.ip());
    }
    Ok(socket.into())
}

impl Drop for Membership {
    fn drop(&mut self) {
        let Self { roster, member } = self;
        tracing::warn!("The executor at {} has left.", member.address);
        roster.leavers.lock().insert(member.id.clone());
        let stays = |other: &Member| other.id != member.id;
        roster.members.send_modify(|all| all.retain(stays));
        tokio::spawn(roster.clone().dismiss(member.id.clone()));
    }
}
