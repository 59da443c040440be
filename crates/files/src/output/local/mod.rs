//! Stages files in a hidden folder next to their target.
//!
//! ```text
//! .keyfold-stage-a1B2c3/
//!   owner         locked while the write lives, so that the next one can tell a dead stage
//!   new/          what will be published, and after the swap what it replaced
//!   attempt-…/    the files of one attempt at one task on a cluster
//! ```
//!
//! Every file is on the disk before it is published.

mod folders;
pub(crate) mod journal;
mod lock;
mod publish;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use self::lock::Lock;
use self::publish::Publication;
use super::stage::{Commit, Existing, PartFile, Stage, Staged, folder_of};
use crate::storage::background::{Backlog, Pending};

/// Starts every name of ours. Readers skip names that start with a dot.
const OURS: &str = ".keyfold-";
const STAGE_PREFIX: &str = ".keyfold-stage-";
const LOCK_PREFIX: &str = ".keyfold-lock-";
const OWNER: &str = "owner";
const NEW: &str = "new";

/// Closed files stay open until they are synced, within the usual limit of 1,024 descriptors.
const MOST_UNSYNCED: usize = 128;
/// Smaller writes are gathered, which is most of those of a small file.
const BUFFER_BYTES: usize = 64 << 10;
/// After each this many bytes of a file the disk is set to work, so that its sync has little left.
const WRITEBACK_BYTES: u64 = 8 << 20;

pub(super) struct LocalStage {
    holder: PathBuf,
    /// The folder in `holder` that files go to.
    own: String,
    /// Only for the write itself, and not for an attempt.
    write: Option<Owned>,
    closed: Arc<Closed>,
}

struct Owned {
    target: PathBuf,
    commit: Commit,
    lock: Lock,
}

struct Closed {
    paths: Mutex<Vec<String>>,
    syncs: Backlog,
}

impl LocalStage {
    pub(super) fn new(target: &Path, commit: Commit) -> io::Result<Self> {
        // Through a symbolic link it is the linked folder that is replaced.
        let target = target.canonicalize().unwrap_or_else(|_| target.to_owned());
        let parent = target.parent();
        let parent = parent.ok_or_else(|| io::Error::other("it is the root folder"))?;
        folders::create_durably(parent)?;
        let is_folder = target.is_dir();
        if target.exists() {
            // A swap needs only the parent, and would get round the target's own permissions.
            folders::check_writable(&target)?;
            if !is_folder && !target.is_file() {
                return Err(io::Error::other("it is neither a file nor a folder"));
            }
        }
        sweep(parent);
        let (holder, lock) = if !is_folder {
            claim_holder(parent)?
        } else if folders::is_mount_point(&target)? || folders::check_writable(parent).is_err() {
            sweep(&target);
            claim_holder(&target)?
        } else {
            claim_holder(parent)?
        };
        let write = Owned {
            target: target.clone(),
            commit,
            lock,
        };
        let stage = Self::at(holder, NEW.into(), Some(write));
        if target.exists() {
            // New files are no more open to others than the old, and get the group that they would.
            folders::restrict_like(&stage.holder, &target)?;
        }
        if !commit.is_file {
            fs::create_dir(stage.holder.join(NEW))?;
        }
        Ok(stage)
    }

    pub(super) fn attempt(address: &str, id: &str) -> io::Result<Self> {
        let stage = Self::at(address.into(), format!("attempt-{id}"), None);
        stage.check_is_there()?;
        Ok(stage)
    }

    fn at(holder: PathBuf, own: String, write: Option<Owned>) -> Self {
        let closed = Arc::new(Closed {
            paths: Mutex::default(),
            syncs: Backlog::new(MOST_UNSYNCED),
        });
        Self {
            holder,
            own,
            write,
            closed,
        }
    }

    fn place(&self, own: &str, path: &str) -> PathBuf {
        folders::join(&self.holder.join(own), path.as_ref())
    }

    fn check_is_there(&self) -> io::Result<()> {
        let is_there = match &self.write {
            Some(write) => write.lock.is_in_place()?,
            None => self.holder.join(OWNER).try_exists()?,
        };
        let holder = self.holder.display();
        let cause = format!("its stage {holder} was removed, or is not shared with this machine");
        is_there
            .then_some(())
            .ok_or_else(|| io::Error::other(cause))
    }

    /// Makes something at `path`, and the folders above it if they are missing.
    fn with_folders<T>(&self, path: &Path, make: impl Fn() -> io::Result<T>) -> io::Result<T> {
        match (make(), path.parent()) {
            (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
                self.check_is_there()?;
                fs::create_dir_all(folder)?;
                make()
            }
            (made, _) => made,
        }
    }
}

