//! Cuts sorts, limits and the other ways in which a job lays out its rows.

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{
    Expr, FetchType, Filter, Limit, LogicalPlan, Projection, ScalarUDF, SkipType, Sort, SortExpr,
    col, lit,
};
use futures::TryStreamExt;
use keyfold_resolve::{Arrange, Arrangement, NumberRows};
use keyfold_types::Result;
use serde_bytes::ByteBuf;

use super::flow::Flow;
use super::leaves::{Leaf, Origin};
use super::lists::Lists;
use super::{Cutter, extension};
use crate::cluster::ranges::RangeFunction;
use crate::plan::{Need, estimate};

/// With this many sampled keys for each range, ranges differ in size by about a tenth.
const SAMPLES_PER_RANGE: usize = 100;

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
        let flow = self.cut(&sort.input, Need::Rows).await?;
        let node = LogicalPlan::Sort(sort.clone());
        let flow = match sort.fetch {
            None if need == Need::Rows => return Ok(flow),
            _ if self.stays(&flow, &[]) => flow,
            Some(_) => self.gather(flow.then(&node)?, 1)?,
            None if self.partitions(estimate::rows(&sort.input)) == 1 => self.gather(flow, 1)?,
            None => self.by_range(flow, &sort.expr, None).await?,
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
                self.by_range(flow, order, Some(tasks)).await?.then(&sorted)
            }
        }
    }

    /// Gives each task one range of the keys, and the tasks are in order. The rows are computed
    /// first, since the ranges come from a sample of them.
    async fn by_range(
        &mut self,
        flow: Flow,
        order: &[SortExpr],
        tasks: Option<usize>,
    ) -> Result<Flow> {
        let schema = flow.plan.schema().clone();
        if self.is_dry {
            let tasks = tasks.unwrap_or(flow.tasks.max(self.slots));
            let range = range_of(order, &schema, Some(Vec::new()))?;
            return self.spread(flow, Arrangement::ById(range, tasks), tasks);
        }
        let kept = self.keep(flow).await?;
        let read_by = |tasks| Leaf::flow(Origin::all_of(kept.clone(), &schema), &schema, tasks);
        let rows = kept.rows();
        let tasks = tasks.unwrap_or_else(|| self.partitions(rows as f64));
        if tasks == 1 || order.is_empty() {
            return Ok(read_by(1));
        }
        let all = || read_by(kept.partitions());
        let stride = (rows / tasks / SAMPLES_PER_RANGE).max(1);
        let sample = sampled(all(), stride, range_of(order, &schema, None)?)?;
        let sample = self.keep(sample).await?;
        let sample: Vec<_> = self.driver.fetch(&sample).try_collect().await?;
        let range = range_of(order, &schema, Some(bounds(&sample, tasks)))?;
        self.spread(all(), Arrangement::ById(range, tasks), tasks)
    }
}

/// `value` for one in `stride` of the rows.
fn sampled(mut flow: Flow, stride: usize, value: Expr) -> Result<Flow> {
    const NUMBER: &str = "sampled_row";
    let numbered = extension(NumberRows::try_new(flow.plan, NUMBER.into())?);
    let is_chosen = (col(NUMBER) % lit(stride as i64)).eq(lit(0_i64));
    let chosen = LogicalPlan::Filter(Filter::try_new(is_chosen, numbered.into())?);
    let values = Projection::try_new(vec![value.alias("key")], chosen.into())?;
    flow.plan = LogicalPlan::Projection(values);
    Ok(flow)
}

/// The last key of every range but the last.
fn bounds(sample: &[RecordBatch], ranges: usize) -> Vec<ByteBuf> {
    let columns = sample
        .iter()
        .map(|batch| batch.column(0).as_binary::<i32>());
    let mut keys: Vec<&[u8]> = columns.flatten().flatten().collect();
    keys.sort_unstable();
    let last = |range: usize| keys.get((range * keys.len()).div_ceil(ranges).checked_sub(1)?);
    (1..ranges)
        .filter_map(last)
        .map(|key| key.to_vec().into())
        .collect()
}

fn range_of(order: &[SortExpr], schema: &DFSchema, bounds: Option<Vec<ByteBuf>>) -> Result<Expr> {
    let (mut keys, mut directions) = (Vec::new(), Vec::new());
    for key in order {
        for (value, options) in crate::plan::sort_columns(key, schema)? {
            keys.push(value);
            directions.push((options.descending, options.nulls_first));
        }
    }
    let function = RangeFunction {
        order: directions,
        bounds,
    };
    Ok(ScalarUDF::from(function).call(keys))
}
