//! The error of rows that went with an executor, which a driver answers by computing them again.

use std::fmt::Display;

use keyfold_types::{Error, Result};

const LOST: &str = "EXECUTOR_LOST";
const HOLDER: &str = "executor";

/// A query that loses an executor this often is likely to be what kills them.
const MOST_ATTEMPTS: usize = 4;

pub fn lost(cause: impl Display) -> Error {
    Error::execution(LOST, format!("An executor was lost: {cause}."))
}

/// As [`lost`], where it is known which executor could not be read.
pub fn lost_with(holder: &str, cause: impl Display) -> Error {
    lost(cause).with_parameter(HOLDER, holder)
}

pub(super) fn holder_of(loss: &Error) -> Option<&str> {
    let holder = loss.parameters().iter().find(|(name, _)| *name == HOLDER);
    holder.map(|(_, holder)| holder.as_str())
}

pub(super) fn is_lost(error: &Error) -> bool {
    error.condition() == LOST
}

/// How many have failed.
#[derive(Default)]
pub(super) struct Attempts(usize);

impl Attempts {
    /// Gives `error` back, unless it is a loss that is worth another attempt.
    pub fn survive(&mut self, error: Error) -> Result<()> {
        if !is_lost(&error) {
            return Err(error);
        }
        self.0 += 1;
        let cause = error.message();
        if self.0 < MOST_ATTEMPTS {
            tracing::warn!("{cause} Its work is done again.");
            return Ok(());
        }
        // Not itself a loss, or each query that waits for this one would try it again.
        let message = format!("The query failed {MOST_ATTEMPTS} times. {cause}");
        let hint = "See why in the executors' logs, and check that they can reach one another.";
        Err(Error::execution("JOB_ABORTED", message).with_hint(hint))
    }
}
