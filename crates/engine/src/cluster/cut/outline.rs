//! The plan that `explain` shows on a cluster: what one task of each stage would run, and the
//! exchanges between the stages. Nothing runs.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use futures::future::BoxFuture;
use keyfold_insight::{Describe, Role};
use keyfold_types::{Error, Result};

use super::leaves::{Leaf, Origin};
use super::{Cutter, Draft};
use crate::cluster::driver::Driver;
use crate::cluster::fragment::{Ending, Fragment};
use crate::cluster::task::planned;
use crate::cluster::wire::decode;
use crate::config::Limits;
use crate::operator::{Batches, Node, Operator, Plan, local, range};
use crate::plan::{Need, Planner};
use crate::profile::{described, metered};
use crate::resources::Resources;

/// What the planner takes for the rows of a leaf, whose size only a run would tell.
const GUESSED_ROWS: usize = 1_000_000;

impl Driver {
    pub(crate) async fn outline(&self, plan: LogicalPlan) -> Result<Plan> {
        let slots = self.cluster.known_slots().max(1);
        let mut cutter = Cutter::new(self, slots);
        cutter.is_dry = true;
        let plan = self.optimize(plan, slots).await?;
        let last = cutter.whole(&plan, Need::Order, Ending::GATHER).await?.last;
        let limits = Limits {
            threads: 1,
            ..self.resources.limits
        };
        let mut outliner = Outliner {
            resources: Resources::new(limits, self.resources.memory.clone())?,
            known: HashMap::new(),
        };
        let (input, detail) = (outliner.stage(&last).await?, tasks(last.tasks));
        let (name, schema) = ("Collect", input.schema());
        let detail = format!("from {detail}");
        Ok(metered(Shown { name, detail }.into_plan(
            vec![input],
            schema,
            1,
        )))
    }
}

fn tasks(count: usize) -> String {
    format!("{count} task{}", if count == 1 { "" } else { "s" })
}

struct Outliner {
    /// Those of a task.
    resources: Arc<Resources>,
    /// By their drafts' numbers.
    known: HashMap<usize, Plan>,
}

impl Outliner {
    fn stage<'a>(&'a mut self, draft: &'a Draft) -> BoxFuture<'a, Result<Plan>> {
        let outline = async move {
            if let Some(known) = self.known.get(&draft.number) {
                return Ok(known.clone());
            }
            let mut leaves = Vec::new();
            for leaf in draft.leaves.iter().rev() {
                leaves.push(self.leaf(leaf).await?);
            }
            let fragment: Fragment = decode(&draft.fragment)?;
            let plan = fragment.plan.unpack(&self.resources.context, |schema| {
                let leaf = leaves.pop();
                let leaf = leaf.ok_or_else(|| Error::internal("A stage lacks an input."))?;
                Ok(planned(leaf, GUESSED_ROWS, schema))
            })?;
            let planner = Planner::new(&self.resources);
            let plan = planner.node(&plan, Need::Layout).await?;
            self.known.insert(draft.number, plan.clone());
            Ok(plan)
        };
        outline.boxed()
    }

    async fn leaf(&mut self, leaf: &Leaf) -> Result<Plan> {
        let schema = leaf.schema.clone();
        let (name, detail, input) = match &leaf.origin {
            Origin::Files(scan) => return Ok(Arc::new(scan.spread_over(1))),
            Origin::Range(series) => return Ok(range(*series, schema, 1)),
            Origin::Rows(batches) => {
                return local(batches, &Vec::from_iter(0..schema.fields().len()), schema);
            }
            Origin::Kept(..) => ("InMemoryTableScan", "on the executors".into(), None),
            Origin::Stage { draft, broadcast } => {
                let (from, to) = (tasks(draft.tasks), tasks(leaf.tasks));
                let each = if *broadcast { "each of " } else { "" };
                (
                    "Exchange",
                    format!("from {from} to {each}{to}"),
                    Some(draft),
                )
            }
            Origin::Pending(name, draft) => {
                let first = draft.as_ref().map(|draft| tasks(draft.tasks));
                let first = first.map(|tasks| format!("computed first, by {tasks}"));
                let detail = first.unwrap_or_else(|| "sent by the driver".into());
                (*name, detail, draft.as_ref())
            }
        };
        let mut inputs = Vec::new();
        if let Some(input) = input {
            inputs.push(self.stage(input).await?);
        }
        Ok(Shown { name, detail }.into_plan(inputs, schema, 1))
    }
}

/// A step that is only ever shown.
struct Shown {
    name: &'static str,
    detail: String,
}

impl Operator for Shown {
    const NAME: &'static str = "Shown";

    fn describe(node: &Node<Self>) -> Option<(Role, Describe)> {
        let Self { name, detail } = node.operator.as_ref();
        Some((Role::Streaming, described(name, detail.clone())))
    }

    fn execute(_: Node<Self>, _: usize, _: Arc<TaskContext>) -> Result<Batches> {
        Err(Error::internal("The outline of a plan cannot run."))
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.detail)
    }
}
