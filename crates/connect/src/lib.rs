//! The Spark Connect service: sessions, executions, and messages to syntax trees.
//!
//! A call passes the [`Token`], finds its session, and is translated and run on the engine's
//! threads. Whatever goes wrong there, a panic included, fails only that call.

mod analyze;
mod artifacts;
mod config;
mod connection;
mod execution;
mod hatch;
mod listener;
mod recent;
mod server;
mod service;
mod sessions;
mod sql_state;
mod status;
mod tasks;
mod token;
mod translate;
mod unreadable;
mod viewers;

pub use hatch::Hatch;
pub use listener::{Listener, Tls};
pub use server::{Options, serve};
pub use token::Token;
pub use viewers::Viewers;
