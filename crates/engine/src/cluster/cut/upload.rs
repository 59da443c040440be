//! Sends rows that only the driver has to the executors, a piece at a time, so that its memory does
//! not grow with them. The same rows always make the same pieces.

use arrow::array::RecordBatch;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_operators::weight;
use keyfold_types::Result;

use super::leaves::{Leaf, Origin};
use super::{Cutter, Draft};
use crate::cluster::fragment::Ending;
use crate::cluster::kept::Kept;
use crate::files::source_of;
use crate::operator::{Batches, gather, read};
use crate::plan::{Need, Planner, estimate};
use crate::source::{Rows, Source};

const PIECE_BYTES: usize = 4 << 20;
const PIECES_AT_ONCE: usize = 2;
/// A piece is copied into a share, a job, a message and a frame.
const COPIES: usize = 5;

impl Cutter<'_> {
    /// `plan`, if it is a scan of rows that only the driver has, and that are too many to go with a
    /// job.
    pub(in crate::cluster) fn upload(plan: &LogicalPlan) -> Option<&TableScan> {
        let LogicalPlan::TableScan(scan) = plan else {
            return None;
        };
        let is_here = match scan.source.downcast_ref::<Source>().map(|it| &it.rows) {
            Some(Rows::Local(batches)) => {
                batches.iter().map(weight).sum::<u64>() > PIECE_BYTES as u64
            }
            Some(rows) => matches!(rows, Rows::Stored(_)),
            None => source_of(scan).is_some_and(|files| files.is_on_driver()),
        };
        is_here.then_some(scan)
    }

    /// Each piece becomes a partition. With `only`, the others are left empty.
    pub(in crate::cluster) async fn send(
        &self,
        scan: &TableScan,
        only: Option<&[usize]>,
    ) -> Result<Kept> {
        let (driver, resources) = (self.driver, &self.driver.resources);
        let rows = estimate::rows(&LogicalPlan::TableScan(scan.clone()));
        let most_rows = (rows / self.scan_tasks(rows, 0, Need::Layout) as f64)
            .ceil()
            .max(1.0) as usize;
        let plan = Planner::new(resources).scan(scan, Need::Order).await?;
        let mut claim = resources.memory.reservation();
        claim.resize(PIECE_BYTES * PIECES_AT_ONCE * COPIES);
        let send = |(number, piece): (usize, Result<Vec<RecordBatch>>)| async move {
            let flow = Leaf::flow(Origin::Rows(piece?), &scan.projected_schema, 1);
            if only.is_some_and(|only| only.binary_search(&number).is_err()) {
                return Ok(Kept::empty(1));
            }
            let draft = Draft::new(flow, Ending::Keep, driver)?;
            driver.submit(&draft, true, None).await
        };
        let pieces = pieces(read(&gather(plan, 1), 0, &resources.context), most_rows);
        let sent = pieces
            .enumerate()
            .map(send)
            .buffered(PIECES_AT_ONCE)
            .boxed();
        let sent: Vec<_> = sent.try_collect().await?;
        Ok(match sent.is_empty() {
            true => Kept::empty(1),
            false => Kept::joined(sent),
        })
    }
}

fn pieces(
    batches: Batches,
    most_rows: usize,
) -> stream::BoxStream<'static, Result<Vec<RecordBatch>>> {
    let next = move |(mut batches, mut rest): (stream::Fuse<Batches>, Option<RecordBatch>)| async move {
        // Each row takes a share of the piece, by its bytes or by the count, whichever is more.
        let (mut piece, mut room) = (Vec::new(), 1.0);
        while rest.is_none() || piece.is_empty() {
            let batch = match rest.take() {
                Some(batch) => batch,
                None => match batches.try_next().await? {
                    Some(batch) if batch.num_rows() == 0 => continue,
                    Some(batch) => batch,
                    None => break,
                },
            };
            let rows = batch.num_rows();
            let by_bytes = weight(&batch) as f64 / rows as f64 / PIECE_BYTES as f64;
            let share = by_bytes.max(1.0 / most_rows as f64);
            let least = usize::from(piece.is_empty());
            let taken = ((room / share).round() as usize).clamp(least, rows);
            room -= share * taken as f64;
            piece.push(batch.slice(0, taken));
            rest = (taken < rows).then(|| batch.slice(taken, rows - taken));
        }
        Ok((!piece.is_empty()).then_some((piece, (batches, rest))))
    };
    stream::try_unfold((batches.fuse(), None), next).boxed()
}
