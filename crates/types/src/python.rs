//! A user's Python function, as the client sent it. Only a worker can look inside.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::DataType;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PythonFunction {
    pub name: String,
    /// PySpark's `PythonEvalType`, which tells the worker what the function takes and gives.
    pub eval_type: i32,
    pub role: PythonRole,
    pub return_type: DataType,
    pub deterministic: bool,
    pub pickle: Arc<[u8]>,
    /// Of the Python that pickled it, such as `3.12`.
    pub version: String,
    /// Where the job runs, in JSON, if its client has said so.
    pub job: Option<String>,
}

/// Where a function may stand in a query, and which others may share its worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PythonRole {
    /// Gives a value for a row.
    Row,
    /// Gives a column for a batch of rows.
    Batch,
    /// Gives columns for an iterator of batches.
    Batches,
    /// Gives a value for a whole group.
    Aggregate,
    /// Gives a value for an iterator over a group.
    StreamingAggregate,
    /// An aggregate with accumulators that merge.
    Combiner,
    /// Gives rows for a partition.
    Map,
    /// Gives rows for a group.
    GroupMap,
    /// Gives rows for the two groups of a key.
    CogroupMap,
    /// Gives rows for a row.
    Table,
}

impl PythonRole {
    pub fn is_scalar(self) -> bool {
        matches!(self, Self::Row | Self::Batch | Self::Batches)
    }

    pub fn is_aggregate(self) -> bool {
        matches!(
            self,
            Self::Aggregate | Self::StreamingAggregate | Self::Combiner
        )
    }
}

/// Plans are hashed often, and a pickle can be large.
impl Hash for PythonFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, self.eval_type, self.pickle.len()).hash(state);
    }
}

impl fmt::Debug for PythonFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PythonFunction({})", self.name)
    }
}
