//! Writes Parquet files that Spark reads back with the same schema.

use std::hash::BuildHasher;
use std::iter::zip;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::datatypes::{
    DataType as Arrow, FieldRef, IntervalUnit, Schema as ArrowSchema, SchemaRef,
};
use arrow::row::{RowConverter, SortField};
use keyfold_types::{Result, Schema};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::Type;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use super::columns::Columns;
use super::encode::FlatEncoder;
use super::footer::SPARK_SCHEMA_KEY;
use super::tuning::Tuning;
use crate::failure::{Attempt, Failure};
use crate::format::BATCH_ROWS;
use crate::options::Options;
use crate::output::PartFile;
use crate::output::encoder::{Encoder, Writer};

/// How many values decide whether a column gets a dictionary.
const SAMPLE: usize = 4096;
/// A sample of `SAMPLE` values repeats fewer than one in this many once a column has about 100,000
/// different ones, which is where its dictionary would overflow.
const RARE_REPEAT: usize = 50;
/// An empty dictionary takes some 100 KiB, so only this many columns of a file get one.
const MOST_DICTIONARIES: usize = 128;
/// The footer stays in memory until the file ends, at about a KiB for each column chunk.
pub(super) const MOST_CHUNKS: usize = 10_000;

#[derive(Clone)]
pub(crate) struct ParquetWriter {
    /// The columns as the library takes them.
    pub(super) stored: SchemaRef,
    pub(super) descriptor: SchemaDescriptor,
    pub(super) tuning: Tuning,
    spark_schema: String,
}

impl ParquetWriter {
    pub(crate) fn new(schema: &Schema, options: &Options) -> Result<Self> {
        super::check_types(schema)?;
        let fields: Vec<_> = schema.arrow_fields().iter().map(stored_field).collect();
        let stored = Arc::new(ArrowSchema::new(fields));
        // Coercion gives the parts of lists and maps the names that the format prescribes.
        let converter = ArrowSchemaConverter::new().with_coerce_types(true);
        let descriptor = converter.schema_root("spark_schema").convert(&stored);
        let descriptor = descriptor.map_err(keyfold_types::Error::internal)?;
        Ok(Self {
            tuning: Tuning::new(options, &descriptor)?,
            descriptor,
            stored,
            spark_schema: schema.to_json(),
        })
    }

    /// Readers prune by row group, so bounds and an index for each page would only cost time.
    pub(super) fn properties(&self) -> WriterPropertiesBuilder {
        let schema = KeyValue::new(SPARK_SCHEMA_KEY.to_owned(), self.spark_schema.clone());
        WriterProperties::builder()
            .set_compression(self.tuning.compression)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_write_batch_size(BATCH_ROWS)
            .set_key_value_metadata(Some(vec![schema]))
    }

    /// The columns of the engine's batches as the library takes them.
    pub(super) fn to_stored(&self, columns: &[ArrayRef]) -> Attempt<RecordBatch> {
        let pairs = columns.iter().zip(self.stored.fields());
        let columns = pairs.map(|(column, field)| retype(column, field.data_type()));
        Ok(RecordBatch::try_new(
            self.stored.clone(),
            columns.collect::<Attempt<_>>()?,
        )?)
    }

    pub(super) fn open(
        &self,
        file: Box<dyn PartFile>,
        properties: WriterPropertiesBuilder,
    ) -> Attempt<SerializedFileWriter<Box<dyn PartFile>>> {
        let (schema, properties) = (self.descriptor.root_schema_ptr(), properties.build());
        Ok(SerializedFileWriter::new(
            file,
            schema,
            Arc::new(properties),
        )?)
    }
}

impl Writer for ParquetWriter {
    fn extension(&self) -> String {
        format!("{}.parquet", self.tuning.suffix)
    }

    fn start(&self, file: Box<dyn PartFile>) -> Attempt<Box<dyn Encoder>> {
        if FlatEncoder::suits(self) {
            return Ok(Box::new(FlatEncoder::new(self.clone(), file)?));
        }
        Ok(Box::new(ParquetEncoder {
            format: self.clone(),
            file: Some(file),
            sample: Vec::new(),
            writer: None,
        }))
    }

    fn as_parquet(&self) -> Option<&ParquetWriter> {
        Some(self)
    }
}

/// The library's encoders, for nested columns and tuned layouts.
///
/// It holds its first rows back until they are enough to choose the encodings by.
struct ParquetEncoder {
    format: ParquetWriter,
    /// Until `writer` takes it.
    file: Option<Box<dyn PartFile>>,
    sample: Vec<RecordBatch>,
    writer: Option<Columns>,
}

