//! The text of a piece of a file: decompressed, decoded and a block of whole lines at a time.
//!
//! A line belongs to the piece in which it starts, so pieces never share or miss one.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};

use keyfold_types::{Error, Result};
use memchr::{memchr2, memrchr};

use crate::failure::Attempt;
use crate::format::Extent;
use crate::options::Options;
use crate::storage::{Blob, Entry};

/// Small enough that threads finish together, and large enough that opening one costs nothing.
const PIECE_BYTES: u64 = 4 << 20;
/// A block and the columns made from it fit the L2 cache.
const BLOCK_BYTES: u64 = 256 << 10;
const COMPRESSED: [&str; 7] = ["gz", "zst", "zstd", "bz2", "deflate", "lz4", "snappy"];

/// How a format's files hold their text.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    encoding: Encoding,
    /// Records may span lines, so a file is read from its start by one thread.
    pub(crate) is_whole: bool,
}

#[derive(Clone, Copy)]
enum Encoding {
    /// The job named none. Other bytes are an error, where Spark would silently replace them.
    Presumed,
    Utf8,
    Ascii,
    Latin1,
}

impl Layout {
    pub(crate) fn new(options: &Options, is_whole: bool) -> Result<Self> {
        if !matches!(options.get("lineSep"), None | Some("\n" | "\r\n" | "\r")) {
            return Err(options.unsupported("lineSep"));
        }
        let option = if options.get("encoding").is_some() {
            "encoding"
        } else {
            "charset"
        };
        let name = options
            .get(option)
            .map(|name| name.to_lowercase().replace(['-', '_'], ""));
        let encoding = match name.as_deref() {
            None => Encoding::Presumed,
            Some("utf8") => Encoding::Utf8,
            Some("usascii" | "ascii") => Encoding::Ascii,
            Some("iso88591" | "latin1") => Encoding::Latin1,
            Some(_) => {
                let hint = "Files can be UTF-8, ISO-8859-1 or US-ASCII.";
                return Err(options.unsupported(option).with_hint(hint));
            }
        };
        Ok(Self { encoding, is_whole })
    }

    pub(crate) fn split(self, file: &Entry) -> Vec<Extent> {
        let is_splittable = !self.is_whole && compression(file).is_none();
        let step = if is_splittable {
            PIECE_BYTES
        } else {
            file.size.max(1)
        };
        let starts = (0..file.size).step_by(step as usize);
        starts
            .map(|start| Extent::Lines(start..file.size.min(start + step)))
            .collect()
    }
}

fn compression(file: &Entry) -> Option<&str> {
    let (_, extension) = file.name().rsplit_once('.')?;
    COMPRESSED.contains(&extension).then_some(extension)
}

impl Encoding {
    fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        let each = |decode: fn(&u8) -> char| Cow::Owned(bytes.iter().map(decode).collect());
        Ok(match (self, str::from_utf8(bytes)) {
            (Self::Presumed | Self::Utf8, Ok(text)) => Cow::Borrowed(text),
            (Self::Ascii | Self::Latin1, Ok(text)) if text.is_ascii() => Cow::Borrowed(text),
            (Self::Utf8, _) => String::from_utf8_lossy(bytes),
            (Self::Latin1, _) => each(|&byte| byte.into()),
            (Self::Ascii, _) => each(|&byte| {
                if byte.is_ascii() {
                    byte.into()
                } else {
                    '\u{fffd}'
                }
            }),
            (Self::Presumed, Err(error)) => {
                let at = error.valid_up_to();
                let near = &bytes[at.saturating_sub(20)..bytes.len().min(at + 20)];
                let message = format!("it is not UTF-8 near {:?}.", String::from_utf8_lossy(near));
                return Err(Error::execution("FAILED_READ_FILE.NO_HINT", message).with_hint(
                    "Set the option encoding, say to ISO-8859-1. With encoding=UTF-8, stray bytes \
                     are replaced.",
                ));
            }
        })
    }
}

pub(crate) struct Input {
    bytes: Box<dyn Read + Send>,
    encoding: Encoding,
    /// Bytes of a line whose end has not been read.
    unfinished: Vec<u8>,
    text: String,
    /// How much of `text` is consumed.
    position: usize,
    /// Whether the piece is the first of its file.
    pub(crate) is_first: bool,
    is_untouched: bool,
}

