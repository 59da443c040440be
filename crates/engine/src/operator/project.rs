//! Computes columns, on as few rows at a time as keeps the results small.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use keyfold_insight::{Describe, Role, Step};
use keyfold_operators::{Portions, batch_of};
use keyfold_types::Result;

use super::{Batches, Node, Operator, Plan, evaluate, partition_count, read};
use crate::profile::{computed, listed};

/// Each of `columns` is an expression and its name.
pub(crate) fn project(
    input: Plan,
    columns: impl IntoIterator<Item = (PhysicalExprRef, String)>,
) -> Result<Plan> {
    let (below, mut expressions, mut fields) = (input.schema(), Vec::new(), Vec::new());
    for (expression, name) in columns {
        let result = expression.return_field(&below)?;
        let data_type = result.data_type().clone();
        fields.push(Field::new(name, data_type, result.is_nullable()));
        expressions.push(expression);
    }
    let partitions = partition_count(input.as_ref());
    Ok(Project { expressions }.into_plan(vec![input], Schema::new(fields).into(), partitions))
}

pub(crate) struct Project {
    pub(crate) expressions: Vec<PhysicalExprRef>,
}

impl Operator for Project {
    const NAME: &'static str = "Project";

    /// Only what it computes is worth telling.
    fn describe(node: &Node<Self>) -> Option<(Role, Describe)> {
        let is_computed = |expression: &PhysicalExprRef| !expression.is::<Column>();
        if !node.operator.expressions.iter().any(is_computed) {
            return None;
        }
        let (project, schema) = (node.operator.clone(), node.schema());
        let describe = move || {
            let columns = project.expressions.iter().zip(schema.fields());
            let named =
                columns.filter_map(|(expression, field)| computed(expression, field.name()));
            Step::new(Self::NAME, listed(named))
        };
        Some((Role::Streaming, Box::new(describe)))
    }

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let project = node.operator.clone();
        let is_computed = project
            .expressions
            .iter()
            .map(|it| !it.is::<Column>())
            .collect();
        let compute = move |batch: &RecordBatch| evaluate(&project.expressions, batch);
        Ok(in_portions(
            &node,
            partition,
            &context,
            is_computed,
            compute,
        ))
    }
}

/// The columns that `compute` makes of a node's input. Those that are not computed only pass on.
pub(super) fn in_portions<O: Operator>(
    node: &Node<O>,
    partition: usize,
    context: &Arc<TaskContext>,
    is_computed: Vec<bool>,
    compute: impl Fn(&RecordBatch) -> Result<Vec<ArrayRef>> + Send + 'static,
) -> Batches {
    let schema = node.schema();
    let computed = schema.fields().iter().zip(is_computed).filter(|it| it.1);
    let projecting = Projecting {
        portions: Portions::new(computed.map(|(field, _)| field.data_type())),
        input: read(&node.inputs[0], partition, context),
        compute,
        schema,
    };
    stream::try_unfold(projecting, Projecting::next).boxed()
}

struct Projecting<F> {
    compute: F,
    schema: SchemaRef,
    input: Batches,
    portions: Portions,
}

impl<F: Fn(&RecordBatch) -> Result<Vec<ArrayRef>>> Projecting<F> {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        loop {
            if let Some(portion) = self.portions.take() {
                let columns = (self.compute)(&portion)?;
                self.portions.gave(&columns, portion.num_rows());
                let batch = batch_of(&self.schema, columns, portion.num_rows())?;
                return Ok(Some((batch, self)));
            }
            match self.input.try_next().await? {
                Some(batch) => self.portions.refill(batch),
                None => return Ok(None),
            }
        }
    }
}

impl fmt::Display for Project {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "[{}]", self.expressions.iter().format(", "))
    }
}
