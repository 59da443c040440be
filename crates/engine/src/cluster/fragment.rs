//! What a driver sends to an executor: a piece of a plan, and one task's share of its inputs.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::job::Part;
use super::wire::PackedPlan;

#[derive(Serialize, Deserialize)]
pub(super) struct Fragment {
    pub plan: PackedPlan,
    pub ending: Ending,
    pub tasks: usize,
    /// The session's own limits, if it has set any.
    pub memory: Option<usize>,
    pub batch_rows: Option<usize>,
}

/// Where a task's rows go.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Ending {
    /// All to one of `count` partitions from `first` on. Neighbouring tasks share a partition.
    Move { first: usize, count: usize },
    /// All to one part, which has a digest.
    Keep,
    /// Each partition of the plan to that of the same number.
    Spread,
    /// As `Spread`, but each task starts at another partition, so that the remainders even out.
    Deal,
    /// To the files of the write that has this ticket, or nowhere. The task's one row is a receipt.
    Write(Option<ByteBuf>),
}

impl Ending {
    pub const GATHER: Self = Self::Move { first: 0, count: 1 };

    /// The name and the detail of its step in a profile.
    pub fn describe(&self) -> (&'static str, &'static str) {
        match self {
            Self::Move { .. } => ("Send", "each task's rows together"),
            Self::Keep => ("Cache", "on the executors"),
            Self::Spread | Self::Deal => ("Send", "each partition to its task"),
            Self::Write(Some(_)) => ("Write", "files"),
            Self::Write(None) => ("Write", "noop"),
        }
    }
}

/// What one task reads for one leaf of the plan.
#[derive(Serialize, Deserialize)]
pub(super) enum Share {
    Nothing,
    Files(ByteBuf),
    Range {
        start: i64,
        step: i64,
        rows: u64,
    },
    /// An Arrow IPC stream.
    Rows(ByteBuf),
    /// Some or all columns of what an earlier job left on the executors.
    Kept {
        parts: Vec<Part>,
        columns: Option<Vec<usize>>,
    },
    /// One of the stage's inputs.
    Input(usize),
}
