//! The engine's batches as the client takes them: Arrow IPC streams of one batch and a few MiB
//! each, with plain strings for views and no struct field named twice.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options, concat_batches, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use keyfold_types::{Error, Result, Schema};

/// Each batch costs the client a call to release it, so small ones are joined up to this size.
const BATCH_BYTES: usize = 4 << 20;
/// An iterator turns a whole batch into Python objects, which are far larger than narrow rows.
const BATCH_ROWS: usize = 1 << 17;
/// Plain strings and lists have 32-bit offsets.
const ROW_BYTES: usize = i32::MAX as usize;

pub struct Encoded {
    pub rows: usize,
    pub data: Bytes,
}

pub struct Encoder {
    schema: SchemaRef,
    /// Each piece of a batch that is waiting for more, and their sizes in all.
    waiting: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    /// The rest of the engine's last batch, with the next piece on top.
    unread: Vec<RecordBatch>,
}

impl Encoder {
    pub fn new(schema: &Schema) -> Self {
        let fields = schema.arrow_fields();
        let fields: Fields = fields
            .iter()
            .map(|field| client_field(field, field.name()))
            .collect();
        Self {
            schema: Arc::new(arrow::datatypes::Schema::new(fields)),
            waiting: Vec::new(),
            rows: 0,
            bytes: 0,
            unread: Vec::new(),
        }
    }

    /// Takes the engine's next batch. Call `next_full` until it gives nothing before adding
    /// another.
    pub fn add(&mut self, batch: RecordBatch) {
        self.unread.push(batch);
    }

    pub fn next_full(&mut self) -> Result<Option<Encoded>> {
        while let Some(batch) = self.unread.pop() {
            let rows = batch.num_rows();
            let bytes: usize = batch
                .columns()
                .iter()
                .map(|column| encoded_size(column))
                .sum();
            if rows > 1 && (bytes > BATCH_BYTES || rows > BATCH_ROWS) {
                self.unread.push(batch.slice(rows / 2, rows - rows / 2));
                self.unread.push(batch.slice(0, rows / 2));
            } else if bytes > ROW_BYTES {
                let message = format!("A row of {bytes} bytes is too large to send to the client.");
                return Err(Error::execution("RESULT_TOO_LARGE", message)
                    .with_hint("Write it to a file, or explode or slice its lists."));
            } else if self.rows > 0
                && (self.bytes + bytes > BATCH_BYTES || self.rows + rows > BATCH_ROWS)
            {
                self.unread.push(batch);
                return self.flush().map(Some);
            } else if rows > 0 {
                self.waiting.push(batch);
                self.rows += rows;
                self.bytes += bytes;
            }
        }
        Ok(None)
    }

    /// Encodes what is waiting, even if that is no row: the client needs at least one batch.
    pub fn flush(&mut self) -> Result<Encoded> {
        let pieces = self
            .waiting
            .drain(..)
            .map(|piece| convert(&piece, &self.schema));
        let batch = concat_batches(&self.schema, &pieces.collect::<Result<Vec<_>>>()?)?;
        let room = std::mem::take(&mut self.bytes) + 512 * (1 + batch.num_columns());
        let mut writer = StreamWriter::try_new(Vec::with_capacity(room), &self.schema)?;
        writer.write(&batch)?;
        Ok(Encoded {
            rows: std::mem::take(&mut self.rows),
            data: writer.into_inner()?.into(),
        })
    }

    /// Encodes a small result in one piece.
    pub fn whole(mut self, batches: Vec<RecordBatch>) -> Result<Encoded> {
        self.rows = batches.iter().map(RecordBatch::num_rows).sum();
        self.waiting = batches;
        self.flush()
    }
}

fn convert(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strict = CastOptions {
        safe: false,
        ..Default::default()
    };
    let columns = std::iter::zip(batch.columns(), schema.fields()).map(|(column, field)| {
        let mut column = column.clone();
        if column.data_type().is_nested() {
            // A slice of a list still holds every element, and the cast would convert them all.
            column = take(
                &column,
                &UInt32Array::from_iter_values(0..column.len() as u32),
                None,
            )?;
        }
        cast_with_options(&column, field.data_type(), &strict)
    });
    let columns = columns.collect::<Result<Vec<ArrayRef>, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}

fn client_field(field: &FieldRef, name: &str) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::List(item) => DataType::List(client_field(item, "element")),
        DataType::Map(entries, sorted) => {
            DataType::Map(client_field(entries, entries.name()), *sorted)
        }
        DataType::Struct(fields) => DataType::Struct(numbered_if_repeated(fields)),
        other => other.clone(),
    };
    Arc::new(Field::new(name, data_type, field.is_nullable()))
}

/// The client looks up a struct's fields `a, a` as `a_0, a_1`.
fn numbered_if_repeated(fields: &Fields) -> Fields {
    let mut seen = HashMap::new();
    let renamed = fields.iter().map(|field| {
        let name = field.name();
        if fields.iter().filter(|other| other.name() == name).count() == 1 {
            return client_field(field, name);
        }
        let number = seen
            .entry(name)
            .and_modify(|number| *number += 1)
            .or_insert(0);
        client_field(field, &format!("{name}_{number}"))
    });
    renamed.collect()
}

/// About how many bytes these very rows take once encoded, whatever buffers they share.
fn encoded_size(array: &dyn Array) -> usize {
    let offsets = array.len() * size_of::<i32>();
    let elements = |values: &dyn Array, bounds: &OffsetBuffer<i32>| {
        let (first, last) = (bounds[0] as usize, bounds[array.len()] as usize);
        encoded_size(&values.slice(first, last - first))
    };
    match array.data_type() {
        DataType::Utf8View => offsets + array.as_string_view().total_bytes_len(),
        DataType::BinaryView => offsets + array.as_binary_view().total_bytes_len(),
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