impl Input {
    pub(crate) fn open(file: &Entry, extent: &Extent, layout: Layout) -> Attempt<Self> {
        let Extent::Lines(range) = extent else {
            return Err(Error::internal("A text file has no row groups.").into());
        };
        let blob = file.open()?;
        let (start, end) = (
            line_start(&blob, range.start)?,
            line_start(&blob, range.end)?,
        );
        let stored = blob.reader_from(start).take(end - start);
        let bytes: Box<dyn Read + Send> = match compression(file) {
            None => Box::new(stored),
            Some("gz") => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            Some("deflate") => Box::new(flate2::read::ZlibDecoder::new(stored)),
            Some("zst" | "zstd") => Box::new(zstd::Decoder::new(stored)?),
            Some("bz2") => Box::new(bzip2::read::MultiBzDecoder::new(stored)),
            Some(other) => return Err(Error::unsupported(format!("text in .{other} files")).into()),
        };
        Ok(Self {
            bytes,
            encoding: layout.encoding,
            unfinished: Vec::new(),
            text: String::new(),
            position: 0,
            is_first: range.start == 0,
            is_untouched: true,
        })
    }

    /// The lines that are read and not yet consumed.
    pub(crate) fn rest(&self) -> &str {
        &self.text[self.position..]
    }

    /// Consumes `length` bytes of [`Self::rest`] and the line ending after them, and gives the bytes.
    pub(crate) fn consume(&mut self, length: usize) -> &str {
        let (start, end) = (self.position, self.position + length);
        self.position = match self.text.as_bytes()[end..] {
            [b'\r', b'\n', ..] => end + 2,
            [] => end,
            _ => end + 1,
        };
        &self.text[start..end]
    }

    /// The length of the line that [`Self::rest`] starts with. `None` at the end of the piece.
    pub(crate) fn peek_line(&mut self) -> Attempt<Option<usize>> {
        while self.rest().is_empty() {
            if !self.read_more()? {
                return Ok(None);
            }
        }
        let rest = self.rest().as_bytes();
        Ok(Some(memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())))
    }

    pub(crate) fn next_line(&mut self) -> Attempt<Option<&str>> {
        Ok(self.peek_line()?.map(|length| self.consume(length)))
    }

    /// All that is left, unless nothing is.
    pub(crate) fn take_all(&mut self) -> Attempt<Option<&str>> {
        while self.read_more()? {}
        let length = self.rest().len();
        Ok((length > 0).then(|| self.consume(length)))
    }

    /// Adds whole lines to [`Self::rest`]. False at the end of the piece.
    pub(crate) fn read_more(&mut self) -> Attempt<bool> {
        self.text.drain(..std::mem::take(&mut self.position));
        let whole = loop {
            // Growing with the record keeps the time spent on a huge one linear.
            let wanted = BLOCK_BYTES.max((self.text.len() + self.unfinished.len()) as u64);
            self.unfinished.reserve(wanted as usize);
            if (&mut self.bytes)
                .take(wanted)
                .read_to_end(&mut self.unfinished)?
                == 0
            {
                break self.unfinished.len();
            }
            // A carriage return at the very end may yet be followed by a line feed.
            let settled = &self.unfinished[..self.unfinished.len() - 1];
            if let Some(last) = memrchr(b'\n', &self.unfinished).or_else(|| memrchr(b'\r', settled))
            {
                break last + 1;
            }
        };
        let mut lines = &self.unfinished[..whole];
        if std::mem::take(&mut self.is_untouched) && self.is_first {
            lines = lines.strip_prefix("\u{feff}".as_bytes()).unwrap_or(lines);
        }
        self.text.push_str(&self.encoding.decode(lines)?);
        self.unfinished.drain(..whole);
        Ok(whole > 0)
    }
}

/// The first position from `position` on that starts the file, ends it or follows a line feed.
fn line_start(blob: &Blob, position: u64) -> Attempt<u64> {
    if position == 0 || position >= blob.size() {
        return Ok(position);
    }
    let skipped = BufReader::new(blob.reader_from(position - 1)).skip_until(b'\n')?;
    Ok(position - 1 + skipped as u64)
}
