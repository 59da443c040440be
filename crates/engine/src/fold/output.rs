//! From a fold's finished groups to the operator's batches.

use std::iter::once;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take};
use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::expressions::Column;
use keyfold_fold::{Finished, Finisher};
use keyfold_operators::{BATCH_ROWS, Portions, batch_of, owners};
use keyfold_types::Result;

use super::consumer::Consumer;
use super::detour::{numbered, with_number};
use super::long::LongList;
use super::whale::WhaleRow;
use crate::compact::Stage;
use crate::operator::evaluate;

pub(super) type BatchIterator = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

#[derive(Clone)]
pub(crate) enum Shape {
    /// A row for each group: its keys, then its measures.
    Groups,
    /// The one measure is `top_rows`, and each of those becomes a row of these columns.
    TopRows(Vec<TopColumn>),
}

#[derive(Clone, Copy)]
pub(crate) enum TopColumn {
    Key(usize),
    Field(usize),
}

#[derive(Clone)]
pub(super) struct Output {
    shape: Shape,
    schema: SchemaRef,
    /// Each with the schema that it gives.
    stages: Vec<(Stage, SchemaRef)>,
    pub consumer: Consumer,
}

impl Output {
    pub fn new(shape: Shape, schema: SchemaRef) -> Self {
        Self {
            shape,
            schema,
            stages: Vec::new(),
            consumer: Consumer::Whole,
        }
    }

    pub fn is_top(&self) -> bool {
        matches!(self.shape, Shape::TopRows(_))
    }

    /// That of the keys and the measures, unless this is a top N.
    pub fn groups_schema(&self) -> Option<SchemaRef> {
        (!self.is_top()).then(|| self.schema.clone())
    }

    pub fn push(&mut self, stage: Stage, schema: SchemaRef) {
        self.stages.push((stage, schema));
    }

    pub fn schema(&self) -> SchemaRef {
        let schema = self.stages.last().map_or(&self.schema, |(_, it)| it);
        match self.consumer {
            Consumer::Detour(_) => with_number(schema),
            _ => schema.clone(),
        }
    }

    pub fn batches(
        self,
        finisher: Finisher,
        partition: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> {
        finisher.flat_map(move |finished| {
            let batches = finished.and_then(|finished| match &self.shape {
                Shape::Groups => self.groups(finished, partition),
                Shape::TopRows(columns) => Ok(self.top_rows(finished, columns.clone())),
            });
            batches.unwrap_or_else(|error| Box::new(once(Err(error))))
        })
    }

    fn groups(&self, finished: Finished, partition: usize) -> Result<BatchIterator> {
        let batch = batch_of(&self.schema, finished.columns, finished.rows)?;
        if finished.whales.is_empty() {
            return Ok(self.rows(batch));
        }
        let whales = finished.whales.into_iter();
        let whales = whales
            .map(|(column, whale)| (column, LongList::Values(whale)))
            .collect();
        self.whale(WhaleRow { batch, whales }, partition)
    }

    pub fn whale(&self, row: WhaleRow, partition: usize) -> Result<BatchIterator> {
        match row.through(&self.stages)? {
            Some(row) => row.deliver(&self.consumer, partition),
            None => Ok(Box::new(std::iter::empty())),
        }
    }

    /// For rows among which is no whale. They go a few at a time if the stages make them large.
    pub fn rows(&self, batch: RecordBatch) -> BatchIterator {
        let computed = self.stages.iter().flat_map(|(stage, schema)| {
            computed_by(stage).map(|column| schema.field(column).data_type())
        });
        let (mut portions, output) = (Portions::new(computed), self.clone());
        portions.refill(batch);
        Box::new(std::iter::from_fn(move || {
            let portion = portions.take()?;
            Some(output.through_stages(portion, &mut portions))
        }))
    }

    fn through_stages(
        &self,
        mut batch: RecordBatch,
        portions: &mut Portions,
    ) -> Result<RecordBatch> {
        let (rows, mut computed) = (batch.num_rows(), Vec::new());
        for (stage, schema) in &self.stages {
            batch = match stage {
                Stage::Project(expressions) => {
                    batch_of(schema, evaluate(expressions, &batch)?, batch.num_rows())?
                }
                Stage::Filter(condition) => {
                    let kept = evaluate(std::slice::from_ref(condition), &batch)?;
                    filter_record_batch(&batch, kept[0].as_boolean())?
                }
            };
            computed.extend(computed_by(stage).map(|column| batch.column(column).clone()));
        }
        portions.gave(&computed, rows);
        match self.consumer {
            Consumer::Detour(_) => numbered(batch, None),
            _ => Ok(batch),
        }
    }

    fn top_rows(&self, mut finished: Finished, columns: Vec<TopColumn>) -> BatchIterator {
        let lists = finished.columns[finished.columns.len() - 1]
            .as_list::<i32>()
            .clone();
        // Each piece is some winners, and the group of each.
        let pieces: Box<dyn Iterator<Item = Result<(ArrayRef, UInt32Array)>> + Send> =
            match finished.whales.pop() {
                Some((_, whale)) => Box::new(whale.values().map(|rows| {
                    let rows = rows?;
                    let groups = UInt32Array::from_value(0, rows.len());
                    Ok((rows, groups))
                })),
                None => {
                    let groups = owners(lists.offsets());
                    Box::new((0..groups.len()).step_by(BATCH_ROWS).map(move |start| {
                        let rows = BATCH_ROWS.min(groups.len() - start);
                        Ok((lists.values().slice(start, rows), groups.slice(start, rows)))
                    }))
                }
            };
        let schema = self.schema.clone();
        Box::new(pieces.map(move |piece| {
            let (rows, groups) = piece?;
            let column = |column: &TopColumn| match *column {
                TopColumn::Key(key) => Ok(take(&finished.columns[key], &groups, None)?),
                TopColumn::Field(field) => Ok(rows.as_struct().column(field).clone()),
            };
            batch_of(
                &schema,
                columns.iter().map(column).collect::<Result<_>>()?,
                rows.len(),
            )
        }))
    }
}

/// The columns of a stage's result that it does not just pass on.
fn computed_by(stage: &Stage) -> impl Iterator<Item = usize> {
    let expressions = match stage {
        Stage::Project(expressions) => &expressions[..],
        Stage::Filter(_) => &[],
    };
    (0..expressions.len()).filter(|&column| !expressions[column].is::<Column>())
}
