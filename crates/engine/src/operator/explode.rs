//! Gives each element of a list a row, in the order of the rows and of their elements.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_types::Result;

use super::{Batches, Node, Operator, Plan, partition_count, read};
use crate::profile::{column_name, listed};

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
