//! How many tasks a stage gets: as many as the session asks for, or else as are of use.

use super::Cutter;
use crate::plan::estimate::is_small;
use crate::settings::{Settings, parse_size};

/// About what one task should finish, so that losing it costs seconds. Smaller tasks would each
/// send a state for the same keys.
const TASK_ROWS: f64 = 16e6;
const TASK_BYTES: u64 = 1 << 30;

/// The scheduler tracks a part for each pair of tasks on the two sides of an exchange. So a stage
/// has at most this many for each slot, or [`FEW_TASKS`], and larger tasks spill.
const MOST_WAVES: usize = 4;
const FEW_TASKS: usize = 64;

/// The settings that bear on how a query is cut.
#[derive(Clone, Copy)]
pub(crate) struct Wishes {
    /// Only if the job has set it. Spark's default of 200 suits no cluster in particular.
    pub(super) shuffle_partitions: Option<usize>,
    pub(super) least_scan_tasks: usize,
    pub(super) scan_task_bytes: u64,
    /// `None` forbids a broadcast that can be avoided.
    pub(super) broadcast_bytes: Option<u64>,
    pub(super) memory: Option<usize>,
}

impl Wishes {
    pub(crate) fn of(settings: &Settings) -> Self {
        let count = |key| {
            let count = settings.chosen(key)?.trim().parse().ok();
            count.filter(|&count: &usize| count > 0)
        };
        let size = |text: Option<String>| parse_size(&text?, 1).filter(|&bytes| bytes > 0);
        Self {
            shuffle_partitions: count("spark.sql.shuffle.partitions"),
            least_scan_tasks: count("spark.sql.leafNodeDefaultParallelism").unwrap_or(1),
            scan_task_bytes: size(settings.chosen("spark.sql.files.maxPartitionBytes"))
                .unwrap_or(TASK_BYTES),
            broadcast_bytes: size(settings.get_option("spark.sql.autoBroadcastJoinThreshold")),
            memory: settings.memory_limit(),
        }
    }

    /// The same cut, under the memory limit of `other`.
    pub(crate) fn with_memory_of(self, other: Self) -> Self {
        let memory = other.memory;
        Self { memory, ..self }
    }
}

impl Cutter<'_> {
    /// The tasks after an exchange of about `rows` rows.
    pub(super) fn partitions(&self, rows: f64) -> usize {
        let asked = self.driver.wishes.shuffle_partitions;
        asked.unwrap_or_else(|| self.tasks_for(rows, 0))
    }

    /// The tasks for work on about `rows` rows that are stored in `bytes`.
    pub(super) fn tasks_for(&self, rows: f64, bytes: u64) -> usize {
        let by_bytes = bytes.div_ceil(self.driver.wishes.scan_task_bytes) as usize;
        if is_small(rows) && by_bytes <= 1 {
            return 1;
        }
        let wanted = by_bytes.max((rows / TASK_ROWS).ceil() as usize);
        let most = FEW_TASKS.max(MOST_WAVES * self.slots);
        wanted.clamp(1, most).next_multiple_of(self.slots)
    }
}
