//! The operator that reads files, a partition to a thread.
//!
//! Each partition reads its own stretch of the pieces, so partition after partition the rows are
//! in file order and the same in every run. A fold needs no order: under one, the partitions pull
//! pieces from a shared queue instead, and finish together.

mod narrow;

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use bytesize::ByteSize;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use keyfold_files::{Batches, Extract, Piece, Source};
use keyfold_fold::{Domain, Reservation};
use keyfold_meter::{Figure, Task};
use keyfold_types::Error;

use super::skipped::Skipped;
use crate::compact::CompactScan;
use crate::resources::memory_of;

/// Less than either is read by one thread in about the time that it takes to involve another.
const PARTITION_ROWS: usize = 1 << 17;
const PARTITION_BYTES: u64 = 2 << 20;

/// A smaller row fits what a thread may use without a claim.
const LARGE_ROW_BYTES: usize = 16 << 20;

/// Small remote pieces are requested ahead of the one being read, up to this many or these bytes.
const MOST_AHEAD: usize = 16;
const AHEAD_BYTES: usize = 8 << 20;

#[derive(Clone, Debug)]
pub(crate) struct FileScan {
    source: Arc<Source>,
    pieces: Arc<[Piece]>,
    /// Positions in the source's schema.
    columns: Arc<[usize]>,
    limit: Option<usize>,
    /// The next piece to read, if the partitions share them.
    queue: Option<Arc<AtomicUsize>>,
    skipped: Arc<Skipped>,
    properties: Arc<PlanProperties>,
}

impl FileScan {
    pub(super) fn new(
        source: Arc<Source>,
        mut pieces: Vec<Piece>,
        columns: Vec<usize>,
        limit: Option<usize>,
        threads: usize,
    ) -> Result<Self> {
        let schema = Arc::new(source.schema().to_arrow().project(&columns)?);
        let rows: usize = pieces.iter().filter_map(Piece::rows).sum();
        let bytes: u64 = pieces.iter().map(Piece::bytes).sum();
        let worthwhile = (rows / PARTITION_ROWS).max((bytes / PARTITION_BYTES) as usize);
        let readers = match limit {
            Some(_) => 1,
            None => worthwhile.min(threads),
        };
        if readers > 1 {
            pieces = source.divided(&pieces, readers);
        }
        let partitions = readers.min(pieces.len()).max(1);
        Ok(Self {
            source,
            pieces: pieces.into(),
            columns: columns.into(),
            limit,
            queue: None,
            skipped: Arc::default(),
            properties: properties(schema, partitions),
        })
    }

    /// The same scan in up to this many partitions.
    pub(crate) fn spread_over(&self, partitions: usize) -> Self {
        let partitions = match self.limit {
            Some(_) => 1,
            None => partitions.min(self.pieces.len()).max(1),
        };
        Self {
            queue: None,
            properties: properties(self.schema(), partitions),
            ..self.clone()
        }
    }

    /// A scan of the pieces of just these partitions.
    pub(crate) fn only(&self, partitions: &[usize]) -> Self {
        let pieces = partitions
            .iter()
            .flat_map(|&p| &self.pieces[self.stretch(p)]);
        let pieces = pieces.cloned().collect();
        Self {
            pieces,
            ..self.clone()
        }
        .spread_over(partitions.len())
    }

    /// For a scan that has not been made compact. The bytes hold the keys to S3.
    pub(crate) fn encode(&self) -> keyfold_types::Result<Vec<u8>> {
        let extract = Extract {
            source: self.source.clone(),
            pieces: self.pieces.to_vec(),
            columns: self.columns.to_vec(),
            limit: self.limit,
            partitions: self.partitions(),
        };
        extract.encode()
    }

    /// Reads the footers of its files.
    pub(crate) fn decode(bytes: &[u8]) -> keyfold_types::Result<Self> {
        let sent = Extract::decode(bytes)?;
        let scan = Self::new(sent.source, sent.pieces, sent.columns, sent.limit, 1)?;
        Ok(scan.spread_over(sent.partitions))
    }

    /// What its pieces take in their files.
    pub(crate) fn bytes(&self) -> u64 {
        self.pieces.iter().map(Piece::bytes).sum()
    }

