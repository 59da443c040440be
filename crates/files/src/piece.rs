//! The units in which files are read.

use crate::format::Extent;
use crate::parquet;

/// A share of one file that a thread reads on its own.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The position of the file in its source.
    pub(crate) file: usize,
    pub(crate) extent: Extent,
}

impl Piece {
    /// The number of rows, where it is known without reading them.
    pub fn rows(&self) -> Option<usize> {
        self.row_group().map(parquet::RowGroup::rows)
    }

    /// The bytes that it takes in its file.
    pub fn bytes(&self) -> u64 {
        match &self.extent {
            Extent::RowGroup(group) => group.bytes(),
            Extent::Lines(range) => range.end - range.start,
        }
    }

    pub(crate) fn row_group(&self) -> Option<&parquet::RowGroup> {
        match &self.extent {
            Extent::RowGroup(group) => Some(group),
            Extent::Lines(_) => None,
        }
    }
}
