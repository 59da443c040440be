//! The pages that one writer made: the older ones on disk, the newer ones in memory.

use std::sync::Arc;

use keyfold_types::Result;

use super::store::{Frames, Sink, Spill};
use super::{PARTITIONS, Page, Tracks, cell_bytes};
use crate::column::Shape;
use crate::memory::Memory;

pub(crate) struct Pile {
    pub(super) shapes: Arc<[Shape]>,
    pub(super) pages: Vec<Page>,
    /// Where in `spill` each of the first pages starts. The others are in `frames`.
    spilled: Vec<u64>,
    pub(super) frames: Frames,
    spill: Option<Spill>,
}

impl Pile {
    pub(super) fn new(shapes: Arc<[Shape]>, memory: &Arc<Memory>) -> Self {
        Self {
            shapes,
            pages: Vec::new(),
            spilled: Vec::new(),
            frames: Frames::new(memory),
            spill: None,
        }
    }

    /// The memory that spilling would free.
    pub fn held(&self) -> usize {
        self.frames.held()
    }

    pub fn rows(&self) -> u64 {
        self.pages.iter().map(|page| page.starts[PARTITIONS]).sum()
    }

    /// What the values of each lane take, in memory or on disk.
    pub fn lane_bytes(&self) -> Vec<u64> {
        let rows = self.rows();
        let bytes = |(lane, &shape): (usize, &Shape)| {
            let texts = self
                .pages
                .iter()
                .filter_map(|page| page.lanes[lane].text.as_ref());
            let text: u64 = texts.map(|text| text[PARTITIONS] - text[0]).sum();
            rows * cell_bytes(shape) as u64 + text
        };
        self.shapes.iter().enumerate().map(bytes).collect()
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spill.as_ref().map_or(0, Spill::len)
    }

    #[inline]
    pub(super) fn read(
        &self,
        page: usize,
        offset: u64,
        len: usize,
        out: &mut impl Sink,
    ) -> Result<()> {
        match self.spill.as_ref().filter(|_| page < self.spilled.len()) {
            Some(spill) => spill.read(offset, len, out),
            None => {
                self.frames.read(offset, len, out);
                Ok(())
            }
        }
    }

    #[inline]
    pub(super) fn prefetch(&self, page: usize, offset: u64, len: usize) {
        if page >= self.spilled.len() {
            self.frames.prefetch(offset, len);
        }
    }

    /// Merges the pages in memory into one on disk.
    pub fn spill(&mut self) -> Result<()> {
        if self.pages.len() == self.spilled.len() {
            return Ok(());
        }
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::new(self.frames.memory())?),
        };
        // A page's index stays in memory, and each reader seeks to it. So small pages, as a fold
        // with many piles spills them, are merged again each time that this doubles them.
        let small = 2 * self.frames.memory().frame_bytes() as u64;
        while let Some(start) = self
            .spilled
            .pop_if(|start| spill.len() - *start <= small.min(self.frames.len()))
        {
            let moved = self.frames.append(&spill.split_off(start)?)?;
            self.pages[self.spilled.len()].relocate(start, moved);
        }
        let start = spill.len();
        let mut merger = Merger {
            pages: &self.pages[self.spilled.len()..],
            frames: &self.frames,
            spill,
        };
        let page = merger.merge(&self.shapes)?;
        spill.flush()?;
        spill.pending = Vec::new();
        self.pages.truncate(self.spilled.len());
        self.pages.push(page);
        self.spilled.push(start);
        self.frames.clear();
        Ok(())
    }
}

struct Merger<'a> {
    pages: &'a [Page],
    frames: &'a Frames,
    spill: &'a mut Spill,
}

/// What one page holds of one partition in one track.
enum Stretch {
    Stored(u64, usize),
    /// The validity of this many rows without a null.
    Valid(usize),
}

impl Merger<'_> {
    fn merge(&mut self, shapes: &[Shape]) -> Result<Page> {
        let start = |partition| self.pages.iter().map(|page| page.starts[partition]).sum();
        let starts = (0..=PARTITIONS).map(start).collect();
        let lanes = shapes
            .iter()
            .enumerate()
            .map(|(lane, &shape)| self.merge_lane(lane, shape));
        Ok(Page {
            lanes: lanes.collect::<Result<_>>()?,
            starts,
        })
    }

    fn merge_lane(&mut self, lane: usize, shape: Shape) -> Result<Tracks> {
        let by_row = |track: Option<u64>, width: usize, page: &Page, partition: usize| {
            let rows = page.rows(&(partition..partition + 1));
            let len = (rows.end - rows.start) as usize * width;
            track.map_or(Stretch::Valid(len), |at| {
                Stretch::Stored(at + rows.start * width as u64, len)
            })
        };
        let has_nulls = self
            .pages
            .iter()
            .any(|page| page.lanes[lane].validity.is_some());
        let validity = has_nulls
            .then(|| self.merge_track(|page, p| by_row(page.lanes[lane].validity, 1, page, p)))
            .transpose()?;
        let cells = self.merge_track(|page, p| {
            by_row(Some(page.lanes[lane].cells), cell_bytes(shape), page, p)
        })?;
        let text = |page: &Page, p: usize| match &page.lanes[lane].text {
            Some(text) => Stretch::Stored(text[p], (text[p + 1] - text[p]) as usize),
            None => Stretch::Stored(0, 0),
        };
        Ok(Tracks {
            validity: validity.map(|starts| starts[0]),
            cells: cells[0],
            text: (shape == Shape::Varying)
                .then(|| self.merge_track(text))
                .transpose()?,
        })
    }

    /// Returns where each partition starts in the file, and where the last one ends.
    fn merge_track(&mut self, stretch: impl Fn(&Page, usize) -> Stretch) -> Result<Box<[u64]>> {
        let mut starts = vec![self.spill.len()];
        for partition in 0..PARTITIONS {
            for (index, page) in self.pages.iter().enumerate() {
                let ahead = self
                    .pages
                    .get(index + 2)
                    .map(|page| stretch(page, partition));
                if let Some(Stretch::Stored(offset, len)) = ahead {
                    self.frames.prefetch(offset, len);
                }
                match stretch(page, partition) {
                    Stretch::Stored(at, len) => self.frames.read(at, len, &mut self.spill.pending),
                    Stretch::Valid(rows) => self.spill.pending.grow(rows).fill(1),
                }
                self.spill.flush_if_full()?;
            }
            starts.push(self.spill.len());
        }
        Ok(starts.into())
    }
}
