//! A folder being written. Threads add part files to a hidden stage, and the commit moves it into
//! place. An output that is dropped instead leaves the target as it was.

pub(crate) mod encoder;
mod part;
mod stage;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use keyfold_functions::text::{Style, to_text};
use keyfold_types::{Error, ErrorKind, Result, SaveMode, Schema, Semantics, same_name};
pub use part::PartWriter;

use self::stage::{Commit, Stage};
use crate::failure::{Attempt, Failure};
use self::encoder::Writer;
use crate::options::Options;
use crate::parquet::{ParquetWriter, StreamedList};
use crate::source::check_names;
use crate::{WriteRequest, hive, storage};

pub struct Output {
    path: String,
    stage: Stage,
    writer: Box<dyn Writer>,
    schema: Schema,
    /// Positions in `schema` of the columns that name folders, and of those in the files.
    folder_columns: Vec<usize>,
    file_columns: Vec<usize>,
    most_rows_a_file: usize,
    semantics: Semantics,
    /// Makes file names differ from those of any other write.
    id: uuid::Uuid,
    files: AtomicUsize,
}

impl Output {
    /// `None` if the save mode says to leave an existing target alone.
    pub fn create(request: &WriteRequest) -> Result<Option<Arc<Self>>> {
        let (options, schema) = (Options::new(&request.options), &request.schema);
        let path = request
            .path
            .as_deref()
            .or(options.get("path"))
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::IllegalArgument,
                    "MISSING_PATH",
                    "The write has no path.",
                )
                .with_hint("Name a folder, as in .save(\"out\").")
            })?;
        let path = storage::locate(path)?;
        check_names(schema, request.semantics.case_sensitive)?;
        let folder_columns = folder_columns(request)?;
        let file_columns: Vec<_> = (0..schema.len())
            .filter(|c| !folder_columns.contains(c))
            .collect();
        if file_columns.is_empty() {
            let condition = match schema.is_empty() {
                true => "EMPTY_SCHEMA_NOT_SUPPORTED_FOR_DATASOURCE",
                false => "ALL_PARTITION_COLUMNS_NOT_ALLOWED",
            };
            return Err(
                Error::analysis(condition, "No column is left for the files to hold.")
                    .with_hint("Select a column that is not in partitionBy."),
            );
        }
        let stored: Schema = file_columns
            .iter()
            .map(|&column| schema[column].clone())
            .collect();
        let writer = encoder::writer(&request.format, &stored, &options, &request.semantics)?;
        let most_rows = options
            .number::<i64>("maxRecordsPerFile")?
            .filter(|&rows| rows > 0);

        let is_dynamic = match options
            .text("partitionOverwriteMode", "static")
            .to_lowercase()
            .as_str()
        {
            "static" => false,
            "dynamic" => !folder_columns.is_empty(),
            _ => return Err(options.invalid("partitionOverwriteMode", "static or dynamic")),
        };
        let failed = |error| Failure::Io(error).writing(&path);
        let commit = match (request.mode, storage::find(&path).map_err(failed)?) {
            (SaveMode::Ignore, Some(_)) => return Ok(None),
            (SaveMode::ErrorIfExists, Some(_)) => {
                let message = format!("Path file:{path} already exists.");
                return Err(Error::analysis("PATH_ALREADY_EXISTS", message)
                    .with_parameter("outputPath", format!("file:{path}"))
                    .with_hint(
                        "Use .mode(\"overwrite\") to replace it, or \"append\" to add to it.",
                    ));
            }
            (SaveMode::Ignore | SaveMode::ErrorIfExists, None) => Commit::Create,
            (SaveMode::Append, _) => Commit::Add,
            (SaveMode::Overwrite, _) if is_dynamic => Commit::ReplaceFolders(folder_columns.len()),
            (SaveMode::Overwrite, _) => Commit::Replace,
        };
        Ok(Some(Arc::new(Self {
            stage: Stage::new(path.as_ref(), commit).map_err(failed)?,
            path,
            writer,
            schema: schema.clone(),
            folder_columns,
            file_columns,
            most_rows_a_file: most_rows.map_or(usize::MAX, |rows| rows as usize),
            semantics: request.semantics.clone(),
            id: uuid::Uuid::new_v4(),
            files: AtomicUsize::new(0),
        })))
    }

    /// A writer for the rows of one partition of a plan. It buffers about `budget` bytes.
    pub fn part(self: &Arc<Self>, partition: usize, budget: usize) -> PartWriter {
        PartWriter::new(self.clone(), partition, budget)
    }

    /// Whether the format is one that [`Self::write_whale`] can write.
    pub fn takes_whales(&self) -> bool {
        self.writer.as_parquet().is_some()
    }

    /// Writes a file of the single row in `row`, whose `lists` need not fit in memory.
    pub fn write_whale(
        &self,
        partition: usize,
        row: &RecordBatch,
        mut lists: Vec<StreamedList>,
    ) -> Result<()> {
        let writer = self.writer.as_parquet().ok_or_else(|| {
            Error::unsupported("writing a list that is larger than memory, other than to Parquet")
        })?;
        for list in &mut lists {
            list.column -= self
                .folder_columns
                .iter()
                .filter(|&&c| c < list.column)
                .count();
        }
        let (folder, row) = (self.folder_of(row, 0)?, row.project(&self.file_columns)?);
        let file = self.new_file(&folder, partition, ParquetWriter::WHALE_EXTENSION);
        file.and_then(|file| writer.write_whale(file, self.stage.path(), &row, lists))
            .map_err(|failure| failure.writing(&self.path))
    }

    /// Call once every part has finished.
    pub fn commit(&self) -> Result<()> {
        let commit = || -> Attempt<()> {
            // An empty result keeps its schema in an empty file.
            if self.files.load(Ordering::Relaxed) == 0 && self.folder_columns.is_empty() {
                let file = self.new_file("".as_ref(), 0, &self.writer.extension())?;
                self.writer.start(file)?.finish()?;
            }
            Ok(self.stage.commit()?)
        };
        commit().map_err(|failure| failure.writing(&self.path))
    }

    /// The partition folder of a row, relative to the target.
    fn folder_of(&self, batch: &RecordBatch, row: usize) -> Result<PathBuf> {
        let name = |&column: &usize| {
            let (field, value) = (&self.schema[column], batch.column(column).slice(row, 1));
            let text = to_text(&value, &field.data_type, Style::Cast, &self.semantics)?;
            Ok(hive::folder_name(&field.name, text.iter().next().flatten()))
        };
        self.folder_columns.iter().map(name).collect()
    }

    fn new_file(
        &self,
        folder: &std::path::Path,
        partition: usize,
        extension: &str,
    ) -> Attempt<File> {
        let number = self.files.fetch_add(1, Ordering::Relaxed);
        let name = format!("part-{partition:05}-{}-c{number:06}{extension}", self.id);
        Ok(self.stage.create_file(folder, &name)?)
    }
}

fn folder_columns(request: &WriteRequest) -> Result<Vec<usize>> {
    let (schema, case_sensitive) = (&request.schema, request.semantics.case_sensitive);
    let mut columns = Vec::new();
    for name in &request.partition_by {
        let column = schema
            .names()
            .position(|n| same_name(n, name, case_sensitive));
        let column = column.ok_or_else(|| {
            let message = format!("The partition column `{name}` is not in the schema.");
            Error::analysis("PARTITION_COLUMN_NOT_FOUND_IN_SCHEMA", message).with_hint(format!(
                "The columns are {}.",
                schema.names().collect::<Vec<_>>().join(", ")
            ))
        })?;
        if schema[column].data_type.is_nested() {
            let message = format!(
                "`{name}` is {}, which cannot name a folder.",
                schema[column].data_type
            );
            return Err(
                Error::analysis("INVALID_PARTITION_COLUMN_DATA_TYPE", message)
                    .with_hint("Partition by one of its fields."),
            );
        }
        columns.push(column);
    }
    check_names(
        &columns.iter().map(|&c| schema[c].clone()).collect(),
        case_sensitive,
    )?;
    Ok(columns)
}
