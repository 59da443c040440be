//! The one place where paths become bytes. Readers know a file only as an [`Entry`] and a
//! [`Blob`], whether it is on a disk or in S3.

pub(crate) mod background;
mod blob;
mod local;
pub(crate) mod s3;

use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

pub(crate) use blob::{Blob, BlobReader};
use keyfold_types::{Error, Result};
pub(crate) use local::steadily;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use self::s3::{Access, Bucket, Download};
use crate::options::Options;

/// Requests to a remote store mostly wait, so this many run at once however few cores there are.
const REMOTE_THREADS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Store {
    Local,
    S3(Bucket),
}

impl Store {
    /// The store of a path that [`locate`] gave.
    pub(crate) fn of(path: &str, options: &Options) -> Result<Self> {
        Ok(match s3::split(path) {
            Some((bucket, _)) => Self::S3(Bucket::connect(Access::new(bucket, options)?)?),
            None => Self::Local,
        })
    }

    pub(crate) fn find(&self, path: &str) -> io::Result<Option<Entry>> {
        match self {
            Self::Local => local::find(path),
            Self::S3(bucket) => bucket.find(path),
        }
    }

    /// How many threads to use for listings and footers, given that `threads` may compute.
    pub(crate) fn threads(&self, threads: usize) -> usize {
        match self {
            Self::Local => threads,
            Self::S3(_) => threads.max(REMOTE_THREADS),
        }
    }
}

/// A file or folder as it was when listed. Equal entries are taken to have equal contents.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) path: String,
    pub(crate) is_folder: bool,
    pub(crate) size: u64,
    pub(crate) modified: Option<SystemTime>,
    pub(crate) store: Store,
    identity: Identity,
    #[serde(skip)]
    download: Begun,
}

/// Tells a file from another that takes its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Identity {
    Inode(u64),
    Tag(Option<String>),
}

/// The download that [`Entry::open`] reads from. It has no bearing on which file an entry is.
#[derive(Clone, Debug, Default)]
struct Begun(Weak<Download>);

impl PartialEq for Begun {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Begun {}

impl Hash for Begun {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Entry {
    pub(crate) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn uri(&self) -> String {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'#').add(b'?');
        let scheme = match self.store {
            Store::Local => "file://",
            Store::S3(_) => "",
        };
        format!("{scheme}{}", utf8_percent_encode(&self.path, ESCAPED))
    }

    pub(crate) fn open(&self) -> io::Result<Blob> {
        if let Store::S3(bucket) = &self.store {
            let download = match self.download.0.upgrade() {
                Some(begun) => begun,
                None => Download::start(bucket, self, Vec::new())?,
            };
            return Ok(Blob::remote(download, self.size));
        }
        let file = File::open(&self.path)?;
        let now = file.metadata()?;
        // A log that has only grown still starts with the bytes that were listed.
        let has_grown = now.len() > self.size && self.identity == Identity::Inode(now.ino());
        if !has_grown && (now.len(), now.modified().ok()) != (self.size, self.modified) {
            return Err(changed());
        }
        Ok(Blob::local(file, self.size))
    }

    /// Starts to fetch ranges of a remote file, each of which will be read from start to end.
    pub(crate) fn fetch(
        &self,
        ranges: impl FnOnce() -> Vec<Range<u64>>,
    ) -> io::Result<Option<Arc<Download>>> {
        match &self.store {
            Store::Local => Ok(None),
            Store::S3(bucket) => Download::start(bucket, self, ranges()).map(Some),
        }
    }

    /// The same file, which [`Self::open`] reads from `download` while the caller keeps that.
    pub(crate) fn through(&self, download: Option<&Arc<Download>>) -> Self {
        Self {
            download: Begun(download.map(Arc::downgrade).unwrap_or_default()),
            ..self.clone()
        }
    }

    /// What a folder holds, by name.
    pub(crate) fn children(&self) -> io::Result<Vec<Entry>> {
        let mut entries = match &self.store {
            Store::Local => local::children(&self.path)?,
            Store::S3(bucket) => bucket.children(&self.path)?,
        };
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    /// The file itself, or those at any depth in the folder, by name.
    pub(crate) fn files(&self, is_hidden: fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        let (Store::S3(bucket), true) = (&self.store, self.is_folder) else {
            return local::walk(self, is_hidden);
        };
        let mut files = bucket.descendants(&self.path)?;
        files.retain(|file| !file.path[self.path.len()..].split('/').any(is_hidden));
        files.sort_by(|a, b| a.path.split('/').cmp(b.path.split('/')));
        Ok(files)
    }
}

pub(crate) fn changed() -> io::Error {
    io::Error::new(
        io::ErrorKind::StaleNetworkFileHandle,
        "it was changed after it was listed",
    )
}

/// The absolute form, without a trailing slash, of a path or URL that a job gave.
pub fn locate(path: &str) -> Result<String> {
    let local = match (path.strip_prefix("file:"), path.split_once("://")) {
        (Some(rest), _) => rest.strip_prefix("//").unwrap_or(rest),
        (None, Some((scheme, rest))) if !scheme.contains('/') => return s3::locate(scheme, rest),
        (None, _) => path,
    };
    let absolute = std::path::absolute(local).map_err(|error| {
        Error::analysis("PATH_NOT_FOUND", format!("'{path}' is no path: {error}."))
            .with_hint("Name a file or a folder.")
    })?;
    let tidy: std::path::PathBuf = absolute.components().collect();
    Ok(tidy.to_string_lossy().into_owned())
}

/// A path that [`locate`] gave, as Spark's messages show it.
pub(crate) fn qualified(path: &str) -> String {
    match s3::split(path) {
        Some(_) => path.to_owned(),
        None => format!("file:{path}"),
    }
}
