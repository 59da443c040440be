//! The engine's batches as PySpark takes them, in a client or in a worker: bounded in rows and in
//! bytes, with plain strings for views, and no struct field named twice.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options, concat_batches, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use itertools::Itertools;
use keyfold_operators::batch_of;
use keyfold_types::{Error, Result};

/// Plain strings and lists have 32-bit offsets.
const ROW_BYTES: usize = i32::MAX as usize;

/// The most that a batch may hold. One row may have more bytes.
#[derive(Clone, Copy)]
pub struct Size {
    pub rows: usize,
    pub bytes: usize,
}

impl Size {
    /// `batch` in slices that fit, each with its bytes.
    pub(crate) fn slices(self, batch: RecordBatch) -> Result<Vec<(RecordBatch, usize)>> {
        let (mut unread, mut slices) = (vec![batch], Vec::new());
        while let Some(batch) = unread.pop() {
            let rows = batch.num_rows();
            let measure = || batch.columns().iter().map(|c| encoded_size(c)).sum();
            let first = match (rows <= self.rows).then(measure) {
                _ if rows == 0 => continue,
                None => self.rows,
                Some(bytes) if bytes > self.bytes && rows > 1 => rows / 2,
                Some(bytes) if bytes > ROW_BYTES => {
                    let message = format!("A row of {bytes} bytes is too large to send to Python.");
                    return Err(Error::execution("RESULT_TOO_LARGE", message)
                        .with_hint("Write it to a file, or explode or slice its lists."));
                }
                Some(bytes) => {
                    slices.push((batch, bytes));
                    continue;
                }
            };
            unread.extend([batch.slice(first, rows - first), batch.slice(0, first)]);
        }
        Ok(slices)
    }
}

/// Cuts large batches and joins small ones.
pub struct Chunker {
    schema: SchemaRef,
    most: Size,
    /// The pieces of a batch that is waiting for more, and their size in all.
    waiting: Vec<RecordBatch>,
    held: Size,
    unread: std::vec::IntoIter<(RecordBatch, usize)>,
}

impl Chunker {
    /// `schema` comes from [`plain_schema`].
    pub fn new(schema: SchemaRef, most: Size) -> Self {
        Self {
            schema,
            most,
            waiting: Vec::new(),
            held: Size { rows: 0, bytes: 0 },
            unread: Default::default(),
        }
    }

    /// Holds for the batches that are added from now on.
    pub fn resize(&mut self, most: Size) {
        self.most = most;
    }

    /// Takes the next batch. Call `next_full` until it gives nothing before adding another.
    pub fn add(&mut self, batch: RecordBatch) -> Result<()> {
        self.unread = self.most.slices(batch)?.into_iter();
        Ok(())
    }

