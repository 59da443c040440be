//! The two places that pages live in. Each is a sequence of bytes that only changes at its end.

use std::sync::Arc;

use arrow::buffer::MutableBuffer;
use keyfold_types::Result;

use crate::cpu::prefetch;
use crate::memory::{Frame, Memory, Reservation, SpillFile, spill_failed};

/// Something that bytes are read into.
pub(super) trait Sink {
    fn append(&mut self, bytes: &[u8]);
    /// Grows by `len` bytes and lends them.
    fn grow(&mut self, len: usize) -> &mut [u8];
}

impl Sink for Vec<u8> {
    fn append(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    fn grow(&mut self, len: usize) -> &mut [u8] {
        let start = self.len();
        self.resize(start + len, 0);
        &mut self[start..]
    }
}

impl Sink for MutableBuffer {
    fn append(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    fn grow(&mut self, len: usize) -> &mut [u8] {
        let start = self.len();
        self.extend_zeros(len);
        &mut self.as_slice_mut()[start..]
    }
}

/// Bytes in frames, paid for from the budget.
pub(super) struct Frames {
    frames: Vec<Frame>,
    /// Stands in for them while the bytes are few, since a fold may have thousands of piles.
    few: Vec<u8>,
    /// The logarithm of a frame's size.
    shift: u32,
    len: u64,
    memory: Arc<Memory>,
    claim: Reservation,
}

impl Frames {
    pub fn new(memory: &Arc<Memory>) -> Self {
        Self {
            frames: Vec::new(),
            few: Vec::new(),
            shift: memory.frame_bytes().ilog2(),
            len: 0,
            memory: Arc::clone(memory),
            claim: memory.reservation(),
        }
    }

    pub fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn held(&self) -> usize {
        self.claim.bytes()
    }

    fn locate(&self, offset: u64) -> (usize, usize) {
        let within = offset & ((1 << self.shift) - 1);
        ((offset >> self.shift) as usize, within as usize)
    }

    /// Pays for `bytes` that are kept elsewhere, until it is cleared.
    pub fn charge(&mut self, bytes: usize) {
        self.claim.resize(self.claim.bytes() + bytes);
    }

    /// Returns where the bytes start.
    pub fn append(&mut self, bytes: &[u8]) -> Result<u64> {
        let start = self.len;
        if self.frames.is_empty() {
            let paid = self.claim.bytes() - self.few.capacity();
            if self.few.len() + bytes.len() <= self.memory.frame_bytes() / 4 {
                self.few.extend_from_slice(bytes);
                self.claim.resize(paid + self.few.capacity());
                self.len += bytes.len() as u64;
                return Ok(start);
            }
            let few = std::mem::take(&mut self.few);
            self.claim.resize(paid);
            self.len = 0;
            self.fill(&few)?;
        }
        self.fill(bytes)?;
        Ok(start)
    }

    fn fill(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let (frame, within) = self.locate(self.len);
            if frame == self.frames.len() {
                self.frames.push(self.memory.take_frame(&mut self.claim)?);
            }
            let room = &mut self.frames[frame][within..];
            let (now, later) = bytes.split_at(room.len().min(bytes.len()));
            room[..now.len()].copy_from_slice(now);
            self.len += now.len() as u64;
            bytes = later;
        }
        Ok(())
    }

    #[inline]
    pub fn read(&self, mut offset: u64, mut len: usize, out: &mut impl Sink) {
        if self.frames.is_empty() && len > 0 {
            return out.append(&self.few[offset as usize..][..len]);
        }
        while len > 0 {
            let (frame, within) = self.locate(offset);
            let stretch = &self.frames[frame][within..];
            let stretch = &stretch[..stretch.len().min(len)];
            out.append(stretch);
            offset += stretch.len() as u64;
            len -= stretch.len();
        }
    }

    /// Starts to fetch a stretch that is too short for the processor to notice by itself.
    #[inline]
    pub fn prefetch(&self, offset: u64, len: usize) {
        let (frame, within) = self.locate(offset);
        if let Some(frame) = self.frames.get(frame) {
            let lines = (within..within + len.min(2048)).step_by(64);
            lines.for_each(|line| prefetch(frame, line));
        }
    }

    pub fn clear(&mut self) {
        self.claim.resize(0);
        self.memory.recycle(&mut self.frames);
        self.few = Vec::new();
        self.len = 0;
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Bytes in a spill file. They can be read once they are flushed.
pub(super) struct Spill {
    file: Box<dyn SpillFile>,
    flushed: u64,
    pub pending: Vec<u8>,
}

impl Spill {
    /// Large enough to make the cost of a system call vanish, small enough to stay in the cache.
    const WRITE_BYTES: usize = 256 << 10;

    pub fn new(memory: &Memory) -> Result<Self> {
        Ok(Self {
            file: memory.spill_file()?,
            flushed: 0,
            pending: Vec::new(),
        })
    }

    pub fn len(&self) -> u64 {
        self.flushed + self.pending.len() as u64
    }

    pub fn flush_if_full(&mut self) -> Result<()> {
        match self.pending.len() >= Self::WRITE_BYTES {
            true => self.flush(),
            false => Ok(()),
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.file
            .write(self.flushed, &self.pending)
            .map_err(spill_failed)?;
        self.flushed = self.len();
        self.pending.clear();
        Ok(())
    }

    /// Takes the bytes from `start` on, which must be flushed. Later ones are written in their place.
    pub fn split_off(&mut self, start: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read(start, (self.flushed - start) as usize, &mut bytes)?;
        self.flushed = start;
        Ok(bytes)
    }

    pub fn read(&self, offset: u64, len: usize, out: &mut impl Sink) -> Result<()> {
        self.file.read(offset, out.grow(len)).map_err(spill_failed)
    }
}
