//! A table made of files: its schema, its pieces and their rows.

mod extract;
mod split;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
pub use extract::Extract;
use keyfold_operators::batch_of;
use keyfold_types::{DataType, Error, Field, Result, Schema, Semantics, name_key, same_name};
use serde::{Deserialize, Serialize};

use crate::failure::{Attempt, Failure, Tolerance};
use crate::format::{self, Extent, Reader, Selection};
use crate::memo::Memo;
use crate::options::Options;
use crate::parquet::{self, Bounds};
use crate::storage::Entry;
use crate::text::room::Room;
use crate::{Piece, ReadRequest, hive, listing, parallel};

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

#[derive(Clone)]
pub struct Source {
    /// With the format and the options that `reader` was made from.
    request: ReadRequest,
    description: String,
    reader: Arc<dyn Reader>,
    files: Vec<Entry>,
    schema: Schema,
    /// For each column of `schema`, where its values are.
    origins: Vec<Origin>,
    /// The columns that are in the files. Their structs may lack fields that nobody reads.
    stored: Schema,
    partitions: RecordBatch,
    case_sensitive: bool,
    tolerance: Tolerance,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Origin {
    Stored(usize),
    Folder(usize),
}

impl Source {
    /// Lists the files and settles the schema, which may mean reading them all.
    pub fn open(request: &ReadRequest) -> Result<Self> {
        let (options, semantics) = (Options::new(&request.options), &request.semantics);
        let tolerance = Tolerance::new(&options)?;
        // A format that is not supported is refused before a path that is not there.
        let is_named = request.format != "auto";
        let room = Room::new(&request.memory, request.threads);
        let reader = is_named.then(|| format::reader(&request.format, &options, semantics, &room));
        let reader = reader.transpose()?;
        let mut paths = request.paths.clone();
        paths.extend(options.get("path").map(str::to_owned));
        let listed = listing::list(&paths, &options, semantics)?;
        let (mut folders, mut partitions) = hive::columns(
            &listed,
            request.schema.as_ref(),
            options.is_exact()?,
            &hive::semantics(&options, semantics),
        )?;
        let files: Vec<_> = listed.into_iter().map(|file| file.entry).collect();
        let mut request = request.clone();
        let reader = match reader {
            Some(reader) => reader,
            None => {
                request.format = crate::exact::detect::format(&files, &paths, &options)?;
                format::reader(&request.format, &options, semantics, &room)?
            }
        };
        if let Some(name) = options.get("pathColumn") {
            let path = Field::new(name, DataType::String, false);
            folders = folders.iter().cloned().chain([path]).collect();
            partitions = with_paths(&partitions, name, &files)?;
        }

        let same = |a: &Field, b: &Field| same_name(&a.name, &b.name, semantics.case_sensitive);
        let folder_of = |field: &Field| folders.iter().position(|folder| same(folder, field));
        let stored: Schema = match &request.schema {
            Some(given) => given
                .iter()
                .filter(|f| folder_of(f).is_none())
                .cloned()
                .collect(),
            None => infer(&*reader, &files, &request, &paths)?,
        };
        let stored = stored.as_nullable();
        reader.check(&stored)?;
        check_names(&stored, semantics.case_sensitive)?;

        let in_files = stored
            .iter()
            .enumerate()
            .map(|(index, field)| match folder_of(field) {
                Some(folder) => (folders[folder].clone(), Origin::Folder(folder)),
                None => (field.clone(), Origin::Stored(index)),
            });
        let only_in_folders = (folders.iter().enumerate())
            .filter(|(_, folder)| !stored.iter().any(|field| same(folder, field)))
            .map(|(index, folder)| (folder.clone(), Origin::Folder(index)));
        let (fields, origins): (Vec<_>, _) = in_files.chain(only_in_folders).unzip();
        Ok(Self {
            description: format!("{} {}", request.format.to_lowercase(), paths.join(", ")),
            reader,
            files,
            schema: Schema::new(fields),
            origins,
            stored,
            partitions,
            case_sensitive: semantics.case_sensitive,
            tolerance,
            request,
        })
    }

    pub fn is_parquet(&self) -> bool {
        self.request.format.eq_ignore_ascii_case("parquet")
    }

    /// The same table, which may give nulls for the fields of structs that `read` leaves out of
    /// [`Self::schema`]. `None` if that would save nothing.
    pub fn reading_only(&self, read: &Schema) -> Option<Self> {
        let mut stored = self.stored.to_vec();
        for (field, origin) in read.iter().zip(&self.origins) {
            if let Origin::Stored(index) = *origin {
                stored[index] = field.clone();
            }
        }
        (self.is_parquet() && stored != *self.stored).then(|| Self {
            stored: Schema::new(stored),
            ..self.clone()
        })
    }

    pub fn uris(&self) -> impl Iterator<Item = String> {
        self.files.iter().map(Entry::uri)
    }

