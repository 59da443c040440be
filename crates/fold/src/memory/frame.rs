//! Frames: the equal blocks of memory that hold pages, recycled between queries.
//!
//! Faulting in fresh memory costs as much as folding the rows that fill it, so a frame is a huge
//! page where the system has them, and is kept for the next query instead of being unmapped.

use std::io;
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

/// The size of a huge page on x86-64 and on most ARM systems.
pub(crate) const HUGE_FRAME_BYTES: usize = 2 << 20;

#[derive(Debug)]
pub(crate) struct Frame {
    map: MmapMut,
    start: usize,
    len: usize,
}

impl Frame {
    pub(super) fn new(len: usize) -> io::Result<Self> {
        // Only aligned memory gets a huge page. The slack is never touched, so it costs nothing.
        let map = MmapMut::map_anon(2 * len)?;
        let start = map.as_ptr().align_offset(len);
        #[cfg(target_os = "linux")]
        if len == HUGE_FRAME_BYTES {
            // A kernel without huge pages refuses, and small ones work too.
            let _ = map.advise_range(memmap2::Advice::HugePage, start, len);
        }
        Ok(Self { map, start, len })
    }
}

impl Deref for Frame {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map[self.start..][..self.len]
    }
}

impl DerefMut for Frame {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.start..][..self.len]
    }
}
