//! Decompresses on a thread of its own, a few blocks ahead of the one that parses.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, sync_channel};

const BLOCK_BYTES: usize = 256 << 10;
/// Enough to bridge the moments in which either thread is slow.
const BLOCKS_AHEAD: usize = 8;
/// A small file, or a look at the start of a large one, ends before a thread is started.
const UNAIDED_BYTES: usize = 1 << 20;

type Bytes = Box<dyn Read + Send>;

pub(super) enum Ahead {
    /// With how many bytes have been read.
    Unaided(Bytes, usize),
    /// An empty block is the last. The thread ends once nobody receives.
    Aided(Receiver<io::Result<Vec<u8>>>, Cursor<Vec<u8>>),
    Ended,
}

impl Ahead {
    pub(super) fn new(bytes: Bytes) -> Self {
        Self::Unaided(bytes, 0)
    }

    fn start(mut bytes: Bytes) -> io::Result<Self> {
        let (sender, blocks) = sync_channel(BLOCKS_AHEAD);
        let fill = move || {
            loop {
                let mut block = Vec::with_capacity(BLOCK_BYTES);
                let read = (&mut bytes)
                    .take(BLOCK_BYTES as u64)
                    .read_to_end(&mut block);
                let is_last = !matches!(read, Ok(1..));
                if sender.send(read.map(|_| block)).is_err() || is_last {
                    return;
                }
            }
        };
        let thread = std::thread::Builder::new().name("keyfold-inflate".into());
        thread.spawn(fill)?;
        Ok(Self::Aided(blocks, Cursor::default()))
    }
}

impl Read for Ahead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self {
                Self::Unaided(bytes, count) if *count < UNAIDED_BYTES => {
                    return bytes.read(buffer).inspect(|read| *count += read);
                }
                Self::Unaided(bytes, _) => {
                    *self = Self::start(std::mem::replace(bytes, Box::new(io::empty())))?;
                }
                Self::Aided(_, block) if block.position() < block.get_ref().len() as u64 => {
                    return block.read(buffer);
                }
                Self::Aided(blocks, block) => match blocks.recv().map_err(io::Error::other)?? {
                    next if next.is_empty() => *self = Self::Ended,
                    next => *block = Cursor::new(next),
                },
                Self::Ended => return Ok(0),
            }
        }
    }
}