    /// Says so if the column `name` is missing because a CSV file was read with the wrong options.
    pub fn misread_column(&self, name: &str) -> Option<String> {
        let options = Options::new(&self.request.options);
        let file = self.files.iter().max_by_key(|file| file.size)?;
        let is_read = self
            .schema
            .names()
            .any(|known| same_name(known, name, false));
        let is_sparks =
            self.request.format.eq_ignore_ascii_case("csv") && !options.is_exact().ok()?;
        (is_sparks && !is_read && self.request.schema.is_none()).then_some(())?;
        crate::csv::misread::hint(file, &options, name).ok()?
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// A guess at the number of rows that costs no more than one footer.
    pub fn estimated_rows(&self) -> Option<usize> {
        let largest = (0..self.files.len()).max_by_key(|&file| self.files[file].size)?;
        let rows = self.estimated_rows_in(&self.pieces(&[largest], 1).ok()?);
        let bytes: u64 = self.files.iter().map(|file| file.size).sum();
        Some((rows as f64 * bytes as f64 / self.files[largest].size as f64) as usize)
    }

    /// Exact for Parquet. A line of text is taken to have a few bytes for each column.
    pub fn estimated_rows_in(&self, pieces: &[Piece]) -> usize {
        const VALUE_BYTES: usize = 8;
        let line = VALUE_BYTES * self.stored.len().max(1);
        let rows = |piece: &Piece| piece.rows().unwrap_or(piece.bytes() as usize / line + 1);
        pieces.iter().map(rows).sum()
    }

    /// A row for each file, with the values that its Hive partition folders give it.
    pub fn partitions(&self) -> &RecordBatch {
        &self.partitions
    }

    /// Whether the options ask to pass over files that fail in some way.
    pub fn may_skip_files(&self) -> bool {
        self.tolerance.covers_any()
    }

    /// Whether the options ask to pass over a file that fails so.
    pub fn skips(&self, error: &Error) -> bool {
        self.tolerance.covers(error)
    }

    /// What the files record of a column's values in each piece.
    pub fn bounds(&self, pieces: &[Piece], column: usize) -> Option<Bounds> {
        let groups: Option<Vec<_>> = pieces.iter().map(Piece::row_group).collect();
        parquet::bounds(&groups?, self.stored_field(column)?, self.case_sensitive)
    }

    /// Whether a column is mostly stored as dictionary codes that are worth keeping. [`Self::read`]
    /// can give such a column as a dictionary array with `UInt32` codes.
    pub fn has_codes(&self, pieces: &[Piece], column: usize) -> bool {
        let groups = || pieces.iter().filter_map(Piece::row_group);
        self.stored_field(column).is_some_and(|field| {
            let data_type = field.data_type.to_arrow();
            let coded = groups()
                .filter(|group| group.has_codes(&field.name, &data_type, self.case_sensitive));
            let coded_rows: usize = coded.map(|group| group.rows()).sum();
            coded_rows * 2 > groups().map(|group| group.rows()).sum()
        })
    }

    /// About what an average row of these columns takes in memory. Zero if the file does not tell.
    pub fn row_bytes(&self, piece: &Piece, columns: &[usize]) -> usize {
        let fields = columns
            .iter()
            .filter_map(|&column| self.stored_field(column));
        piece.row_group().map_or(0, |group| {
            let sizes = fields.map(|field| group.row_bytes(field, self.case_sensitive));
            sizes.fold(0, usize::saturating_add)
        })
    }

    pub fn path_of(&self, piece: &Piece) -> &str {
        &self.files[piece.file].path
    }

    fn stored_field(&self, column: usize) -> Option<&Field> {
        match self.origins[column] {
            Origin::Stored(index) => Some(&self.stored[index]),
            Origin::Folder(_) => None,
        }
    }

    /// The piece, with its footer, and with the bytes of these columns on their way if its file is
    /// remote. That holds memory until the piece has been read once and dropped.
    pub fn fetch(&self, piece: &Piece, columns: &[usize]) -> Result<Piece> {
        /// The last line of a piece mostly ends within this many bytes after it.
        const OVERHANG: u64 = 32 << 10;
        let (file, mut piece) = (&self.files[piece.file], self.with_footer(piece)?);
        let ranges = || match &piece.extent {
            Extent::RowGroup(group) => (columns.iter())
                .filter_map(|&column| self.stored_field(column))
                .flat_map(|field| group.byte_ranges(field, self.case_sensitive))
                .collect(),
            Extent::Lines(lines) => {
                std::iter::once(lines.start.saturating_sub(1)..lines.end + OVERHANG).collect()
            }
            Extent::Counted { .. } | Extent::Unreadable(_) => Vec::new(),
        };
        if piece.download.is_none() {
            piece.download =
                (file.fetch(ranges)).map_err(|e| Failure::Io(e).reading(&file.path))?;
        }
        Ok(piece)
    }

    /// These columns of a piece, in file order, as batches of the schema `output`.
    pub fn read(&self, piece: &Piece, columns: &[usize], output: &SchemaRef) -> Result<Batches> {
        let Piece {
            extent,
            download,
            part,
            ..
        } = self.fetch(piece, columns)?;
        let file = &self.files[piece.file].through(download.as_ref());
        let origins: Vec<_> = columns.iter().map(|&column| self.origins[column]).collect();
        let stored = origins
            .iter()
            .enumerate()
            .filter_map(|(slot, origin)| match origin {
                Origin::Stored(index) => Some((slot, *index)),
                Origin::Folder(_) => None,
            });
        let (slots, columns): (Vec<_>, _) = stored.unzip();
        let (_, paths) = self.description.split_once(' ').unwrap_or_default();
        let selection = Selection {
            source: paths.into(),
            table: self.stored.clone(),
            columns,
            part,
            output: Arc::new(output.project(&slots)?),
        };
        let path = file.path.clone();
        let mut decoded = guarded(|| self.reader.read(file, &extent, selection))
            .map_err(|failure| failure.reading(&path))?;
        let (folders, output) = (self.partitions.slice(piece.file, 1), output.clone());
        let mut next = move || match decoded.next().transpose()? {
            Some(batch) if batch.num_columns() < origins.len() => {
                with_folder_values(&batch, &folders, &origins, &output).map(Some)
            }
            other => Ok(other),
        };
        Ok(Box::new(std::iter::from_fn(move || {
            let _kept_until_the_end = &download;
            guarded(&mut next)
                .map_err(|failure| failure.reading(&path))
                .transpose()
        })))
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

/// The format, the files, and all that bears on how they are read.
type Question = (String, Vec<Entry>, Options, Semantics);

fn infer(
    reader: &dyn Reader,
    files: &[Entry],
    request: &ReadRequest,
    paths: &[String],
) -> Result<Schema> {
    /// Roughly what a file or a column weighs in `SCHEMAS`.
    const ENTRY_BYTES: usize = 256;
    static SCHEMAS: LazyLock<Memo<Question, Schema>> = LazyLock::new(|| Memo::new(4 << 20));

    let (format, options) = (&request.format, Options::new(&request.options));
    let tolerance = Tolerance::new(&options)?;
    let question = (
        format.clone(),
        files.to_vec(),
        options,
        request.semantics.clone(),
    );
    SCHEMAS.recall(&question, || {
        let is_sound = |file: &Entry| match reader.infer(std::slice::from_ref(file), 1) {
            Err(error) if tolerance.covers(&error) => Ok(None),
            other => other.map(|_| Some(file.clone())),
        };
        let schema = match reader.infer(files, request.threads) {
            // The scan meets the same faults, and tells of them.
            Err(error) if tolerance.covers(&error) => {
                let sound = parallel::map(files, request.threads, is_sound)?;
                reader.infer(
                    &Vec::from_iter(sound.into_iter().flatten()),
                    request.threads,
                )
            }
            other => other,
        };
        let schema = schema?.ok_or_else(|| {
            let message = format!("No {format} data is at {}.", paths.join(", "));
            Error::analysis("UNABLE_TO_INFER_SCHEMA", message)
                .with_hint("Check the path, or give the schema with .schema(...).")
        })?;
        let weight = (files.len() + schema.len()) * ENTRY_BYTES;
        Ok((schema, weight))
    })
}

/// The Parquet library panics on some damaged files.
fn guarded<T>(decode: impl FnOnce() -> Attempt<T>) -> Attempt<T> {
    catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(Failure::damaged("its contents cannot be decoded")))
}

/// Adds each file's URI to the values of its folders.
fn with_paths(folders: &RecordBatch, name: &str, files: &[Entry]) -> Result<RecordBatch> {
    let paths: ArrayRef = Arc::new(StringViewArray::from_iter_values(
        files.iter().map(Entry::uri),
    ));
    let names = folders
        .schema_ref()
        .fields()
        .iter()
        .map(|field| field.name().as_str());
    let columns = names
        .zip(folders.columns().iter().cloned())
        .chain([(name, paths)]);
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn with_folder_values(
    batch: &RecordBatch,
    folders: &RecordBatch,
    origins: &[Origin],
    output: &SchemaRef,
) -> Attempt<RecordBatch> {
    let first_row = UInt32Array::from_value(0, batch.num_rows());
    let mut columns = batch.columns().to_vec();
    for (slot, origin) in origins.iter().enumerate() {
        if let Origin::Folder(index) = origin {
            columns.insert(slot, take(folders.column(*index), &first_row, None)?);
        }
    }
    Ok(batch_of(output, columns, batch.num_rows())?)
}

pub(crate) fn check_names(schema: &Schema, case_sensitive: bool) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    for name in schema.names() {
        if !seen.insert(name_key(name, case_sensitive)) {
            let message = format!("Two columns of a file are named `{name}`.");
            return Err(Error::analysis("COLUMN_ALREADY_EXISTS", message)
                .with_hint("Rename or drop one of them."));
        }
    }
    Ok(())
}
