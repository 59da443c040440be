//! Watches resident memory, and gives back what is free before the limit is reached.
//!
//! The allocator keeps freed pages for a second, since faulting them in again is slow. Large
//! buffers of changing sizes can leave a hundred MiB of those, which no budget counts.

use std::sync::{Arc, Weak};
use std::time::Duration;

use keyfold_fold::Memory;
use keyfold_types::{Error, Result};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// About the fastest that one thread can touch new memory, in bytes a second.
const THREAD_GROWTH: f64 = 4e9;

const LEAST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Watches on a thread of its own, which ends once `memory` has gone.
pub(crate) fn watch(memory: &Arc<Memory>, limit: usize, threads: usize) -> Result<()> {
    let (memory, high) = (Arc::downgrade(memory), limit - limit / 5);
    let thread = std::thread::Builder::new().name("keyfold-watch".into());
    thread
        .spawn(move || keep_below(&memory, high, THREAD_GROWTH * threads as f64))
        .map(drop)
        .map_err(Error::internal)
}

fn keep_below(memory: &Weak<Memory>, high: usize, growth: f64) {
    let (mut system, mut resident) = (System::new(), 0);
    loop {
        // The more room is left, the longer it takes to fill.
        let pause = Duration::from_secs_f64(high.saturating_sub(resident) as f64 / growth);
        std::thread::sleep(pause.clamp(LEAST_PAUSE, LONGEST_PAUSE));
        let Some(memory) = memory.upgrade() else {
            return;
        };
        resident = resident_bytes(&mut system);
        if resident > high {
            memory.trim();
        }
    }
}

/// What this process has in memory now, or zero where the system does not tell.
pub fn resident_memory() -> u64 {
    resident_bytes(&mut System::new()) as u64
}

fn resident_bytes(system: &mut System) -> usize {
    let pid = Pid::from_u32(std::process::id());
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    system
        .process(pid)
        .map_or(0, |process| process.memory() as usize)
}
