//! What a file format provides, and the one list of formats.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use keyfold_types::{Error, Result, Schema, Semantics};

use crate::failure::Attempt;
use crate::options::Options;
use crate::storage::Entry;
use crate::{csv, json, parquet, text};

/// A batch of a few numbers stays in the L2 cache while a query works on it.
pub(crate) const BATCH_ROWS: usize = 8192;
/// Wide rows make for fewer in a batch.
pub(crate) const BATCH_BYTES: usize = 4 << 20;

/// A share of one file that a thread reads on its own.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The position of the file in its source.
    pub(crate) file: usize,
    pub(crate) extent: Extent,
}

#[derive(Clone, Debug)]
pub(crate) enum Extent {
    RowGroup(parquet::RowGroup),
    /// The lines that start within these bytes.
    Lines(Range<u64>),
}

impl Piece {
    /// The number of rows, where it is known without reading them.
    pub fn rows(&self) -> Option<usize> {
        self.row_group().map(parquet::RowGroup::rows)
    }

    /// The bytes that it takes in its file.
    pub fn bytes(&self) -> u64 {
        match &self.extent {
            Extent::RowGroup(group) => group.bytes(),
            Extent::Lines(range) => range.end - range.start,
        }
    }

    pub(crate) fn row_group(&self) -> Option<&parquet::RowGroup> {
        match &self.extent {
            Extent::RowGroup(group) => Some(group),
            Extent::Lines(_) => None,
        }
    }
}

/// The columns that a query reads from the files.
#[derive(Clone)]
pub(crate) struct Selection {
    /// Every column of the files.
    pub(crate) table: Schema,
    /// Positions in `table`.
    pub(crate) columns: Vec<usize>,
    /// The batches to give. Text is a dictionary here only if the format offered its codes.
    pub(crate) output: SchemaRef,
}

pub(crate) type Decoded = Box<dyn Iterator<Item = Attempt<RecordBatch>> + Send>;

pub(crate) trait Reader: Send + Sync {
    /// `None` if the files do not tell.
    fn infer(&self, files: &[Entry], threads: usize) -> Result<Option<Schema>>;

    /// Refuses a schema that the format cannot hold.
    fn check(&self, schema: &Schema) -> Result<()>;

    fn split(&self, file: &Entry) -> Result<Vec<Extent>>;

    fn read(&self, file: &Entry, extent: &Extent, selection: Selection) -> Attempt<Decoded>;
}

pub(crate) trait Writer: Send + Sync {
    /// How the name of a part file ends, such as `.snappy.parquet`.
    fn extension(&self) -> String;

    fn start(&self, file: File) -> Attempt<Box<dyn Encoder>>;

    /// The Parquet writer, which alone can store a row that is larger than memory.
    fn as_parquet(&self) -> Option<&parquet::ParquetWriter> {
        None
    }
}

/// One part file being written.
pub(crate) trait Encoder: Send {
    fn write(&mut self, batch: &RecordBatch) -> Attempt<()>;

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

pub(crate) fn reader(
    name: &str,
    options: &Options,
    semantics: &Semantics,
) -> Result<Arc<dyn Reader>> {
    Ok(match name.to_lowercase().as_str() {
        "parquet" => Arc::new(parquet::ParquetReader::new(options, semantics)?),
        "csv" => Arc::new(csv::CsvReader::new(options, semantics)?),
        "json" => Arc::new(json::JsonReader::new(options, semantics)?),
        "text" => Arc::new(text::TextReader::new(options)?),
        _ => return Err(Error::unsupported(format!("reading the format '{name}'"))),
    })
}

pub(crate) fn writer(
    name: &str,
    schema: &Schema,
    options: &Options,
    semantics: &Semantics,
) -> Result<Box<dyn Writer>> {
    Ok(match name.to_lowercase().as_str() {
        "parquet" => Box::new(parquet::ParquetWriter::new(schema, options)?),
        "csv" => Box::new(csv::writer(schema, options, semantics)?),
        "json" => Box::new(json::writer(schema, options, semantics)?),
        "text" => Box::new(text::writer(schema, options)?),
        _ => return Err(Error::unsupported(format!("writing the format '{name}'"))),
    })
}

/// Refuses the first column whose type `format` cannot hold.
pub(crate) fn check_types(
    format: &str,
    schema: &Schema,
    holds: impl Fn(&keyfold_types::DataType) -> bool,
) -> Result<()> {
    let Some(field) = schema.iter().find(|field| !holds(&field.data_type)) else {
        return Ok(());
    };
    let (name, data_type) = (&field.name, field.data_type.sql());
    let message = format!("{format} files cannot hold the column `{name}` of type {data_type}.");
    Err(
        Error::analysis("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", message)
            .with_hint("Cast the column to a string, or use another format."),
    )
}

/// A batch that knows its length even if it has no columns.
pub(crate) fn batch(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Attempt<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}