impl ParquetEncoder {
    fn writer(&mut self) -> Attempt<&mut Columns> {
        if let Some(file) = self.file.take() {
            let mut samples = vec![Vec::new(); self.format.descriptor.num_columns()];
            for batch in &self.sample {
                let leaves = batch.columns().iter().flat_map(leaves);
                samples
                    .iter_mut()
                    .zip(leaves)
                    .for_each(|(sample, leaf)| sample.push(leaf));
            }
            let mut properties = self
                .format
                .tuning
                .apply(self.format.properties())
                .set_dictionary_enabled(false);
            let mut columns: Vec<_> = zip(self.format.descriptor.columns(), samples).collect();
            // Text gains the most.
            columns.sort_by_key(|(column, _)| column.physical_type() != Type::BYTE_ARRAY);
            let mut dictionaries = 0;
            for (column, sample) in columns {
                if self.format.tuning.has_dictionaries
                    && dictionaries < MOST_DICTIONARIES
                    && !rarely_repeats(&sample)?
                {
                    dictionaries += 1;
                    properties =
                        properties.set_column_dictionary_enabled(column.path().clone(), true);
                }
            }
            let writer = self.writer.insert(Columns::new(
                self.format.open(file, properties)?,
                self.format.stored.clone(),
            ));
            self.sample
                .drain(..)
                .try_for_each(|batch| writer.write(&batch))?;
        }
        self.writer
            .as_mut()
            .ok_or_else(|| Failure::damaged("an earlier write failed"))
    }
}

impl Encoder for ParquetEncoder {
    fn write(&mut self, batch: &RecordBatch) -> Attempt<()> {
        let batch = self.format.to_stored(batch.columns())?;
        let sampled: usize = self.sample.iter().map(RecordBatch::num_rows).sum();
        if self.writer.is_none() && sampled < SAMPLE {
            self.sample.push(batch);
            return Ok(());
        }
        self.writer()?.write(&batch)
    }

    fn buffered(&self) -> usize {
        let sample: usize = self
            .sample
            .iter()
            .map(RecordBatch::get_array_memory_size)
            .sum();
        sample + self.writer.as_ref().map_or(0, Columns::buffered)
    }

    fn flush(&mut self) -> Attempt<()> {
        // Encoding the sample frees it, and its rows need no row group of their own.
        let is_sampling = self.writer.is_none();
        let writer = self.writer()?;
        if is_sampling { Ok(()) } else { writer.flush() }
    }

    fn is_full(&self) -> bool {
        let row_groups = self
            .writer
            .as_ref()
            .map_or(0, |writer| writer.file.flushed_row_groups().len());
        row_groups * self.format.descriptor.num_columns() > MOST_CHUNKS
    }

    fn finish(mut self: Box<Self>) -> Attempt<()> {
        self.writer()?.flush()?;
        let file = self
            .writer
            .map(|writer| writer.file.into_inner())
            .transpose()?;
        Ok(file.map_or(Ok(()), PartFile::close)?)
    }
}

/// The arrays that become column chunks, in their order.
fn leaves(array: &ArrayRef) -> Vec<ArrayRef> {
    match array.data_type() {
        Arrow::List(_) => leaves(array.as_list::<i32>().values()),
        Arrow::Map(..) => array
            .as_map()
            .entries()
            .columns()
            .iter()
            .flat_map(leaves)
            .collect(),
        Arrow::Struct(_) => array
            .as_struct()
            .columns()
            .iter()
            .flat_map(leaves)
            .collect(),
        _ => vec![array.clone()],
    }
}

fn rarely_repeats(sample: &[ArrayRef]) -> Attempt<bool> {
    let hasher = foldhash::fast::FixedState::default();
    let (mut distinct, mut count) = (foldhash::HashSet::default(), 0);
    for array in sample {
        let array = array.slice(0, array.len().min(SAMPLE - count));
        let converter = RowConverter::new(vec![SortField::new(array.data_type().clone())])?;
        let rows = converter.convert_columns(std::slice::from_ref(&array))?;
        for row in (0..array.len()).filter(|&row| array.is_valid(row)) {
            distinct.insert(hasher.hash_one(rows.row(row).data()));
            count += 1;
        }
    }
    Ok((count - distinct.len()) * RARE_REPEAT < count)
}

/// Spark stores an interval as the integer that it is.
fn stored_field(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        Arrow::Interval(IntervalUnit::YearMonth) => Arrow::Int32,
        Arrow::Duration(_) => Arrow::Int64,
        Arrow::List(item) => Arrow::List(stored_field(item)),
        Arrow::Map(entries, sorted) => Arrow::Map(stored_field(entries), *sorted),
        Arrow::Struct(fields) => Arrow::Struct(fields.iter().map(stored_field).collect()),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// The same buffers under a type of the same layout.
fn retype(array: &ArrayRef, to: &Arrow) -> Attempt<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    let fields = match to {
        Arrow::List(child) | Arrow::Map(child, _) => std::slice::from_ref(child),
        Arrow::Struct(fields) => fields,
        _ => &[],
    };
    let data = array.to_data();
    let children =
        data.child_data().iter().zip(fields).map(|(child, field)| {
            Ok(retype(&make_array(child.clone()), field.data_type())?.to_data())
        });
    let children = children.collect::<Attempt<_>>()?;
    Ok(make_array(
        data.into_builder()
            .data_type(to.clone())
            .child_data(children)
            .build()?,
    ))
}
