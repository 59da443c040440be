//! Which columns a task sends, and in what types its results come back.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use itertools::Itertools;
use keyfold_operators::batch_of;
use keyfold_types::{Result, TIME_ZONE_KEY};

use crate::plain::plain_schema;
use crate::{Columns, Shape, Stage};

pub(super) struct Layout {
    pub columns: Columns,
    /// The input's columns that go to the worker, each once.
    pub sent: Vec<usize>,
    /// Of what the worker gets. For combiners, a last column has each row's key as bytes.
    pub sent_schema: SchemaRef,
    /// Of what it gives, in the engine's types and in its own. For combiners, a last column has
    /// those bytes again.
    pub results: SchemaRef,
    pub plain_results: SchemaRef,
    /// Of the operator's rows.
    pub output: SchemaRef,
    key_bytes: Option<RowConverter>,
}

impl Layout {
    pub fn new(stage: &Stage, columns: Columns, input: &Schema, output: SchemaRef) -> Result<Self> {
        let shows_keys = matches!(stage.shape, Shape::Groups { .. });
        let keys = columns.keys.iter().filter(|_| shows_keys);
        let sent = columns.arguments.iter().chain(keys).copied().unique();
        let sent = sent.collect_vec();
        let nullable = |field: &Field| FieldRef::new(field.clone().with_nullable(true));
        let mut sent_fields = sent
            .iter()
            .map(|&at| nullable(input.field(at)))
            .collect_vec();
        let results = output.fields()[columns.kept.len()..].iter();
        let mut results = results.map(|field| nullable(field)).collect_vec();

        let mut key_bytes = None;
        if matches!(stage.shape, Shape::Combine { .. }) {
            let field = |&key: &usize| SortField::new(input.field(key).data_type().clone());
            key_bytes = Some(RowConverter::new(columns.keys.iter().map(field).collect())?);
            let bytes = Arc::new(Field::new("key", DataType::Binary, true));
            sent_fields.push(bytes.clone());
            results.push(bytes);
        }
        let zone = stage.environment.settings.get(TIME_ZONE_KEY);
        let zone = zone.map_or("UTC", String::as_str);
        Ok(Self {
            sent_schema: plain_schema(&sent_fields, zone),
            plain_results: plain_schema(&results, zone),
            results: Arc::new(Schema::new(results)),
            columns,
            sent,
            output,
            key_bytes,
        })
    }

    /// The place of one of the input's columns in what the worker gets.
    pub fn place(&self, column: usize) -> Option<usize> {
        self.sent.iter().position(|&sent| sent == column)
    }

    /// The columns of `batch` that the worker gets, still in the engine's types.
    pub fn select(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let sent = batch.project(&self.sent)?;
        let Some(converter) = &self.key_bytes else {
            return Ok(sent);
        };
        let keys = match &self.columns.keys[..] {
            [] => BinaryArray::from_iter_values(std::iter::repeat_n([], batch.num_rows())),
            keys => converter
                .convert_columns(batch.project(keys)?.columns())?
                .try_into_binary()?,
        };
        let mut fields = sent.schema().fields().to_vec();
        fields.extend(self.sent_schema.fields().last().cloned());
        let columns = [sent.columns(), &[Arc::new(keys)]].concat();
        batch_of(&Schema::new(fields).into(), columns, batch.num_rows())
    }

    /// The kept columns of `batch`, with nulls for results.
    pub fn without_results(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let kept = batch.project(&self.columns.kept)?;
        self.padded(kept.columns().to_vec(), &[], batch.num_rows())
    }

    /// The operator's rows for results that stand by themselves.
    pub fn alone(&self, results: &RecordBatch) -> Result<RecordBatch> {
        let rows = results.num_rows();
        match (&self.key_bytes, results.columns().split_last()) {
            (Some(converter), Some((bytes, states))) => {
                let (parser, bytes) = (converter.parser(), bytes.as_binary::<i32>());
                let keys = (0..bytes.len()).map(|row| parser.parse(bytes.value(row)));
                self.padded(converter.convert_rows(keys)?, states, rows)
            }
            _ => self.padded(Vec::new(), results.columns(), rows),
        }
    }

    /// Fills the output's columns between `first` and `last` with nulls.
    fn padded(
        &self,
        mut first: Vec<ArrayRef>,
        last: &[ArrayRef],
        rows: usize,
    ) -> Result<RecordBatch> {
        let fields = self.output.fields();
        let between = fields[first.len()..fields.len() - last.len()].iter();
        first.extend(between.map(|field| new_null_array(field.data_type(), rows)));
        first.extend_from_slice(last);
        batch_of(&self.output, first, rows)
    }
}
