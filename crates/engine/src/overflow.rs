//! The rest of a result, on disk, so that its query can end though its reader is slow.
//!
//! A query that waits for its reader keeps its state. Once that is in the way, the query runs ahead
//! into an overflow, whose records come back in the order that they went in. The disk is bounded
//! twice: by what the query holds, and for all overflows together by the space that is free.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use keyfold_fold::{SpillFile, spill_failed};
use keyfold_insight::Recording;
use keyfold_types::Result;
use nix::sys::statvfs::statvfs;

use crate::engine::Engine;
use crate::turns::Company;

/// A query with less state, such as a scan, frees too little to be worth running ahead.
const NOTABLE_BYTES: u64 = 4 << 20;
/// How long a query waits for its reader, in all, while others are under way.
const SHARED_PATIENCE: Duration = Duration::from_secs(1);
/// How long a query that is alone waits for its reader to take one more record.
const LONE_PATIENCE: Duration = Duration::from_secs(10);

/// Plain rows are larger than the state that they come from, but a join's may have no end.
const BYTES_PER_HELD_BYTE: u64 = 32;
const LEAST_ALLOWANCE: u64 = 256 << 20;
/// A file goes when all of it has been read.
const FILE_BYTES: u64 = 64 << 20;

/// The disk that all overflows share.
pub(crate) struct OverflowDisk {
    folder: PathBuf,
    used: AtomicU64,
}

impl OverflowDisk {
    pub fn new(folder: PathBuf) -> Arc<Self> {
        let used = AtomicU64::new(0);
        Arc::new(Self { folder, used })
    }

    /// Overflows leave as much as they take to the queries that must spill.
    fn has_room(&self, bytes: u64) -> bool {
        statvfs(&self.folder).is_ok_and(|disk| {
            let free = u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
            u128::from(self.used.load(Relaxed) + 2 * bytes) <= free
        })
    }
}

pub struct Overflow {
    engine: Arc<Engine>,
    recording: Arc<Recording>,
    /// What its records may take. `None` until it opens.
    allowance: Option<u64>,
    bytes: u64,
    /// The oldest first. None is empty.
    files: VecDeque<Records>,
}

struct Records {
    file: Box<dyn SpillFile>,
    disk: Arc<OverflowDisk>,
    /// Of the records that have not been read. The first is at `start`.
    lengths: VecDeque<usize>,
    start: u64,
    end: u64,
}

impl Overflow {
    pub(crate) fn new(engine: Arc<Engine>, recording: Arc<Recording>) -> Self {
        Self {
            engine,
            recording,
            allowance: None,
            bytes: 0,
            files: VecDeque::new(),
        }
    }

    /// Opens, for good, if the query should wait no longer. It has waited for its reader `lately`
    /// without a break, and `in_all` since it began.
    pub fn open_if_due(&mut self, lately: Duration, in_all: Duration) {
        if self.allowance.is_some() || in_all < SHARED_PATIENCE {
            return;
        }
        let state = self.recording.state_bytes();
        let is_due = match self.engine.turns.company() {
            Company::None => state >= NOTABLE_BYTES && lately >= LONE_PATIENCE,
            Company::Working => state >= NOTABLE_BYTES,
            Company::Stuck => true,
        };
        if is_due {
            let held = state + self.recording.progress().spilled_bytes;
            self.allowance = Some((held * BYTES_PER_HELD_BYTE).max(LEAST_ALLOWANCE));
            self.engine.turns.let_drain(&self.recording);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        let bytes = bytes as u64;
        self.allowance
            .is_some_and(|most| self.bytes + bytes <= most)
            && self.engine.overflow_disk.has_room(bytes)
    }

    /// False if the disk fails. The overflow then takes no more, and the query waits for its
    /// reader.
    #[must_use]
    pub fn push(&mut self, record: &[u8]) -> bool {
        let written = self.write(record).inspect_err(|error| {
            tracing::warn!("a query goes on waiting for its slow reader: {error}");
            self.allowance = Some(0);
        });
        written.is_ok()
    }

    fn write(&mut self, record: &[u8]) -> Result<()> {
        match self.files.back_mut().filter(|last| last.end < FILE_BYTES) {
            Some(last) => last.push(record)?,
            None => {
                let mut next = Records {
                    file: self.engine.resources.memory.spill_file()?,
                    disk: self.engine.overflow_disk.clone(),
                    lengths: VecDeque::new(),
                    start: 0,
                    end: 0,
                };
                next.push(record)?;
                self.files.push_back(next);
            }
        }
        self.bytes += record.len() as u64;
        Ok(())
    }

    /// Takes the oldest record.
    pub fn pop(&mut self) -> Result<Option<Vec<u8>>> {
        let Some(first) = self.files.front_mut() else {
            return Ok(None);
        };
        let mut record = vec![0; first.lengths.pop_front().unwrap_or_default()];
        (first.file.read(first.start, &mut record)).map_err(spill_failed)?;
        first.start += record.len() as u64;
        self.bytes -= record.len() as u64;
        if first.lengths.is_empty() {
            self.files.pop_front();
        }
        self.engine.trim_when_idle();
        Ok(Some(record))
    }
}

impl Records {
    fn push(&mut self, record: &[u8]) -> Result<()> {
        self.file.write(self.end, record).map_err(spill_failed)?;
        self.lengths.push_back(record.len());
        self.end += record.len() as u64;
        self.disk.used.fetch_add(record.len() as u64, Relaxed);
        Ok(())
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        self.disk.used.fetch_sub(self.end, Relaxed);
    }
}
