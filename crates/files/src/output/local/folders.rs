//! What publishing asks of local folders: that they last, and who may use them.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, XattrFlags};
use rustix::io::Errno;

use crate::storage::background::{Backlog, Pending};

const MOST_SYNCS: usize = 128;
const ACCESS_LISTS: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];

/// Unlike `Path::join`, it adds no slash for an empty path.
pub(super) fn join(folder: &Path, path: &Path) -> PathBuf {
    folder.components().chain(path.components()).collect()
}

pub(super) fn exists(path: &Path) -> io::Result<bool> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}

pub(super) fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name()))
        .collect()
}

pub(super) fn sync(folder: &Path) -> io::Result<()> {
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        // Some file systems sync no folders, and a folder may be open to writing alone.
        Err(error) if is_declined(&error) => Ok(()),
        synced => synced,
    }
}

pub(super) fn sync_all(folders: impl IntoIterator<Item = PathBuf>) -> io::Result<()> {
    let syncs = Backlog::new(MOST_SYNCS);
    for folder in folders {
        syncs.add(1, Pending::spawn_blocking(move || sync(&folder))?)?;
    }
    syncs.settle()
}

pub(super) fn create_durably(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|f| !f.exists()).count();
    fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync)
}

/// Whether the file system cannot or may not do such a thing, as opposed to having failed at it.
pub(super) fn is_declined(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    // macOS has a second number for it, to which the standard library gives no kind.
    Errno::from_io_error(error) == Some(Errno::NOTSUP)
        || matches!(
            error.kind(),
            InvalidInput
                | Unsupported
                | CrossesDevices
                | PermissionDenied
                | ResourceBusy
                | TooManyLinks
        )
}

pub(super) fn check_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::accessat(
        CWD,
        path,
        Access::WRITE_OK,
        AtFlags::EACCESS,
    )?)
}

pub(super) fn is_mount_point(folder: &Path) -> io::Result<bool> {
    let parent = folder.parent().unwrap_or(folder);
    // A bind mount may have its parent's device. It is told by how the move of nothing fails.
    let nothing = format!("{}{}", super::OURS, uuid::Uuid::new_v4());
    let moved = fs::rename(parent.join(&nothing), folder.join(&nothing));
    Ok(
        moved.is_err_and(|e| e.kind() == io::ErrorKind::CrossesDevices)
            || folder.metadata()?.dev() != parent.metadata()?.dev(),
    )
}

/// Gives `new` the owner, the permissions and the access lists of `old`, as far as this user may.
pub(super) fn copy_access(new: &Path, old: &Path) -> io::Result<()> {
    let metadata = old.metadata()?;
    grant(new, old, metadata.mode())?;
    let _ = chown(new, Some(metadata.uid()), None);
    Ok(())
}

/// Opens a folder of this user's to those who may use `old`, and to no others.
pub(super) fn restrict_like(folder: &Path, old: &Path) -> io::Result<()> {
    let metadata = old.metadata()?;
    let search_if_readable = match metadata.is_dir() {
        true => 0,
        false => (metadata.mode() & 0o444) >> 2,
    };
    grant(folder, old, metadata.mode() | search_if_readable | 0o700)
}

fn grant(path: &Path, old: &Path, mode: u32) -> io::Result<()> {
    let _ = chown(path, None, Some(old.metadata()?.gid()));
    for name in ACCESS_LISTS {
        let mut list = [0; 4096];
        if let Ok(length) = rustix::fs::getxattr(old, name, &mut list[..]) {
            let _ = rustix::fs::setxattr(path, name, &list[..length], XattrFlags::empty());
        }
    }
    match fs::set_permissions(path, Permissions::from_mode(mode)) {
        Err(error) if is_declined(&error) => Ok(()),
        set => set,
    }
}