    pub fn next_full(&mut self) -> Result<Option<RecordBatch>> {
        while let Some((batch, bytes)) = self.unread.as_slice().first() {
            let size = Size {
                rows: self.held.rows + batch.num_rows(),
                bytes: self.held.bytes + bytes,
            };
            if !self.is_empty() && (size.rows > self.most.rows || size.bytes > self.most.bytes) {
                return self.flush().map(Some);
            }
            self.waiting
                .extend(self.unread.next().map(|(batch, _)| batch));
            self.held = size;
        }
        Ok(None)
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Whether what is waiting is worth sending without waiting for more.
    pub(crate) fn is_half_full(&self) -> bool {
        self.held.rows > self.most.rows / 2 || self.held.bytes > self.most.bytes / 2
    }

    /// What is waiting, even if that is no row.
    pub fn flush(&mut self) -> Result<RecordBatch> {
        self.held = Size { rows: 0, bytes: 0 };
        joined(&std::mem::take(&mut self.waiting), &self.schema)
    }
}

/// The rows of `pieces` in one batch, with the types of `schema`.
pub fn joined(pieces: &[RecordBatch], schema: &SchemaRef) -> Result<RecordBatch> {
    let pieces = pieces.iter().map(|piece| convert(piece, schema));
    let mut pieces = pieces.collect::<Result<Vec<_>>>()?;
    match pieces.len() {
        1 => Ok(pieces.remove(0)),
        _ => Ok(concat_batches(schema, &pieces)?),
    }
}

/// Appends an Arrow IPC stream of one batch.
pub fn encode(batch: &RecordBatch, bytes: &mut Vec<u8>) -> Result<()> {
    let size: usize = batch.columns().iter().map(|c| encoded_size(c)).sum();
    bytes.reserve(size + size / 8 + 512 * (1 + batch.num_columns()));
    let mut writer = StreamWriter::try_new(bytes, batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.finish()?)
}

/// Casts column by column, and fails rather than lose a value.
pub(crate) fn convert(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strict = CastOptions {
        safe: false,
        ..Default::default()
    };
    let columns = std::iter::zip(batch.columns(), schema.fields()).map(|(column, field)| {
        let mut column = column.clone();
        if column.data_type().is_nested() {
            // A slice of a list still holds every element, and the cast would convert them all.
            let all = UInt32Array::from_iter_values(0..column.len() as u32);
            column = take(&column, &all, None)?;
        }
        cast_with_options(&column, field.data_type(), &strict)
    });
    let columns = columns.collect::<Result<Vec<ArrayRef>, _>>()?;
    batch_of(schema, columns, batch.num_rows())
}

/// Timestamps are labelled with `zone`.
pub fn plain_schema<'a>(fields: impl IntoIterator<Item = &'a FieldRef>, zone: &str) -> SchemaRef {
    let plain = |field: &FieldRef| plain_field(field, field.name(), zone);
    Arc::new(Schema::new(
        fields.into_iter().map(plain).collect::<Fields>(),
    ))
}

fn plain_field(field: &FieldRef, name: &str, zone: &str) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(zone.into())),
        DataType::List(item) => DataType::List(plain_field(item, "element", zone)),
        DataType::Map(entries, sorted) => {
            DataType::Map(plain_field(entries, entries.name(), zone), *sorted)
        }
        DataType::Struct(fields) => DataType::Struct(numbered_if_repeated(fields, zone)),
        other => other.clone(),
    };
    Arc::new(Field::new(name, data_type, field.is_nullable()))
}

/// PySpark looks up a struct's fields `a, a` as `a_0, a_1`.
fn numbered_if_repeated(fields: &Fields, zone: &str) -> Fields {
    let counts = fields.iter().counts_by(|field| field.name());
    let mut seen = HashMap::new();
    let renamed = fields.iter().map(|field| {
        let name = field.name();
        if counts[name] == 1 {
            return plain_field(field, name, zone);
        }
        let number = seen
            .entry(name)
            .and_modify(|number| *number += 1)
            .or_insert(0);
        plain_field(field, &format!("{name}_{number}"), zone)
    });
    renamed.collect()
}

/// About how many bytes these very rows take once encoded, whatever buffers they share.
fn encoded_size(array: &dyn Array) -> usize {
    let offsets = array.len() * size_of::<i32>();
    let span = |bounds: &OffsetBuffer<i32>| bounds[0] as usize..bounds[array.len()] as usize;
    let elements = |values: &dyn Array, bounds| {
        let span = span(bounds);
        encoded_size(&values.slice(span.start, span.len()))
    };
    match array.data_type() {
        DataType::Utf8View => offsets + array.as_string_view().total_bytes_len(),
        DataType::BinaryView => offsets + array.as_binary_view().total_bytes_len(),
        DataType::Utf8 => offsets + span(array.as_string::<i32>().offsets()).len(),
        DataType::Binary => offsets + span(array.as_binary::<i32>().offsets()).len(),
        DataType::List(_) => {
            offsets + elements(array.as_list::<i32>().values(), array.as_list().offsets())
        }
        DataType::Map(..) => offsets + elements(array.as_map().entries(), array.as_map().offsets()),
        DataType::Struct(_) => array
            .as_struct()
            .columns()
            .iter()
            .map(|field| encoded_size(field))
            .sum(),
        other => array.len() * other.primitive_width().unwrap_or(1),
    }
}
