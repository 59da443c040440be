//! Tells of the files that `ignoreCorruptFiles` and `ignoreMissingFiles` pass over: each is counted
//! once, and the first few are named.

use std::collections::HashSet;

use keyfold_files::{Piece, Source};
use keyfold_meter::Task;
use keyfold_types::Result;
use parking_lot::Mutex;

const MOST_NAMED: usize = 10;

/// The paths that one scan has skipped.
#[derive(Debug, Default)]
pub(super) struct Skipped(Mutex<HashSet<String>>);

impl Skipped {
    /// `None` in place of a failure to read `piece` that the source's options pass over.
    pub(super) fn excuse<T>(
        &self,
        source: &Source,
        piece: &Piece,
        outcome: Result<T>,
    ) -> Result<Option<T>> {
        let error = match outcome {
            Err(error) if source.skips(&error) => error,
            other => return other.map(Some),
        };
        let (task, mut paths) = (Task::current(), self.0.lock());
        if paths.insert(source.path_of(piece).to_owned()) {
            let message =
                format!("Damaged or missing files of {source:?} were skipped: {{count}}.");
            let hint = "Without ignoreCorruptFiles and ignoreMissingFiles, each is an error.";
            task.notice(&message, hint, 1);
            if paths.len() <= MOST_NAMED {
                let hint = "Any rows that were read before the fault are in the result.";
                task.notice(&format!("Skipped: {}", error.message()), hint, 1);
            }
        }
        Ok(None)
    }
}
