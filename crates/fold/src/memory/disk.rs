//! Where spilled bytes go.

use std::fmt::Debug;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use keyfold_meter::{Figure, Task};
use keyfold_types::Error;

/// Makes spill files. A file goes away when it is dropped.
pub trait Disk: Debug + Send + Sync {
    fn create(&self) -> io::Result<Box<dyn SpillFile>>;
}

pub trait SpillFile: Send + Sync {
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
}

/// Spills into a folder. Its files have no name, so no other user can open them and the system
/// removes them however the process ends.
#[derive(Debug)]
pub struct SpillFolder(pub PathBuf);

impl Disk for SpillFolder {
    fn create(&self) -> io::Result<Box<dyn SpillFile>> {
        Ok(Box::new(tempfile::tempfile_in(&self.0)?))
    }
}

impl SpillFile for File {
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(bytes, offset)
    }
}

/// A file whose writes count as spilled by the task that makes them.
pub(super) struct Counted(pub Box<dyn SpillFile>);

impl SpillFile for Counted {
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        Task::current().add(Figure::SpilledBytes, bytes.len() as u64);
        self.0.write(offset, bytes)
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.0.read(offset, bytes)
    }
}

/// The error for any failure of a spill file.
pub fn spill_failed(cause: io::Error) -> Error {
    let message = format!("The query outgrew memory, and spilling to disk failed: {cause}.");
    Error::execution("SPILL_FAILED", message).with_hint(
        "Free some disk space, point --spill-dir at a larger disk, or raise --memory-limit.",
    )
}
