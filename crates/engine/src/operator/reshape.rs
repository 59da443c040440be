//! Small operators that work on each partition by itself: expand, explode, row numbers, tail and
//! split.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_insight::{Describe, Role};
use keyfold_operators::{Spool, batch_of, sequence, weave};
use keyfold_types::Result;

use super::{Batches, Node, Operator, Plan, deferred, evaluate, gather, partition_count, read};
use crate::cluster::partition_number;
use crate::profile::{column_name, listed};
use crate::resources::memory_of;

/// Each row once for each of `projections`. If `by_row`, those of one row are neighbours.
pub(crate) fn expand(
    input: Plan,
    projections: Vec<Vec<PhysicalExprRef>>,
    by_row: bool,
    schema: SchemaRef,
) -> Plan {
    // Rows are woven from all their copies at once, which should fit the cache.
    const WOVEN_ROWS: usize = 1 << 16;
    const LEAST_ROWS: usize = 256;
    let partitions = partition_count(input.as_ref());
    let input = match by_row {
        true => split(
            input,
            (WOVEN_ROWS / projections.len().max(1)).max(LEAST_ROWS),
        ),
        false => input,
    };
    Expand {
        projections,
        by_row,
    }
    .into_plan(vec![input], schema, partitions)
}

struct Expand {
    projections: Vec<Vec<PhysicalExprRef>>,
    by_row: bool,
}

impl Operator for Expand {
    const NAME: &'static str = "Expand";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (expand, schema) = (node.operator.clone(), node.schema());
        let batches =
            read(&node.inputs[0], partition, &context).map(move |batch| -> Result<Batches> {
                let (batch, by_row) = (batch?, expand.by_row);
                let (expand, schema) = (expand.clone(), schema.clone());
                let copies = (0..expand.projections.len()).map(move |index| {
                    batch_of(
                        &schema,
                        evaluate(&expand.projections[index], &batch)?,
                        batch.num_rows(),
                    )
                });
                Ok(if by_row {
                    stream::iter(weave(&copies.collect::<Result<Vec<_>>>()?)?).boxed()
                } else {
                    stream::iter(copies).boxed()
                })
            });
        Ok(batches.try_flatten().boxed())
    }
}

impl fmt::Display for Expand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} copies of each row", self.projections.len())
    }
}

/// A row for each element of the columns `lists`. If `is_outer`, also for a row without any.
pub(crate) fn explode(input: Plan, lists: Vec<usize>, is_outer: bool, schema: SchemaRef) -> Plan {
    let partitions = partition_count(input.as_ref());
    let name = |&list: &usize| column_name(input.schema().field(list).name());
    let names = listed(lists.iter().map(name));
    Explode {
        lists,
        is_outer,
        names,
    }
    .into_plan(vec![input], schema, partitions)
}

struct Explode {
    lists: Vec<usize>,
    is_outer: bool,
    names: String,
}

impl Operator for Explode {
    const NAME: &'static str = "Explode";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (explode, schema) = (node.operator.clone(), node.schema());
        let batches = read(&node.inputs[0], partition, &context).map(move |batch| {
            let Self {
                lists, is_outer, ..
            } = explode.as_ref();
            keyfold_operators::explode(batch?, lists, *is_outer, schema.clone()).map(stream::iter)
        });
        Ok(batches.try_flatten().boxed())
    }
}

impl fmt::Display for Explode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.names)
    }
}

/// Adds the column of `monotonically_increasing_id`.
pub(crate) fn number_rows(input: Plan, schema: SchemaRef) -> Plan {
    let partitions = partition_count(input.as_ref());
    NumberRows.into_plan(vec![input], schema, partitions)
}

/// The bits of a row's number that count it within its partition.
const ROW_BITS: u32 = 33;

/// The partition and the position of the row that has this number.
pub(super) fn place_of_row(number: i64, context: &TaskContext) -> (usize, usize) {
    let partition = (number >> ROW_BITS) as usize - partition_number(context, 0);
    (partition, (number & ((1 << ROW_BITS) - 1)) as usize)
}

struct NumberRows;

impl Operator for NumberRows {
    const NAME: &'static str = "NumberRows";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (schema, mut seen) = (node.schema(), 0);
        let first = (partition_number(&context, partition) as i64) << ROW_BITS;
        let batches = read(&node.inputs[0], partition, &context).map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            columns.push(Arc::new(sequence(first, 1, seen..seen + rows as u64)));
            seen += rows as u64;
            batch_of(&schema, columns, rows)
        });
        Ok(batches.boxed())
    }
}

impl fmt::Display for NumberRows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("numbers the rows of each partition")
    }
}

/// The last `rows` rows.
pub(crate) fn tail(input: Plan, rows: usize) -> Plan {
    let schema = input.schema();
    Tail { rows }.into_plan(vec![gather(input, 1)], schema, 1)
}

struct Tail {
    rows: usize,
}

impl Operator for Tail {
    const NAME: &'static str = "Tail";

    fn execute(node: Node<Self>, _: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (memory, wanted) = (memory_of(&context)?, node.operator.rows);
        let spool = Spool::new(memory.share(memory.limit() / 4));
        let mut batches = read(&node.inputs[0], 0, &context);
        Ok(deferred(async move {
            let (mut blocks, mut held) = (VecDeque::new(), 0);
            while let Some(batch) = batches.try_next().await? {
                let rows = batch.num_rows().min(wanted);
                blocks.push_back(spool.keep(&batch.slice(batch.num_rows() - rows, rows))?);
                held += rows;
                while let Some(first) = blocks.pop_front_if(|first| held - first.rows() >= wanted) {
                    held -= first.rows();
                }
            }
            let mut surplus = held.saturating_sub(wanted);
            let batches = blocks.into_iter().map(move |block| {
                let skipped = std::mem::take(&mut surplus);
                Ok(block.read()?.slice(skipped, block.rows() - skipped))
            });
            Ok(stream::iter(batches).boxed())
        }))
    }
}

impl fmt::Display for Tail {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "rows={}", self.rows)
    }
}

/// The same rows in batches of at most `rows`.
pub(crate) fn split(input: Plan, rows: usize) -> Plan {
    let (schema, partitions) = (input.schema(), partition_count(input.as_ref()));
    Split { rows }.into_plan(vec![input], schema, partitions)
}

struct Split {
    rows: usize,
}

impl Operator for Split {
    const NAME: &'static str = "Split";

    fn describe(_: &Node<Self>) -> Option<(Role, Describe)> {
        None
    }

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let rows = node.operator.rows;
        let pieces = read(&node.inputs[0], partition, &context).map_ok(move |batch| {
            let starts = stream::iter((0..batch.num_rows()).step_by(rows));
            starts.map(move |start| Ok(batch.slice(start, rows.min(batch.num_rows() - start))))
        });
        Ok(pieces.try_flatten().boxed())
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "rows={}", self.rows)
    }
}
