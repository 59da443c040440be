//! Sessions, physical planning, operators and files.
//!
//! An [`Engine`] owns the threads and the memory. A [`Session`] resolves a plan against its views
//! and settings, and runs it as a query: `plan` turns it into operators, and `operator`, `fold` and
//! `files` move the rows. Call a session's async methods on [`Engine::runtime`].

pub mod cluster;
mod compact;
mod config;
mod engine;
mod explain;
mod files;
mod fold;
mod operator;
mod overflow;
mod plan;
mod plan_room;
mod profile;
mod query;
mod resources;
mod session;
mod settings;
mod show;
mod source;
mod threads;
mod turns;
mod unstored;
mod watch;

pub use config::Config;
pub use engine::Engine;
pub use overflow::Overflow;
pub use query::interrupted;
pub use session::{Output, Session, StorageLevel};
pub use settings::Settings;
pub use watch::resident_memory;
