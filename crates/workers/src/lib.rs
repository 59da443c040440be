//! Processes that run users' Python.
//!
//! A [`Stage`] says what to run, and a [`Task`] runs it over one partition, in a worker from a pool
//! that the whole process shares. Whatever the function does, only its task fails, and no worker
//! outlives the server. `python/keyfold/_worker` is the program of the workers.

mod artifacts;
mod environment;
mod parent;
pub mod plain;
mod pool;
mod stage;
mod task;
mod wire;

pub use artifacts::{Artifacts, Incoming};
pub use environment::{Environment, own_interpreter};
pub use pool::{dismiss, preload, set_spill_folder};
pub use stage::{Call, Columns, Shape, Stage};
pub use task::{PYTHON_EXCEPTION, Task};

type Batches =
    futures::stream::BoxStream<'static, keyfold_types::Result<arrow::array::RecordBatch>>;
