//! Writes a line-based format, given how it renders a batch: encodes the text and compresses it.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use bzip2::write::BzEncoder;
use flate2::write::{GzEncoder, ZlibEncoder};
use keyfold_types::{Error, Result};

use crate::failure::Attempt;
use crate::options::Options;
use crate::output::PartFile;
use crate::output::encoder::{Encoder, Writer};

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
    Utf8,
    /// A byte for each character up to this one.
    UpTo(char),
    Utf16 {
        is_big_endian: bool,
        has_mark: bool,
    },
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
        let option = match options.get("compression") {
            Some(_) => "compression",
            None => "codec",
        };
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
        let option = match options.get("encoding") {
            Some(_) => "encoding",
            None => "charset",
        };
        let name = options.text(option, "UTF-8");
        let utf16 = |is_big_endian, has_mark| Self::Utf16 {
            is_big_endian,
            has_mark,
        };
        // The library follows the web, where the first of these names mean other encodings.
        Ok(match name.to_lowercase().replace(['-', '_'], "").as_str() {
            "utf8" => Self::Utf8,
            "usascii" | "ascii" => Self::UpTo('\u{7f}'),
            "iso88591" | "latin1" => Self::UpTo('\u{ff}'),
            "utf16" => utf16(true, true),
            "utf16be" => utf16(true, false),
            "utf16le" => utf16(false, false),
            _ => encoding_rs::Encoding::for_label(name.as_bytes())
                .filter(|known| known.is_ascii_compatible())
                .filter(|known| known.name().eq_ignore_ascii_case(&name))
                .map(Self::Other)
                .ok_or_else(|| options.unsupported(option))?,
        })
    }

    /// Where Spark would write a question mark, this fails.
    fn encode(self, text: &str) -> Result<Cow<'_, [u8]>> {
        let lacks = |character: Option<char>| {
            let character = character.unwrap_or_default();
            let message = format!("The encoding of the files has no character {character:?}.");
            Error::execution("MALFORMED_CHARACTER_CODING", message)
                .with_hint("Leave out the option encoding, to write UTF-8.")
        };
        Ok(match self {
            Self::Utf8 => text.as_bytes().into(),
            Self::UpTo(last) => {
                let byte = |c: char| (c <= last).then_some(c as u8).ok_or_else(|| lacks(Some(c)));
                text.chars().map(byte).collect::<Result<_>>()?
            }
            Self::Utf16 { is_big_endian, .. } => {
                let bytes = match is_big_endian {
                    true => u16::to_be_bytes,
                    false => u16::to_le_bytes,
                };
                text.encode_utf16().flat_map(bytes).collect()
            }
            Self::Other(encoding) => match encoding.encode(text) {
                (bytes, _, false) => bytes,
                _ => {
                    return Err(lacks(
                        text.chars().find(|c| encoding.encode(&c.to_string()).2),
                    ));
                }
            },
        })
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
        };
        if let Charset::Utf16 { has_mark: true, .. } = self.charset {
            encoder.text.push('\u{feff}');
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
}

impl LineEncoder {
    fn write_text(&mut self) -> Attempt<()> {
        self.file
            .write_all(&self.format.charset.encode(&self.text)?)?;
        self.text.clear();
        Ok(())
    }
}

impl Encoder for LineEncoder {
    fn write(&mut self, batch: &RecordBatch) -> Attempt<()> {
        (self.format.render)(batch, &mut self.text)?;
        self.write_text()
    }

    fn buffered(&self) -> usize {
        let compressor = match self.format.codec {
            Codec::None => 0,
            Codec::Gzip | Codec::Deflate => 400 << 10,
            Codec::Bzip2 => 5 << 20,
            Codec::Zstd => 4 << 20,
        };
        self.text.capacity() + compressor
    }

    fn finish(self: Box<Self>) -> Attempt<()> {
        Ok(self.file.close()?)
    }
}
