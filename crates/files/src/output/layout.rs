//! What a write's request comes to: which columns name folders, and how files are cut and named.

use arrow::array::RecordBatch;
use keyfold_functions::text::{Style, to_text};
use keyfold_types::{Error, ErrorKind, Result, SaveMode, Schema, Semantics, same_name};

use super::encoder::{self, Writer};
use super::stage::{Commit, Existing};
use crate::options::Options;
use crate::source::check_names;
use crate::{WriteRequest, hive, storage};

pub(super) struct Layout {
    /// Located.
    pub(super) path: String,
    pub(super) commit: Commit,
    pub(super) writer: Box<dyn Writer>,
    /// Positions in the rows of the columns that name folders, and of those in the files.
    pub(super) folder_columns: Vec<usize>,
    pub(super) file_columns: Vec<usize>,
    pub(super) most_rows_a_file: usize,
    pub(super) naming: Naming,
    schema: Schema,
    semantics: Semantics,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Naming {
    /// Any number of files, whose names no other write has.
    Unique,
    /// `part-00000` for the first partition, even if it is empty, as an RDD is saved.
    ByPartition,
    /// The target is the one file.
    Single,
}

impl Layout {
    pub(super) fn new(request: &WriteRequest) -> Result<Self> {
        let (options, schema) = (Options::new(&request.options), &request.schema);
        let path = request.path.as_deref().or(options.get("path"));
        let path = path.filter(|path| !path.is_empty()).ok_or_else(|| {
            let message = "The write has no path.";
            Error::new(ErrorKind::IllegalArgument, "MISSING_PATH", message)
                .with_hint("Name a folder, as in .save(\"out\").")
        })?;
        let path = storage::locate(path)?;
        // A CSV file knows its columns by position.
        if !request.format.eq_ignore_ascii_case("csv") || !request.partition_by.is_empty() {
            check_names(schema, request.semantics.case_sensitive)?;
        }
        let folder_columns = folder_columns(request)?;
        let file_columns: Vec<_> = (0..schema.len())
            .filter(|column| !folder_columns.contains(column))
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
        let stored: Schema = file_columns.iter().map(|&c| schema[c].clone()).collect();
        let naming = naming(request, &options)?;
        let most_rows = options.number::<i64>("maxRecordsPerFile")?;
        let most_rows = most_rows.filter(|&rows| rows > 0 && naming == Naming::Unique);
        Ok(Self {
            path,
            commit: commit(request, &options, naming)?,
            writer: encoder::writer(&request.format, &stored, &options, &request.semantics)?,
            folder_columns,
            file_columns,
            most_rows_a_file: most_rows.map_or(usize::MAX, |rows| rows as usize),
            naming,
            schema: schema.clone(),
            semantics: hive::semantics(&options, &request.semantics),
        })
    }

    /// The partition folder of a row, relative to the target.
    pub(super) fn folder_of(&self, batch: &RecordBatch, row: usize) -> Result<String> {
        let name = |&column: &usize| {
            let (field, value) = (&self.schema[column], batch.column(column).slice(row, 1));
            let text = to_text(&value, &field.data_type, Style::Cast, &self.semantics)?;
            Ok(hive::folder_name(&field.name, text.iter().next().flatten()))
        };
        let names: Result<Vec<_>> = self.folder_columns.iter().map(name).collect();
        Ok(names?.join("/"))
    }
}

fn naming(request: &WriteRequest, options: &Options) -> Result<Naming> {
    let (option, naming) = if options.flag("singleFile", false)? {
        ("singleFile", Naming::Single)
    } else if options.flag("rddLayout", false)? {
        ("rddLayout", Naming::ByPartition)
    } else {
        return Ok(Naming::Unique);
    };
    if !request.partition_by.is_empty() || request.mode == SaveMode::Append {
        let what = format_args!("the option {option} with partitionBy or the mode append");
        return Err(Error::unsupported(what));
    }
    Ok(naming)
}

fn commit(request: &WriteRequest, options: &Options, naming: Naming) -> Result<Commit> {
    let overwrite_mode = options.text("partitionOverwriteMode", "static");
    let is_dynamic = match overwrite_mode.trim().to_lowercase().as_str() {
        "static" => false,
        "dynamic" => !request.partition_by.is_empty(),
        _ => return Err(options.invalid("partitionOverwriteMode", "static or dynamic")),
    };
    let is_file = naming == Naming::Single;
    let marks_success = options.flag("mapreduce.fileoutputcommitter.marksuccessfuljobs", true)?;
    Ok(Commit {
        existing: match request.mode {
            SaveMode::ErrorIfExists | SaveMode::Ignore => Existing::Refused,
            SaveMode::Append => Existing::Kept,
            SaveMode::Overwrite if is_dynamic => Existing::ReplacedByFolder,
            SaveMode::Overwrite => Existing::Replaced,
        },
        is_file,
        marks_success: marks_success && !is_file,
    })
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
