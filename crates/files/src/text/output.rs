//! Writes a line-based format, given how it renders a batch.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use flate2::write::GzEncoder;
use keyfold_types::Result;

use crate::failure::Attempt;
use crate::output::encoder::{Encoder, Writer};
use crate::options::Options;

type Render = dyn Fn(&RecordBatch, &mut String) -> Result<()> + Send + Sync;

pub(crate) struct LineWriter {
    extension: &'static str,
    codec: Codec,
    /// Starts every file.
    header: String,
    render: Arc<Render>,
}

#[derive(Clone, Copy)]
enum Codec {
    None,
    Gzip,
    Zstd,
}

impl LineWriter {
    pub(crate) fn new(
        extension: &'static str,
        options: &Options,
        header: String,
        render: impl Fn(&RecordBatch, &mut String) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        for name in ["encoding", "charset"] {
            let is_utf8 = |value: &str| matches!(&*value.to_lowercase(), "utf-8" | "utf8");
            if !options.get(name).is_none_or(is_utf8) {
                return Err(options.unsupported(name));
            }
        }
        let option = if options.get("compression").is_some() {
            "compression"
        } else {
            "codec"
        };
        let codec = match options.text(option, "none").to_lowercase().as_str() {
            "none" | "uncompressed" => Codec::None,
            "gzip" | "org.apache.hadoop.io.compress.gzipcodec" => Codec::Gzip,
            "zstd" => Codec::Zstd,
            _ => {
                return Err(options
                    .unsupported(option)
                    .with_hint("Use gzip, zstd or none."));
            }
        };
        Ok(Self {
            extension,
            codec,
            header,
            render: Arc::new(render),
        })
    }
}

impl Writer for LineWriter {
    fn extension(&self) -> String {
        let codec = match self.codec {
            Codec::None => "",
            Codec::Gzip => ".gz",
            Codec::Zstd => ".zst",
        };
        format!("{}{codec}", self.extension)
    }

    fn start(&self, file: File) -> Attempt<Box<dyn Encoder>> {
        let mut sink = match self.codec {
            Codec::None => Sink::Plain(file),
            Codec::Gzip => Sink::Gzip(GzEncoder::new(file, Default::default())),
            Codec::Zstd => Sink::Zstd(zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?),
        };
        sink.write(&self.header)?;
        let render = self.render.clone();
        Ok(Box::new(LineEncoder { sink, render }))
    }
}

enum Sink {
    Plain(File),
    Gzip(GzEncoder<File>),
    Zstd(zstd::Encoder<'static, File>),
}

impl Sink {
    fn write(&mut self, text: &str) -> io::Result<()> {
        match self {
            Self::Plain(file) => file.write_all(text.as_bytes()),
            Self::Gzip(encoder) => encoder.write_all(text.as_bytes()),
            Self::Zstd(encoder) => encoder.write_all(text.as_bytes()),
        }
    }
}

struct LineEncoder {
    sink: Sink,
    render: Arc<Render>,
}

impl Encoder for LineEncoder {
    fn write(&mut self, batch: &RecordBatch) -> Attempt<()> {
        let mut text = String::new();
        (self.render)(batch, &mut text)?;
        Ok(self.sink.write(&text)?)
    }

    fn finish(self: Box<Self>) -> Attempt<()> {
        match self.sink {
            Sink::Plain(file) => file,
            Sink::Gzip(encoder) => encoder.finish()?,
            Sink::Zstd(encoder) => encoder.finish()?,
        };
        Ok(())
    }
}
