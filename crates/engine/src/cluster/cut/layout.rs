//! Cuts sorts, limits and the other ways in which a job lays out its rows.

use datafusion::logical_expr::{FetchType, Limit, LogicalPlan, SkipType, Sort, lit};
use keyfold_resolve::{Arrange, Arrangement};
use keyfold_types::Result;

use super::flow::Flow;
use super::lists::Lists;
use super::{Cutter, extension};
use crate::plan::{Need, estimate};

impl Cutter<'_> {
    pub(super) async fn limit(&mut self, limit: &Limit) -> Result<Flow> {
        let mut flow = self.cut(&limit.input, Need::Order).await?;
        if let (SkipType::Literal(skip), FetchType::Literal(Some(fetch))) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
            && flow.tasks > 1
        {
            let rows = i64::try_from(fetch.saturating_add(skip)).unwrap_or(i64::MAX);
            flow = flow.then(&LogicalPlan::Limit(Limit {
                skip: None,
                fetch: Some(lit(rows).into()),
                input: limit.input.clone(),
            }))?;
        }
        self.gather(flow, 1)?
            .then(&LogicalPlan::Limit(limit.clone()))
    }

    pub(super) async fn sort(&mut self, sort: &Sort, need: Need) -> Result<Flow> {
        if sort.fetch.is_none() && need == Need::Rows {
            return self.cut(&sort.input, need).await;
        }
        let node = LogicalPlan::Sort(sort.clone());
        let flow = self.cut(&sort.input, Need::Rows).await?;
        let flow = match sort.fetch {
            _ if self.stays(&flow, &[]) => flow,
            Some(_) => self.gather(flow.then(&node)?, 1)?,
            None if self.partitions(estimate::rows(&sort.input)) == 1 => self.gather(flow, 1)?,
            None => self.by_range(&sort.input, flow, &sort.expr, None).await?,
        };
        flow.then(&node)
    }

    pub(super) async fn arrange(&mut self, arrange: &Arrange, need: Need) -> Result<Flow> {
        let Arrange { input, arrangement } = arrange;
        let node = extension(arrange.clone());
        // Asked only once the input is cut, since that fills its caches and so tells their sizes.
        let count = |cutter: &Self, asked: &Option<usize>| {
            asked.unwrap_or_else(|| cutter.partitions(estimate::rows(input)))
        };
        if let Some(lists) = Lists::of(&node)
            && (need < Need::Layout) == lists.is_repartitioned
        {
            return self.lists(lists).await;
        }
        match arrangement {
            Arrangement::Tail(_) => {
                let tails = self.cut(input, Need::Order).await?.then(&node)?;
                self.gather(tails, 1)?.then(&node)
            }
            Arrangement::SortPartitions(_) if need == Need::Rows => self.cut(input, need).await,
            Arrangement::SortPartitions(_) => self.cut(input, Need::Layout).await?.then(&node),
            Arrangement::Coalesce(_) if need < Need::Layout => self.cut(input, need).await,
            Arrangement::Coalesce(1)
            | Arrangement::RoundRobin(Some(1))
            | Arrangement::Hash(_, Some(1)) => {
                let flow = self.cut(input, Need::Order).await?;
                self.gather(flow, 1)
            }
            Arrangement::Coalesce(tasks) => {
                let flow = self.cut(input, need).await?;
                self.gather(flow, *tasks)
            }
            Arrangement::RoundRobin(asked) => {
                let flow = self.cut(input, Need::Rows).await?;
                let tasks = count(self, asked);
                self.spread(flow, Arrangement::RoundRobin(Some(tasks)), tasks)
            }
            Arrangement::Hash(keys, asked) => {
                let flow = self.cut(input, Need::Order).await?;
                self.by_keys(flow, keys, count(self, asked))
            }
            Arrangement::ById(_, tasks) => {
                let flow = self.cut(input, Need::Order).await?;
                self.spread(flow, arrangement.clone(), *tasks)
            }
            Arrangement::Range(order, asked) => {
                let flow = self.cut(input, Need::Rows).await?;
                let tasks = count(self, asked);
                // On one machine each range also comes out sorted.
                let sorted = extension(Arrange {
                    input: input.clone(),
                    arrangement: Arrangement::SortPartitions(order.clone()),
                });
                let ranges = self.by_range(input, flow, order, Some(tasks));
                ranges.await?.then(&sorted)
            }
        }
    }
}
