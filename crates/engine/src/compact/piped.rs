//! A [`Pipeline`] as an operator, for readers other than a fold.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_fold::{Column, in_form};
use keyfold_insight::{Describe, Role, Step};
use keyfold_operators::{Portions, batch_of};
use keyfold_types::Result;

use super::as_compact_scan;
use super::pipeline::{Pipeline, stage_of};
use super::run::Run;
use crate::operator::{Batches, Node, Operator, Plan, coalesced, partition_count, read};
use crate::plan::column;
use crate::profile::listed;

/// The `wanted` columns of the rows of `input`, each in the cheapest form, and what those are.
pub(crate) fn compacted(
    input: Plan,
    wanted: Vec<PhysicalExprRef>,
    any_order: bool,
) -> Result<(Plan, Vec<Column>)> {
    let (source, pipeline, columns) = Pipeline::below(input, wanted, any_order)?;
    let field = |(at, it): (usize, &Column)| Field::new(at.to_string(), it.stored.clone(), true);
    let fields: Vec<_> = columns.iter().enumerate().map(field).collect();
    let plan = piped(source, Some(Arc::new(pipeline)), Schema::new(fields).into());
    Ok((plan, columns))
}

/// `plan`, with the filters and projections at its top run on compact columns if that pays.
pub(crate) fn fused(plan: Plan, is_long: impl FnOnce() -> bool) -> Result<Plan> {
    let below = |plan: &Plan| stage_of(plan).map(|(_, below)| below);
    let source = std::iter::successors(below(&plan), below).last();
    if source.is_none_or(|source| as_compact_scan(source.as_ref()).is_none()) || !is_long() {
        return Ok(plan);
    }
    let schema = plan.schema();
    let wanted = (0..schema.fields().len()).map(|index| column(&plan, index));
    let (source, pipeline, _) = Pipeline::below(plan.clone(), wanted.collect(), false)?;
    Ok(match pipeline.has_filter() || pipeline.uses_dictionary() {
        true => piped(source, Some(Arc::new(pipeline)), schema),
        false => plan,
    })
}

/// The rows of a compact `input` in the types of `schema`.
pub(crate) fn plainly(input: Plan, schema: SchemaRef) -> Plan {
    match input.schema() == schema {
        true => input,
        false => piped(input, None, schema),
    }
}

fn piped(input: Plan, pipeline: Option<Arc<Pipeline>>, schema: SchemaRef) -> Plan {
    let partitions = partition_count(input.as_ref());
    Piped { pipeline }.into_plan(vec![input], schema, partitions)
}

struct Piped {
    pipeline: Option<Arc<Pipeline>>,
}

impl Operator for Piped {
    const NAME: &'static str = "Select";

    /// Only what it filters by and computes is worth telling.
    fn describe(node: &Node<Self>) -> Option<(Role, Describe)> {
        let pipeline = node.operator.pipeline.clone();
        let pipeline =
            pipeline.filter(|it| it.has_filter() || it.computations().next().is_some())?;
        let describe = move || {
            let (filters, computes) = (listed(pipeline.filters()), listed(pipeline.computations()));
            match (filters.is_empty(), computes.is_empty()) {
                (true, _) => Step::new("Project", computes),
                (false, true) => Step::new("Filter", filters),
                (false, false) => Step::new("Filter", format!("{filters}; computes {computes}")),
            }
        };
        Some((Role::Streaming, Box::new(describe)))
    }

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let pipeline = node.operator.pipeline.as_ref();
        let piping = Piping {
            input: read(&node.inputs[0], partition, &context),
            portions: pipeline.map_or_else(|| Portions::new([]), |it| it.portions()),
            run: pipeline.map(Pipeline::start),
            schema: node.schema(),
        };
        let batches = stream::try_unfold(piping, Piping::next).boxed();
        Ok(match pipeline.is_some_and(|it| it.has_filter()) {
            true => coalesced(batches, &node.schema()),
            false => batches,
        })
    }
}

struct Piping {
    input: Batches,
    portions: Portions,
    run: Option<Run>,
    schema: SchemaRef,
}

impl Piping {
    async fn next(mut self) -> Result<Option<(arrow::array::RecordBatch, Self)>> {
        loop {
            while let Some(portion) = self.portions.take() {
                let (columns, rows) = match &mut self.run {
                    Some(run) => run.apply(&portion)?,
                    None => (portion.columns().to_vec(), portion.num_rows()),
                };
                if rows == 0 {
                    continue;
                }
                self.portions.gave(&columns, rows);
                let columns = columns.iter().zip(self.schema.fields());
                let columns = columns.map(|(column, field)| in_form(column, field.data_type()));
                let batch = batch_of(&self.schema, columns.collect::<Result<_>>()?, rows)?;
                return Ok(Some((batch, self)));
            }
            match self.input.try_next().await? {
                Some(batch) => self.portions.refill(batch),
                None => return Ok(None),
            }
        }
    }
}

impl fmt::Display for Piped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let filters = self.pipeline.iter().flat_map(|it| it.filters());
        write!(f, "filters=[{}]", listed(filters))
    }
}
