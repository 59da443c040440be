//! Makes large plans share the budget, since a plan cannot spill.
//!
//! How much a plan takes is known only once it is made, and two that each held half of the budget
//! could not both go on. So large plans are made one at a time, each in the room that those still
//! running have left. A request whose plan is small takes no lock and never waits.

use std::sync::Arc;
use std::time::Duration;

use keyfold_fold::{Memory, Reservation};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, watch};
use tokio::time::timeout;

use crate::turns::Turns;

/// A plan is large if fewer than this many such would fill the budget. Each request that waits may
/// hold as much.
const SMALL_PLANS: usize = 100;

/// A query that has not worked for this long may be waiting for the very client that asks for room,
/// as an iterator does for a query in its loop.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct PlanRoom {
    memory: Arc<Memory>,
    turns: Arc<Turns>,
    making: Arc<tokio::sync::Mutex<()>>,
    /// The bytes of the large plans that are running.
    running: watch::Sender<usize>,
}

impl PlanRoom {
    pub fn new(memory: Arc<Memory>, turns: Arc<Turns>) -> Arc<Self> {
        Arc::new(Self {
            memory,
            turns,
            making: Arc::default(),
            running: watch::Sender::new(0),
        })
    }

    pub fn is_large(&self, bytes: usize) -> bool {
        bytes > self.memory.limit() / SMALL_PLANS
    }

    /// An empty claim, for one request.
    pub fn claim(self: &Arc<Self>) -> PlanClaim {
        let (room, stage) = (self.clone(), Mutex::default());
        PlanClaim(Some(Arc::new(Claim { room, stage })))
    }

    async fn wait_for(&self, bytes: usize) -> Result<()> {
        let most = self.memory.limit().saturating_sub(bytes);
        let mut running = self.running.subscribe();
        while (timeout(PATIENCE, running.wait_for(|&held| held <= most)).await).is_err() {
            if self.turns.are_large_plans_stalled(PATIENCE) {
                return Err(Error::analysis(
                    "QUERY_TOO_LARGE.MEMORY",
                    "The query's plan does not fit beside those of other queries, which are \
                     waiting for their readers or for Python.",
                )
                .with_hint("Finish or close those first, or raise --memory-limit."));
            }
        }
        Ok(())
    }
}

/// A cheap handle. The default one belongs to no request, and never waits.
#[derive(Clone, Default)]
pub(crate) struct PlanClaim(Option<Arc<Claim>>);

struct Claim {
    room: Arc<PlanRoom>,
    stage: Mutex<Stage>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Small,
    Making {
        _alone: OwnedMutexGuard<()>,
        /// So that the operators of other queries spill.
        reservation: Reservation,
        bytes: usize,
    },
    Running(usize),
}

impl PlanClaim {
    /// Whether a plan of `bytes` needs a call of [`Self::grow`].
    pub fn lacks(&self, bytes: usize) -> bool {
        let claim = self.0.as_ref().filter(|claim| claim.room.is_large(bytes));
        claim.is_some_and(|claim| claim.granted().is_none_or(|granted| granted < bytes))
    }

    /// Waits until a plan may take `bytes`. The caller must not have a turn.
    pub async fn grow(&self, bytes: usize) -> Result<()> {
        let Some(claim) = self.0.as_ref().filter(|_| self.lacks(bytes)) else {
            return Ok(());
        };
        let room = &claim.room;
        if claim.granted().is_none() {
            // A query that it ran on the way has ended, and must not be waited for.
            claim.enter(Stage::Small);
            claim.enter(Stage::Making {
                _alone: room.making.clone().lock_owned().await,
                reservation: room.memory.reservation(),
                bytes: 0,
            });
        }
        // A step ahead, since the resolver asks for each part.
        let wanted = bytes + room.memory.limit() / SMALL_PLANS;
        room.wait_for(wanted).await?;
        if let Stage::Making {
            reservation, bytes, ..
        } = &mut *claim.stage.lock()
        {
            *bytes = wanted;
            reservation.resize(wanted.min(room.memory.limit() / 2));
        }
        Ok(())
    }

    pub fn is_large(&self) -> bool {
        (self.0.as_ref()).is_some_and(|it| !matches!(*it.stage.lock(), Stage::Small))
    }

    pub fn is_making(&self) -> bool {
        self.0.as_ref().is_some_and(|it| it.granted().is_some())
    }

    /// Lets the next plan be made. This one keeps `bytes` until its request ends.
    pub fn made(&self, bytes: usize) {
        if let Some(claim) = self.0.as_ref().filter(|_| self.is_making()) {
            claim.enter(Stage::Running(bytes));
        }
    }
}

impl Claim {
    fn granted(&self) -> Option<usize> {
        match *self.stage.lock() {
            Stage::Making { bytes, .. } => Some(bytes),
            _ => None,
        }
    }

    fn enter(&self, stage: Stage) {
        let running = &self.room.running;
        if let Stage::Running(bytes) = stage {
            running.send_modify(|held| *held += bytes);
        }
        if let Stage::Running(bytes) = std::mem::replace(&mut *self.stage.lock(), stage) {
            running.send_modify(|held| *held -= bytes);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.enter(Stage::Small);
    }
}
