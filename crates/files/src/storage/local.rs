//! Lists local folders. A listing has all of a concurrent write of keyfold's, or none of it.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;

use super::{Entry, Identity, Store};
use crate::output::journal;

/// A folder that changes during this many looks is being filled, and must only not be replaced.
const MOST_LOOKS: usize = 8;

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

/// The file itself, or those at any depth in the folder.
pub(super) fn walk(entry: &Entry, is_hidden: fn(&str) -> bool) -> io::Result<Vec<Entry>> {
    if !entry.is_folder {
        return Ok(vec![entry.clone()]);
    }
    steadily(&entry.path, || {
        let mut files = Vec::new();
        for child in entry.children()? {
            match child.is_folder {
                _ if is_hidden(child.name()) => {}
                true => files.append(&mut walk(&child, is_hidden)?),
                false => files.push(child),
            }
        }
        Ok(files)
    })?
}

/// What `look` finds in a folder. It looks again if the folder changed meanwhile.
pub(crate) fn steadily<T>(folder: &str, look: impl Fn() -> T) -> io::Result<T> {
    let identity = |entry: &Option<Entry>| entry.as_ref().map(|entry| entry.identity.clone());
    let mut before = find(folder)?;
    for looks in 1..=2 * MOST_LOOKS {
        let (found, after) = (look(), find(folder)?);
        if after == before || (looks >= MOST_LOOKS && identity(&after) == identity(&before)) {
            return Ok(found);
        }
        before = after;
    }
    Err(io::Error::other("it is replaced faster than it is listed"))
}
