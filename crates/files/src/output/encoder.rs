//! What a file format provides for writing, and the one list of the formats that do.

use arrow::array::RecordBatch;
use keyfold_types::{Result, Schema, Semantics};

use super::PartFile;
use crate::failure::Attempt;
use crate::options::Options;
use crate::{csv, format, json, parquet, text};

pub(crate) trait Writer: Send + Sync {
    /// How the name of a part file ends, such as `.snappy.parquet`.
    fn extension(&self) -> String;

    fn start(&self, file: Box<dyn PartFile>) -> Attempt<Box<dyn Encoder>>;

    /// The Parquet writer, which alone can store a row that is larger than memory.
    fn as_parquet(&self) -> Option<&parquet::ParquetWriter> {
        None
    }
}

/// One part file being written.
pub(crate) trait Encoder: Send {
    fn write(&mut self, batch: &RecordBatch) -> Attempt<()>;

    /// Lets it keep this many threads busy, since there are too few files to.
    fn use_threads(&mut self, _threads: usize) {}

    /// The bytes held in memory until the next flush.
    fn buffered(&self) -> usize {
        0
    }

    fn flush(&mut self) -> Attempt<()> {
        Ok(())
    }

    /// Whether further rows had better go to another file.
    fn is_full(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>) -> Attempt<()>;
}

pub(crate) fn writer(
    name: &str,
    schema: &Schema,
    options: &Options,
    semantics: &Semantics,
) -> Result<Box<dyn Writer>> {
    Ok(match name.to_lowercase().as_str() {
        "parquet" => Box::new(parquet::ParquetWriter::new(schema, options)?),
        format @ ("csv" | "json") if options.is_exact()? => {
            Box::new(crate::export::writer(format, schema, options, semantics)?)
        }
        "csv" => Box::new(csv::writer(schema, options, semantics)?),
        "json" => Box::new(json::writer(schema, options, semantics)?),
        "text" => Box::new(text::writer(schema, options)?),
        _ => return Err(format::unknown("writing", name)),
    })
}
