//! How far a query has come, from its meters alone.
//!
//! Each source is a stage, and so is each operator that gives rows only after it has read them all.

use keyfold_meter::{Figure, Meter};

use crate::units::ratio;
use crate::{Role, Step};

/// Reading, with all the work that is done on the way, takes longer than the stages after it.
const SOURCE_WEIGHT: f64 = 3.0;

#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub stages: Vec<StageProgress>,
    pub rows_read: u64,
    /// The rows that have reached the end of a plan.
    pub rows_given: u64,
    pub spilled_bytes: u64,
    /// The tasks of any one operator that have begun and not ended.
    pub running_tasks: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct StageProgress {
    /// From zero to one.
    pub done: f64,
    pub bytes_read: u64,
    pub(crate) weight: f64,
}

impl Progress {
    /// From zero to one.
    pub fn fraction(&self) -> f64 {
        let weight: f64 = self.stages.iter().map(|stage| stage.weight).sum();
        let done: f64 = self
            .stages
            .iter()
            .map(|stage| stage.weight * stage.done)
            .sum();
        done / weight.max(1.0)
    }

    pub(crate) fn add(&mut self, step: &Step, meter: &Meter) {
        use Figure::*;
        let [rows_in, rows, bytes, work, work_done, finished, spilled] = meter.totals([
            RowsIn,
            RowsOut,
            BytesOut,
            Work,
            WorkDone,
            Finished,
            SpilledBytes,
        ]);
        self.spilled_bytes += spilled;
        let partitions = step.partitions as u64;
        if step.role == Role::Sink {
            self.rows_given = rows_in;
        } else {
            let begun = partitions.min(meter.task_count() as u64);
            self.running_tasks = self.running_tasks.max(begun.saturating_sub(finished));
        }
        let done = match (step.role, step.expected_rows) {
            (Role::Streaming | Role::Sink, _) => return,
            _ if finished >= partitions => 1.0,
            _ if work > 0 => ratio(work_done, work),
            (_, Some(expected)) => ratio(rows, expected),
            (Role::Blocking, _) if step.grouping.is_none() => ratio(rows, rows_in),
            _ => ratio(finished, partitions),
        };
        let is_source = step.role == Role::Source;
        self.rows_read += if is_source { rows } else { 0 };
        self.stages.push(StageProgress {
            done: done.min(1.0),
            bytes_read: if is_source { bytes } else { 0 },
            weight: if step.role == Role::Blocking {
                1.0
            } else {
                SOURCE_WEIGHT
            },
        });
    }
}
