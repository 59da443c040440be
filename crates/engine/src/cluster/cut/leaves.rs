//! The scans of a fragment, and how each is shared out among its tasks.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::{LogicalPlan, TableScan, TableSource};
use futures::TryStreamExt;
use keyfold_operators::tighten_batch;
use keyfold_types::Result;

use super::Cutter;
use super::flow::Flow;
use crate::cluster::driver::Kept;
use crate::cluster::fragment::Share;
use crate::cluster::job::Input;
use crate::cluster::wire::unsendable;
use crate::files::FileScan;
use crate::operator::{Series, gather, partition_count, read};
use crate::plan::{Need, Planner, estimate};
use crate::source::{Rows, Source};

/// A task is handed at most about this much of the client's own rows.
const INLINE_BYTES: usize = 8 << 20;

pub(super) enum Origin {
    Files(FileScan),
    Range(Series),
    Rows(Vec<RecordBatch>),
    Kept(Arc<Kept>, Vec<usize>),
    Stage(Input),
}

pub(super) struct Leaf {
    origin: Origin,
    schema: SchemaRef,
    /// The tasks that share it are this many, from `first` on.
    tasks: usize,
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

impl Flow {
    /// All of `kept`. With fewer tasks than it has partitions, neighbours share one.
    pub(super) fn of_kept(kept: &Arc<Kept>, schema: &DFSchemaRef, tasks: usize) -> Self {
        let columns = (0..schema.fields().len()).collect();
        Leaf::flow(Origin::Kept(kept.clone(), columns), schema, tasks)
    }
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

    /// What each of a stage's tasks reads. An earlier stage is added to its `inputs`.
    pub fn shares(&self, tasks: usize, inputs: &mut Vec<Input>) -> Result<Vec<Share>> {
        if let Origin::Stage(input) = self.origin {
            inputs.push(input);
            return Ok((0..tasks).map(|_| Share::Input(inputs.len() - 1)).collect());
        }
        let first = self.first.load(Ordering::Relaxed);
        let share = |task: usize| match task.checked_sub(first) {
            Some(task) if task < self.tasks => self.share(task),
            _ => Ok(Share::Nothing),
        };
        (0..tasks).map(share).collect()
    }

    fn share(&self, task: usize) -> Result<Share> {
        let stretch = |total: u64| {
            let boundary = |task| (u128::from(total) * task as u128 / self.tasks as u128) as u64;
            boundary(task)..boundary(task + 1)
        };
        Ok(match &self.origin {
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
                let own = stretch(kept.partitions as u64);
                let parts = kept.parts.iter();
                let parts = parts.filter(|part| own.contains(&(part.task as u64)));
                Share::Kept {
                    parts: parts.cloned().collect(),
                    columns: columns.clone(),
                }
            }
            Origin::Stage(_) => Share::Nothing,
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
    pub(super) async fn scan(&mut self, scan: &TableScan, need: Need) -> Result<Flow> {
        let (schema, driver) = (&scan.projected_schema, self.driver);
        let node = LogicalPlan::TableScan(scan.clone());
        let rows = estimate::rows(&node);
        let least = match need {
            Need::Layout => 1,
            _ => driver.wishes.least_scan_tasks,
        };
        let source = scan.source.downcast_ref::<Source>();
        let (origin, tasks) = match source.map(|source| &source.rows) {
            Some(Rows::Range(series, asked)) => {
                let asked = asked.filter(|_| need == Need::Layout);
                let tasks = asked.unwrap_or_else(|| self.tasks_for(rows, 0).max(least));
                (Origin::Range(*series), tasks)
            }
            Some(Rows::Cached(cached)) => {
                let kept = driver.cache(cached).await?;
                self.caches.push(cached.clone());
                self.kept.push(kept.clone());
                let all = || (0..schema.fields().len()).collect();
                let (columns, tasks) =
                    (scan.projection.clone().unwrap_or_else(all), kept.partitions);
                (Origin::Kept(kept, columns), tasks)
            }
            Some(Rows::Local(_) | Rows::Stored(_)) => {
                let plan = Planner::new(&driver.resources)
                    .scan(scan, Need::Order)
                    .await?;
                let batches = read(&gather(plan, 1), 0, &driver.resources.context);
                let batches: Vec<_> = batches.try_collect().await?;
                let bytes: usize = batches.iter().map(RecordBatch::get_array_memory_size).sum();
                let tasks = self.tasks_for(rows, 0).max(bytes / INLINE_BYTES);
                (Origin::Rows(batches), tasks.max(least))
            }
            None => {
                let plan = Planner::new(&driver.resources).scan(scan, need).await?;
                let files = plan.downcast_ref::<FileScan>();
                let files = files.ok_or_else(|| unsendable(plan.name()))?;
                let files = files.spread_over(self.tasks_for(rows, files.bytes()).max(least));
                let tasks = partition_count(&files);
                (Origin::Files(files), tasks)
            }
        };
        Ok(Leaf::flow(origin, schema, tasks))
    }
}
