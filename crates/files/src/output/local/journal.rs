//! Publishes by several renames, for a folder that cannot be exchanged: a mount point, the working
//! folder, or one on a network file system.
//!
//! The renames are first written down in the target. keyfold neither lists nor writes a folder
//! that has a journal: it waits for the writer, and finishes the work of one that was killed. For
//! other readers, `_SUCCESS` is the first to go and the last to come.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folders::{self, exists};
use super::{NEW, lock};
use crate::output::stage::SUCCESS;

pub(crate) const NAME: &str = ".keyfold-journal";
/// In a stage that has a journal: the path of its target.
const TARGET: &str = "target";
/// In such a stage: where the old files go.
const OLD: &str = "old";

/// A file or folder, below the target and below the stage's new files.
#[derive(Serialize, Deserialize)]
pub(super) struct Change {
    pub(super) path: PathBuf,
    pub(super) has_old: bool,
    pub(super) has_new: bool,
}

#[derive(Serialize, Deserialize)]
struct Journal {
    /// The journal's own. A copy, such as one from an archive, has no stage and is not obeyed.
    inode: u64,
    stage: OsString,
    is_stage_inside: bool,
    changes: Vec<Change>,
}

impl Journal {
    fn stage(&self, target: &Path) -> PathBuf {
        match self.is_stage_inside {
            true => target.join(&self.stage),
            false => target.with_file_name(&self.stage),
        }
    }

    fn moves(&self, target: &Path) -> Vec<(PathBuf, PathBuf)> {
        let stage = self.stage(target);
        let outgoing = self.changes.iter().enumerate().filter(|(_, c)| c.has_old);
        let outgoing = outgoing.map(|(number, change)| {
            let aside = stage.join(OLD).join(number.to_string());
            (target.join(&change.path), aside)
        });
        let incoming = self.changes.iter().rev().filter(|change| change.has_new);
        let incoming = incoming.map(|c| (stage.join(NEW).join(&c.path), target.join(&c.path)));
        outgoing.chain(incoming).collect()
    }

    fn sync(&self, target: &Path) -> io::Result<()> {
        let changed = self.changes.iter().filter_map(|c| c.path.parent());
        let changed: BTreeSet<_> = changed.collect();
        folders::sync_all(changed.into_iter().map(|folder| target.join(folder)))
    }

    fn read(mut file: &File) -> io::Result<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }
}

/// Makes the changes, or after an error takes back those that were made.
pub(super) fn apply(target: &Path, stage: &Path, mut changes: Vec<Change>) -> io::Result<()> {
    changes.sort_by_key(|change| change.path != Path::new(SUCCESS));
    fs::create_dir(stage.join(OLD))?;
    fs::write(stage.join(TARGET), target.as_os_str().as_encoded_bytes())?;
    let mut file = File::create_new(stage.join(NAME))?;
    let _ = file.lock();
    let journal = Journal {
        inode: file.metadata()?.ino(),
        stage: stage.file_name().unwrap_or_default().to_owned(),
        is_stage_inside: stage.starts_with(target),
        changes,
    };
    file.write_all(&postcard::to_stdvec(&journal).map_err(io::Error::other)?)?;
    file.sync_data()?;
    File::open(stage.join(TARGET))?.sync_data()?;
    stage.ancestors().take(2).try_for_each(folders::sync)?;
    fs::rename(stage.join(NAME), target.join(NAME))?;

    let (moves, mut done) = (journal.moves(target), 0);
    let applied = folders::sync(target).and_then(|()| {
        for (from, to) in &moves {
            fs::rename(from, to)?;
            done += 1;
        }
        journal.sync(target)
    });
    if let Err(error) = &applied {
        let mut undo = moves[..done].iter().rev();
        undo.try_for_each(|(from, to)| fs::rename(to, from))
            .and_then(|()| fs::remove_file(target.join(NAME)))
            .map_err(|_| {
                io::Error::other(format!(
                    "{error}. The next read or write of it will finish this one."
                ))
            })?;
    } else {
        // If it stays, whoever finds it has nothing left to do.
        let _ = fs::remove_file(target.join(NAME));
    }
    applied
}

/// Waits for the write whose journal is in `target`, or finishes it. True if there was one.
pub(crate) fn recover(target: &Path) -> io::Result<bool> {
    let path = target.join(NAME);
    let file = File::options().read(true).write(true).open(&path);
    let file = match file.or_else(|_| File::open(&path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        file => file?,
    };
    let _ = file.lock();
    let finish = || {
        if !lock::is_at(&file, &path)? {
            return Ok(());
        }
        let (journal, found) = (Journal::read(&file)?, file.metadata()?);
        if journal.inode != found.ino() || found.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it is another user's, or a copy"));
        }
        let target = target.canonicalize()?;
        if !exists(&journal.stage(&target))? {
            return Err(io::Error::other("its stage is gone"));
        }
        for (from, to) in journal.moves(&target) {
            if exists(&from)? && !exists(&to)? {
                fs::rename(from, to)?;
            }
        }
        journal.sync(&target)?;
        fs::remove_file(&path)
    };
    finish().map(|()| true).map_err(|error| {
        let path = path.display();
        io::Error::other(format!(
            "a write was killed halfway, and {path} cannot be followed to finish it: {error}"
        ))
    })
}

/// Finishes the write of a dead stage, if that had begun to publish.
pub(super) fn finish_for(stage: &Path) -> io::Result<()> {
    use std::os::unix::ffi::OsStringExt;
    match fs::read(stage.join(TARGET)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        target => recover(OsString::from_vec(target?).as_ref()).map(drop),
    }
}

/// Whether a journal in `target` may still need `stage`.
pub(super) fn refers_to(target: &Path, stage: &Path) -> bool {
    let is_possible = |path: PathBuf| exists(&path).unwrap_or(true);
    is_possible(stage.join(TARGET)) && is_possible(target.join(NAME))
}
