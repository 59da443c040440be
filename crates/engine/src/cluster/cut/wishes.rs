//! How many tasks a stage gets: as many as the session asks for, or else as are of use.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Cutter;
use crate::plan::Need;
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

/// The slots for which a session first cut each table whose partitions it can see, by the table's
/// rows and bytes. An RDD is read by many queries, and executors may come and go between them.
#[derive(Clone, Default)]
pub(crate) struct Layouts(Arc<Mutex<HashMap<(u64, u64), usize>>>);

/// What in a session bears on how a query is cut.
#[derive(Clone)]
pub(crate) struct Wishes {
    /// Only if the job has set it. Spark's default of 200 suits no cluster in particular.
    pub(super) shuffle_partitions: Option<usize>,
    pub(super) least_scan_tasks: usize,
    pub(super) scan_task_bytes: u64,
    /// `None` forbids a broadcast that can be avoided.
    pub(super) broadcast_bytes: Option<u64>,
    pub(super) memory: Option<usize>,
    layouts: Layouts,
}

impl Wishes {
    pub(crate) fn of(settings: &Settings, layouts: &Layouts) -> Self {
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
            layouts: layouts.clone(),
        }
    }

    /// The same cut, under the memory limit of `other`.
    pub(crate) fn with_memory_of(&self, other: &Self) -> Self {
        let memory = other.memory;
        Self {
            memory,
            ..self.clone()
        }
    }
}

impl Cutter<'_> {
    /// The tasks after an exchange of about `rows` rows.
    pub(super) fn partitions(&self, rows: f64) -> usize {
        let asked = self.driver.wishes.shuffle_partitions;
        asked.unwrap_or_else(|| self.tasks_for(rows, 0))
    }

    /// The tasks that read a table of about `rows` rows, which are stored in `bytes`.
    pub(super) fn scan_tasks(&self, rows: f64, bytes: u64, need: Need) -> usize {
        let (wishes, tasks) = (&self.driver.wishes, self.tasks_for(rows, bytes));
        if need < Need::Layout {
            return tasks.max(wishes.least_scan_tasks);
        }
        if self.is_dry || (is_small(rows) && tasks == 1) {
            return tasks;
        }
        let mut layouts = wishes.layouts.0.lock();
        let slots = layouts.entry((rows as u64, bytes)).or_insert(self.slots);
        self.tasks_among(*slots, rows, bytes)
    }

    /// The tasks for work on about `rows` rows that are stored in `bytes`.
    pub(super) fn tasks_for(&self, rows: f64, bytes: u64) -> usize {
        self.tasks_among(self.slots, rows, bytes)
    }

    fn tasks_among(&self, slots: usize, rows: f64, bytes: u64) -> usize {
        let by_bytes = bytes.div_ceil(self.driver.wishes.scan_task_bytes) as usize;
        if is_small(rows) && by_bytes <= 1 {
            return 1;
        }
        let wanted = by_bytes.max((rows / TASK_ROWS).ceil() as usize);
        let most = FEW_TASKS.max(MOST_WAVES * slots);
        wanted.clamp(1, most).next_multiple_of(slots)
    }
}
