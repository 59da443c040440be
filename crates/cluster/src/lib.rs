//! keyfold on many machines: Ballista's scheduler and executor, running the engine's fragments.
//!
//! Ballista orders the stages, hands out the tasks, notices lost executors, runs their tasks again
//! and serves the shuffle files. This crate gives it the engine's jobs, and guards its ports.
//!
//! | Module | Job |
//! |---|---|
//! | `scheduler`, `executor` | Ballista's two roles |
//! | `client` | A driver's way to the scheduler |
//! | `calls` | What keyfold's nodes say beside Ballista's own protocol |
//! | `stages` | A job as a plan of Ballista's, and its codec |
//! | `shuffle` | Writing and reading shuffle files, in order and in bounded memory |
//! | `trust`, `network` | Mutual TLS from the shared token, on every connection |

mod calls;
mod client;
mod executor;
mod network;
mod scheduler;
mod shuffle;
mod stages;
mod trust;

pub use client::Client;
pub use executor::Executor;
pub use network::{Address, Port};
pub use scheduler::Scheduler;
pub use trust::Trust;
