//! Rows sorted by partition, in memory or on disk.
//!
//! A thread gathers some ten thousand rows, sorts them by the high bits of their keys' hashes, and
//! stores them as one page. A page stores each lane as up to three tracks, all in that order:
//!
//! ```text
//!            partition 0   partition 1      …
//! validity   | 1 1 0 1    | 1 1 1          |      a byte a row, only if the lane has nulls
//! cells      | c c c c    | c c c          |      the values, or the lengths of varying ones
//! text       | bytes      | bytes          |      varying lanes only
//! ```
//!
//! So a run of partitions is one stretch of each track, and no memory is set aside for a partition
//! that has no rows. Spilling merges the pages in memory into one large page of the same layout, so
//! that it is read back in long stretches. Rows of one partition keep the order they came in.

mod pile;
mod reader;
mod store;
mod writer;

use std::ops::Range;

pub(crate) use pile::Pile;
pub(crate) use reader::{BlockSize, Reader, Stream};
pub(crate) use writer::Writer;

use crate::column::Shape;

/// With this many, ten million groups leave a partition's table within a core's own cache, and a
/// page still holds a kilobyte of each track for each partition.
pub(crate) const PARTITIONS: usize = 512;

/// Where the rows of a page are in its store.
struct Page {
    /// The first row of each partition, and then the number of rows.
    starts: Box<[u64]>,
    lanes: Vec<Tracks>,
}

/// Offsets in the store.
struct Tracks {
    validity: Option<u64>,
    cells: u64,
    /// Where each partition's text starts, and then where the last one's ends.
    text: Option<Box<[u64]>>,
}

impl Page {
    fn rows(&self, partitions: &Range<usize>) -> Range<u64> {
        self.starts[partitions.start]..self.starts[partitions.end]
    }

    /// Follows its bytes, of which the one that was at `from` is now at `to`.
    fn relocate(&mut self, from: u64, to: u64) {
        for lane in &mut self.lanes {
            let text = lane.text.iter_mut().flatten();
            let offsets = lane
                .validity
                .iter_mut()
                .chain([&mut lane.cells])
                .chain(text);
            offsets.for_each(|offset| *offset = *offset - from + to);
        }
    }

    /// What it takes beside its store, which is much if it has few rows.
    fn index_bytes(&self) -> usize {
        let texts = self.lanes.iter().filter(|lane| lane.text.is_some());
        size_of_val(&*self.starts) * (1 + texts.count()) + size_of_val(&*self.lanes)
    }

    fn text_bytes(&self, partitions: &Range<usize>) -> u64 {
        let texts = self.lanes.iter().filter_map(|lane| lane.text.as_ref());
        texts
            .map(|text| text[partitions.end] - text[partitions.start])
            .sum()
    }
}

/// The width of a lane's entries in its track of cells.
fn cell_bytes(shape: Shape) -> usize {
    match shape {
        Shape::Fixed(width) => width,
        Shape::Varying => size_of::<u32>(),
    }
}
