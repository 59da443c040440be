//! Leaves out the high bytes of 64-bit integers and states where all are zero, as they are in most
//! ids and counts, for rows that go to another process.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, RecordBatch, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Schema, SchemaRef};
use keyfold_types::Result;

use crate::batch_of;

/// In a narrowed field's metadata, the type that it had.
const WAS: &str = "narrowed";

/// A first batch of fewer rows is not worth another schema.
const LEAST_ROWS: usize = 256;

/// Narrows a run of batches. A column only ever gets wider, so their schema seldom changes.
#[derive(Default)]
pub struct Narrower {
    /// Each column's bytes, with 8 for one that stays as it is. Empty until it has begun.
    widths: Vec<usize>,
    schema: Option<SchemaRef>,
}

impl Narrower {
    pub fn narrow(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        if self.widths.is_empty() && batch.num_rows() < LEAST_ROWS {
            return Ok(batch.clone());
        }
        self.widths.resize(batch.num_columns(), 0);
        let mut columns = batch.columns().to_vec();
        for (column, width) in columns.iter_mut().zip(&mut self.widths) {
            let before = *width;
            if before < 8 {
                (*column, *width) = narrowed(column, before)?;
            }
            if *width != before {
                self.schema = None;
            }
        }
        let schema = self.schema.get_or_insert_with(|| {
            let fields = batch.schema_ref().fields().iter().zip(&columns);
            let fields = fields.map(|(field, column)| {
                let (was, now) = (field.data_type(), column.data_type());
                let note = (was != now).then(|| (WAS.to_owned(), was.to_string()));
                let field = field.as_ref().clone().with_data_type(now.clone());
                field.with_metadata(HashMap::from_iter(note))
            });
            Arc::new(Schema::new(fields.collect::<Vec<_>>()))
        });
        batch_of(schema, columns, batch.num_rows())
    }
}

/// The batch that a [`Narrower`] was given.
pub fn widen(batch: RecordBatch) -> Result<RecordBatch> {
    let mut fields = batch.schema_ref().fields().iter();
    if !fields.any(|field| field.metadata().contains_key(WAS)) {
        return Ok(batch);
    }
    let (schema, mut columns, rows) = batch.into_parts();
    let mut fields = schema.fields().to_vec();
    for (field, column) in fields.iter_mut().zip(&mut columns) {
        let Some(was) = field.metadata().get(WAS) else {
            continue;
        };
        let data = column.to_data();
        let values = match data.data_type() {
            DataType::UInt8 => widened::<u8>(&data),
            DataType::UInt16 => widened::<u16>(&data),
            _ => widened::<u32>(&data),
        };
        *column = array_of(was.parse()?, values, rows, column.nulls())?;
        let wide = field.as_ref().clone().with_metadata(HashMap::new());
        *field = Arc::new(wide.with_data_type(column.data_type().clone()));
    }
    batch_of(&Arc::new(Schema::new(fields)), columns, rows)
}

/// The column in the fewest bytes that hold it and are at `least` so many, and their number.
fn narrowed(column: &ArrayRef, least: usize) -> Result<(ArrayRef, usize)> {
    let data_type = column.data_type();
    if !matches!(data_type, DataType::Int64 | DataType::FixedSizeBinary(8)) {
        return Ok((column.clone(), 8));
    }
    let (data, rows) = (column.to_data(), column.len());
    let (words, _) = data.buffers()[0][8 * data.offset()..].as_chunks::<8>();
    let words = words[..rows].iter().map(|word| u64::from_ne_bytes(*word));
    let bits = u64::BITS
        - words
            .clone()
            .fold(0, |all, word| all | word)
            .leading_zeros();
    let width = (bits as usize).div_ceil(8).next_power_of_two().max(least);
    let (data_type, values) = match width {
        1 => (DataType::UInt8, buffer_of(words.map(|word| word as u8))),
        2 => (DataType::UInt16, buffer_of(words.map(|word| word as u16))),
        4 => (DataType::UInt32, buffer_of(words.map(|word| word as u32))),
        _ => return Ok((column.clone(), 8)),
    };
    Ok((array_of(data_type, values, rows, column.nulls())?, width))
}

fn widened<T: ArrowNativeType + Into<u64>>(data: &ArrayData) -> Buffer {
    let values = &data.buffer::<T>(0)[..data.len()];
    buffer_of(values.iter().map(|&value| -> u64 { value.into() }))
}

fn buffer_of<T: ArrowNativeType>(values: impl Iterator<Item = T>) -> Buffer {
    Buffer::from_vec(values.collect())
}

fn array_of(
    data_type: DataType,
    values: Buffer,
    rows: usize,
    nulls: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type).len(rows).add_buffer(values);
    Ok(make_array(data.nulls(nulls.cloned()).build()?))
}
