//! Watches resident memory, and gives back what is free before the limit is reached.
//!
//! The allocator keeps freed pages for a second, since faulting them in again is slow. Large
//! buffers of changing sizes can leave a hundred MiB of those, which no budget counts. Nor does it
//! count the buffers of paused queries, so the watcher claims for them, and the others spill
//! sooner.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use keyfold_fold::Memory;
use keyfold_types::{Error, Result};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::config::Limits;
use crate::turns::Turns;

/// About the fastest that one thread can touch new memory, in bytes a second.
const THREAD_GROWTH: f64 = 4e9;

const LEAST_PAUSE: Duration = Duration::from_millis(2);
/// Queries that take turns are moved along this often.
const CONTENDED_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// How often free memory is given back so that a waiting query may start.
const ROOM_PERIOD: Duration = Duration::from_secs(1);

/// The claim for each byte above seven tenths of the limit. At eight tenths it is half the budget.
const CLAIM_PER_EXCESS_BYTE: usize = 3;

/// A huge page is resident as a whole, so a heap on them holds about 50 MiB a thread that nothing
/// uses, and that cannot be given back. A smaller limit has no room for that.
#[cfg(target_os = "linux")]
const LEAST_LIMIT_FOR_HUGE_PAGES: usize = 512 << 20;

/// Watches on a thread of its own, which ends once `turns` has gone.
pub(crate) fn watch(memory: Arc<Memory>, turns: &Arc<Turns>, limits: Limits) -> Result<()> {
    #[cfg(target_os = "linux")]
    if limits.memory < LEAST_LIMIT_FOR_HUGE_PAGES {
        // A kernel that refuses has none.
        let _ = nix::sys::prctl::set_thp_disable(true);
    }
    let watched = Arc::downgrade(turns);
    let thread = std::thread::Builder::new().name("keyfold-watch".into());
    let thread = thread.spawn(move || keep_below(&memory, &watched, limits));
    turns.be_reviewed_by(thread.map_err(Error::internal)?.thread().clone());
    Ok(())
}

fn keep_below(memory: &Arc<Memory>, turns: &Weak<Turns>, limits: Limits) {
    let high_mark = |limit: usize| limit - limit / 5;
    let (mut system, mut claim) = (System::new(), memory.reservation());
    let (mut room, mut longest_pause) = (high_mark(limits.memory), LONGEST_PAUSE);
    let mut trimmed = Instant::now();
    loop {
        // The more room is left, the longer it takes to fill.
        let pause = Duration::from_secs_f64(room as f64 / (THREAD_GROWTH * limits.threads as f64));
        std::thread::park_timeout(pause.clamp(LEAST_PAUSE, longest_pause));
        let Some(turns) = turns.upgrade() else {
            return;
        };
        let resident = resident_bytes(&mut system);
        let load = turns.review(resident);
        room = high_mark(load.memory_limit).saturating_sub(resident);
        if room == 0 || (load.wants_room && trimmed.elapsed() >= ROOM_PERIOD) {
            memory.trim();
            trimmed = Instant::now();
        }
        // The limit already allows for all that one query leaves unclaimed.
        let excess = match load.is_shared {
            true => resident.saturating_sub(limits.memory / 10 * 7),
            false => 0,
        };
        claim.resize((excess * CLAIM_PER_EXCESS_BYTE).min(memory.limit() / 4 * 3));
        longest_pause = match turns.is_contended() {
            true => CONTENDED_PAUSE,
            false => LONGEST_PAUSE,
        };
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
