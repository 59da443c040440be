//! A spill file as the Parquet library writes and reads one.

use std::io::{self, Read, Write};
use std::sync::Arc;

use bytes::Bytes;
use keyfold_fold::{Memory, SpillFile};
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, Length};

#[derive(Clone)]
pub(super) struct Scratch {
    file: Arc<dyn SpillFile>,
    length: u64,
    /// Where the next read starts.
    position: u64,
}

impl Scratch {
    pub(super) fn new(memory: &Memory) -> keyfold_types::Result<Self> {
        Ok(Self {
            file: memory.spill_file()?.into(),
            length: 0,
            position: 0,
        })
    }
}

impl Write for Scratch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(self.length, bytes)?;
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Scratch {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let left = self.length.saturating_sub(self.position);
        let length = left.min(bytes.len() as u64) as usize;
        self.file.read(self.position, &mut bytes[..length])?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Length for Scratch {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Scratch {
    type T = io::BufReader<Self>;

    fn get_read(&self, position: u64) -> Result<Self::T> {
        let scratch = Self {
            position,
            ..self.clone()
        };
        Ok(io::BufReader::with_capacity(256 << 10, scratch))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let mut bytes = vec![0; length];
        self.file.read(start, &mut bytes)?;
        Ok(bytes.into())
    }
}