impl Stage for LocalStage {
    fn address(&self) -> String {
        self.holder.to_string_lossy().into_owned()
    }

    fn create_file(&self, path: &str) -> io::Result<Box<dyn PartFile>> {
        let place = self.place(&self.own, path);
        let file = self.with_folders(&place, || File::create_new(&place))?;
        Ok(Box::new(LocalFile {
            file: BufWriter::with_capacity(BUFFER_BYTES, file),
            path: path.to_owned(),
            length: 0,
            closed: self.closed.clone(),
        }))
    }

    fn hand_over(&self) -> io::Result<Vec<Staged>> {
        self.closed.syncs.settle()?;
        let paths = std::mem::take(&mut *self.closed.paths.lock());
        let staged = paths.into_iter().map(|path| Staged {
            path,
            holder: self.own.clone(),
            parts: Vec::new(),
        });
        Ok(staged.collect())
    }

    fn publish(&self, files: Vec<Staged>) -> io::Result<()> {
        let write = self.write.as_ref();
        let write = write.ok_or_else(|| io::Error::other("an attempt cannot publish"))?;
        for file in files.iter().filter(|file| file.holder != NEW) {
            let from = self.place(&file.holder, &file.path);
            let to = self.place(NEW, &file.path);
            self.with_folders(&to, || fs::rename(&from, &to))?;
        }
        self.check_is_there()?;
        let replaced_folders = (files.iter().map(|file| Path::new(folder_of(&file.path))))
            .filter(|_| write.commit.existing == Existing::ReplacedByFolder);
        let publication = Publication {
            holder: &self.holder,
            new: self.holder.join(NEW),
            target: &write.target,
            commit: write.commit,
            replaced_folders: replaced_folders.collect(),
        };
        publication.run(&files)
    }
}

impl Drop for LocalStage {
    fn drop(&mut self) {
        let is_needed = |write: &Owned| journal::refers_to(&write.target, &self.holder);
        if self.write.as_ref().is_some_and(|write| !is_needed(write)) {
            remove_stage(&self.holder);
        }
    }
}

fn claim_holder(folder: &Path) -> io::Result<(PathBuf, Lock)> {
    loop {
        let holder = tempfile::Builder::new()
            .prefix(STAGE_PREFIX)
            .tempdir_in(folder)?;
        match Lock::wait(&holder.path().join(OWNER)) {
            // Another write's sweep came before the lock.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            lock => return lock.map(|lock| (holder.keep(), lock)),
        }
    }
}

/// Removes what this user's killed writes left in `folder`.
fn sweep(folder: &Path) {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let starts = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        if !starts(OURS) || !entry.metadata().is_ok_and(|found| found.uid() == user) {
            continue;
        }
        let path = entry.path();
        if starts(LOCK_PREFIX) {
            drop(Lock::if_free(&path));
        } else if starts(STAGE_PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Some(_dead) = Lock::if_free(&path.join(OWNER))
            && journal::finish_for(&path).is_ok()
        {
            remove_stage(&path);
        }
    }
}

/// It first goes at one stroke, so that nobody who still writes to it can publish a remnant.
fn remove_stage(holder: &Path) {
    let gone = holder.with_file_name(format!("{STAGE_PREFIX}{}", uuid::Uuid::new_v4().simple()));
    let _ = match fs::rename(holder, &gone) {
        Ok(()) => fs::remove_dir_all(gone),
        Err(_) => fs::remove_dir_all(holder),
    };
}

struct LocalFile {
    file: BufWriter<File>,
    path: String,
    length: u64,
    closed: Arc<Closed>,
}

impl Write for LocalFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (written, stretch) = (self.file.write(bytes)?, self.length / WRITEBACK_BYTES);
        self.length += written as u64;
        if self.length / WRITEBACK_BYTES > stretch {
            start_writeback(self.file.get_ref(), stretch * WRITEBACK_BYTES);
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PartFile for LocalFile {
    fn close(self: Box<Self>) -> io::Result<()> {
        let file = self.file.into_inner()?;
        let sync = Pending::spawn_blocking(move || file.sync_data())?;
        self.closed.syncs.add(1, sync)?;
        self.closed.paths.lock().push(self.path);
        Ok(())
    }
}

/// Linux answers this advice by writing the dirty pages out, and leaves those in its cache.
#[cfg(target_os = "linux")]
fn start_writeback(file: &File, from: u64) {
    let _ = rustix::fs::fadvise(file, from, None, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_: &File, _: u64) {}
