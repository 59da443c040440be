//! Cuts an optimised plan into stages, in one pass from the top.
//!
//! As in the local planner, each node is told its consumer's [`Need`]. An exchange keeps the order
//! of the tasks that feed it, and of the rows within each, so whatever depends on order gives what
//! it gives on one machine.

mod aggregate;
mod flow;
mod join;
mod layout;
mod leaves;
mod stages;
mod states;
mod window;
mod wishes;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::logical_expr::{Extension, LogicalPlan, Union, UserDefinedLogicalNode};
use futures::FutureExt;
use futures::future::BoxFuture;
use keyfold_resolve::{Arrange, Expand, NumberRows, PythonStep, Shared};
use keyfold_types::Result;

pub(super) use leaves::scan_of;
pub(crate) use wishes::Wishes;

use super::driver::{Driver, Kept};
use super::fragment::Ending;
use super::job::Stage;
use super::wire::unsendable;
use crate::plan::Need;
use crate::source::Cached;
use flow::Flow;

pub(super) struct Cutter<'a> {
    driver: &'a Driver,
    slots: usize,
    /// Each is taken when a job is made of it.
    stages: Vec<Option<Stage>>,
    repeatable: bool,
    /// What earlier jobs of this query left on the executors, and must stay until it ends.
    kept: Vec<Arc<Kept>>,
    shared: HashMap<Shared, Arc<Kept>>,
    /// The caches that the query reads.
    pub caches: Vec<Arc<Cached>>,
}

impl<'a> Cutter<'a> {
    pub fn new(driver: &'a Driver, slots: usize) -> Self {
        Self {
            driver,
            slots,
            stages: Vec::new(),
            repeatable: true,
            kept: Vec::new(),
            shared: HashMap::new(),
            caches: Vec::new(),
        }
    }

    /// Runs `plan`, and leaves what its tasks end in on the executors.
    pub async fn run(&mut self, plan: &LogicalPlan, need: Need, ending: Ending) -> Result<Kept> {
        let flow = self.cut(plan, need).await?;
        self.submit(flow, ending).await
    }

    fn cut<'b>(&'b mut self, plan: &'b LogicalPlan, need: Need) -> BoxFuture<'b, Result<Flow>> {
        self.translate(plan, need).boxed()
    }

    async fn translate(&mut self, plan: &LogicalPlan, need: Need) -> Result<Flow> {
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan, need).await,
            LogicalPlan::EmptyRelation(_) | LogicalPlan::Values(_) => {
                Ok(Flow::new(plan.clone(), 1))
            }
            LogicalPlan::SubqueryAlias(node) => self.cut(&node.input, need).await?.then(plan),
            LogicalPlan::Projection(node) => self.cut(&node.input, need).await?.then(plan),
            LogicalPlan::Unnest(node) => self.cut(&node.input, need).await?.then(plan),
            LogicalPlan::Filter(filter) => match self.top_rows(filter).await? {
                Some(top) => top.then(plan),
                None => self.cut(&filter.input, need).await?.then(plan),
            },
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate, usize::MAX).await,
            LogicalPlan::Window(window) => self.window(window, None).await,
            LogicalPlan::Join(join) => self.join(join).await,
            LogicalPlan::Sort(sort) => self.sort(sort, need).await,
            LogicalPlan::Limit(limit) => self.limit(limit).await,
            LogicalPlan::Union(union) => self.union(union, need).await,
            LogicalPlan::Extension(extension) => {
                self.extension(plan, extension.node.as_ref(), need).await
            }
            other => Err(unsendable(other.display())),
        }
    }

    async fn extension(
        &mut self,
        plan: &LogicalPlan,
        node: &dyn UserDefinedLogicalNode,
        need: Need,
    ) -> Result<Flow> {
        let any = node.as_any();
        if let Some(arrange) = any.downcast_ref::<Arrange>() {
            self.arrange(arrange, need).await
        } else if let Some(Expand { input, .. }) = any.downcast_ref() {
            self.cut(input, need).await?.then(plan)
        } else if let Some(NumberRows { input, .. }) = any.downcast_ref() {
            self.cut(input, Need::Layout).await?.then(plan)
        } else if let Some(PythonStep { input, .. }) = any.downcast_ref() {
            self.cut(input, Need::Layout).await?.then(plan)
        } else if let Some(shared) = any.downcast_ref::<Shared>() {
            let kept = match self.shared.get(shared) {
                Some(kept) => kept.clone(),
                None => {
                    let flow = self.cut(&shared.input, Need::Layout).await?;
                    self.keep(flow).await?
                }
            };
            self.shared.insert(shared.clone(), kept.clone());
            Ok(Flow::of_kept(&kept, plan.schema(), kept.partitions))
        } else {
            Err(unsendable(node.name()))
        }
    }

    /// The inputs' tasks follow one another, and each sees no rows of the other inputs.
    async fn union(&mut self, union: &Union, need: Need) -> Result<Flow> {
        let mut flows = Vec::new();
        for input in &union.inputs {
            flows.push(self.cut(input, need).await?);
        }
        let is_single = flows.iter().all(|flow| flow.tasks == 1);
        let steady = flows.iter().all(|flow| flow.steady);
        let (mut inputs, mut first) = (Vec::new(), 0);
        for mut flow in flows {
            let count = flow.tasks;
            if !is_single && !flow.start_at(first) {
                flow = self.exchange(flow, Ending::Move { first, count }, count)?;
            }
            first += count;
            inputs.push(Arc::new(flow.plan));
        }
        let schema = union.schema.clone();
        let plan = LogicalPlan::Union(Union { inputs, schema });
        let mut flow = Flow::new(plan, if is_single { 1 } else { first });
        flow.steady = steady;
        Ok(flow)
    }
}

pub(super) fn extension(node: impl UserDefinedLogicalNode + 'static) -> LogicalPlan {
    let node = Arc::new(node);
    LogicalPlan::Extension(Extension { node })
}
