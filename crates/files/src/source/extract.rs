//! Some files of a table as plain data, for another process to read without listing or inferring.

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use keyfold_operators::{batch_of, tighten_batch};
use keyfold_types::{Error, Result, Schema};
use serde::{Deserialize, Serialize};

use super::{Origin, Source};
use crate::options::Options;
use crate::storage::{Entry, Store};
use crate::{ReadRequest, format};

/// It holds the keys to S3, and so has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Extract {
    request: ReadRequest,
    description: String,
    stores: Vec<Store>,
    /// Each with its place in `stores`, which is not repeated for every file.
    files: Vec<(usize, Entry)>,
    schema: Schema,
    origins: Vec<Origin>,
    stored: Schema,
    /// An Arrow stream.
    partitions: Vec<u8>,
}

impl Source {
    /// The files at these rows of [`Self::partitions`].
    pub fn extract(&self, files: &[usize]) -> Result<Extract> {
        let mut stores = Vec::new();
        let mut detach = |file: &Entry| {
            let mut file = file.clone();
            let store = std::mem::replace(&mut file.store, Store::Local);
            let place = stores.iter().position(|known| *known == store);
            let place = place.unwrap_or_else(|| {
                stores.push(store);
                stores.len() - 1
            });
            (place, file)
        };
        let entries = files.iter().map(|&file| detach(&self.files[file]));
        Ok(Extract {
            files: entries.collect(),
            stores,
            request: self.request.clone(),
            description: self.description.clone(),
            schema: self.schema.clone(),
            origins: self.origins.clone(),
            stored: self.stored.clone(),
            partitions: encode_rows(&self.partitions, files)?,
        })
    }

    /// A table of just those files, in that order. It touches none of them.
    pub fn from_extract(extract: Extract) -> Result<Self> {
        let damaged = || Error::internal("A list of files arrived damaged.");
        let (request, stores) = (extract.request, extract.stores);
        let attach = |(place, mut file): (usize, Entry)| {
            file.store = stores.get(place).ok_or_else(damaged)?.clone();
            Ok(file)
        };
        let mut partitions = StreamReader::try_new(&extract.partitions[..], None)?;
        let options = Options::new(&request.options);
        Ok(Self {
            description: extract.description,
            reader: format::reader(&request.format, &options, &request.semantics)?,
            files: extract
                .files
                .into_iter()
                .map(attach)
                .collect::<Result<_>>()?,
            schema: extract.schema,
            origins: extract.origins,
            stored: extract.stored,
            partitions: partitions.next().ok_or_else(damaged)??,
            case_sensitive: request.semantics.case_sensitive,
            request,
        })
    }
}

fn encode_rows(batch: &RecordBatch, rows: &[usize]) -> Result<Vec<u8>> {
    let indices = UInt64Array::from_iter_values(rows.iter().map(|&row| row as u64));
    let columns = batch.columns().iter().map(|c| take(c, &indices, None));
    let columns = columns.collect::<Result<_, _>>()?;
    let taken = tighten_batch(&batch_of(batch.schema_ref(), columns, rows.len())?)?;
    let mut stream = StreamWriter::try_new(Vec::new(), taken.schema_ref())?;
    stream.write(&taken)?;
    Ok(stream.into_inner()?)
}
