//! A stage that is ready to run. Its tasks' shares are worked out for each job that it is part of,
//! since the rows of a cache may have moved by the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::logical_expr::TableSource;
use keyfold_types::{Error, Result};
use serde_bytes::ByteBuf;

use super::flow::Flow;
use super::leaves::{Leaf, Origin};
use crate::cluster::driver::Driver;
use crate::cluster::fragment::{Ending, Fragment, Share};
use crate::cluster::job::{Input, Stage};
use crate::cluster::wire::{PackedPlan, encode};

pub(in crate::cluster) struct Draft {
    pub tasks: usize,
    /// Jobs that run one draft add up to one stage of a profile.
    pub(super) number: usize,
    pub(super) fragment: ByteBuf,
    pub(super) leaves: Vec<Arc<Leaf>>,
}

impl Draft {
    pub(super) fn new(flow: Flow, ending: Ending, driver: &Driver) -> Result<Self> {
        static DRAFTS: AtomicUsize = AtomicUsize::new(0);
        let mut sources = Vec::new();
        let plan = PackedPlan::new(&flow.plan, |scan| sources.push(scan.source.clone()))?;
        let leaf = |source: Arc<dyn TableSource>| {
            let source: Arc<dyn std::any::Any + Send + Sync> = source;
            (source.downcast()).map_err(|_| Error::internal("A scan was not cut."))
        };
        let fragment = Fragment {
            plan,
            ending,
            tasks: flow.tasks,
            memory: driver.wishes.memory,
            batch_rows: driver.resources.limits.batch_rows,
        };
        Ok(Self {
            tasks: flow.tasks,
            number: DRAFTS.fetch_add(1, Ordering::Relaxed),
            fragment: encode(&fragment)?,
            leaves: sources.into_iter().map(leaf).collect::<Result<_>>()?,
        })
    }

    pub(super) fn reads_stages(&self) -> bool {
        let mut origins = self.leaves.iter().map(|leaf| &leaf.origin);
        origins.any(|origin| matches!(origin, Origin::Stage { .. }))
    }

    /// Adds it to a job after all that it reads, and its name to `names`. Where it reads no other
    /// stage, it can run `only` some of its tasks.
    pub fn add_to(
        &self,
        job: &mut Vec<Stage>,
        names: &mut Vec<String>,
        only: Option<&[usize]>,
    ) -> Result<()> {
        let (mut inputs, mut places) = (Vec::new(), Vec::new());
        for leaf in &self.leaves {
            places.push(inputs.len());
            if let Origin::Stage { draft, broadcast } = &leaf.origin {
                draft.add_to(job, names, None)?;
                let (stage, broadcast) = (job.len() - 1, *broadcast);
                inputs.push(Input { stage, broadcast });
            }
        }
        let task = |number: usize| {
            let leaves = self.leaves.iter().zip(&places);
            let shares = leaves.map(|(leaf, &input)| leaf.share(number, input));
            Ok((number, encode(&shares.collect::<Result<Vec<Share>>>()?)?))
        };
        let tasks: Result<_> = match only.filter(|_| inputs.is_empty()) {
            Some(only) => only.iter().copied().map(task).collect(),
            None => (0..self.tasks).map(task).collect(),
        };
        job.push(Stage {
            fragment: self.fragment.clone(),
            tasks: tasks?,
            inputs,
        });
        names.push(self.number.to_string());
        Ok(())
    }
}
