//! Runs resolved plans, each in its turn. Dropping a future or a stream stops its work.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_types::Result;

use crate::engine::Engine;
use crate::files::{self, WriteRequest};
use crate::operator::{Batches, gather, read};
use crate::plan::{Need, Planner};
use crate::resources::Resources;
use crate::source::Cached;

pub(crate) struct Query {
    pub(crate) engine: Arc<Engine>,
    pub(crate) resources: Arc<Resources>,
}

impl Query {
    pub(crate) async fn stream(self, plan: LogicalPlan) -> Result<Batches> {
        let turn = self.engine.turn().await?;
        let plan = Planner::new(&self.resources)
            .plan(plan, Need::Order)
            .await?;
        drop(turn);
        let batches = read(&gather(plan, 1), 0, &self.resources.context);
        let next = |(engine, mut batches): (Arc<Engine>, Batches)| async move {
            let turn = engine.turn().await?;
            let batch = batches.try_next().await?;
            drop(turn);
            Ok(batch.map(|batch| (batch, (engine, batches))))
        };
        Ok(stream::try_unfold((self.engine, batches), next).boxed())
    }

    pub(crate) async fn collect(self, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        self.stream(plan).await?.try_collect().await
    }

    pub(crate) async fn write(self, plan: LogicalPlan, request: WriteRequest) -> Result<()> {
        let _turn = self.engine.turn().await?;
        let plan = Planner::new(&self.resources)
            .plan(plan, Need::Layout)
            .await?;
        files::write(plan, self.resources.context.clone(), request).await
    }

    pub(crate) async fn fill(self, cached: &Cached) -> Result<()> {
        let _turn = self.engine.turn().await?;
        cached.table(&Planner::new(&self.resources)).await.map(drop)
    }
}
