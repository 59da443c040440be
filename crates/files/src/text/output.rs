//! Writes a line-based format, given how it renders a batch: encodes the text and compresses it.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use bzip2::write::BzEncoder;
use flate2::write::{GzEncoder, ZlibEncoder};
use keyfold_functions::text;
use keyfold_meter::Task;
use keyfold_types::{Error, Result};

use crate::failure::Attempt;
use crate::options::Options;
use crate::output::PartFile;
use crate::output::encoder::{Encoder, Writer};
use crate::storage::background::Pending;

/// Fewer values are rendered in about the time that it takes to hand them to another thread.
const LEAST_SHARED_VALUES: usize = 4096;
/// The most memory that batches take while other threads render them.
const SHARED_BYTES: usize = 16 << 20;

type Render = dyn Fn(&RecordBatch, &mut String) -> Result<()> + Send + Sync;

#[derive(Clone)]
pub(crate) struct LineWriter {
    extension: String,
    codec: Codec,
    charset: Charset,
    /// Starts every file.
    header: String,
    render: Arc<Render>,
}

#[derive(Clone, Copy)]
enum Codec {
    None,
    Gzip,
    Deflate,
    Bzip2,
    Zstd,
}

#[derive(Clone, Copy)]
enum Charset {
    Java(text::Charset),
    Other(&'static encoding_rs::Encoding),
}

impl LineWriter {
    pub(crate) fn new(
        extension: &str,
        options: &Options,
        header: String,
        render: impl Fn(&RecordBatch, &mut String) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        if options.get("lineSep") == Some("") {
            return Err(options.invalid("lineSep", "one or more characters"));
        }
        Ok(Self {
            extension: extension.to_owned(),
            codec: Codec::of(options)?,
            charset: Charset::of(options)?,
            header,
            render: Arc::new(render),
        })
    }
}

impl Codec {
    fn of(options: &Options) -> Result<Self> {
        let option = options.either("compression", "codec");
        let name = options.text(option, "none").to_lowercase();
        Ok(
            match name.trim_start_matches("org.apache.hadoop.io.compress.") {
                "none" | "uncompressed" => Self::None,
                "gzip" | "gzipcodec" => Self::Gzip,
                "deflate" | "deflatecodec" | "defaultcodec" => Self::Deflate,
                "bzip2" | "bzip2codec" => Self::Bzip2,
                "zstd" | "zstandardcodec" => Self::Zstd,
                _ => {
                    let hint = "Use gzip, zstd, bzip2, deflate or none.";
                    return Err(options.unsupported(option).with_hint(hint));
                }
            },
        )
    }
}

impl Charset {
    fn of(options: &Options) -> Result<Self> {
        let option = options.either("encoding", "charset");
        let name = options.text(option, "UTF-8");
        let other = encoding_rs::Encoding::for_label(name.as_bytes())
            .filter(|known| known.is_ascii_compatible())
            .filter(|known| known.name().eq_ignore_ascii_case(&name));
        let java = text::Charset::named(&name).map(Self::Java);
        java.or(other.map(Self::Other))
            .ok_or_else(|| options.unsupported(option))
    }

    /// Where Spark would write a question mark, this fails.
    fn encode(self, text: &str) -> Result<Cow<'_, [u8]>> {
        let lacks = |character: char| {
            let message = format!("The encoding of the files has no character {character:?}.");
            Error::execution("MALFORMED_CHARACTER_CODING", message)
                .with_hint("Leave out the option encoding, to write UTF-8.")
        };
        match self {
            Self::Java(text::Charset::Utf8) => Ok(text.as_bytes().into()),
            Self::Java(charset) => {
                let mut bytes = Vec::new();
                charset.encode(text, &mut bytes).map_err(lacks)?;
                Ok(bytes.into())
            }
            Self::Other(encoding) => match encoding.encode(text) {
                (bytes, _, false) => Ok(bytes),
                _ => {
                    let first = text.chars().find(|c| encoding.encode(&c.to_string()).2);
                    Err(lacks(first.unwrap_or_default()))
                }
            },
        }
    }
}

