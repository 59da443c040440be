//! The counters that running operators report to.
//!
//! Each operator of a query has a [`Meter`], and each of its partitions a [`Task`]. While a thread
//! works for a task, that task is [`Task::current`]. So code at any depth reports without being
//! handed anything, and outside a query reporting does nothing.
//!
//! A report costs a few nanoseconds: make one for a batch, never for a row.

mod meter;
mod task;

pub use meter::{Gauge, Meter, Notice, Remarks};
pub use task::{Figure, Task};
