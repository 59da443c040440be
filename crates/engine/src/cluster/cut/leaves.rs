//! The scans of a fragment, and how each is shared out among its tasks.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::{LogicalPlan, TableScan, TableSource};
use keyfold_operators::tighten_batch;
use keyfold_types::{Error, Result};

use super::flow::Flow;
use super::{Cutter, Draft};
use crate::cluster::fragment::Share;
use crate::cluster::kept::Kept;
use crate::cluster::wire::unsendable;
use crate::files::FileScan;
use crate::operator::{Series, partition_count};
use crate::plan::{Need, Planner, estimate};
use crate::source::{Cached, Rows, Source};

#[derive(Clone)]
pub(super) enum Origin {
    Files(FileScan),
    Range(Series),
    Rows(Vec<RecordBatch>),
    /// With the columns to read, if not all.
    Kept(Arc<Kept>, Option<Vec<usize>>),
    Stage {
        draft: Arc<Draft>,
        broadcast: bool,
    },
    /// Only in an outline: the name of rows that a run would keep first, and their stage, unless
    /// the driver sends them.
    Pending(&'static str, Option<Arc<Draft>>),
}

pub(super) struct Leaf {
    pub origin: Origin,
    pub schema: SchemaRef,
    /// The tasks that share it are this many, from `first` on.
    pub tasks: usize,
    first: AtomicUsize,
}

impl TableSource for Leaf {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// A scan of all of `source`, under just these names.
pub(crate) fn scan_of(source: Arc<dyn TableSource>, schema: DFSchemaRef) -> LogicalPlan {
    LogicalPlan::TableScan(TableScan {
        table_name: "input".into(),
        source,
        projection: None,
        projected_schema: schema,
        filters: Vec::new(),
        fetch: None,
        statistics_requests: Default::default(),
    })
}

impl Leaf {
    pub fn flow(origin: Origin, schema: &DFSchemaRef, tasks: usize) -> Flow {
        let leaf = Arc::new(Self {
            origin,
            schema: schema.inner().clone(),
            tasks,
            first: AtomicUsize::new(0),
        });
        let mut flow = Flow::new(scan_of(leaf.clone(), schema.clone()), tasks);
        flow.leaf = Some(leaf);
        flow
    }

    pub fn start_at(&self, first: usize) {
        self.first.store(first, Ordering::Relaxed);
    }

