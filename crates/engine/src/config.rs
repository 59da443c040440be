//! What an engine may use, and how a memory limit is divided.
//!
//! The limit is on resident memory. Operators claim what they hold from a budget, but code, thread
//! stacks, scan buffers and batches in flight claim nothing. So the budget is the limit
//! less an allowance for those, and the limit also bounds the threads and the concurrent queries.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use keyfold_types::{Error, ErrorKind, Result};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

const MIB: usize = 1 << 20;

/// The resident part of the binary, which nears 90 MiB once most features have run.
const PROCESS_BYTES: usize = 96 * MIB;

/// What one thread of one query uses without a claim.
const UNCLAIMED_THREAD_BYTES: usize = 48 * MIB;

/// With less budget than this, a thread spills more than it helps.
const CLAIMED_THREAD_BYTES: usize = 48 * MIB;

/// Room for one thread.
const MIN_LIMIT: usize = 192 * MIB;

/// `None` leaves a choice to the engine.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// By default one for each core. Fewer are used if the memory limit has no room for them.
    pub threads: Option<usize>,
    /// In bytes. By default 60% of the machine or its cgroup, which the job's Python shares.
    pub memory_limit: Option<u64>,
    /// By default the system's temporary folder.
    pub spill_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Limits {
    pub(crate) memory: usize,
    pub(crate) threads: usize,
    /// The most rows in a batch from a table, if a session wants fewer than usual.
    pub(crate) batch_rows: Option<usize>,
}

impl Limits {
    pub(crate) fn of(config: &Config) -> Result<Self> {
        let memory = match config.memory_limit {
            Some(bytes) => usize::try_from(bytes).unwrap_or(usize::MAX),
            None => (available_memory() / 5 * 3).max(MIN_LIMIT),
        };
        if memory < MIN_LIMIT {
            let message = format!(
                "A memory limit of {} is too small to work in.",
                ByteSize(memory as u64)
            );
            return Err(
                Error::new(ErrorKind::IllegalArgument, "INVALID_CONF_VALUE", message).with_hint(
                    format!("Give --memory-limit {}MiB or more.", MIN_LIMIT / MIB),
                ),
            );
        }
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let threads = config
            .threads
            .unwrap_or_else(cores)
            .min(thread_room(memory))
            .max(1);
        Ok(Self {
            memory,
            threads,
            batch_rows: None,
        })
    }

    /// The limits of a session that asks for at most `memory`.
    pub(crate) fn lowered(self, memory: usize) -> Self {
        // The server's own limit already leaves room for two threads, if it has them.
        let threads = self.threads.min(thread_room(memory).max(2));
        Self {
            memory: memory.min(self.memory),
            threads,
            ..self
        }
    }

    /// What operators may claim.
    pub(crate) fn budget(self) -> usize {
        let unclaimed = self.queries() * self.threads * UNCLAIMED_THREAD_BYTES;
        usable(self.memory)
            .saturating_sub(unclaimed)
            .max(self.memory / 4)
    }

    /// How many queries may work at once. Further ones may cost a quarter of the memory.
    pub(crate) fn queries(self) -> usize {
        (usable(self.memory) / 4 / (self.threads * UNCLAIMED_THREAD_BYTES)).clamp(1, 16)
    }
}

/// A tenth goes to the allocator's rounding, and to pages that it has yet to give back.
fn usable(memory: usize) -> usize {
    (memory - memory / 10).saturating_sub(PROCESS_BYTES)
}

fn thread_room(memory: usize) -> usize {
    usable(memory) / (UNCLAIMED_THREAD_BYTES + CLAIMED_THREAD_BYTES)
}

fn available_memory() -> usize {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(ram);
    let cgroup = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory);
    usize::try_from(system.total_memory().min(cgroup)).unwrap_or(usize::MAX)
}