    pub(crate) fn estimated_rows(&self) -> usize {
        self.source.estimated_rows_in(&self.pieces)
    }

    /// The rows that it will give, if the files tell.
    pub(crate) fn known_rows(&self) -> Option<u64> {
        let rows: usize = self.pieces.iter().map(Piece::rows).sum::<Option<usize>>()?;
        Some(rows.min(self.limit.unwrap_or(rows)) as u64)
    }

    fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    /// The pieces whose middle lies in the partition's share of the bytes.
    fn stretch(&self, partition: usize) -> Range<usize> {
        let size = |piece: &Piece| piece.bytes() + 1;
        let total: u64 = self.pieces.iter().map(size).sum();
        let boundary = |partition: usize| {
            let (share, mut end) = (total * partition as u64 / self.partitions() as u64, 0);
            let lies_before = |piece: &&Piece| {
                end += size(piece);
                end - size(piece).div_ceil(2) < share
            };
            self.pieces.iter().take_while(lies_before).count()
        };
        boundary(partition)..boundary(partition + 1)
    }
}

fn properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    let properties = PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Incremental,
        Boundedness::Bounded,
    );
    Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative))
}

impl CompactScan for FileScan {
    fn compact(&self, any_order: bool) -> keyfold_types::Result<Arc<dyn ExecutionPlan>> {
        let mut fields = self.schema().fields().to_vec();
        for (field, &column) in fields.iter_mut().zip(&*self.columns) {
            if self.source.has_codes(&self.pieces, column) {
                let coded =
                    DataType::Dictionary(DataType::UInt32.into(), field.data_type().clone().into());
                *field = Arc::new(field.as_ref().clone().with_data_type(coded));
            }
        }
        Ok(Arc::new(Self {
            queue: any_order.then(Arc::default),
            properties: properties(Arc::new(Schema::new(fields)), self.partitions()),
            ..self.clone()
        }))
    }

    fn domain(&self, column: usize) -> Domain {
        let column = self.columns[column];
        if self.source.schema()[column]
            .data_type
            .to_arrow()
            .primitive_width()
            .is_none()
        {
            return Domain::Unknown;
        }
        let bounds = self.source.bounds(&self.pieces, column);
        let range = bounds.and_then(|bounds| bounds.range());
        range.map_or(Domain::Unknown, |(least, greatest)| {
            Domain::Range(least, greatest)
        })
    }
}

impl DisplayAs for FileScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let schema = self.schema();
        let names: Vec<_> = schema
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect();
        let (source, pieces) = (&self.source, self.pieces.len());
        write!(
            f,
            "FileScan: {source:?}, pieces={pieces}, columns=[{}]",
            names.join(", ")
        )?;
        self.limit
            .map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }
}

