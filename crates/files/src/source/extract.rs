//! Some pieces of a table as bytes, for another process to read without listing or inferring.

use std::convert::identity;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use keyfold_operators::{batch_of, tighten_batch};
use keyfold_types::{Error, Result, Schema};
use serde::{Deserialize, Serialize};

use super::{Origin, Source};
use crate::failure::{Failure, Tolerance};
use crate::options::Options;
use crate::storage::{self, Entry, Store};
use crate::text::room::Room;
use crate::{Piece, ReadRequest, format};

/// An executor holds the footers of several tasks at once.
const FOOTER_BYTES: usize = 8 << 20;

/// What one scan reads.
pub struct Extract {
    pub source: Arc<Source>,
    pub pieces: Vec<Piece>,
    pub columns: Vec<usize>,
    pub limit: Option<usize>,
    pub partitions: usize,
}

/// A piece by its file and its number, and which rows of a row group it has.
type Place = ((usize, usize), Option<Range<usize>>);

/// The files, the pieces, and the other fields of an [`Extract`].
type Encoded = (Files, Vec<Place>, Vec<usize>, Option<usize>, usize);

impl Extract {
    /// The bytes name only the files of the pieces. They hold the keys to S3.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let (mut files, mut pieces) = (Vec::new(), Vec::new());
        for of_one_file in self.pieces.chunk_by(|a, b| a.file == b.file) {
            let place = |piece: &Piece| ((files.len(), piece.number), piece.part.clone());
            pieces.extend(of_one_file.iter().map(place));
            files.push(of_one_file[0].file);
        }
        let (files, columns) = (self.source.describe(&files)?, self.columns.clone());
        let encoded: Encoded = (files, pieces, columns, self.limit, self.partitions);
        postcard::to_stdvec(&encoded).map_err(Error::internal)
    }

    /// Reads the footers of the files.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (files, wanted, columns, limit, partitions): Encoded =
            postcard::from_bytes(bytes).map_err(Error::internal)?;
        let source = Source::described(files)?;
        let files = Vec::from_iter(0..source.files.len());
        let all = source.chosen_pieces(&files, 1, FOOTER_BYTES, identity)?;
        let find = |(place, part): &Place| {
            let found = all.binary_search_by_key(place, |piece| (piece.file, piece.number));
            let changed = |_| Failure::Io(storage::changed()).reading(&source.files[place.0].path);
            Ok(all[found.map_err(changed)?].with_rows(part.clone()))
        };
        Ok(Self {
            pieces: wanted.iter().map(find).collect::<Result<_>>()?,
            source: Arc::new(source),
            columns,
            limit,
            partitions,
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Files {
    request: ReadRequest,
    /// The limit of the request's memory, which does not travel.
    budget: usize,
    description: String,
    stores: Vec<Store>,
    /// Each with its place in `stores`, which is not repeated for every file.
    files: Vec<(usize, Entry)>,
    schema: Schema,
    origins: Vec<Origin>,
    stored: Schema,
    /// An Arrow stream.
    partitions: Vec<u8>,
    /// What the reader has learned of each file.
    findings: Vec<Vec<u8>>,
}

impl Source {
    /// Whether the job says that its files are only on the driver's machine.
    pub fn is_on_driver(&self) -> bool {
        Options::new(&self.request.options).get("keyfoldOnDriver") == Some("true")
    }

    /// The path of a file that is no longer as it was listed.
    pub fn changed_file(&self) -> Option<String> {
        let has_changed = |file: &&Entry| {
            (file.store.find(&file.path)).is_ok_and(|now| now.as_ref() != Some(file))
        };
        Some(self.files.iter().find(has_changed)?.path.clone())
    }

    /// The files at these rows of [`Self::partitions`].
    fn describe(&self, files: &[usize]) -> Result<Files> {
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
        let findings = files
            .iter()
            .map(|&file| self.reader.findings(&self.files[file]));
        Ok(Files {
            findings: findings.collect::<Result<_>>()?,
            files: entries.collect(),
            stores,
            request: self.request.clone(),
            budget: self.request.memory.limit(),
            description: self.description.clone(),
            schema: self.schema.clone(),
            origins: self.origins.clone(),
            stored: self.stored.clone(),
            partitions: encode_rows(&self.partitions, files)?,
        })
    }

    /// A table of just those files, in that order.
    fn described(extract: Files) -> Result<Self> {
        let damaged = || Error::internal("A list of files arrived damaged.");
        let (request, stores) = (extract.request, extract.stores);
        let attach = |(place, mut file): (usize, Entry)| {
            file.store = stores.get(place).ok_or_else(damaged)?.clone();
            Ok(file)
        };
        let mut partitions = StreamReader::try_new(&extract.partitions[..], None)?;
        let options = Options::new(&request.options);
        let room = Room::new(&request.memory.share(extract.budget), 1);
        let source = Self {
            description: extract.description,
            reader: format::reader(&request.format, &options, &request.semantics, &room)?,
            files: extract
                .files
                .into_iter()
                .map(attach)
                .collect::<Result<_>>()?,
            schema: extract.schema,
            origins: extract.origins,
            stored: extract.stored,
            partitions: partitions.next().ok_or_else(damaged)??,
            tolerance: Tolerance::new(&options)?,
            case_sensitive: request.semantics.case_sensitive,
            request,
        };
        for (file, findings) in source.files.iter().zip(&extract.findings) {
            source.reader.adopt(file, findings)?;
        }
        Ok(source)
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
