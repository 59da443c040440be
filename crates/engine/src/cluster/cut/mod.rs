//! Cuts an optimised plan into stages, in one pass from the top.
//!
//! As in the local planner, each node is told its consumer's [`Need`]. An exchange keeps the order
//! of the tasks that feed it, and of the rows within each, so whatever depends on order gives what
//! it gives on one machine.

mod aggregate;
mod draft;
mod flow;
mod join;
mod layout;
mod leaves;
mod lists;
mod outline;
mod ranges;
mod stages;
mod states;
mod union;
mod upload;
mod whales;
mod window;
mod wishes;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::logical_expr::{Extension, LogicalPlan, UserDefinedLogicalNode};
use futures::FutureExt;
use futures::future::BoxFuture;
use keyfold_resolve::{Arrange, Derive, Expand, NumberRows, PythonStep, Shared};
use keyfold_types::Result;

pub(super) use draft::Draft;
pub(super) use leaves::scan_of;
pub(crate) use wishes::{Layouts, Wishes};

use super::Lasting;
use super::driver::Driver;
use super::fragment::Ending;
use super::wire::unsendable;
use crate::plan::Need;
use flow::Flow;
use leaves::{Leaf, Origin};
use lists::Lists;

pub(super) struct Cutter<'a> {
    driver: &'a Driver,
    slots: usize,
    /// Whether it runs nothing, and only outlines the stages.
    is_dry: bool,
    /// As [`super::Job`] has it, for all the stages so far.
    repeatable: bool,
    /// Whether it has run jobs whose rows only cutting the plan again would bring back.
    has_run: bool,
    shared: HashMap<Shared, (Origin, usize)>,
    /// The caches that the query reads.
    pub caches: Vec<Arc<Lasting>>,
    /// Whether lists are sorted, limited and joined in one task, and a write does without their
    /// `repartition`, but for the number of partitions.
    pub spares_whales: bool,
    /// Whether that would make a difference.
    pub exchanges_lists: bool,
}

/// A plan as stages.
pub(super) struct Cut {
    pub last: Draft,
    pub slots: usize,
    pub repeatable: bool,
    /// Whether another run would give the same partitions.
    pub is_steady: bool,
    /// Whether each task can run as a job of its own, at any time and as often as need be.
    pub is_divisible: bool,
    pub caches: Vec<Arc<Lasting>>,
}

impl<'a> Cutter<'a> {
    pub fn new(driver: &'a Driver, slots: usize) -> Self {
        Self {
            driver,
            slots,
            is_dry: false,
            repeatable: true,
            has_run: false,
            shared: HashMap::new(),
            caches: Vec::new(),
            spares_whales: false,
            exchanges_lists: false,
        }
    }

    /// Runs whatever the cut depends on: caches, shared subplans and the samples of sorts.
    pub async fn whole(&mut self, plan: &LogicalPlan, need: Need, ending: Ending) -> Result<Cut> {
        let is_written = matches!(ending, Ending::Write(_));
        let flow = match Lists::of(plan).filter(|lists| is_written && lists.is_repartitioned) {
            Some(lists) if self.spares_whales => self.lists(lists).await?,
            lists => {
                self.exchanges_lists = lists.is_some();
                self.cut(plan, need).await?
            }
        };
        let is_steady = flow.steady && self.repeatable && !self.has_run;
        let last = Draft::new(flow, ending, self.driver)?;
        Ok(Cut {
            is_divisible: !self.has_run && !last.reads_stages(),
            last,
            slots: self.slots,
            repeatable: self.repeatable,
            is_steady,
            caches: self.caches.clone(),
        })
    }

    fn cut<'b>(&'b mut self, plan: &'b LogicalPlan, need: Need) -> BoxFuture<'b, Result<Flow>> {
        self.translate(plan, need).boxed()
    }

    async fn translate(&mut self, plan: &LogicalPlan, need: Need) -> Result<Flow> {
        if whales::moves_whales(plan, need) {
            if self.spares_whales {
                return self.in_one_task(plan).await;
            }
            self.exchanges_lists = true;
        }
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(plan, scan, need).await,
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
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate, 1..=usize::MAX).await,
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
        } else if let Some(Derive { input, .. }) = any.downcast_ref() {
            self.cut(input, need).await?.then(plan)
        } else if let Some(Expand { input, .. }) = any.downcast_ref() {
            self.cut(input, need).await?.then(plan)
        } else if let Some(NumberRows { input, .. }) = any.downcast_ref() {
            self.cut(input, Need::Layout).await?.then(plan)
        } else if let Some(PythonStep { input, .. }) = any.downcast_ref() {
            self.cut(input, Need::Layout).await?.then(plan)
        } else if let Some(shared) = any.downcast_ref::<Shared>() {
            if !self.shared.contains_key(shared) {
                let flow = self.cut(&shared.input, Need::Layout).await?;
                let tasks = flow.tasks;
                let origin = match self.is_dry {
                    true => self.pending("Replay", flow)?,
                    false => Origin::Kept(self.keep(flow).await?, None),
                };
                self.shared.insert(shared.clone(), (origin, tasks));
            }
            let (origin, tasks) = self.shared[shared].clone();
            Ok(Leaf::flow(origin, plan.schema(), tasks))
        } else {
            Err(unsendable(node.name()))
        }
    }
}

pub(super) fn extension(node: impl UserDefinedLogicalNode + 'static) -> LogicalPlan {
    let node = Arc::new(node);
    LogicalPlan::Extension(Extension { node })
}