impl ExecutionPlan for FileScan {
    fn name(&self) -> &str {
        "FileScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        let queue = self.queue.as_ref().map(|_| Arc::default());
        Ok(Arc::new(Self {
            queue,
            ..(*self).clone()
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (queue, end) = match &self.queue {
            Some(shared) => (shared.clone(), self.pieces.len()),
            None => {
                let own = self.stretch(partition);
                (Arc::new(own.start.into()), own.end)
            }
        };
        // Where the files do not tell their rows, progress is in bytes.
        if partition == 0 && self.known_rows().is_none() {
            Task::current().add(Figure::Work, self.pieces.iter().map(Piece::bytes).sum());
        }
        let memory = memory_of(&context)?;
        let mut reading = Reading {
            budget: memory.limit(),
            claim: memory.reservation(),
            scan: self.clone(),
            queue,
            end,
            ahead: VecDeque::new(),
            fetched: memory.reservation(),
            current: None,
            wanted: self.limit.unwrap_or(usize::MAX),
            piece_bytes: 0,
        };
        let batches = futures::stream::iter(std::iter::from_fn(move || reading.next().transpose()));
        let batches = futures::StreamExt::then(batches, |batch| async {
            crate::turns::pause().await;
            batch
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let rows = self.estimated_rows();
        let share = if args.partition().is_some() {
            self.partitions()
        } else {
            1
        };
        let rows = rows.min(self.limit.unwrap_or(rows)).div_ceil(share);
        let statistics =
            Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(rows));
        Ok(Arc::new(statistics))
    }
}

/// One partition's progress through the pieces up to `end`.
struct Reading {
    scan: FileScan,
    queue: Arc<AtomicUsize>,
    end: usize,
    /// Pieces that have been taken from the queue, and whose bytes are on their way.
    ahead: VecDeque<Piece>,
    /// For the bytes of those, and of the piece being read.
    fetched: Reservation,
    /// The piece being read, and the rest of its rows.
    current: Option<(Piece, Batches)>,
    budget: usize,
    /// For the row being read, if it is large.
    claim: Reservation,
    /// Rows still to give.
    wanted: usize,
    /// Of the piece being read, if it is read whole.
    piece_bytes: u64,
}

impl Reading {
    fn next_piece(&mut self) -> Result<Option<Piece>> {
        let scan = &self.scan;
        let mut bytes: usize = self.ahead.iter().filter_map(Piece::fetched_bytes).sum();
        loop {
            // Towards the end of a shared queue, what is left is for whoever is free.
            let left = self.end.saturating_sub(self.queue.load(Ordering::Relaxed));
            let is_scarce = scan.queue.is_some() && left < self.ahead.len() * scan.partitions();
            let has_enough = |last: &Piece| {
                last.fetched_bytes().is_none()
                    || scan.limit.is_some()
                    || is_scarce
                    || self.ahead.len() > MOST_AHEAD
                    || bytes > AHEAD_BYTES
            };
            if self.ahead.back().is_some_and(has_enough) {
                break;
            }
            let number = self.queue.fetch_add(1, Ordering::Relaxed);
            let Some(piece) = scan.pieces[..self.end].get(number) else {
                break;
            };
            let fetched = scan.source.fetch(piece, &scan.columns);
            let Some(piece) = scan.skipped.excuse(&scan.source, piece, fetched)? else {
                continue;
            };
            bytes += piece.fetched_bytes().unwrap_or(0);
            self.ahead.push_back(piece);
        }
        self.fetched.resize(bytes);
        Ok(self.ahead.pop_front())
    }

    fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.wanted > 0 {
            let (source, skipped) = (&self.scan.source, &self.scan.skipped);
            if let Some((piece, batches)) = &mut self.current
                && let Some(outcome) = batches.next()
                && let Some(mut batch) = skipped.excuse(source, piece, outcome)?
            {
                if batch.num_rows() > self.wanted {
                    batch = batch.slice(0, self.wanted);
                }
                self.wanted -= batch.num_rows();
                return Ok(Some(batch));
            }
            // Frees the last pages of a piece before the next one needs its own.
            self.current = None;
            self.claim.resize(0);
            let (task, bytes) = (Task::current(), std::mem::take(&mut self.piece_bytes));
            task.add(Figure::WorkDone, bytes);
            task.add(Figure::StoredBytes, bytes);
            let Some(piece) = &self.next_piece()? else {
                break;
            };
            if piece.rows().is_none() {
                self.piece_bytes = piece.bytes();
            }
            let scan = &self.scan;
            let row_bytes = scan.source.row_bytes(piece, &scan.columns);
            if row_bytes > LARGE_ROW_BYTES {
                // Its buffers grow as it is decoded.
                let needed = row_bytes.saturating_add(row_bytes / 4);
                if needed > self.budget {
                    return Err(too_large(scan.source.path_of(piece), row_bytes).into());
                }
                self.claim.resize(needed);
            }
            let batches = scan.source.read(piece, &scan.columns, &scan.schema());
            let batches = scan.skipped.excuse(&scan.source, piece, batches)?;
            self.current = batches.map(|batches| (piece.clone(), batches));
        }
        Ok(None)
    }
}

fn too_large(path: &str, row_bytes: usize) -> Error {
    let size = ByteSize(row_bytes as u64);
    let message = format!("A row of {path} takes about {size}, and does not fit in memory.");
    Error::execution("UNABLE_TO_ACQUIRE_MEMORY", message)
        .with_hint("A row is read whole. Leave out its long lists, or raise --memory-limit.")
}
