//! Takes whales' lists around an operator that only moves, drops or repeats rows: a sort, a limit or
//! a join.
//!
//! The lists wait in their pages. Their row goes through the operator with empty ones, and with a
//! number in one more column, by which it finds them again. No row changes its place for that.

use std::fmt;
use std::iter::once;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Int32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Int32Type, Schema, SchemaRef};
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_insight::{Describe, Role};
use keyfold_operators::batch_of;
use keyfold_types::Result;
use parking_lot::Mutex;

use super::consumer::Consumer;
use super::long::LongList;
use super::output::{Output, Shape};
use super::whale::WhaleRow;
use crate::operator::{Batches, Node, Operator, Plan, partition_count, read};

/// What `arrange` makes of `input`. It must keep all columns, and look only at those that are `read`.
pub(crate) fn past_whales(
    input: Plan,
    read: impl IntoIterator<Item = usize>,
    arrange: impl FnOnce(Plan) -> Result<Plan>,
) -> Result<Plan> {
    match Detour::begin(&input, read) {
        Some((numbered, detour)) => Ok(detour.end(arrange(numbered)?, input.schema())),
        None => arrange(input),
    }
}

/// Whether `plan` may give whales whose place among the other rows has been chosen.
pub(crate) fn ends_detour(plan: &Plan) -> bool {
    plan.is::<Node<Rejoin>>()
}

#[derive(Clone, Default)]
pub(crate) struct Detour {
    /// By the number of their row.
    waiting: Arc<Mutex<Vec<Lists>>>,
    /// For each column at the end, which one it was at the beginning, unless they are the same.
    origins: Option<Arc<[Option<usize>]>>,
}

type Lists = Vec<(usize, LongList)>;

pub(crate) enum Piece {
    Rows(RecordBatch),
    Whale(WhaleRow),
}

impl Detour {
    /// `input` with numbers in place of its whales. `None` if it has none, or if a list is `read`.
    pub(crate) fn begin(
        input: &Plan,
        read: impl IntoIterator<Item = usize>,
    ) -> Option<(Plan, Self)> {
        let schema = input.schema();
        let is_list = |column: usize| matches!(schema.field(column).data_type(), DataType::List(_));
        if !(0..schema.fields().len()).any(is_list) || read.into_iter().any(is_list) {
            return None;
        }
        let detour = Self::default();
        let leave = |output: &mut Output| output.consumer = Consumer::Detour(detour.clone());
        Some((super::with_output(input, leave)?, detour))
    }

    /// For rows whose columns change on the way. Each has its position at the beginning, if any.
    pub(crate) fn into_columns(self, origins: Arc<[Option<usize>]>) -> Self {
        let origins = Some(origins);
        Self { origins, ..self }
    }

    /// The rows of `input` with their lists, and without their numbers, as `schema` has them.
    pub(crate) fn end(self, input: Plan, schema: SchemaRef) -> Plan {
        rejoined(input, self, Output::new(Shape::Groups, schema))
    }

    pub(super) fn enter(&self, row: WhaleRow) -> Result<RecordBatch> {
        let mut waiting = self.waiting.lock();
        let number = (!row.whales.is_empty()).then_some(waiting.len() as i32);
        waiting.push(row.whales);
        numbered(row.batch, number)
    }

    /// The rows of `batch` in their order, without their numbers.
    pub(crate) fn pieces(&self, mut batch: RecordBatch) -> Vec<Piece> {
        let numbers = batch.remove_column(batch.num_columns() - 1);
        let numbers = numbers.as_primitive::<Int32Type>();
        let is_numbered = numbers.logical_nulls();
        let whale_rows = match &is_numbered {
            Some(is_numbered) => Vec::from_iter(is_numbered.valid_indices()),
            None => Vec::from_iter(0..numbers.len()),
        };
        let (mut pieces, mut start) = (Vec::new(), 0);
        for row in whale_rows.into_iter().chain([numbers.len()]) {
            if row > start {
                pieces.push(Piece::Rows(batch.slice(start, row - start)));
            }
            if let Some(&number) = numbers.values().get(row) {
                pieces.push(Piece::Whale(WhaleRow {
                    batch: batch.slice(row, 1),
                    whales: self.lists_of(number),
                }));
            }
            start = row + 1;
        }
        pieces
    }

    fn lists_of(&self, number: i32) -> Lists {
        let lists = self.waiting.lock()[number as usize].clone();
        let Some(origins) = &self.origins else {
            return lists;
        };
        let list = |(column, origin): (usize, &Option<usize>)| {
            let (_, list) = lists.iter().find(|(at, _)| Some(*at) == *origin)?;
            Some((column, list.clone()))
        };
        origins.iter().enumerate().filter_map(list).collect()
    }
}

impl Piece {
    /// A whale as an ordinary row, if that is `wanted` and its lists fit.
    pub(crate) fn loaded_if(self, wanted: bool) -> Result<Self> {
        Ok(match &self {
            Self::Whale(row) if wanted => row.whole_if_it_fits()?.map_or(self, Self::Rows),
            _ => self,
        })
    }
}

/// `schema` with the column for the numbers of whales.
pub(crate) fn with_number(schema: &Schema) -> SchemaRef {
    let number = Arc::new(Field::new("whale", DataType::Int32, true));
    let fields = schema.fields().iter().cloned().chain([number]);
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

pub(super) fn numbered(batch: RecordBatch, number: Option<i32>) -> Result<RecordBatch> {
    let (schema, mut columns, rows) = batch.into_parts();
    columns.push(Arc::new(match number {
        Some(number) => Int32Array::from_value(number, rows),
        None => Int32Array::new_null(rows),
    }));
    batch_of(&with_number(&schema), columns, rows)
}

/// The end of a detour. Like a fold, it takes in the projections and filters above it.
pub(super) struct Rejoin {
    detour: Detour,
    output: Output,
}

fn rejoined(input: Plan, detour: Detour, output: Output) -> Plan {
    let (schema, partitions) = (output.schema(), partition_count(input.as_ref()));
    Rejoin { detour, output }.into_plan(vec![input], schema, partitions)
}

pub(super) fn with_output(node: &Node<Rejoin>, change: impl FnOnce(&mut Output)) -> Plan {
    let mut output = node.operator.output.clone();
    change(&mut output);
    rejoined(node.inputs[0].clone(), node.operator.detour.clone(), output)
}

impl Operator for Rejoin {
    const NAME: &'static str = "Rejoin";

    fn describe(_: &Node<Self>) -> Option<(Role, Describe)> {
        None
    }

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let input = read(&node.inputs[0], partition, &context);
        let batches = input.map_ok(move |batch| {
            let rejoin = node.operator.clone();
            let pieces = rejoin.detour.pieces(batch).into_iter();
            stream::iter(pieces.flat_map(move |piece| {
                let batches = match piece {
                    Piece::Rows(rows) => Ok(rejoin.output.rows(rows)),
                    Piece::Whale(row) => rejoin.output.whale(row, partition),
                };
                batches.unwrap_or_else(|error| Box::new(once(Err(error))))
            }))
        });
        Ok(batches.try_flatten().boxed())
    }
}

impl fmt::Display for Rejoin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("lists too large to move")
    }
}
