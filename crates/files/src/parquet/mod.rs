//! Parquet. The `parquet` crate parses footers and page headers and decodes what is rare; the
//! columns that group-bys mostly read are decoded here, from recycled page buffers.

mod bounds;
mod buffer;
mod calendar;
mod checksum;
mod codec;
mod columns;
mod conform;
mod cursor;
mod encode;
mod flat;
mod footer;
mod leaves;
mod lists;
mod merge;
mod pages;
mod repair;
mod row_group;
mod runs;
mod scratch;
mod snappy;
mod tuning;
mod whale;
mod write;

pub use bounds::Bounds;
pub(crate) use bounds::bounds;
pub use buffer::release_spare_buffers;
use keyfold_types::{DataType, Error, Result, Schema, Semantics};
pub(crate) use row_group::RowGroup;
pub use whale::StreamedList;
pub(crate) use write::ParquetWriter;

use self::footer::Footer;
use crate::failure::Attempt;
use crate::format::{self, Decoded, Extent, Reader, Selection};
use crate::options::Options;
use crate::parallel;
use crate::storage::Entry;

pub(crate) struct ParquetReader {
    merge_schema: bool,
    case_sensitive: bool,
}

impl ParquetReader {
    pub(crate) fn new(options: &Options, semantics: &Semantics) -> Result<Self> {
        options.refuse_unless(&[
            ("datetimeRebaseMode", "CORRECTED"),
            ("int96RebaseMode", "CORRECTED"),
        ])?;
        Ok(Self {
            merge_schema: options.flag("mergeSchema", options.is_exact()?)?,
            case_sensitive: semantics.case_sensitive,
        })
    }
}

impl Reader for ParquetReader {
    fn infer(&self, files: &[Entry], threads: usize) -> Result<Option<Schema>> {
        let mut files: Vec<_> = files.iter().collect();
        files.sort_by_key(|file| &file.path);
        if !self.merge_schema {
            files.truncate(1);
        }
        let mut merged: Option<Schema> = None;
        for files in files.chunks(parallel::FOOTERS_AT_ONCE) {
            let threads = files[0].store.threads(threads);
            let schemas = parallel::map(files, threads, |f| Footer::of(f)?.spark_schema(f))?;
            for (file, schema) in files.iter().zip(schemas) {
                merged = Some(match merged {
                    Some(old) => merge::schemas(&old, &schema, self.case_sensitive, &file.path)?,
                    None => schema,
                });
            }
        }
        Ok(merged)
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        check_types(schema)
    }

    fn split(&self, file: &Entry) -> Result<Vec<Extent>> {
        Ok(RowGroup::all(&Footer::of(file)?)
            .map(Extent::RowGroup)
            .collect())
    }

    fn read(&self, file: &Entry, extent: &Extent, selection: Selection) -> Attempt<Decoded> {
        match extent {
            Extent::RowGroup(group) => group.read(&file.open()?, selection, self.case_sensitive),
            _ => Err(Error::internal("A Parquet file has no lines.").into()),
        }
    }
}

fn check_types(schema: &Schema) -> Result<()> {
    let has_no_form = |data_type: &DataType| match data_type {
        DataType::Struct(fields) => fields.is_empty(),
        other => *other == DataType::CalendarInterval,
    };
    format::check_types("Parquet", schema, |data_type| {
        !data_type.contains(&has_no_form)
    })
}
