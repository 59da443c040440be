//! An open file that any number of threads read at their own positions.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::s3::Download;

#[derive(Clone, Debug)]
pub(crate) struct Blob {
    bytes: Bytes,
    size: u64,
}

#[derive(Clone, Debug)]
enum Bytes {
    Local(Arc<File>),
    Remote(Arc<Download>),
}

impl Blob {
    pub(super) fn local(file: File, size: u64) -> Self {
        let bytes = Bytes::Local(Arc::new(file));
        Self { bytes, size }
    }

    pub(super) fn remote(download: Arc<Download>, size: u64) -> Self {
        let bytes = Bytes::Remote(download);
        Self { bytes, size }
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.reader_from(position).read_exact(buffer)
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
        let wanted = left.min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..wanted];
        let length = match &self.blob.bytes {
            _ if wanted == 0 => 0,
            Bytes::Local(file) => file.read_exact_at(buffer, self.position).map(|()| wanted)?,
            Bytes::Remote(download) => download.read_at(buffer, self.position)?,
        };
        self.position += length as u64;
        Ok(length)
    }
}
