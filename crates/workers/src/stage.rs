//! What an operator asks of Python. All of it is plain data, which another machine can run.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use itertools::Itertools;
use keyfold_types::PythonFunction;
use serde::{Deserialize, Serialize};

use crate::Environment;

/// Functions that one worker runs over each partition. Equal stages give equal rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    pub shape: Shape,
    pub calls: Vec<Call>,
    pub environment: Arc<Environment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Call {
    pub function: Arc<PythonFunction>,
    /// For each argument, the keyword that it is passed by, or the name of its column in a frame.
    pub names: Vec<Option<String>>,
    /// The arguments that are the result of an earlier call of the stage: each one's position, and
    /// the number of that call. They have no column in the input.
    pub chained: Vec<(usize, usize)>,
}

/// How rows go in and come out. An output row has the kept columns, and then the results.
///
/// For `Groups`, `Aggregate` and `Window`, a group's rows must be together in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    /// One function turns a partition into any rows.
    Partitions,
    /// Each function gives a result for each row.
    Rows,
    /// One function turns each group into any rows. Of a cogroup, the first argument is true on
    /// the left side, and `left` tells how many of the others belong to that side.
    Groups { left: Option<usize> },
    /// Each function gives a result for each group, in the group's last row. With `all_rows` the
    /// other rows come out too, with nulls for results.
    Aggregate { all_rows: bool },
    /// Each function gives a result for each row's frame. Its first two arguments tell where in
    /// the group that ends, and how long it is.
    Window,
    /// Each combiner gives accumulators, in new rows that have their keys and otherwise nulls. The
    /// keys are the first of the kept columns. With `all_rows` the input's rows come out too, with
    /// nulls for accumulators.
    Combine { all_rows: bool },
}

impl Shape {
    pub fn takes_groups(self) -> bool {
        matches!(
            self,
            Self::Groups { .. } | Self::Aggregate { .. } | Self::Window
        )
    }
}

/// Where a stage finds its columns in the input.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    pub keys: Vec<usize>,
    /// Those of all calls, one after another.
    pub arguments: Vec<usize>,
    /// Passed on without going through Python.
    pub kept: Vec<usize>,
}

impl Stage {
    /// The names of the functions, for messages.
    pub(crate) fn title(&self) -> String {
        let names = self.calls.iter().map(|call| &call.function.name);
        names.unique().join(", ")
    }
}

impl PartialEq for Stage {
    fn eq(&self, other: &Self) -> bool {
        (self.shape, &self.calls) == (other.shape, &other.calls)
    }
}

impl Eq for Stage {}

impl Hash for Stage {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.shape, &self.calls).hash(state);
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let over = match self.shape {
            Shape::Partitions => "each partition",
            Shape::Rows => "each row",
            Shape::Groups { .. } | Shape::Aggregate { .. } => "each group",
            Shape::Window => "each window frame",
            Shape::Combine { .. } => "each key, before the exchange",
        };
        write!(f, "{} for {over}", self.title())
    }
}
