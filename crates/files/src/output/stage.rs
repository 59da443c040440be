//! The hidden folder that a write fills, and the renames that publish it.
//!
//! Nothing old is touched before every new file is complete. A whole target, or one partition
//! folder, is replaced by a single atomic exchange where the file system has one. An append shows
//! file by file.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use tempfile::TempDir;

const SUCCESS: &str = "_SUCCESS";
/// Readers skip names that start with a dot.
const PREFIX: &str = ".keyfold-stage-";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Commit {
    /// Fails if another write got there first.
    Create,
    Add,
    Replace,
    /// Replaces only the folders at this depth that were written.
    ReplaceFolders(usize),
}

pub(super) struct Stage {
    target: PathBuf,
    commit: Commit,
    /// Holds the new files, and after the commit those they replaced. Removed on drop.
    holder: TempDir,
    new: PathBuf,
}

impl Stage {
    pub(super) fn new(target: &Path, commit: Commit) -> io::Result<Self> {
        // Through a symbolic link it is the linked folder that is replaced.
        let target = target.canonicalize().unwrap_or_else(|_| target.to_owned());
        let parent = target
            .parent()
            .ok_or_else(|| io::Error::other("it is the root folder"))?;
        fs::create_dir_all(parent)?;
        let holder_in = |folder| tempfile::Builder::new().prefix(PREFIX).tempdir_in(folder);
        let holder = if !target.is_dir() {
            holder_in(parent)?
        } else if commit == Commit::Replace && target.metadata()?.dev() == parent.metadata()?.dev()
        {
            holder_in(parent).or_else(|_| holder_in(&target))?
        } else {
            holder_in(&target)?
        };
        let new = holder.path().join("new");
        fs::create_dir(&new)?;
        Ok(Self {
            target,
            commit,
            holder,
            new,
        })
    }

    pub(super) fn path(&self) -> &Path {
        self.holder.path()
    }

    pub(super) fn create_file(&self, folder: &Path, name: &str) -> io::Result<File> {
        let folder = self.new.join(folder);
        fs::create_dir_all(&folder)?;
        File::create_new(folder.join(name))
    }

    pub(super) fn commit(&self) -> io::Result<()> {
        let is_inside = self.holder.path().starts_with(&self.target);
        match self.commit {
            Commit::Add => self.merge(&self.new, &self.target, usize::MAX)?,
            Commit::ReplaceFolders(depth) => self.merge(&self.new, &self.target, depth)?,
            Commit::Replace if is_inside => self.refill(&self.new, &self.target)?,
            Commit::Replace | Commit::Create => {
                File::create(self.new.join(SUCCESS))?;
                return match self.commit {
                    Commit::Create => fs::rename(&self.new, &self.target),
                    _ => self.replace(&self.new, &self.target),
                };
            }
        }
        File::create(self.target.join(SUCCESS)).map(drop)
    }

    /// Moves the contents of `from` into `to`, and replaces what lies `depth` levels down.
    fn merge(&self, from: &Path, to: &Path, depth: usize) -> io::Result<()> {
        if depth == 0 {
            return self.replace(from, to);
        }
        // Moves a file, or a whole folder that is not there yet.
        match fs::rename(from, to) {
            Err(_) if to.is_dir() => names_in(from)?
                .iter()
                .try_for_each(|name| self.merge(&from.join(name), &to.join(name), depth - 1)),
            moved => moved,
        }
    }

    fn replace(&self, new: &Path, old: &Path) -> io::Result<()> {
        match renameat_with(CWD, new, CWD, old, RenameFlags::EXCHANGE) {
            Ok(()) => Ok(()),
            Err(_) if !old.exists() => fs::rename(new, old),
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP | Errno::XDEV) => self.refill(new, old),
            Err(error) => Err(error.into()),
        }
    }

    /// For a folder that cannot be exchanged: a mount point, or one on a network file system.
    /// Sets the contents of `old` aside, then moves in those of `new`. Undone if a step fails.
    fn refill(&self, new: &Path, old: &Path) -> io::Result<()> {
        let aside = tempfile::tempdir_in(self.holder.path())?.keep();
        let is_data = |name: &PathBuf| old.join(name) != self.holder.path();
        let outgoing = names_in(old)?.into_iter().filter(is_data);
        let outgoing = outgoing.map(|name| (old.join(&name), aside.join(&name)));
        let incoming = names_in(new)?
            .into_iter()
            .map(|name| (new.join(&name), old.join(&name)));
        let moves: Vec<_> = outgoing.chain(incoming).collect();
        for (done, (from, to)) in moves.iter().enumerate() {
            if let Err(error) = fs::rename(from, to) {
                moves[..done]
                    .iter()
                    .rev()
                    .try_for_each(|(from, to)| fs::rename(to, from))?;
                return Err(error);
            }
        }
        Ok(())
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name().into()))
        .collect()
}
