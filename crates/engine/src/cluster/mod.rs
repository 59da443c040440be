//! Runs a query on many machines, with the operators that run it on one.
//!
//! The *driver*, which is the server that a client talks to, cuts the optimised plan wherever rows
//! must change machines. Each piece is a *fragment*, and runs as one *stage* of a [`Job`]. A *task*
//! is one partition of a stage: an executor plans the fragment with the ordinary planner, on one
//! thread, over that task's share of the inputs. Who runs which task, and how the rows get there,
//! is left to a [`Cluster`].

mod cut;
mod digest;
mod driver;
mod fragment;
mod job;
mod kept;
mod lasting;
mod loss;
mod range_function;
mod reports;
mod task;
mod wire;

pub(crate) use cut::{Layouts, Wishes};
pub(crate) use driver::Driver;
pub use job::{Cluster, Fetch, Input, Job, Members, Outcome, Part, Report, Sink, Stage};
pub(crate) use lasting::{FirstCut, Lasting};
pub use loss::{lost, lost_with};
pub use task::Task;
pub(crate) use task::partition_number;
pub use wire::{Failure, decode, encode};
