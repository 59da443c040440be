//! What a file format provides for reading, and the one list of formats.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
pub(crate) use keyfold_operators::BATCH_ROWS;
use keyfold_types::{Error, Result, Schema, Semantics};

use crate::failure::Attempt;
use crate::options::Options;
use crate::storage::Entry;
use crate::text::room::Room;
use crate::{csv, exact, json, parquet, text};

/// Wide rows make for fewer in a batch.
pub(crate) const BATCH_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
pub(crate) enum Extent {
    RowGroup(parquet::RowGroup),
    /// The lines that start within these bytes.
    Lines(Range<u64>),
    /// A row group whose footer is not held.
    Counted {
        rows: usize,
        bytes: u64,
    },
    /// A file that is to be skipped, and why.
    Unreadable(Error),
}

/// The columns that a query reads from the files.
#[derive(Clone)]
pub(crate) struct Selection {
    /// What notices call the table.
    pub(crate) source: Arc<str>,
    /// Every column of the files.
    pub(crate) table: Schema,
    /// Positions in `table`.
    pub(crate) columns: Vec<usize>,
    /// Which rows of a row group, if not all.
    pub(crate) part: Option<Range<usize>>,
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

    /// Whatever it took a pass over the file to learn, for a reader in another process.
    fn findings(&self, _: &Entry) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Takes the [`Self::findings`] of a reader with the same options, in place of that pass.
    fn adopt(&self, _: &Entry, _findings: &[u8]) -> Result<()> {
        Ok(())
    }

    fn read(&self, file: &Entry, extent: &Extent, selection: Selection) -> Attempt<Decoded>;
}

pub(crate) fn reader(
    name: &str,
    options: &Options,
    semantics: &Semantics,
    room: &Room,
) -> Result<Arc<dyn Reader>> {
    Ok(match name.to_lowercase().as_str() {
        "parquet" => Arc::new(parquet::ParquetReader::new(options, semantics)?),
        "csv" if options.is_exact()? => Arc::new(exact::ExactCsv::new(options, semantics, room)?),
        "csv" => Arc::new(csv::CsvReader::new(options, semantics, room)?),
        "json" => Arc::new(json::JsonReader::new(options, semantics, room)?),
        "text" => Arc::new(text::TextReader::new(options, room)?),
        _ => return Err(unknown("reading", name)),
    })
}

pub(crate) fn unknown(action: &str, name: &str) -> Error {
    Error::unsupported(format!("{action} the format '{name}'"))
        .with_hint("The formats are parquet, csv, json and text.")
}

/// The extension of a path's last name in lower case, and that of any compression after it.
pub fn extensions(path: &str) -> (String, Option<String>) {
    const COMPRESSED: [&str; 7] = ["gz", "zst", "zstd", "bz2", "deflate", "lz4", "snappy"];
    let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    let mut parts: Vec<_> = name.split('.').skip(1).map(str::to_owned).collect();
    let compression = parts.pop_if(|last| COMPRESSED.contains(&last.as_str()));
    (parts.pop().unwrap_or_default(), compression)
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
