//! Caches and checkpoints on a cluster. Their rows never change: a query gets those that the first
//! one got, in the same partitions, or else an error that says why not.
//!
//! What could come out differently a second time is kept on two executors. A partition of which no
//! copy is left is computed again, cut as it was before, and compared with the first by a digest.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use futures::future::BoxFuture;
use keyfold_types::{Error, Result};

use super::cut::Wishes;
use super::driver::{Driver, Goal};
use super::fragment::Ending;
use super::job::Part;
use super::kept::Kept;
use super::loss::{Attempts, is_lost};
use crate::files::{blocking, source_of};
use crate::plan::Need;
use crate::source::Cached;
use crate::unstored::despite_failed_steps;

/// What decided the partitions of a cache when it was first computed, and so its row numbers and
/// random values. It outlasts the rows, since other caches may be computed from them again.
pub(crate) struct FirstCut {
    slots: usize,
    wishes: Wishes,
    pub(crate) rows: usize,
}

pub(crate) struct Lasting {
    pub(super) kept: Arc<Kept>,
    /// Optimised, and so with the time of its first run in place of `current_timestamp`.
    plan: LogicalPlan,
    slots: usize,
    wishes: Wishes,
    is_copied: bool,
    /// Held while restoring, so that queries that come meanwhile wait instead of doing so too.
    restoring: tokio::sync::Mutex<()>,
}

impl Driver {
    /// The rows of a cache, of which any that the executors do not have are computed now.
    pub(crate) fn cache<'a>(&'a self, cached: &'a Cached) -> BoxFuture<'a, Result<Arc<Lasting>>> {
        let whole = async {
            let attempt = |origin| self.fill(cached, origin);
            let fill = despite_failed_steps(cached.origin.clone(), &self.resources.state, attempt);
            let lasting = cached.kept(fill).await?;
            self.restore(&lasting, None).await?;
            Ok(lasting)
        };
        whole.boxed()
    }

    async fn fill(&self, cached: &Cached, origin: LogicalPlan) -> Result<Lasting> {
        let (slots, wishes) = match cached.first_cut.get() {
            Some(first) => (first.slots, first.wishes.clone()),
            None => (self.slots().await?, self.wishes.clone()),
        };
        let driver = self.cutting_for(slots, &wishes);
        let plan = driver.optimize(origin, slots).await?;
        let mut attempts = Attempts::default();
        loop {
            let made = driver.run(&plan, keeping(None)).await?;
            let is_copied = cached.is_checkpoint() || !made.is_steady;
            // Nobody has seen these rows yet, so any others will do if they are lost meanwhile.
            if is_copied && let Err(error) = self.copy(&made.kept).await {
                attempts.survive(error)?;
                continue;
            }
            cached.first_cut.get_or_init(|| FirstCut {
                slots,
                wishes: wishes.clone(),
                rows: made.kept.rows(),
            });
            return Ok(Lasting {
                kept: Arc::new(made.kept),
                plan,
                slots,
                wishes,
                is_copied,
                restoring: Default::default(),
            });
        }
    }

    /// Makes good what executors that have gone, and the `suspect` one, held of these rows.
    pub(super) fn restore<'a>(
        &'a self,
        lasting: &'a Lasting,
        suspect: Option<&'a str>,
    ) -> BoxFuture<'a, Result<()>> {
        let restore = async move {
            let (_restoring, kept) = (lasting.restoring.lock().await, &lasting.kept);
            let executors = self.cluster.members().await?.executors;
            let is_sound = |part: &Part| {
                executors.contains(&part.holder) && suspect != Some(part.holder.as_str())
            };
            let spare = match &kept.lacking(is_sound)[..] {
                [] => Kept::empty(kept.partitions()),
                lacking => self.recompute(lasting, lacking).await?,
            };
            kept.mend(is_sound, spare);
            if !lasting.is_copied || executors.len() < 2 {
                return Ok(());
            }
            match self.copy(kept).await {
                // The next reader finds out what is gone.
                Err(error) if is_lost(&error) => Ok(()),
                other => other,
            }
        };
        restore.boxed()
    }

    async fn recompute(&self, lasting: &Lasting, partitions: &[usize]) -> Result<Kept> {
        let driver = self.cutting_for(lasting.slots, &lasting.wishes);
        let failure = match driver.run(&lasting.plan, keeping(Some(partitions))).await {
            Ok(made) if lasting.kept.agrees_with(&made.kept, partitions) => return Ok(made.kept),
            other => other.err(),
        };
        let plan = lasting.plan.clone();
        let changed = blocking(move || changed_file(&plan));
        Err(match (changed.await?, failure) {
            (Some(path), _) => {
                irrecoverable(&format!("the file {path} has changed")).with_parameter("path", path)
            }
            (None, Some(failure)) => failure,
            (None, None) => irrecoverable("its query gave other rows the second time"),
        })
    }

    /// Gives each partition a second copy, if there is another executor.
    async fn copy(&self, kept: &Kept) -> Result<()> {
        let singles = kept.singles();
        if !singles.is_empty() {
            let copies = self.cluster.copy(singles).await?;
            copies.into_iter().for_each(|copy| kept.add(copy));
        }
        Ok(())
    }
}

fn changed_file(plan: &LogicalPlan) -> Result<Option<String>> {
    let mut changed = None;
    plan.apply(|node| {
        if let (None, LogicalPlan::TableScan(scan)) = (&changed, node) {
            changed = source_of(scan).and_then(|files| files.changed_file());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(changed)
}

fn keeping(only: Option<&[usize]>) -> Goal<'_> {
    Goal {
        only,
        ..Goal::new(Need::Layout, Ending::Keep)
    }
}

fn irrecoverable(cause: &str) -> Error {
    let message = format!(
        "Rows of a cache or checkpoint were lost with an executor, and cannot be restored: {cause}."
    );
    Error::execution("CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND", message).with_hint(
        "Unpersist it, and cache or checkpoint it anew. Write out what must outlast its executors.",
    )
}