    /// What a task reads. An earlier stage is the one at `input` among the inputs of this one.
    /// Where kept rows have more partitions than there are tasks, neighbours share one.
    pub fn share(&self, task: usize, input: usize) -> Result<Share> {
        let task = task.wrapping_sub(self.first.load(Ordering::Relaxed));
        let stretch = |total: u64| {
            let boundary = |task| (u128::from(total) * task as u128 / self.tasks as u128) as u64;
            boundary(task)..boundary(task + 1)
        };
        Ok(match &self.origin {
            Origin::Stage { .. } => Share::Input(input),
            _ if task >= self.tasks => Share::Nothing,
            Origin::Files(scan) => Share::Files(scan.only(&[task]).encode()?.into()),
            Origin::Range(Series { start, step, rows }) => {
                let own = stretch(*rows);
                Share::Range {
                    start: start.wrapping_add(step.wrapping_mul(own.start.cast_signed())),
                    step: *step,
                    rows: own.end - own.start,
                }
            }
            Origin::Rows(batches) => {
                let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
                rows_of(batches, stretch(rows as u64))?
            }
            Origin::Kept(kept, columns) => {
                let own = stretch(kept.partitions() as u64);
                Share::Kept {
                    parts: kept.parts(own.start as usize..own.end as usize),
                    columns: columns.clone(),
                }
            }
            Origin::Pending(..) => return Err(Error::internal("An outline has no tasks.")),
        })
    }
}

/// These rows of `batches`.
fn rows_of(batches: &[RecordBatch], wanted: Range<u64>) -> Result<Share> {
    let Some(first) = batches.first() else {
        return Ok(Share::Nothing);
    };
    let mut writer = StreamWriter::try_new(Vec::new(), first.schema_ref())?;
    let (mut skip, mut rows) = (wanted.start as usize, (wanted.end - wanted.start) as usize);
    for batch in batches {
        let skipped = skip.min(batch.num_rows());
        let taken = rows.min(batch.num_rows() - skipped);
        if taken > 0 {
            writer.write(&tighten_batch(&batch.slice(skipped, taken))?)?;
        }
        (skip, rows) = (skip - skipped, rows - taken);
    }
    Ok(Share::Rows(writer.into_inner()?.into()))
}

impl Cutter<'_> {
    /// `node` is `scan`.
    pub(super) async fn scan(
        &mut self,
        node: &LogicalPlan,
        scan: &TableScan,
        need: Need,
    ) -> Result<Flow> {
        let (schema, rows) = (&scan.projected_schema, estimate::rows(node));
        let source = scan.source.downcast_ref::<Source>();
        let columns = || {
            let all = || (0..schema.fields().len()).collect();
            scan.projection.clone().unwrap_or_else(all)
        };
        let (origin, tasks) = match source.map(|source| &source.rows) {
            _ if Self::upload(node).is_some() => self.sent(scan, rows).await?,
            Some(Rows::Range(series, asked)) => {
                let asked = asked.filter(|_| need == Need::Layout);
                let tasks = asked.unwrap_or_else(|| self.scan_tasks(rows, 0, need));
                (Origin::Range(*series), tasks)
            }
            Some(Rows::Cached(cached)) => {
                let (origin, partitions) = self.cached(cached, columns()).await?;
                let tasks = match need {
                    Need::Layout => partitions,
                    _ => partitions.min(self.scan_tasks(estimate::rows(node), 0, need)),
                };
                (origin, tasks)
            }
            Some(Rows::Local(batches)) => {
                let columns = columns();
                let batches = batches.iter().map(|batch| batch.project(&columns));
                let batches = batches.collect::<Result<_, _>>()?;
                (Origin::Rows(batches), self.scan_tasks(rows, 0, need))
            }
            _ => {
                let plan = Planner::new(&self.driver.resources)
                    .scan(scan, need)
                    .await?;
                let files = plan.downcast_ref::<FileScan>();
                let files = files.ok_or_else(|| unsendable(plan.name()))?;
                let files = files.spread_over(self.scan_tasks(rows, files.bytes(), need));
                let tasks = partition_count(&files);
                (Origin::Files(files), tasks)
            }
        };
        Ok(Leaf::flow(origin, schema, tasks))
    }

    /// The rows of an upload, and their partitions.
    async fn sent(&mut self, scan: &TableScan, rows: f64) -> Result<(Origin, usize)> {
        if self.is_dry {
            let origin = Origin::Pending("LocalTableScan", None);
            return Ok((origin, self.tasks_for(rows, 0)));
        }
        self.has_run = true;
        let kept = self.send(scan, None).await?;
        let partitions = kept.partitions();
        Ok((Origin::Kept(kept.into(), None), partitions))
    }

    /// Some columns of a cache, and its partitions.
    async fn cached(&mut self, cached: &Cached, columns: Vec<usize>) -> Result<(Origin, usize)> {
        let lasting = match cached.lasting() {
            Some(lasting) if self.is_dry => lasting,
            // Spelled out at each use, repeated steps would double at each level.
            None if self.is_dry && cached.is_repeat() => {
                return Ok((Origin::Pending("Reused", None), self.slots));
            }
            None if self.is_dry => {
                let origin = self
                    .driver
                    .optimize(cached.origin.clone(), self.slots)
                    .await?;
                let flow = self.cut(&origin, Need::Layout).await?;
                let tasks = flow.tasks;
                return Ok((self.pending("InMemoryTableScan", flow)?, tasks));
            }
            _ => self.driver.cache(cached).await?,
        };
        let kept = lasting.kept.clone();
        self.caches.push(lasting);
        let partitions = kept.partitions();
        let all = 0..cached.origin.schema().fields().len();
        let columns = (!all.eq(columns.iter().copied())).then_some(columns);
        Ok((Origin::Kept(kept, columns), partitions))
    }
}
