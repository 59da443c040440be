//! The wrapper around each operator. Casts see through it, so planning need not know that it is
//! there.

use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{RecordBatchStream, SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::Stream;
use keyfold_insight::{Describe, Role};
use keyfold_meter::{Figure, Meter, Task};
use keyfold_operators::weight;

use crate::operator::Plan;

/// `None` for an operator that is not worth a step of the profile.
pub(crate) type Describer = fn(&Plan) -> Option<(Role, Describe)>;

pub(super) struct Metered {
    inner: Plan,
    describer: Describer,
    /// Its position in the recording, and what it reports to.
    pub(super) step: OnceLock<(usize, Arc<Meter>)>,
}

pub(crate) fn wrap(inner: Plan, describer: Describer) -> Plan {
    Arc::new(Metered {
        inner,
        describer,
        step: OnceLock::new(),
    })
}

/// `plan` in a wrapper, if it is one of DataFusion's kind and so has none yet.
pub(crate) fn metered(plan: Plan) -> Plan {
    match wrapper(&plan) {
        Some(_) => plan,
        None => wrap(plan, super::foreign::describe),
    }
}

/// `new`, reporting to the step of `old` if that has been recorded.
pub(crate) fn in_place_of(old: &Plan, new: Plan) -> Plan {
    let step = wrapper(old).and_then(|old| old.step.get());
    if let Some((step, new)) = step.zip(wrapper(&new)) {
        new.step.get_or_init(|| step.clone());
    }
    new
}

pub(super) fn wrapper(plan: &Plan) -> Option<&Metered> {
    (plan.as_ref() as &dyn Any).downcast_ref()
}

impl Metered {
    pub(super) fn describe(&self) -> Option<(Role, Describe)> {
        (self.describer)(&self.inner)
    }
}

impl ExecutionPlan for Metered {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.inner.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.inner.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.inner.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            inner: replace_children_if_necessary(self.inner.clone(), inputs)?,
            describer: self.describer,
            step: self.step.clone(),
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let Some((_, meter)) = self.step.get() else {
            return self.inner.execute(partition, context);
        };
        let task = meter.task(partition);
        let batches = task.run(|| self.inner.execute(partition, context))?;
        Ok(Box::pin(Counted { batches, task }))
    }
}

impl DisplayAs for Metered {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt_as(format, f)
    }
}

impl fmt::Debug for Metered {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt(f)
    }
}

struct Counted {
    batches: SendableRecordBatchStream,
    task: Task,
}

impl Stream for Counted {
    type Item = Result<RecordBatch>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        let Self { batches, task } = self.get_mut();
        let next = task.run(|| batches.as_mut().poll_next(context));
        match &next {
            Poll::Ready(Some(Ok(batch))) => task.gave(batch.num_rows() as u64, weight(batch)),
            Poll::Ready(None) => task.add(Figure::Finished, 1),
            _ => {}
        }
        next
    }
}

impl RecordBatchStream for Counted {
    fn schema(&self) -> SchemaRef {
        self.batches.schema()
    }
}
