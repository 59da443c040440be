//! The one place where paths become bytes. Readers know a file only as an [`Entry`] and a
//! [`Blob`], so another store needs these few operations and a stage for writing.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::SystemTime;

use keyfold_types::{Error, Result};

/// A file or folder as it was when listed. Equal entries are taken to have equal contents.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub(crate) path: String,
    pub(crate) is_folder: bool,
    pub(crate) size: u64,
    modified: Option<SystemTime>,
}

impl Entry {
    fn new(path: String, metadata: &Metadata) -> Self {
        Self {
            path,
            is_folder: metadata.is_dir(),
            size: metadata.len(),
            modified: metadata.modified().ok(),
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn open(&self) -> io::Result<Blob> {
        let file = File::open(&self.path)?;
        if file.metadata()?.len() < self.size {
            return Err(io::Error::other("it was changed after it was listed"));
        }
        Ok(Blob {
            file: Arc::new(file),
            size: self.size,
        })
    }
}

/// The absolute form, without a trailing slash, of a path or `file:` URL that a job gave.
pub(crate) fn locate(path: &str) -> Result<String> {
    let local = match (path.strip_prefix("file:"), path.split_once("://")) {
        (Some(rest), _) => rest.strip_prefix("//").unwrap_or(rest),
        (None, Some((scheme, _))) if !scheme.contains('/') => {
            return Err(Error::unsupported(format!("{scheme}:// paths")));
        }
        (None, _) => path,
    };
    let absolute = std::path::absolute(local).map_err(|error| {
        Error::analysis("PATH_NOT_FOUND", format!("'{path}' is no path: {error}."))
            .with_hint("Name a file or a folder.")
    })?;
    let tidy: std::path::PathBuf = absolute.components().collect();
    Ok(tidy.to_string_lossy().into_owned())
}

pub(crate) fn find(path: &str) -> io::Result<Option<Entry>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match fs::metadata(path) {
        Ok(metadata) => Ok(Some(Entry::new(path.to_owned(), &metadata))),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}

/// What a folder holds, by name.
pub(crate) fn children(folder: &str) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for child in fs::read_dir(folder)? {
        let path = child?.path().into_os_string().into_string();
        let path = path.map_err(|path| io::Error::other(format!("{path:?} is not UTF-8")))?;
        entries.extend(find(&path)?);
    }
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(entries)
}

/// An open file that any number of threads read at their own positions.
#[derive(Clone, Debug)]
pub(crate) struct Blob {
    file: Arc<File>,
    size: u64,
}

impl Blob {
    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, position)
    }

    pub(crate) fn reader_from(&self, position: u64) -> BlobReader {
        BlobReader {
            blob: self.clone(),
            position,
        }
    }
}

pub(crate) struct BlobReader {
    blob: Blob,
    position: u64,
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.blob.size.saturating_sub(self.position);
        let length = left.min(buffer.len() as u64) as usize;
        self.blob
            .read_exact_at(&mut buffer[..length], self.position)?;
        self.position += length as u64;
        Ok(length)
    }
}
