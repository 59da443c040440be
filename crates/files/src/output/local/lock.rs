//! Locks on files, which the system releases however their holder ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

/// Its file is removed with it, so only a killed holder leaves one behind.
pub(super) struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Waits for the lock. On a file system that has none, nobody is kept out.
    pub(super) fn wait(path: &Path) -> io::Result<Self> {
        loop {
            let file = open(path)?;
            while file
                .lock()
                .is_err_and(|e| e.kind() == io::ErrorKind::Interrupted)
            {}
            if is_at(&file, path)? {
                let path = path.to_owned();
                return Ok(Self { file, path });
            }
        }
    }

    /// The lock, if it is certain that nobody holds it.
    pub(super) fn if_free(path: &Path) -> Option<Self> {
        let file = open(path).ok()?;
        let locked: Result<(), TryLockError> = file.try_lock();
        let is_ours = locked.is_ok() && is_at(&file, path).ok()?;
        let path = path.to_owned();
        is_ours.then(|| Self { file, path })
    }

    /// False once somebody has removed the file or a folder above it.
    pub(super) fn is_in_place(&self) -> io::Result<bool> {
        is_at(&self.file, &self.path)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.is_in_place().unwrap_or(false) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Another user's lock can be waited for too.
fn open(path: &Path) -> io::Result<File> {
    let open = |flags| {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        rustix::fs::open(path, flags, Mode::from_raw_mode(0o666))
    };
    let file = open(OFlags::RDWR | OFlags::CREATE);
    Ok(file
        .or_else(|error| open(OFlags::RDONLY).or(Err(error)))?
        .into())
}

pub(super) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    match fs::symlink_metadata(path) {
        Ok(named) => Ok(named.ino() == file.metadata()?.ino()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}
