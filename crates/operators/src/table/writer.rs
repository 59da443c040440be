//! Fills a table from several threads.
//!
//! A block is stored as narrowly as the rows so far allow, because the whole column's range and
//! dictionary are known only at the end. Then the blocks in memory are brought to the column's
//! compact type, so that reading them costs nothing. Those on disk are converted as they are read.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use keyfold_fold::{Domain, Memory, Reservation};
use keyfold_types::Result;
use parking_lot::Mutex;

use super::dictionary::{Dictionary, code_type};
use super::integers::{ValueRange, narrowed, narrowest, value_range};
use super::{Column, Table};
use crate::footprint::tighten_batch;
use crate::{Block, Spool, batch_of};

/// A fold takes a few microseconds for this many narrow rows, which hides the cost of a batch.
const BLOCK_ROWS: usize = 32 << 10;

/// Bounds the blocks of wide rows.
const BLOCK_BYTES: usize = 4 << 20;

/// The most texts that a column's dictionary may have. Past this, states indexed by code miss the
/// cache as often as a hash table does.
const MOST_TEXTS: usize = 1 << 21;

/// A dictionary of this many fits the cache. A larger one takes several queries to repay its
/// coding.
const FEW_TEXTS: usize = 1 << 14;

pub struct TableWriter {
    schema: SchemaRef,
    spool: Spool,
    columns: Vec<ColumnWriter>,
}

enum ColumnWriter {
    Text(Box<Dictionary>),
    Other(Mutex<Option<ValueRange>>),
}

/// Writes one partition, whose rows keep their order.
pub struct PartitionWriter<'a> {
    table: &'a TableWriter,
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    pending_bytes: usize,
    blocks: Vec<Block>,
}

impl TableWriter {
    /// For a table that will be read many times.
    pub fn new(schema: SchemaRef, memory: &Arc<Memory>) -> Self {
        Self::coding(schema, memory, MOST_TEXTS)
    }

    /// For a table that may be read only once.
    pub fn quick(schema: SchemaRef, memory: &Arc<Memory>) -> Self {
        Self::coding(schema, memory, FEW_TEXTS)
    }

    fn coding(schema: SchemaRef, memory: &Arc<Memory>, most_texts: usize) -> Self {
        // Dictionaries cannot spill, so they get only a part of the budget.
        let dictionaries = memory.share(memory.limit() / 2);
        let column = |field: &Arc<Field>| match field.data_type() {
            DataType::Utf8View => {
                let claim = dictionaries.share(memory.limit() / 8).reservation();
                ColumnWriter::Text(Box::new(Dictionary::new(claim, most_texts)))
            }
            _ => ColumnWriter::Other(Mutex::new(None)),
        };
        Self {
            columns: schema.fields().iter().map(column).collect(),
            schema,
            spool: Spool::new(memory.clone()),
        }
    }

    pub fn partition(&self) -> PartitionWriter<'_> {
        PartitionWriter {
            table: self,
            pending: Vec::new(),
            pending_rows: 0,
            pending_bytes: 0,
            blocks: Vec::new(),
        }
    }

    /// Takes what each [`PartitionWriter`] finished with.
    pub fn finish(self, partitions: Vec<Vec<Block>>) -> Result<Table> {
        let mut claims = Vec::new();
        let columns: Vec<_> = (self.columns.into_iter().zip(self.schema.fields()))
            .map(|(column, field)| column.finish(field.data_type(), &mut claims))
            .collect();
        let (mut blocks, mut partition_ends) = (Vec::new(), Vec::new());
        for partition in partitions {
            blocks.extend(partition);
            partition_ends.push(blocks.len());
        }
        for (batch, claim) in blocks.iter_mut().filter_map(Block::held) {
            settle(batch, claim, &columns)?;
        }
        Ok(Table {
            schema: self.schema,
            columns,
            blocks,
            partition_ends,
            _dictionary_claims: claims,
        })
    }
}

impl PartitionWriter<'_> {
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = tighten_batch(batch)?;
        self.pending_rows += batch.num_rows();
        self.pending_bytes += batch.get_array_memory_size();
        self.pending.push(batch);
        if self.pending_rows >= BLOCK_ROWS || self.pending_bytes >= BLOCK_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Block>> {
        self.flush()?;
        Ok(self.blocks)
    }

    fn flush(&mut self) -> Result<()> {
        let batch = concat_batches(&self.table.schema, &std::mem::take(&mut self.pending))?;
        (self.pending_rows, self.pending_bytes) = (0, 0);
        if batch.num_rows() > 0 {
            let columns = self.table.columns.iter().zip(batch.columns());
            let columns = columns
                .map(|(writer, array)| writer.encode(array))
                .collect::<Result<_>>()?;
            self.blocks
                .push(self.table.spool.keep(&stored(columns, batch.num_rows())?)?);
        }
        Ok(())
    }
}

impl ColumnWriter {
    fn encode(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match self {
            Self::Text(dictionary) => Ok(dictionary
                .encode(array.as_string_view())?
                .unwrap_or_else(|| array.clone())),
            Self::Other(so_far) => {
                let range = value_range(array);
                let mut guard = so_far.lock();
                let range = guard
                    .iter()
                    .copied()
                    .chain(range)
                    .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
                *guard = range;
                drop(guard);
                Ok(narrowed(array, range))
            }
        }
    }

    fn finish(self, data_type: &DataType, claims: &mut Vec<Reservation>) -> Column {
        match self {
            Self::Text(dictionary) => {
                let (values, complete, claim) = dictionary.finish();
                claims.push(claim);
                let (compact_type, domain) = if complete {
                    let codes = code_type(values.len());
                    let coded = DataType::Dictionary(codes.into(), data_type.clone().into());
                    (coded, Domain::Dictionary(values.clone()))
                } else {
                    (data_type.clone(), Domain::Unknown)
                };
                Column {
                    compact_type,
                    domain,
                    dictionary: Some(values),
                }
            }
            Self::Other(range) => {
                let range = range.into_inner();
                Column {
                    compact_type: narrowest(data_type, range),
                    domain: range.map_or(Domain::Unknown, |(least, greatest)| {
                        Domain::Range(least, greatest)
                    }),
                    dictionary: None,
                }
            }
        }
    }
}

/// Brings each column of a held block to its compact type, as far as the budget allows.
fn settle(batch: &mut RecordBatch, claim: &mut Reservation, columns: &[Column]) -> Result<()> {
    let width = |data_type: &DataType| match data_type {
        DataType::Dictionary(codes, _) => codes.primitive_width(),
        other => other.primitive_width(),
    };
    let arrays = batch.columns().iter().zip(columns).map(|(array, column)| {
        let widths = width(&column.compact_type).zip(width(array.data_type()));
        let growth = widths.map(|(compact, stored)| compact.saturating_sub(stored) * array.len());
        match growth {
            Some(growth) if claim.try_resize(claim.bytes() + growth) => {
                column.convert(array.clone(), &column.compact_type)
            }
            _ => Ok(array.clone()),
        }
    });
    *batch = stored(arrays.collect::<Result<_>>()?, batch.num_rows())?;
    Ok(())
}

/// A batch of whatever types its columns were given.
fn stored(columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields = columns
        .iter()
        .map(|column| Field::new("", column.data_type().clone(), true));
    batch_of(
        &Arc::new(Schema::new(fields.collect::<Vec<_>>())),
        columns,
        rows,
    )
}
