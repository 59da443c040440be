//! Sends each partition through a Python worker.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use keyfold_insight::LayerReport;
use keyfold_types::Result;
use keyfold_workers::{Columns, Stage, Task};

use super::shuffle::allowance;
use super::{Batches, Node, Operator, Plan, partition_count, read};
use crate::cluster::partition_number;
use crate::resources::memory_of;
use crate::turns::carry_batches;

pub(crate) fn python(input: Plan, stage: Arc<Stage>, columns: Columns, schema: SchemaRef) -> Plan {
    static STAGES: AtomicUsize = AtomicUsize::new(0);
    let partitions = partition_count(input.as_ref());
    let operator = Python {
        stage,
        columns,
        number: STAGES.fetch_add(1, Ordering::Relaxed),
    };
    operator.into_plan(vec![input], schema, partitions)
}

pub(crate) fn is_python(plan: &Plan) -> bool {
    plan.is::<Node<Python>>()
}

struct Python {
    stage: Arc<Stage>,
    columns: Columns,
    number: usize,
}

impl Operator for Python {
    const NAME: &'static str = "Python";

    fn execute(node: Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<Batches> {
        let memory = memory_of(&context)?;
        let task = Task {
            stage: node.operator.stage.clone(),
            columns: node.operator.columns.clone(),
            input_schema: node.inputs[0].schema(),
            output_schema: node.schema(),
            ids: (node.operator.number, partition_number(&context, partition)),
            allowance: allowance(&memory, partition_count(&node), &context) / 2,
            memory,
            report: |json| keyfold_meter::Task::current().attach(LayerReport(json)),
        };
        Ok(task.run(carry_batches(read(&node.inputs[0], partition, &context))))
    }
}

impl fmt::Display for Python {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.stage.fmt(f)
    }
}
