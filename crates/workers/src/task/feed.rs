//! Sends a partition's rows to a worker, a few messages ahead of it.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use futures::TryStreamExt;
use keyfold_operators::Spool;
use keyfold_types::Result;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::groups::{Cutter, Label, Parcel};
use super::kept::Kept;
use super::layout::Layout;
use super::outlet::Outlet;
use crate::plain::{Chunker, Size, joined};
use crate::wire::{END, ENDS, Outgoing};
use crate::{Batches, Shape};

/// Python's objects for a batch are several times its size, and they should stay in cache.
const BATCH_BYTES: usize = 2 << 20;

/// A group with more rows than this travels in pieces.
const PARCEL_ROWS: usize = 1 << 16;

/// How many batches may wait for the worker. One would do, if the input never paused.
const AHEAD: usize = 2;

/// How far each side has come, in batches.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub sent: usize,
    pub wanted: usize,
}

pub(super) struct Feeder {
    shape: Shape,
    layout: Arc<Layout>,
    /// Dropped as soon as it ends, with whatever it holds.
    input: Option<Batches>,
    chunker: Chunker,
    cutter: Cutter,
    spool: Spool,
    kept: Sender<Kept>,
    outlet: Outlet,
}

impl Feeder {
    pub fn new(
        (shape, rows): (Shape, usize),
        layout: Arc<Layout>,
        input: Batches,
        (spool, kept): (Spool, Sender<Kept>),
        outlet: Outlet,
    ) -> Self {
        let size = |rows| Size {
            rows,
            bytes: BATCH_BYTES,
        };
        Self {
            chunker: Chunker::new(layout.sent_schema.clone(), size(rows)),
            cutter: Cutter::new(layout.columns.keys.clone(), size(PARCEL_ROWS)),
            input: Some(input),
            shape,
            layout,
            spool,
            kept,
            outlet,
        }
    }

    /// Sends `opening`, the rows and the end. `stop` skips the rows that are left. Gives whether
    /// the worker took it all. An error is the input's.
    pub async fn feed(
        &mut self,
        socket: &mut OwnedWriteHalf,
        opening: Outgoing,
        progress: &watch::Sender<Progress>,
        stop: &CancellationToken,
    ) -> Result<bool> {
        let (mut messages, mut watching) = (opening, progress.subscribe());
        loop {
            if socket.write_all(&messages.0).await.is_err() {
                return Ok(false);
            }
            let next = async {
                let next = self.next().await;
                let has_room = |now: &Progress| now.sent < now.wanted + AHEAD;
                let wanted = watching
                    .wait_for(has_room)
                    .await
                    .map_or(0, |now| now.wanted);
                self.cutter
                    .labels
                    .retain(|label| label.parcel + 1 >= wanted);
                next
            };
            match stop.run_until_cancelled(next).await.transpose()?.flatten() {
                Some(next) => messages = next,
                None => break,
            }
            progress.send_modify(|now| now.sent += 1);
        }
        progress.send_modify(|now| now.sent = usize::MAX);
        let mut end = Outgoing::default();
        end.push(END, &[]);
        Ok(socket.write_all(&end.0).await.is_ok())
    }

    /// The label of a parcel. If its group goes on, that is counted to its end.
    pub async fn label(mut self, parcel: usize) -> Option<Label> {
        while self.shape.takes_groups() {
            while let Some(label) = self.cutter.labels.pop_front() {
                if label.parcel >= parcel && label.groups > 0 {
                    return Some(label);
                }
            }
            self.input.as_ref()?;
            self.cutter.parcels.clear();
            self.read().await.ok()?;
        }
        None
    }

    async fn next(&mut self) -> Result<Option<Outgoing>> {
        let mut messages = Outgoing::default();
        let batch = loop {
            if let Some(parcel) = self.cutter.parcels.pop_front() {
                let ends: Vec<u8> = parcel
                    .ends
                    .iter()
                    .flat_map(|end| end.to_le_bytes())
                    .collect();
                messages.push(ENDS, &ends);
                break self.unpack(&parcel)?;
            } else if let Some(batch) = self.chunker.next_full()? {
                break batch;
            } else if self.chunker.is_half_full()
                || self.input.is_none() && !self.chunker.is_empty()
            {
                break self.chunker.flush()?;
            } else if self.input.is_none() {
                return Ok(None);
            }
            self.read().await?;
        };
        messages.push_rows(&batch)?;
        Ok(Some(messages))
    }

    async fn read(&mut self) -> Result<()> {
        let Some(input) = &mut self.input else {
            return Ok(());
        };
        let Some(batch) = input.try_next().await? else {
            self.input = None;
            self.cutter.finish();
            return Ok(());
        };
        match self.shape {
            shape if shape.takes_groups() => return self.cutter.push(batch),
            Shape::Rows => self.keep(&batch.project(&self.layout.columns.kept)?, None)?,
            Shape::Combine { all_rows: true } => {
                self.outlet
                    .send(self.layout.without_results(&batch)?)
                    .await?;
            }
            _ => {}
        }
        self.chunker.add(self.layout.select(&batch)?)
    }

    /// Sets the kept columns of a parcel aside, and gives those for the worker.
    fn unpack(&self, parcel: &Parcel) -> Result<RecordBatch> {
        let (mut start, mut ends, mut sent) = (0, parcel.ends.as_slice(), Vec::new());
        for piece in &parcel.pieces {
            let end = start + piece.num_rows() as u32;
            let (inside, later) = ends.split_at(ends.partition_point(|&group| group <= end));
            let last_rows = || inside.iter().map(|group| group - start - 1);
            let kept = piece.project(&self.layout.columns.kept)?;
            match self.shape {
                Shape::Window => self.keep(&kept, None)?,
                Shape::Aggregate { all_rows: true } => {
                    self.keep(&kept, Some(last_rows().collect()))?;
                }
                Shape::Aggregate { .. } if kept.num_columns() == 0 => {
                    self.keep(&kept.slice(0, inside.len()), None)?;
                }
                Shape::Aggregate { .. } => {
                    let last_rows = UInt32Array::from_iter_values(last_rows());
                    self.keep(&take_record_batch(&kept, &last_rows)?, None)?;
                }
                _ => {}
            }
            sent.push(self.layout.select(piece)?);
            (start, ends) = (end, later);
        }
        joined(&sent, &self.layout.sent_schema)
    }

    fn keep(&self, rows: &RecordBatch, places: Option<Vec<u32>>) -> Result<()> {
        if rows.num_rows() > 0 {
            let block = self.spool.keep(rows)?;
            // Without a receiver the task is over.
            drop(self.kept.send(Kept { block, places }));
        }
        Ok(())
    }
}
