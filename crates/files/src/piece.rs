//! The units in which files are read.

use std::ops::Range;
use std::sync::Arc;

use crate::format::Extent;
use crate::parquet;
use crate::storage::s3::Download;

/// A share of one file that a thread reads on its own.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The position of the file in its source.
    pub(crate) file: usize,
    /// Its position among the pieces of its file.
    pub(crate) number: usize,
    pub(crate) extent: Extent,
    /// Which rows of a row group it has, if not all.
    pub(crate) part: Option<Range<usize>>,
    /// Its bytes on their way from a remote store, once they have been asked for.
    pub(crate) download: Option<Arc<Download>>,
}

impl Piece {
    /// The memory that its bytes take on their way. `None` if it is read in place.
    pub fn fetched_bytes(&self) -> Option<usize> {
        self.download.as_ref().map(|download| download.bytes())
    }

    /// The number of rows, where it is known without reading them.
    pub fn rows(&self) -> Option<usize> {
        self.part.as_ref().map(Range::len).or(self.extent_rows())
    }

    fn extent_rows(&self) -> Option<usize> {
        match self.extent {
            Extent::Counted { rows, .. } => Some(rows),
            _ => self.row_group().map(parquet::RowGroup::rows),
        }
    }

    /// The bytes that it takes in its file.
    pub fn bytes(&self) -> u64 {
        let bytes = match &self.extent {
            Extent::RowGroup(group) => group.bytes(),
            Extent::Lines(range) => range.end - range.start,
            Extent::Counted { bytes, .. } => *bytes,
            Extent::Unreadable(_) => 0,
        };
        match (&self.part, self.extent_rows()) {
            (Some(part), Some(rows)) => (bytes as f64 * part.len() as f64 / rows as f64) as u64,
            _ => bytes,
        }
    }

    pub(crate) fn with_rows(&self, part: Option<Range<usize>>) -> Self {
        Self {
            part,
            ..self.clone()
        }
    }

    pub(crate) fn row_group(&self) -> Option<&parquet::RowGroup> {
        match &self.extent {
            Extent::RowGroup(group) => Some(group),
            _ => None,
        }
    }

    pub(crate) fn drop_footer(&mut self) {
        if let Some(group) = self.row_group() {
            let (rows, bytes) = (group.rows(), group.bytes());
            self.extent = Extent::Counted { rows, bytes };
        }
    }
}
