//! Where the files of a write wait, unseen, until they are published together.

use std::io::{self, Write};

use keyfold_meter::{Figure, Task};
use serde::{Deserialize, Serialize};

pub(super) const SUCCESS: &str = "_SUCCESS";

/// What publishing does to the target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Commit {
    pub(super) existing: Existing,
    /// The target is one file, and not a folder.
    pub(super) is_file: bool,
    pub(super) marks_success: bool,
}

/// What becomes of the files that are at the target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Existing {
    /// There must be none. If another write got there first, the error is `AlreadyExists`.
    Refused,
    Kept,
    Replaced,
    /// Replaced in the folders that have new files.
    ReplacedByFolder,
}

/// A complete file in a stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Staged {
    /// Where it goes, below the target. Empty if it is the target.
    pub(super) path: String,
    /// The attempt whose folder holds it, or its upload.
    pub(super) holder: String,
    /// The tags of an upload's parts.
    pub(super) parts: Vec<String>,
}

/// Dropping the stage of the write itself discards whatever was not published.
pub(super) trait Stage: Send + Sync {
    /// What another process needs in order to add files.
    fn address(&self) -> String;

    fn create_file(&self, path: &str) -> io::Result<Box<dyn PartFile>>;

    /// Waits until the closed files are stored, and gives them up to whoever will publish them.
    fn hand_over(&self) -> io::Result<Vec<Staged>>;

    /// Publishes these files and no others. After an error the target is as it was, unless the
    /// error says otherwise.
    fn publish(&self, files: Vec<Staged>) -> io::Result<()>;

    /// The memory that an open file takes, and that all files on their way take between them.
    fn buffers(&self) -> (usize, usize) {
        (0, 0)
    }
}

/// A file counts only once it is closed.
pub(crate) trait PartFile: Write + Send {
    fn close(self: Box<Self>) -> io::Result<()>;
}

/// The folder of a staged path.
pub(super) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').unwrap_or_default().0
}

/// Reports the bytes of a file to the task that writes them.
pub(super) struct Metered(pub(super) Box<dyn PartFile>);

impl Write for Metered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.write(bytes)?;
        Task::current().add(Figure::StoredBytes, written as u64);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl PartFile for Metered {
    fn close(self: Box<Self>) -> io::Result<()> {
        self.0.close()
    }
}
