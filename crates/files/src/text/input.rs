//! The text of a piece of a file: decompressed, decoded and a block of whole lines at a time.
//!
//! A line belongs to the piece in which it starts, so pieces never share or miss one.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use keyfold_types::{Error, Result};
use memchr::{memchr2, memmem, memrchr};

use super::ahead::Ahead;
use super::cells::Span;
use super::encoding::Encoding;
use super::room::{Claim, Room};
use crate::failure::Attempt;
use crate::format::{Extent, extensions};
use crate::options::Options;
use crate::storage::{Blob, Entry};

/// Small enough that threads finish together, and large enough that opening one costs nothing.
const PIECE_BYTES: u64 = 4 << 20;
/// A block and the columns made from it fit the L2 cache.
const BLOCK_BYTES: usize = 256 << 10;
/// Keeps a position in a block within 32 bits, however its text grows in decoding.
const LONGEST_RECORD: usize = 512 << 20;
/// A record is held as bytes, as text, as the values found in it, and in their columns.
const COPIES: usize = 4;

/// How a format's files hold their text.
#[derive(Clone)]
pub(crate) struct Layout {
    encoding: Encoding,
    pub(crate) ending: Ending,
    /// A file is read from its start by one thread, since records may span lines.
    pub(crate) is_whole: bool,
    /// How many lines at the end of a file are left out, not counting blank ones.
    pub(crate) footer: usize,
    /// The most bytes that a record may have.
    pub(crate) longest: usize,
    room: Room,
}

/// Where a block may end.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Ending {
    /// After LF, CRLF or CR.
    Line,
    /// After the option `lineSep`, which alone ends a line.
    Custom(Arc<str>),
    /// After `}`, for JSON that may all be on one line.
    Object,
}

impl Layout {
    pub(crate) fn new(options: &Options, is_whole: bool, room: &Room) -> Result<Self> {
        let ending = match options.get("lineSep") {
            None | Some("\n" | "\r\n" | "\r") => Ending::Line,
            Some("") => return Err(options.invalid("lineSep", "one or more characters")),
            Some(_) if is_whole || options.is_exact()? => {
                return Err(options.unsupported("lineSep"));
            }
            Some(other) => Ending::Custom(other.into()),
        };
        Ok(Self {
            encoding: Encoding::new(options)?,
            ending,
            is_whole,
            footer: 0,
            longest: LONGEST_RECORD,
            room: room.clone(),
        })
    }

    pub(crate) fn split(&self, file: &Entry) -> Result<Vec<Extent>> {
        let is_splittable = file.size > PIECE_BYTES
            && !self.is_whole
            && self.ending == Ending::Line
            && extensions(&file.path).1.is_none()
            && (self.has_plain_lines(file)).map_err(|failure| failure.reading(&file.path))?;
        // The last piece takes what is left over, so it is large enough to hold a footer.
        let count = if is_splittable {
            (file.size + PIECE_BYTES / 2) / PIECE_BYTES
        } else {
            1
        };
        let start = |piece| match piece < count {
            true => piece * PIECE_BYTES,
            false => file.size,
        };
        let pieces = (0..count).map(|piece| Extent::Lines(start(piece)..start(piece + 1)));
        Ok(pieces.collect())
    }

    fn has_plain_lines(&self, file: &Entry) -> Attempt<bool> {
        let mut start = [0; 2];
        if self.encoding == Encoding::Marked {
            file.open()?.read_exact_at(&mut start, 0)?;
        }
        Ok(self.encoding.has_plain_lines(&start))
    }
}

pub(crate) struct Input {
    bytes: Box<dyn Read + Send>,
    file: Entry,
    /// The bytes of the file in which this piece's lines start.
    range: Range<u64>,
    layout: Layout,
    /// Its first `filled` bytes are read and not yet decoded.
    buffer: Vec<u8>,
    filled: usize,
    text: String,
    /// How much of `text` is consumed.
    position: usize,
    /// How much text came before `text`.
    passed: usize,
    is_drained: bool,
    claim: Claim,
}

impl Input {
    pub(crate) fn whole(file: &Entry, layout: &Layout) -> Attempt<Self> {
        Self::open(file, &Extent::Lines(0..file.size), layout)
    }

