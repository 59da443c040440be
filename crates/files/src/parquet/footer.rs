//! A file's footer, parsed once for as long as the file stays the same.

use std::sync::{Arc, LazyLock, OnceLock};

use arrow::datatypes::{DataType as Arrow, FieldRef, Fields, Schema as ArrowSchema};
use foldhash::HashMap;
use keyfold_types::{DataType, Error, Result, Schema, name_key, same_name};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, Type};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::ColumnDescPtr;

use super::repair;
use crate::failure::{Attempt, Failure, NO_FOOTER};
use crate::memo::Memo;
use crate::storage::{Blob, Entry};

/// Where Spark records its own schema, which alone tells an interval from an integer.
pub(super) const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

/// Holds the footers of a few thousand ordinary files.
static FOOTERS: LazyLock<Memo<Entry, Arc<Footer>>> = LazyLock::new(|| Memo::new(16 << 20));

#[derive(Debug)]
pub(super) struct Footer {
    pub(super) metadata: ParquetMetaData,
    /// The top-level columns, in the Arrow types that they are decoded to.
    pub(super) fields: Fields,
    /// For each of `fields`, its first column chunk in a row group.
    pub(super) first_leaves: Vec<usize>,
    /// The first of `fields` that has each name, since a file may have thousands.
    by_name: HashMap<String, usize>,
    /// The same by the names in lower case, once a column is asked for that none spells exactly.
    by_key: OnceLock<HashMap<String, usize>>,
    /// About what it takes in memory.
    pub(super) bytes: usize,
}

impl Footer {
    pub(super) fn of(file: &Entry) -> Result<Arc<Self>> {
        FOOTERS.recall(file, || {
            let footer = Self::read(file).map_err(|failure| match failure {
                Failure::Damaged(what) => Error::execution(
                    NO_FOOTER,
                    format!("{} is not a whole Parquet file: {what}", file.path),
                )
                .with_parameter("path", &file.path)
                .with_hint("If it is in another format, read it as that or use pathGlobFilter."),
                other => other.reading(&file.path),
            })?;
            let weight = footer.bytes;
            Ok((Arc::new(footer), weight))
        })
    }

    fn read(file: &Entry) -> Attempt<Self> {
        let metadata = parse(&file.open()?)?;
        if metadata
            .row_groups()
            .iter()
            .any(|group| group.num_rows() < 0)
        {
            return Err(Failure::damaged("a row group has a negative length"));
        }
        let descriptor = metadata.file_metadata().schema_descr();
        // Like Spark, this goes by Parquet's types and not by an Arrow schema stored beside them.
        let plain = parquet_to_arrow_schema(descriptor, None)?;
        let mut leaves = descriptor.columns().iter();
        let (mut fields, mut first_leaves) = (Vec::new(), Vec::new());
        for field in plain.fields() {
            first_leaves.push(descriptor.num_columns() - leaves.len());
            fields.push(decoded_field(field, &mut leaves));
        }
        let fields = Fields::from(fields);
        let names = fields.iter().map(|field| field.name().clone());
        Ok(Self {
            by_name: names.zip(0..fields.len()).rev().collect(),
            by_key: OnceLock::new(),
            bytes: metadata.memory_size() + 3 * fields.size(),
            fields,
            first_leaves,
            metadata,
        })
    }

    /// The position in `fields` of a column, by its exact name if it can.
    pub(super) fn find(&self, name: &str, case_sensitive: bool) -> Option<usize> {
        let exact = self.by_name.get(name).copied();
        if exact.is_some() || case_sensitive {
            return exact;
        }
        let by_key = self.by_key.get_or_init(|| {
            let keys = self.fields.iter().map(|it| name_key(it.name(), false));
            keys.zip(0..self.fields.len()).rev().collect()
        });
        by_key.get(&name_key(name, false)).copied()
    }

    pub(super) fn spark_schema(&self, file: &Entry) -> Result<Schema> {
        let entries = self.metadata.file_metadata().key_value_metadata();
        let recorded = (entries.into_iter().flatten())
            .find(|entry| entry.key == SPARK_SCHEMA_KEY)
            .and_then(|entry| DataType::from_json(entry.value.as_ref()?).ok());
        let names = self.fields.iter().map(|field| field.name().as_str());
        match recorded {
            Some(DataType::Struct(schema)) if schema.names().eq(names) => Ok(schema),
            _ => Schema::from_arrow(&ArrowSchema::new(self.fields.clone()))
                .map_err(|error| Failure::from(error).reading(&file.path)),
        }
    }
}

fn parse(blob: &Blob) -> Attempt<ParquetMetaData> {
    let too_short = || Failure::damaged("it is too short for its footer");
    let (mut tail, end) = (
        [0; FOOTER_SIZE],
        blob.size().checked_sub(FOOTER_SIZE as u64),
    );
    let end = end.ok_or_else(too_short)?;
    blob.read_exact_at(&mut tail, end)?;
    let tail = FooterTail::try_new(&tail)?;
    if tail.is_encrypted_footer() {
        return Err(Error::unsupported("encrypted Parquet files").into());
    }
    let start = end
        .checked_sub(tail.metadata_length() as u64)
        .ok_or_else(too_short)?;
    let bytes = blob.get_bytes(start, tail.metadata_length())?;
    let decode = ParquetMetaDataReader::decode_metadata;
    let mended = || decode(&repair::without_foreign_lists(&bytes)?).ok();
    Ok(decode(&bytes).or_else(|error| mended().ok_or(error))?)
}

pub(super) fn find_field(fields: &Fields, name: &str, case_sensitive: bool) -> Option<usize> {
    let find = |exact| {
        fields
            .iter()
            .position(|field| same_name(field.name(), name, exact))
    };
    find(true).or_else(|| find(case_sensitive))
}

/// Asks for views of text, and for INT96 in microseconds, as nanoseconds overflow after 2262.
fn decoded_field(field: &FieldRef, leaves: &mut std::slice::Iter<ColumnDescPtr>) -> FieldRef {
    let data_type = match field.data_type() {
        Arrow::List(item) => Arrow::List(decoded_field(item, leaves)),
        Arrow::Map(entries, sorted) => Arrow::Map(decoded_field(entries, leaves), *sorted),
        Arrow::Struct(fields) => Arrow::Struct(
            fields
                .iter()
                .map(|field| decoded_field(field, leaves))
                .collect(),
        ),
        plain => match (
            plain,
            leaves
                .next()
                .map(|l| (l.physical_type(), l.converted_type())),
        ) {
            (_, Some((Type::INT96, _))) => DataType::Timestamp.to_arrow(),
            (Arrow::Utf8, _) | (_, Some((_, ConvertedType::ENUM))) => Arrow::Utf8View,
            (Arrow::Binary, _) => Arrow::BinaryView,
            _ => plain.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
