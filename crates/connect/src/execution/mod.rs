//! Executions: queries and commands that are under way, and outlive the streams that read them.
//!
//! An operation id runs at most once. The client submits an operation again when it hears
//! `OPERATION_NOT_FOUND`, so that is said only of one that never arrived.

mod buffer;
mod observe;
mod origin;
mod outbox;
mod progress;
mod replay;
mod rows;
mod run;
pub mod size_limit;

use std::collections::HashMap;
use std::sync::Arc;

use keyfold_protocol::get_status_response::operation_status::OperationState;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;

pub use buffer::Backlog;
pub use replay::{Execution, Responses};
pub use run::start;

use crate::recent::Recent;

/// The executions of one session.
#[derive(Default)]
pub struct Executions(Mutex<Table>);

#[derive(Default)]
struct Table {
    held: HashMap<String, Arc<Execution>>,
    released: Recent<String, OperationState, 1000>,
    /// Their clients may yet ask after them, so a busy session must not push them out.
    abandoned: Recent<String, OperationState, 1000>,
    /// Those that a client was told had not arrived. They may only have been late.
    missed: Recent<String, (), 100>,
}

impl Table {
    fn has_ended(&self, id: &str) -> bool {
        self.released.get(id).is_some() || self.abandoned.get(id).is_some()
    }
}

impl Executions {
    fn add(&self, execution: Arc<Execution>) -> Result<()> {
        let id = &execution.id;
        let mut table = self.0.lock();
        if table.held.contains_key(id) || table.has_ended(id) {
            let condition = "INVALID_HANDLE.OPERATION_ALREADY_EXISTS";
            return Err(operation_error(condition, id, "was submitted before"));
        }
        table.held.insert(id.clone(), execution);
        Ok(())
    }

    pub fn get(&self, id: &str) -> Result<Arc<Execution>> {
        let mut table = self.0.lock();
        match table.held.get(id) {
            Some(execution) => Ok(execution.clone()),
            None if table.has_ended(id) => Err(released(id)),
            None => {
                table.missed.remember(id.to_owned(), ());
                let condition = "INVALID_HANDLE.OPERATION_NOT_FOUND";
                Err(operation_error(condition, id, "is unknown"))
            }
        }
    }

    /// The execution of a request that has come twice: late, and again because it was missed.
    fn repeated(&self, id: &str) -> Option<Arc<Execution>> {
        let table = self.0.lock();
        table.missed.get(id).and(table.held.get(id)).cloned()
    }

    /// Stops an execution that its client is done with, and frees its responses. One that is still
    /// on its way here will not start.
    pub fn release(&self, id: &str) {
        let mut table = self.0.lock();
        let state = match table.held.get(id) {
            Some(execution) => execution.release(),
            None if table.has_ended(id) => None,
            None => Some(OperationState::Cancelled),
        };
        if let Some(state) = state {
            table.held.remove(id);
            table.released.remember(id.to_owned(), state);
        }
    }

    /// Stops the chosen executions and frees their responses, without their client's word.
    pub fn abandon_where(&self, chosen: impl Fn(&Execution) -> bool) {
        let Table {
            held, abandoned, ..
        } = &mut *self.0.lock();
        held.retain(|id, execution| {
            let state = chosen(execution).then(|| execution.release()).flatten();
            state
                .inspect(|&state| abandoned.remember(id.clone(), state))
                .is_none()
        });
    }

    /// Cancels the executions that are still running, which then fail with `error`.
    pub fn fail_all(&self, error: &Error) {
        for execution in self.0.lock().held.values() {
            execution.cause.get_or_init(|| error.clone());
            execution.interrupt();
        }
    }

    /// Cancels those of the chosen executions that are still running, and gives their ids.
    pub fn interrupt_where(&self, chosen: impl Fn(&Execution) -> bool) -> Vec<String> {
        let table = self.0.lock();
        let executions = table.held.values();
        executions
            .filter(|execution| chosen(execution) && execution.interrupt())
            .map(|execution| execution.id.clone())
            .collect()
    }

    /// The state of every execution that is still remembered.
    pub fn states(&self) -> HashMap<String, OperationState> {
        let table = self.0.lock();
        let held = table
            .held
            .iter()
            .map(|(id, execution)| (id.clone(), execution.state()));
        let ended = table.released.iter().chain(table.abandoned.iter());
        held.chain(ended.cloned()).collect()
    }

    pub fn any(&self, chosen: impl Fn(&Execution) -> bool) -> bool {
        self.0.lock().held.values().any(|held| chosen(held))
    }
}

fn released(id: &str) -> Error {
    let problem = "was released, or its client was away for too long";
    operation_error("INVALID_HANDLE.OPERATION_ABANDONED", id, problem)
}

fn operation_error(condition: &'static str, id: &str, problem: &str) -> Error {
    Error::execution(condition, format!("The operation {id} {problem}."))
        .with_parameter("handle", id)
        .with_hint("Run the query again. If it writes, see first whether its files are there.")
}