    pub(crate) fn open(file: &Entry, extent: &Extent, layout: &Layout) -> Attempt<Self> {
        let Extent::Lines(range) = extent else {
            return Err(Error::internal("A text file has no row groups.").into());
        };
        let blob = file.open()?;
        let (start, end) = (
            line_start(&blob, range.start)?,
            line_start(&blob, range.end)?,
        );
        let stored = blob.reader_from(start).take(end - start);
        let (_, compression) = extensions(&file.path);
        let mut bytes: Box<dyn Read + Send> = match compression.as_deref() {
            None => Box::new(stored),
            Some("gz") => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            Some("deflate") => Box::new(flate2::read::ZlibDecoder::new(stored)),
            Some("zst" | "zstd") => Box::new(zstd::Decoder::new(stored)?),
            Some("bz2") => Box::new(bzip2::read::MultiBzDecoder::new(stored)),
            Some(other) => return Err(Error::unsupported(format!("text in .{other} files")).into()),
        };
        if compression.is_some() && layout.room.has_threads {
            bytes = Box::new(Ahead::new(bytes));
        }
        let mut layout = layout.clone();
        if end < file.size {
            layout.footer = 0;
        }
        Ok(Self {
            bytes: layout.encoding.stream(bytes, start == 0),
            file: file.clone(),
            range: range.clone(),
            claim: layout.room.claim(),
            layout,
            buffer: Vec::new(),
            filled: 0,
            text: String::new(),
            position: 0,
            passed: 0,
            is_drained: false,
        })
    }

    /// Goes back to the start of the piece.
    pub(crate) fn rewind(&mut self) -> Attempt<()> {
        *self = Self::open(&self.file, &Extent::Lines(self.range.clone()), &self.layout)?;
        Ok(())
    }

    /// Claims the memory of [`Self::rest`], and `more` that parsing it will take.
    pub(crate) fn afford(&mut self, more: usize) -> Result<()> {
        self.claim.raise(COPIES * self.rest().len() + more)
    }

    pub(crate) fn starts_file(&self) -> bool {
        self.range.start == 0
    }

    pub(crate) fn ends_file(&self) -> bool {
        self.range.end == self.file.size
    }

    pub(crate) fn ending(&self) -> &Ending {
        &self.layout.ending
    }

    /// What spans point into. It stays as it is until more is read.
    pub(crate) fn block(&self) -> &str {
        &self.text
    }

    /// Where [`Self::rest`] starts in the block.
    pub(crate) fn position(&self) -> usize {
        self.position
    }

    /// The lines that are read and not yet consumed.
    pub(crate) fn rest(&self) -> &str {
        &self.text[self.position..]
    }

    pub(crate) fn advance(&mut self, length: usize) {
        self.position += length;
    }

    /// Consumes `length` bytes of [`Self::rest`] and the line ending after them.
    pub(crate) fn consume(&mut self, length: usize) -> Span {
        let (start, end) = (self.position, self.position + length);
        self.position = match (&self.text.as_bytes()[end..], &self.layout.ending) {
            ([], _) => end,
            (_, Ending::Custom(ending)) => end + ending.len(),
            ([b'\r', b'\n', ..], _) => end + 2,
            _ => end + 1,
        };
        Span::new(start, end)
    }

    /// The length of the line that [`Self::rest`] starts with.
    pub(crate) fn line_length(&self) -> usize {
        let rest = self.rest().as_bytes();
        let end = match &self.layout.ending {
            Ending::Custom(ending) => memmem::find(rest, ending.as_bytes()),
            _ => memchr2(b'\n', b'\r', rest),
        };
        end.unwrap_or(rest.len())
    }

    /// Reads more if all is consumed. False at the end of the piece.
    pub(crate) fn has_more(&mut self) -> Attempt<bool> {
        Ok(!self.rest().is_empty() || self.read_more()?)
    }

    pub(crate) fn next_line(&mut self) -> Attempt<Option<&str>> {
        if !self.has_more()? {
            return Ok(None);
        }
        let line = self.consume(self.line_length());
        Ok(Some(&self.text[line.range()]))
    }

    /// Reads all that is left into [`Self::rest`].
    pub(crate) fn read_all(&mut self) -> Attempt<()> {
        while self.read_more()? {}
        Ok(())
    }

    /// Adds whole lines to [`Self::rest`], and starts a new block. False at the end of the piece.
    pub(crate) fn read_more(&mut self) -> Attempt<bool> {
        self.passed += self.position;
        self.text.drain(..std::mem::take(&mut self.position));
        let whole = loop {
            if self.is_drained {
                break before_lines(&self.buffer[..self.filled], self.layout.footer);
            }
            self.fill_buffer()?;
            if let Some(whole) = self.whole_lines().filter(|_| !self.is_drained) {
                break whole;
            }
        };
        let mut lines = &self.buffer[..whole];
        if self.starts_file() && self.passed + self.text.len() == 0 {
            lines = lines.strip_prefix("\u{feff}".as_bytes()).unwrap_or(lines);
        }
        let has_grown = !lines.is_empty();
        self.text.push_str(&self.layout.encoding.decode(lines)?);
        self.buffer.copy_within(whole..self.filled, 0);
        self.filled -= whole;
        if self.is_drained {
            (self.buffer, self.filled) = (Vec::new(), 0);
        }
        self.afford(0)?;
        Ok(has_grown)
    }

