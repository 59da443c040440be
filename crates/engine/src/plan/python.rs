//! Plans the steps that run Python, and brings together the groups that they need.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, Extension, LogicalPlan};
use keyfold_resolve::{Arrange, Arrangement, PythonStep};
use keyfold_types::Result;
use keyfold_workers::Columns;

use super::widened::Widened;
use super::{Need, Planner, estimate};
use crate::operator::{Plan, python};

impl Planner<'_> {
    /// A function can see its partition, and a job repartitions to run more of them at once.
    pub(super) async fn python(&self, step: &PythonStep) -> Result<Plan> {
        let mut widened = Widened::new(self, step.input.schema());
        let columns = Columns {
            keys: widened.columns(&step.keys)?,
            arguments: widened.columns(&step.arguments)?,
            kept: widened.columns(&step.kept)?,
        };
        let input = widened.widen(self.node(&step.input, Need::Layout).await?)?;
        let schema = step.schema.inner().clone();
        Ok(python(input, step.stage.clone(), columns, schema))
    }
}

/// The rows of `input`, with each key's together and in their order so far.
///
/// A function may be slow however few its rows are, so they too go to all threads. They go by
/// range, which gives a small result the order of keys that it has in Spark.
pub(super) fn grouped(input: LogicalPlan, keys: &[Expr], threads: usize) -> LogicalPlan {
    let arrange = |input, arrangement| {
        let node = Arc::new(Arrange { input, arrangement });
        LogicalPlan::Extension(Extension { node })
    };
    if keys.is_empty() {
        return arrange(input, Arrangement::Coalesce(1));
    }
    let order: Vec<_> = keys
        .iter()
        .map(|key| key.clone().sort(true, true))
        .collect();
    let spread = match estimate::is_small(estimate::rows(&input)) {
        true => Arrangement::Range(order.clone(), Some(threads)),
        false => Arrangement::Hash(keys.to_vec(), None),
    };
    arrange(arrange(input, spread), Arrangement::SortPartitions(order))
}