impl Writer for LineWriter {
    fn extension(&self) -> String {
        let codec = match self.codec {
            Codec::None => "",
            Codec::Gzip => ".gz",
            Codec::Deflate => ".deflate",
            Codec::Bzip2 => ".bz2",
            Codec::Zstd => ".zst",
        };
        format!("{}{codec}", self.extension)
    }

    fn start(&self, file: Box<dyn PartFile>) -> Attempt<Box<dyn Encoder>> {
        let file: Box<dyn PartFile> = match self.codec {
            Codec::None => file,
            Codec::Gzip => Box::new(GzEncoder::new(file, Default::default())),
            Codec::Deflate => Box::new(ZlibEncoder::new(file, Default::default())),
            Codec::Bzip2 => Box::new(BzEncoder::new(file, Default::default())),
            Codec::Zstd => Box::new(zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?),
        };
        let mut encoder = LineEncoder {
            file,
            format: self.clone(),
            text: String::new(),
            threads: 1,
            shared: VecDeque::new(),
        };
        if let Charset::Java(charset) = self.charset {
            encoder.file.write_all(charset.mark())?;
        }
        encoder.text.push_str(&self.header);
        encoder.write_text()?;
        Ok(Box::new(encoder))
    }
}

macro_rules! compressed_part_files {
    ($($encoder:ty),*) => {$(
        impl PartFile for $encoder {
            fn close(self: Box<Self>) -> io::Result<()> {
                (*self).finish()?.close()
            }
        }
    )*};
}

compressed_part_files!(
    GzEncoder<Box<dyn PartFile>>,
    ZlibEncoder<Box<dyn PartFile>>,
    BzEncoder<Box<dyn PartFile>>,
    zstd::Encoder<'static, Box<dyn PartFile>>
);

struct LineEncoder {
    file: Box<dyn PartFile>,
    format: LineWriter,
    /// Kept for its capacity.
    text: String,
    threads: usize,
    /// The batches that other threads are rendering, in order, each with about its memory.
    shared: VecDeque<(usize, Pending<Result<String>>)>,
}

impl LineEncoder {
    fn shared_bytes(&self) -> usize {
        self.shared.iter().map(|(bytes, _)| bytes).sum()
    }

    /// Writes the oldest of the shared batches until no more than `most` are left.
    fn settle(&mut self, most: usize) -> Attempt<()> {
        while (self.shared.len() > most || self.shared_bytes() > SHARED_BYTES)
            && let Some((_, text)) = self.shared.pop_front()
        {
            self.text = text.wait()??;
            self.write_text()?;
        }
        Ok(())
    }

    fn write_text(&mut self) -> Attempt<()> {
        self.file
            .write_all(&self.format.charset.encode(&self.text)?)?;
        self.text.clear();
        Ok(())
    }
}

impl Encoder for LineEncoder {
    fn write(&mut self, batch: &RecordBatch) -> Attempt<()> {
        if self.threads == 1 || batch.num_rows() * batch.num_columns() < LEAST_SHARED_VALUES {
            self.settle(0)?;
            (self.format.render)(batch, &mut self.text)?;
            return self.write_text();
        }
        // A string that has been written has room for the next.
        let mut text = std::mem::take(&mut self.text);
        let bytes = batch.get_array_memory_size() + text.capacity();
        let (batch, render, task) = (batch.clone(), self.format.render.clone(), Task::current());
        let render = move || Ok(task.run(|| render(&batch, &mut text)).map(|()| text));
        self.shared
            .push_back((bytes, Pending::spawn_blocking(render)?));
        self.settle(self.threads)
    }

    fn use_threads(&mut self, threads: usize) {
        self.threads = threads;
    }

    fn buffered(&self) -> usize {
        let compressor = match self.format.codec {
            Codec::None => 0,
            Codec::Gzip | Codec::Deflate => 400 << 10,
            Codec::Bzip2 => 5 << 20,
            Codec::Zstd => 4 << 20,
        };
        self.text.capacity() + self.shared_bytes() + compressor
    }

    fn finish(mut self: Box<Self>) -> Attempt<()> {
        self.settle(0)?;
        Ok(self.file.close()?)
    }
}