    fn fill_buffer(&mut self) -> Attempt<()> {
        let pending = self.text.len() + self.filled;
        if pending > self.layout.longest {
            let cause = format!(
                "it has a record of more than {} MiB.",
                self.layout.longest >> 20
            );
            return Err(Error::execution("FAILED_READ_FILE.NO_HINT", cause)
                .with_hint(
                    "Look for a quote or bracket that is never closed, or put each row on a line.",
                )
                .into());
        }
        // Growing with the record keeps the time spent on a huge one linear.
        let wanted =
            self.filled + BLOCK_BYTES.max((pending / 2).min(self.layout.longest - pending));
        // Of what is read now, the file may have little left, and so it counts once.
        self.claim.raise(COPIES * pending + wanted - self.filled)?;
        if self.buffer.len() < wanted {
            self.buffer.resize(wanted, 0);
        }
        while self.filled < wanted && !self.is_drained {
            let count = self.bytes.read(&mut self.buffer[self.filled..wanted])?;
            self.filled += count;
            self.is_drained = count == 0;
        }
        Ok(())
    }

    /// How many bytes of the buffer can be handed on, if any, while more may follow.
    fn whole_lines(&self) -> Option<usize> {
        let bytes = &self.buffer[..self.filled];
        let whole = match &self.layout.ending {
            Ending::Object => memrchr(b'}', bytes)? + 1,
            // Searching backwards could start in the middle of an ending such as `||`.
            Ending::Custom(ending) => {
                memmem::find_iter(bytes, ending.as_bytes()).last()? + ending.len()
            }
            // A carriage return at the very end may yet be followed by a line feed.
            Ending::Line => {
                memrchr(b'\n', bytes).or_else(|| memrchr(b'\r', bytes.split_last()?.1))? + 1
            }
        };
        Some(before_lines(&bytes[..whole], self.layout.footer)).filter(|&whole| whole > 0)
    }

    /// Remembers a position in the block, so that its line can be told.
    pub(crate) fn place(&self, position: usize) -> Place {
        Place {
            range: self.range.clone(),
            offset: self.passed + position,
        }
    }

    /// The number of the line at a position in the block.
    pub(crate) fn line_at(&self, position: usize) -> Attempt<usize> {
        self.place(position).line(&self.file, &self.layout)
    }
}

/// A position in the text of a piece.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Place {
    range: Range<u64>,
    offset: usize,
}

impl Place {
    /// Reads the file again up to here, so that reading need not count lines.
    pub(crate) fn line(&self, file: &Entry, layout: &Layout) -> Attempt<usize> {
        let mut number = 1;
        for (range, mut left) in [
            (0..self.range.start, usize::MAX),
            (self.range.clone(), self.offset),
        ] {
            let mut input = Input::open(file, &Extent::Lines(range), layout)?;
            while left > 0 && input.has_more()? {
                let rest = input.rest().as_bytes();
                let length = rest.len().min(left);
                let ends = memchr::memchr2_iter(b'\n', b'\r', &rest[..length]);
                number += ends.filter(|&at| !rest[at..].starts_with(b"\r\n")).count();
                left -= length;
                input.advance(rest.len());
            }
        }
        Ok(number)
    }
}

/// The length of `bytes` without its last `count` lines that hold more than separators.
fn before_lines(bytes: &[u8], count: usize) -> usize {
    let mut end = bytes.len();
    for _ in 0..count {
        let last = (bytes[..end].iter()).rposition(|byte| !b" ,;|\t\r\n".contains(byte));
        let ending = memchr::memrchr2(b'\n', b'\r', &bytes[..last.unwrap_or(0)]);
        end = ending.map_or(0, |ending| ending + 1);
    }
    end
}

/// The first position from `position` on that starts the file, ends it or follows a line feed.
fn line_start(blob: &Blob, position: u64) -> Attempt<u64> {
    if position == 0 || position >= blob.size() {
        return Ok(position);
    }
    let skipped = BufReader::new(blob.reader_from(position - 1)).skip_until(b'\n')?;
    Ok(position - 1 + skipped as u64)
}
