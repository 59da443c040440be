//! Lists local folders. A listing has all of a concurrent write of keyfold's, or none of it.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;

use super::{Entry, Identity, Store};
use crate::output::journal;

/// A folder that changes during this many walks is being filled, and no walk would be its last.
const MOST_WALKS: usize = 8;

pub(super) fn find(path: &str) -> io::Result<Option<Entry>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match fs::metadata(path) {
        Ok(metadata) => Ok(Some(Entry {
            path: path.to_owned(),
            is_folder: metadata.is_dir(),
            size: metadata.len(),
            modified: metadata.modified().ok(),
            store: Store::Local,
            identity: Identity::Inode(metadata.ino()),
            download: Default::default(),
        })),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn children(folder: &str) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for child in fs::read_dir(folder)? {
        let child = child?;
        if child.file_name() == journal::NAME && journal::recover(folder.as_ref())? {
            return children(folder);
        }
        let path = child.path().into_os_string().into_string();
        let path = path.map_err(|path| io::Error::other(format!("{path:?} is not UTF-8")))?;
        entries.extend(find(&path)?);
    }
    Ok(entries)
}

/// A folder that was replaced while it was walked is walked again.
pub(super) fn walk(
    mut entry: Entry,
    is_hidden: fn(&str) -> bool,
    files: &mut Vec<Entry>,
) -> io::Result<()> {
    let (before, mut walks) = (files.len(), 1);
    while entry.is_folder {
        let walked = entry.children().and_then(|children| {
            let mut shown = children.into_iter().filter(|c| !is_hidden(c.name()));
            shown.try_for_each(|child| walk(child, is_hidden, files))
        });
        match find(&entry.path)? {
            Some(now) if now != entry && walks < MOST_WALKS => entry = now,
            Some(now) if now.identity != entry.identity => {
                return Err(io::Error::other("it is replaced faster than it is listed"));
            }
            _ => return walked,
        }
        files.truncate(before);
        walks += 1;
    }
    files.push(entry);
    Ok(())
}
