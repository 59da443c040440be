//! The budget that all queries share, and the disk that they spill to when it is spent.
//!
//! The budget counts what operators hold and the idle frames kept for reuse, so their sum bounds
//! resident memory. It never blocks: whoever is refused spills what it holds and goes on.

mod allocator;
mod disk;
mod frame;

use std::sync::Arc;

use keyfold_meter::Task;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;

pub use allocator::Allocator;
pub use disk::{Disk, SpillFile, SpillFolder, spill_failed};
pub(crate) use frame::Frame;
use frame::HUGE_FRAME_BYTES;

/// A budget in bytes. One made by [`Memory::share`] also draws on the budget it came from.
#[derive(Debug)]
pub struct Memory {
    limit: usize,
    parent: Option<Arc<Memory>>,
    disk: Arc<dyn Disk>,
    frame_bytes: usize,
    ledger: Mutex<Ledger>,
}

#[derive(Debug, Default)]
struct Ledger {
    used: usize,
    peak: usize,
    /// Only the root budget keeps any.
    idle: Vec<Frame>,
}

impl Memory {
    pub fn new(limit: usize, disk: Arc<dyn Disk>) -> Arc<Self> {
        // Small budgets get small frames, so that each thread can still hold several.
        let frame_bytes = (limit / 64).next_power_of_two();
        Arc::new(Self {
            limit,
            parent: None,
            disk,
            frame_bytes: frame_bytes.clamp(4096, HUGE_FRAME_BYTES),
            ledger: Mutex::default(),
        })
    }

    /// For work whose size its caller has bounded.
    pub fn unlimited() -> Arc<Self> {
        Self::new(usize::MAX / 2, Arc::new(SpillFolder(std::env::temp_dir())))
    }

    /// A part of this budget, for a session or a query. It is never larger than the whole.
    pub fn share(self: &Arc<Self>, limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit: limit.min(self.limit),
            parent: Some(Arc::clone(self)),
            disk: Arc::clone(&self.disk),
            frame_bytes: self.frame_bytes,
            ledger: Mutex::default(),
        })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.ledger.lock().used
    }

    /// The most that was ever used at once.
    pub fn peak(&self) -> usize {
        self.ledger.lock().peak
    }

    /// An empty claim on this budget.
    pub fn reservation(self: &Arc<Self>) -> Reservation {
        Reservation {
            memory: Arc::clone(self),
            bytes: 0,
            holder: Task::default(),
        }
    }

    pub fn spill_file(&self) -> Result<Box<dyn SpillFile>> {
        let file = self.disk.create().map_err(spill_failed)?;
        Ok(Box::new(disk::Counted(file)))
    }

    /// Gives the idle frames, and what the allocator has kept for this thread, back to the system.
    pub fn trim(&self) {
        let idle = std::mem::take(&mut self.root().ledger.lock().idle);
        drop(idle);
        allocator::release_free_memory();
    }

    pub(crate) fn frame_bytes(&self) -> usize {
        self.frame_bytes
    }

    /// Whether so much is used that pages should go to disk. The last quarter of a budget is left
    /// for tables and buffers, which cannot.
    pub(crate) fn is_crowded(&self) -> bool {
        self.used() > self.limit - self.limit / 4 || self.is_crowded_above()
    }

    /// Whether a budget that this one draws on is crowded.
    pub fn is_crowded_above(&self) -> bool {
        self.parent
            .as_ref()
            .is_some_and(|parent| parent.is_crowded())
    }

    /// A frame that `claim` pays for, even past the limit: its holder spills once the page that it
    /// is writing is whole.
    pub(crate) fn take_frame(&self, claim: &mut Reservation) -> Result<Frame> {
        let idle = self.root().ledger.lock().idle.pop();
        claim.resize(claim.bytes + self.frame_bytes);
        idle.map_or_else(|| Frame::new(self.frame_bytes), Ok)
            .map_err(|cause| {
                let message = format!("The system has no more memory to give: {cause}.");
                Error::execution("UNABLE_TO_ACQUIRE_MEMORY", message)
                    .with_hint("Lower --memory-limit, so that keyfold spills sooner.")
            })
    }

    pub(crate) fn recycle(&self, frames: &mut Vec<Frame>) {
        self.root().ledger.lock().idle.append(frames);
    }

    fn root(&self) -> &Self {
        self.parent.as_deref().map_or(self, Self::root)
    }

    /// Takes `bytes` from this budget and those above it, unmapping idle frames to make room.
    fn take(&self, bytes: usize, forced: bool) -> bool {
        let mut ledger = self.ledger.lock();
        let used = ledger.used.saturating_add(bytes);
        let fits = forced || used <= self.limit;
        if !fits || self.parent.as_ref().is_some_and(|p| !p.take(bytes, forced)) {
            return false;
        }
        ledger.used = used;
        ledger.peak = ledger.peak.max(used);
        let room = self.limit.saturating_sub(used) / self.frame_bytes;
        ledger.idle.truncate(room);
        true
    }

    fn give_back(&self, bytes: usize) {
        self.ledger.lock().used -= bytes;
        if let Some(parent) = &self.parent {
            parent.give_back(bytes);
        }
    }
}

/// Bytes claimed from a budget, and given back on drop.
#[derive(Debug)]
pub struct Reservation {
    memory: Arc<Memory>,
    bytes: usize,
    /// The task whose state this counts as: the one that was running when it began to grow.
    holder: Task,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Claims `bytes` in all. Returns false, and changes nothing, if the budget has no room.
    #[must_use]
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        self.set(bytes, false)
    }

    /// Claims `bytes` in all even past the limit, for memory without which no progress is
    /// possible. Others are then refused sooner, and spill.
    pub fn resize(&mut self, bytes: usize) {
        self.set(bytes, true);
    }

    fn set(&mut self, bytes: usize, forced: bool) -> bool {
        if bytes < self.bytes {
            self.memory.give_back(self.bytes - bytes);
            self.holder.release((self.bytes - bytes) as u64);
        } else if bytes > self.bytes {
            if !self.memory.take(bytes - self.bytes, forced) {
                return false;
            }
            if self.bytes == 0 {
                self.holder = Task::current();
            }
            self.holder.hold((bytes - self.bytes) as u64);
        }
        self.bytes = bytes;
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}
