//! Computes a chain of columns from one another, and holds each only until its last use.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use keyfold_operators::batch_of;
use keyfold_types::{Error, Result};

use super::project::in_portions;
use super::{Batches, Node, Operator, Plan, partition_count};
use crate::profile::{computed, listed};

/// Columns are numbered as slots: those of the input, and then one for each link.
pub(crate) struct Link {
    pub(crate) name: String,
    /// Reads a batch of `schema`, whose columns are in the slots `reads`.
    pub(crate) value: PhysicalExprRef,
    pub(crate) schema: SchemaRef,
    pub(crate) reads: Vec<usize>,
}

pub(crate) fn derive(
    input: Plan,
    links: Vec<Link>,
    outputs: Vec<usize>,
    schema: SchemaRef,
) -> Plan {
    let mut last_use = vec![0; input.schema().fields().len() + links.len()];
    let uses = links.iter().map(|link| &link.reads).chain([&outputs]);
    for (position, slots) in uses.enumerate() {
        slots.iter().for_each(|&slot| last_use[slot] = position);
    }
    let partitions = partition_count(input.as_ref());
    let derive = Derive {
        links,
        outputs,
        last_use,
    };
    derive.into_plan(vec![input], schema, partitions)
}

struct Derive {
    links: Vec<Link>,
    outputs: Vec<usize>,
    /// For each slot, the position of the last link that reads it. An output's lies past them all.
    last_use: Vec<usize>,
}

impl Derive {
    fn compute(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let gather = |slots: &[Option<ArrayRef>], wanted: &[usize]| {
            let columns: Option<Vec<_>> = wanted.iter().map(|&slot| slots[slot].clone()).collect();
            columns.ok_or_else(|| Error::internal("A column was freed before its last use."))
        };
        let rows = batch.num_rows();
        let mut slots: Vec<_> = batch.columns().iter().cloned().map(Some).collect();
        for (position, link) in self.links.iter().enumerate() {
            let read = batch_of(&link.schema, gather(&slots, &link.reads)?, rows)?;
            slots.push(Some(link.value.evaluate(&read)?.into_array(rows)?));
            for &slot in &link.reads {
                slots[slot].take_if(|_| self.last_use[slot] == position);
            }
        }
        gather(&slots, &self.outputs)
    }
}

impl Operator for Derive {
    const NAME: &'static str = "Project";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let (derive, passed) = (
            node.operator.clone(),
            node.inputs[0].schema().fields().len(),
        );
        let is_computed = derive.outputs.iter().map(|&slot| slot >= passed).collect();
        let compute = move |batch: &RecordBatch| derive.compute(batch);
        Ok(in_portions(
            &node,
            partition,
            &context,
            is_computed,
            compute,
        ))
    }
}

impl fmt::Display for Derive {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let links = self.links.iter();
        f.write_str(&listed(
            links.filter_map(|link| computed(&link.value, &link.name)),
        ))
    }
}
