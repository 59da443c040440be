//! Publishes a stage by one rename, so that a reader finds the whole old result or the whole new.
//!
//! To add to a folder, its old files are first hard-linked into the new one, and the two are then
//! exchanged. That is done for the smallest folder that holds all the changes. Where no exchange
//! is possible, the changes are made one by one under a [`journal`].

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::folders::{self, exists, is_declined, join, names_in};
use super::journal::{self, Change};
use super::lock::Lock;
use super::{LOCK_PREFIX, OURS};
use crate::output::stage::{Commit, Existing, SUCCESS, Staged};

pub(super) struct Publication<'a> {
    pub(super) holder: &'a Path,
    pub(super) new: PathBuf,
    pub(super) target: &'a Path,
    pub(super) commit: Commit,
    pub(super) replaced_folders: HashSet<&'a Path>,
}

/// Each old folder that has been linked, and the names that it had then.
type Linked = Vec<(PathBuf, HashSet<OsString>)>;

impl Publication<'_> {
    pub(super) fn run(&self, files: &[Staged]) -> io::Result<()> {
        if self.commit.marks_success {
            File::create(self.new.join(SUCCESS))?;
        }
        if !self.commit.is_file {
            let above = files.iter().map(|f| Path::new(&f.path).ancestors().skip(1));
            let above: BTreeSet<_> = above.flatten().chain([Path::new("")]).collect();
            folders::sync_all(above.into_iter().map(|folder| join(&self.new, folder)))?;
        }

        let _turn = Lock::wait(&self.lock_path())?;
        if self.target.is_dir() {
            journal::recover(self.target)?;
        }
        let whole = Path::new("");
        match self.commit.existing {
            _ if !exists(self.target)? => self.add(whole),
            Existing::Refused => Err(io::ErrorKind::AlreadyExists.into()),
            Existing::Replaced => self.replace(),
            Existing::Kept | Existing::ReplacedByFolder => self.merge(),
        }
    }

    /// Writes to one target take turns to publish. Those that share a long name's start do too.
    fn lock_path(&self) -> PathBuf {
        let name = self.target.file_name().unwrap_or_default();
        let start: String = name.to_string_lossy().chars().take(50).collect();
        self.holder.with_file_name(format!("{LOCK_PREFIX}{start}"))
    }

    fn replace(&self) -> io::Result<()> {
        let is_folder = self.target.is_dir();
        if self.commit.is_file && is_folder {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if is_folder != self.commit.is_file {
            folders::copy_access(&self.new, self.target)?;
        }
        if self.exchange("".as_ref())? {
            return Ok(());
        }
        if self.commit.is_file {
            fs::rename(&self.new, self.target)?;
            return folders::sync(self.target.parent().unwrap_or(self.target));
        }
        let (old, new) = (names_in(self.target)?, names_in(&self.new)?);
        let old: BTreeSet<_> = old.into_iter().filter(|name| !is_ours(name)).collect();
        let new: BTreeSet<_> = new.into_iter().collect();
        let changes = old.union(&new).map(|name| Change {
            path: name.into(),
            has_old: old.contains(name),
            has_new: new.contains(name),
        });
        journal::apply(self.target, self.holder, changes.collect())
    }

    fn merge(&self) -> io::Result<()> {
        let mut changes = Vec::new();
        self.find_changes("".as_ref(), &mut changes)?;
        let marker = self.target.join(SUCCESS);
        // A marker that is there needs only a new time, which can wait until the data is in place.
        let keeps_marker = self.commit.marks_success && exists(&marker)?;
        let data: Vec<_> = (changes.iter())
            .filter(|change| !keeps_marker || change.path != Path::new(SUCCESS))
            .collect();
        let is_done = match data[..] {
            [] => true,
            [one] if one.has_old => self.exchange(&one.path)?,
            [one] => self.add(&one.path).map(|()| true)?,
            [first, ..] => {
                let holds_all = |f: &&Path| data.iter().all(|change| change.path.starts_with(f));
                let folder = first.path.ancestors().find(holds_all);
                self.graft(folder.unwrap_or("".as_ref()), &changes)?
            }
        };
        if !is_done {
            return journal::apply(self.target, self.holder, changes);
        }
        if keeps_marker {
            let now = std::time::SystemTime::now();
            let _ = File::open(marker).and_then(|marker| marker.set_modified(now));
        }
        Ok(())
    }

    /// The fewest files and folders of the stage that hold all of it, and go into no old folder's
    /// place but a replaced one's.
    fn find_changes(&self, folder: &Path, changes: &mut Vec<Change>) -> io::Result<()> {
        let old = join(self.target, folder);
        folders::check_writable(&old)?;
        for entry in fs::read_dir(join(&self.new, folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            let has_old = exists(&old.join(entry.file_name()))?;
            if has_old && entry.file_type()?.is_dir() && !self.replaced_folders.contains(&*path) {
                self.find_changes(&path, changes)?;
                continue;
            }
            if has_old && entry.file_type()?.is_dir() {
                folders::copy_access(&entry.path(), &old.join(entry.file_name()))?;
            }
            changes.push(Change {
                path,
                has_old,
                has_new: true,
            });
        }
        Ok(())
    }

    /// False if the folder cannot be linked or exchanged. Then `changes` can still be applied.
    fn graft(&self, folder: &Path, changes: &[Change]) -> io::Result<bool> {
        let replaced = changes.iter().filter(|change| change.has_old);
        let replaced = replaced.map(|change| change.path.as_path()).collect();
        let mut linked = Linked::new();
        if !self.may_exchange(folder) {
            return Ok(false);
        }
        match self.link(folder, &replaced, &mut linked) {
            Err(error) if is_declined(&error) => return Ok(false),
            other => other?,
        }
        folders::sync_all(linked.iter().map(|(folder, _)| join(&self.new, folder)))?;
        if !self.exchange(folder)? {
            return Ok(false);
        }
        // Other programs take no turns, and may have added to the old folder since it was linked.
        for (folder, names) in linked {
            let (old, live) = (join(&self.new, &folder), join(self.target, &folder));
            for late in names_in(&old).into_iter().flatten() {
                if !names.contains(&late) {
                    let _ = move_to_free_name(&old.join(&late), &live.join(&late));
                }
            }
        }
        Ok(true)
    }

    /// Links what is not replaced of an old folder into the new one.
    fn link(
        &self,
        folder: &Path,
        replaced: &HashSet<&Path>,
        linked: &mut Linked,
    ) -> io::Result<()> {
        let (old, new) = (join(self.target, folder), join(&self.new, folder));
        if old.is_symlink() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        fs::create_dir_all(&new)?;
        let list = || fs::read_dir(&old)?.collect::<io::Result<Vec<_>>>();
        let (mut entries, mut names) = (list()?, HashSet::new());
        if entries.iter().any(|entry| is_ours(&entry.file_name())) {
            super::sweep(&old);
            entries = list()?;
        }
        for entry in entries {
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let (path, text) = (folder.join(&name), name.to_string_lossy());
            // Somebody may be at work in a folder that is no part of a table, and it must stay put.
            let is_of_table = (text.contains('=') || text.starts_with(['_', '.']))
                && !is_ours(&name)
                && text != "_temporary";
            if replaced.contains(&*path) {
            } else if kind.is_dir() && is_of_table {
                self.link(&path, replaced, linked)?;
            } else if kind.is_dir() || (kind.is_symlink() && exists(&new.join(&name))?) {
                return Err(io::ErrorKind::Unsupported.into());
            } else {
                fs::hard_link(entry.path(), new.join(&name))?;
            }
            names.insert(name);
        }
        linked.push((folder.to_owned(), names));
        // The old folder must be one that can be emptied afterwards.
        folders::check_writable(&old)?;
        folders::copy_access(&new, &old)
    }

    /// An exchange would take the stage or the working folder away with it.
    fn may_exchange(&self, path: &Path) -> bool {
        let old = join(self.target, path);
        let works_there = std::env::current_dir().is_ok_and(|here| here.starts_with(&old));
        !works_there && !self.holder.starts_with(&old)
    }

    /// False if it is not possible there.
    fn exchange(&self, path: &Path) -> io::Result<bool> {
        if !self.may_exchange(path) {
            return Ok(false);
        }
        let exchange =
            |a: &Path, b: &Path| Ok(renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?);
        match self.rename_durably(path, exchange) {
            Err(error) if is_declined(&error) => Ok(false),
            other => other.map(|()| true),
        }
    }

    fn add(&self, path: &Path) -> io::Result<()> {
        self.rename_durably(path, move_to_free_name)
    }

    /// A write that reports an error has changed nothing, so a rename that may not last is undone.
    fn rename_durably(
        &self,
        path: &Path,
        rename: fn(&Path, &Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let (new, old) = (join(&self.new, path), join(self.target, path));
        rename(&new, &old)?;
        folders::sync(old.parent().unwrap_or(&old)).map_err(|error| match rename(&old, &new) {
            Ok(()) => error,
            Err(_) => io::Error::other(format!(
                "the new files are there, but may not last: {error}"
            )),
        })
    }
}

fn is_ours(name: &OsString) -> bool {
    name.as_encoded_bytes().starts_with(OURS.as_bytes())
}

fn move_to_free_name(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).map_err(io::Error::from) {
        Err(error) if is_declined(&error) && !exists(to)? => fs::rename(from, to),
        moved => moved,
    }
}
