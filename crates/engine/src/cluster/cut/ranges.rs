//! Gives each task one range of a sort's keys, with the tasks in order. The ranges come from a
//! sample of the keys, so that takes a job before the one that moves the rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::logical_expr::{
    Expr, Filter, LogicalPlan, Projection, ScalarUDF, SortExpr, col, lit,
};
use futures::TryStreamExt;
use keyfold_resolve::{Arrangement, NumberRows};
use keyfold_types::Result;
use serde_bytes::ByteBuf;

use super::flow::Flow;
use super::leaves::{Leaf, Origin};
use super::{Cutter, extension};
use crate::cluster::kept::Kept;
use crate::cluster::range_function::RangeFunction;
use crate::plan::{Need, estimate};

/// With this many sampled keys for each range, ranges differ in size by about a twentieth.
const SAMPLES_PER_RANGE: usize = 400;
/// With fewer, they differ by over a tenth.
const LEAST_SAMPLES_PER_RANGE: usize = 100;
/// With more, which a low estimate of the rows gives, a sample is thinned before the driver gets
/// it.
const MOST_SAMPLES_PER_RANGE: usize = 4 * SAMPLES_PER_RANGE;

/// The keys of one row in `stride`, on the executors.
struct Sample {
    keys: Arc<Kept>,
    schema: DFSchemaRef,
    stride: usize,
}

impl Cutter<'_> {
    /// `flow` is `input`, cut.
    pub(super) async fn by_range(
        &mut self,
        input: &LogicalPlan,
        mut flow: Flow,
        order: &[SortExpr],
        asked: Option<usize>,
    ) -> Result<Flow> {
        let schema = flow.plan.schema().clone();
        let count = |cutter: &Self, rows| asked.unwrap_or_else(|| cutter.partitions(rows as f64));
        let mut rows = estimate::rows(input) as usize;
        if order.is_empty() {
            return self.gather(flow, 1);
        }
        let key = range_of(order, &schema, None)?;
        let sample = if self.is_dry {
            None
        } else if flow.steady && flow.leaf.is_some() {
            // Reading the keys of a table twice costs less than keeping all of its columns.
            let keys = order.iter().flat_map(|key| key.expr.column_refs());
            let keys = BTreeSet::from_iter(keys).into_iter().cloned();
            let keys = Projection::try_new(keys.map(Expr::Column).collect(), input.clone().into())?;
            let keys = (self.driver)
                .optimize(LogicalPlan::Projection(keys), self.slots)
                .await?;
            // A filter can leave far fewer rows than was estimated, and so too small a sample.
            loop {
                let (keys, ranges) = (self.cut(&keys, Need::Rows).await?, count(self, rows));
                let sample = self.sample(keys, key.clone(), rows / ranges).await?;
                let is_ample = sample.keys.rows() >= ranges * LEAST_SAMPLES_PER_RANGE;
                let seen = sample.keys.rows().saturating_mul(sample.stride);
                rows = if is_ample { seen } else { seen.min(rows / 2) };
                if is_ample || sample.stride == 1 || count(self, rows) == 1 {
                    break Some(sample);
                }
            }
        } else {
            let kept = self.keep(flow).await?;
            let all = |tasks| Leaf::flow(Origin::Kept(kept.clone(), None), &schema, tasks);
            rows = kept.rows();
            let ranges = count(self, rows);
            if ranges == 1 {
                return Ok(all(1));
            }
            flow = all(kept.partitions());
            Some(self.sample(all(flow.tasks), key, rows / ranges).await?)
        };
        match count(self, rows) {
            1 => self.gather(flow, 1),
            tasks => {
                let bounds = match sample {
                    Some(sample) => self.bounds(sample, tasks).await?,
                    None => Vec::new(),
                };
                let range = range_of(order, &schema, Some(bounds))?;
                self.spread(flow, Arrangement::ById(range, tasks), tasks)
            }
        }
    }

    async fn sample(&mut self, mut flow: Flow, key: Expr, rows_per_range: usize) -> Result<Sample> {
        const NUMBER: &str = "sampled_row";
        let stride = (rows_per_range / SAMPLES_PER_RANGE).max(1);
        let key = key.alias("key");
        let numbered = extension(NumberRows::try_new(flow.plan, NUMBER.into())?);
        let is_chosen = (col(NUMBER) % lit(stride as i64)).eq(lit(0_i64));
        let chosen = LogicalPlan::Filter(Filter::try_new(is_chosen, numbered.into())?);
        flow.plan = LogicalPlan::Projection(Projection::try_new(vec![key], chosen.into())?);
        Ok(Sample {
            schema: flow.plan.schema().clone(),
            keys: self.keep(flow).await?,
            stride,
        })
    }

    /// The last key of every range but the last.
    async fn bounds(&mut self, mut sample: Sample, ranges: usize) -> Result<Vec<ByteBuf>> {
        let (per_range, tasks) = (sample.keys.rows() / ranges, sample.keys.partitions());
        if per_range > MOST_SAMPLES_PER_RANGE {
            let Sample { keys, schema, .. } = sample;
            let flow = Leaf::flow(Origin::Kept(keys, None), &schema, tasks);
            let key = flow.column(0);
            sample = self.sample(flow, key, per_range).await?;
        }
        let batches: Vec<RecordBatch> = self.driver.fetch(&sample.keys).try_collect().await?;
        let columns = batches.iter().map(|it| it.column(0).as_binary::<i32>());
        let mut keys: Vec<&[u8]> = columns.flatten().flatten().collect();
        keys.sort_unstable();
        let last = |range: usize| keys.get((range * keys.len()).div_ceil(ranges).checked_sub(1)?);
        let lasts = (1..ranges).filter_map(last);
        Ok(lasts.map(|key| key.to_vec().into()).collect())
    }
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
