//! Executions: queries and commands that are under way, and outlive the streams that read them.
//!
//! An operation id runs at most once. The client submits an operation again when it hears
//! `OPERATION_NOT_FOUND`, so that is said only of one that never arrived.

mod observe;
mod origin;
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
}

impl Executions {
    fn add(&self, execution: Arc<Execution>) -> Result<()> {
        let id = &execution.id;
        let mut table = self.0.lock();
        if table.held.contains_key(id) || table.released.get(id).is_some() {
            let condition = "INVALID_HANDLE.OPERATION_ALREADY_EXISTS";
            return Err(operation_error(condition, id, "was submitted before"));
        }
        table.held.insert(id.clone(), execution);
        Ok(())
    }

    pub fn get(&self, id: &str) -> Result<Arc<Execution>> {
        let table = self.0.lock();
        table
            .held
            .get(id)
            .cloned()
            .ok_or_else(|| match table.released.get(id) {
                Some(_) => released(id),
                None => operation_error("INVALID_HANDLE.OPERATION_NOT_FOUND", id, "is unknown"),
            })
    }

    /// Stops the chosen executions and frees their responses.
    pub fn release_where(&self, chosen: impl Fn(&Execution) -> bool) {
        let Table { held, released } = &mut *self.0.lock();
        for (id, execution) in held.extract_if(|_, execution| chosen(execution)) {
            released.remember(id, execution.release());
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
        held.chain(table.released.iter().cloned()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().held.is_empty()
    }
}

fn released(id: &str) -> Error {
    let problem = "was released, or went unread for too long";
    operation_error("INVALID_HANDLE.OPERATION_ABANDONED", id, problem)
}

fn operation_error(condition: &'static str, id: &str, problem: &str) -> Error {
    Error::execution(condition, format!("The operation {id} {problem}."))
        .with_parameter("handle", id)
        .with_hint("Run the query again.")
}
