//! A job as a physical plan that Ballista cuts into exactly the job's stages.
//!
//! Ballista numbers stages in the order in which it meets them, and ends one at each
//! `CoalescePartitionsExec`. So the root lists the earlier stages, each under such a node, and
//! gives way to the last stage once they are cut off. A stage names its inputs by those numbers.
//!
//! A stage's first child has one partition for each task, with what that task reads. Ballista
//! narrows it to the task that it sends, as it does the stage's other inputs.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use ballista_core::execution_plans::{ShuffleReaderExec, UnresolvedShuffleExec};
use ballista_core::serde::scheduler::PartitionLocation;
use ballista_core::serde::{
    BallistaCodec, BallistaLogicalExtensionCodec, BallistaPhysicalExtensionCodec,
};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{internal_datafusion_err, internal_err};
use datafusion::datasource::memory::{DataSourceExec, MemorySourceConfig};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use keyfold_engine::cluster::{Job, Stage};

type Plan = Arc<dyn ExecutionPlan>;

/// No message of Ballista's starts with this byte, since protobuf has no field 0.
const MARK: u8 = 0;

fn task_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("task", DataType::UInt64, false),
        Field::new("shares", DataType::LargeBinary, false),
    ]))
}

pub(crate) fn plan_of(job: Job) -> Result<Plan> {
    let stage = |stage| stage_of(stage, job.repeatable);
    let mut stages = job
        .stages
        .into_iter()
        .map(stage)
        .collect::<Result<Vec<_>>>()?;
    let last = stages.pop();
    let last = last.ok_or_else(|| internal_datafusion_err!("A job has no stage."))?;
    if stages.is_empty() {
        return Ok(last);
    }
    let ended = |stage| Arc::new(CoalescePartitionsExec::new(stage)) as Plan;
    Ok(Arc::new(Node {
        role: Role::Root(last),
        children: stages.into_iter().map(ended).collect(),
    }))
}

fn stage_of(stage: Stage, repeatable: bool) -> Result<Plan> {
    let schema = task_schema();
    let task = |(number, shares): (usize, _)| {
        let number = Arc::new(UInt64Array::from_value(number as u64, 1));
        let shares = Arc::new(LargeBinaryArray::from_iter_values([shares]));
        Ok(vec![RecordBatch::try_new(
            schema.clone(),
            vec![number, shares],
        )?])
    };
    let tasks = stage
        .tasks
        .into_iter()
        .map(task)
        .collect::<Result<Vec<_>>>()?;
    let mut children: Vec<Plan> = vec![MemorySourceConfig::try_new_exec(
        &tasks,
        schema.clone(),
        None,
    )?];
    for input in stage.inputs {
        let (id, partitions) = (
            input.stage + 1,
            Partitioning::UnknownPartitioning(tasks.len()),
        );
        children.push(Arc::new(match input.broadcast {
            true => UnresolvedShuffleExec::new_broadcast(id, schema.clone(), 1),
            false => UnresolvedShuffleExec::new(id, schema.clone(), partitions),
        }));
    }
    let fragment = stage.fragment.into_vec().into();
    Ok(Arc::new(Node {
        role: Role::Stage {
            fragment,
            repeatable,
        },
        children,
    }))
}

/// A task as Ballista hands it to an executor.
pub(crate) struct Assignment {
    pub fragment: Arc<[u8]>,
    pub repeatable: bool,
    pub number: usize,
    pub shares: Vec<u8>,
    pub inputs: Vec<Vec<PartitionLocation>>,
}

impl Assignment {
    /// `plan` is the shuffle writer that Ballista put on top of the stage.
    pub fn of(plan: &Plan) -> Option<Self> {
        let node = plan.children().first()?.downcast_ref::<Node>()?;
        let Role::Stage {
            fragment,
            repeatable,
        } = &node.role
        else {
            return None;
        };
        let (tasks, inputs) = node.children.split_first()?;
        let tasks = tasks.downcast_ref::<DataSourceExec>()?.data_source();
        let [task] = tasks.downcast_ref::<MemorySourceConfig>()?.partitions() else {
            return None;
        };
        let task = task.first()?;
        let locations = |input: &Plan| {
            let reader = input.downcast_ref::<ShuffleReaderExec>()?;
            Some(reader.partition.concat())
        };
        Some(Self {
            fragment: fragment.clone(),
            repeatable: *repeatable,
            number: task.column(0).as_primitive_opt::<UInt64Type>()?.value(0) as usize,
            shares: task.column(1).as_binary_opt::<i64>()?.value(0).to_vec(),
            inputs: inputs.iter().map(locations).collect::<Option<_>>()?,
        })
    }
}

struct Node {
    role: Role,
    /// Never empty.
    children: Vec<Plan>,
}

#[derive(Clone)]
enum Role {
    /// With the last stage.
    Root(Plan),
    Stage {
        fragment: Arc<[u8]>,
        repeatable: bool,
    },
}

impl ExecutionPlan for Node {
    fn name(&self) -> &str {
        "keyfold"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.children[0].properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.children.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(match self.role.clone() {
            Role::Root(last) => last,
            role => Arc::new(Self { role, children }),
        })
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("Only keyfold's executor can run a stage.")
    }
}

impl DisplayAs for Node {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Without the fragment, which may hold secrets.
impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

pub(crate) fn codec() -> BallistaCodec {
    let logical = BallistaLogicalExtensionCodec::default();
    BallistaCodec::new(Arc::new(logical), Arc::new(Codec::default()))
}

#[derive(Debug, Default)]
struct Codec(BallistaPhysicalExtensionCodec);

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        children: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match bytes {
            [MARK, repeatable, fragment @ ..] if !children.is_empty() => Ok(Arc::new(Node {
                role: Role::Stage {
                    fragment: fragment.into(),
                    repeatable: *repeatable != 0,
                },
                children: children.to_vec(),
            })),
            _ => self.0.try_decode(bytes, children, context, converter),
        }
    }

    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let role = plan.downcast_ref::<Node>().map(|node| &node.role);
        let Some(Role::Stage {
            fragment,
            repeatable,
        }) = role
        else {
            return self.0.try_encode(plan, bytes, converter);
        };
        bytes.extend([MARK, u8::from(*repeatable)]);
        bytes.extend_from_slice(fragment);
        Ok(())
    }
}

/// Ballista's settings on both sides: one partition to a task, and no changes to a plan.
pub(crate) fn settings() -> datafusion::prelude::SessionConfig {
    use ballista_core::extension::SessionConfigExt;
    datafusion::prelude::SessionConfig::new_with_ballista()
        .with_target_partitions(1)
        .with_round_robin_repartition(false)
        .set_usize("ballista.scheduler.max_partitions_per_task", 1)
}
