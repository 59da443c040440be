//! Writes the rows of one partition of a plan, in bounded memory and with few files open, however
//! many partition folders they go to. Within a folder, rows keep their order.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use keyfold_types::Result;

use super::Output;
use super::encoder::Encoder;
use super::folders::Folder;
use super::layout::Naming;
use super::regroup::Regrouper;
use crate::failure::Attempt;

/// A folder with this part of a round's rows has a file open for them, which bounds those files.
const MOST_OPEN_FILES: usize = 8;
/// Fewer rows are joined with the next, since an encoder has work to do for each batch.
const LEAST_BATCH_ROWS: usize = 256;
/// Rows so large that a block has few of them are not worth joining.
const MOST_JOINED: usize = 32;
/// Runs stay in memory while they take no more than this many budgets. Beyond that, fresh memory
/// costs as much as the disk's cache.
const KEPT_BUDGETS: usize = 16;

pub struct PartWriter {
    output: Arc<Output>,
    partition: usize,
    budget: usize,
    threads: usize,
    regrouper: Regrouper,
    /// Whether the runs are being written, which must end before more rows are taken.
    is_draining: bool,
    /// The first rows of the next folder in the runs.
    ahead: Option<(Folder, RecordBatch)>,
    open: Vec<OpenFile>,
    has_started_file: bool,
}

struct OpenFile {
    /// `None` is the target itself.
    folder: Option<Folder>,
    encoder: Box<dyn Encoder>,
    rows: usize,
}

impl PartWriter {
    pub(super) fn new(
        output: Arc<Output>,
        partition: usize,
        budget: usize,
        threads: usize,
    ) -> Self {
        let kept = (budget.saturating_mul(KEPT_BUDGETS)).min(output.memory.limit() / 4);
        Self {
            regrouper: Regrouper::new(budget, output.memory.share(kept)),
            output,
            partition,
            budget,
            threads,
            is_draining: false,
            ahead: None,
            open: Vec::new(),
            has_started_file: false,
        }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        while self.catch_up()? {}
        let written = if self.output.layout.folder_columns.is_empty() {
            self.append(None, batch)
        } else if self.regrouper.push(batch, &self.output.layout)? {
            self.distribute(false)
        } else {
            Ok(())
        };
        written.map_err(|failure| self.output.failed(failure))
    }

    /// Says that no more rows will come.
    pub fn end(&mut self) -> Result<()> {
        while self.catch_up()? {}
        let ended = self.distribute(true);
        self.is_draining = true;
        ended.map_err(|failure| self.output.failed(failure))
    }

    /// Writes some of the rows that have been set aside, if they are due. True while there are
    /// more. The other methods do that themselves, but a caller can be cancelled between these
    /// steps.
    pub fn catch_up(&mut self) -> Result<bool> {
        if self.is_draining {
            self.is_draining = self.drain_some().map_err(|f| self.output.failed(f))?;
        }
        Ok(self.is_draining)
    }

    /// The memory that it holds now.
    pub fn buffered(&self) -> usize {
        let (file_bytes, _) = self.output.stage.buffers();
        self.regrouper.bytes() + self.encoded_bytes() + self.open.len() * file_bytes
    }

    pub fn finish(mut self) -> Result<()> {
        self.end()?;
        while self.catch_up()? {}
        let mut finish = || {
            if !self.has_started_file && self.output.layout.naming == Naming::ByPartition {
                self.output.start_file("", self.partition)?.finish()?;
            }
            self.close_unless(|_| false)
        };
        finish().map_err(|failure| self.output.failed(failure))
    }

    fn encoded_bytes(&self) -> usize {
        self.open.iter().map(|file| file.encoder.buffered()).sum()
    }

    /// Writes the round's rows of the folders that are worth a file now, and sets the rest aside.
    fn distribute(&mut self, is_last: bool) -> Attempt<()> {
        let mut round = self.regrouper.take_round();
        let shares = std::mem::take(&mut round.shares);
        let (file_bytes, _) = self.output.stage.buffers();
        let most_open = (self.budget / 2 / file_bytes.max(1)).clamp(1, MOST_OPEN_FILES);
        let is_in_round = |folder| shares.binary_search_by_key(&folder, |s| s.0).is_ok();
        self.close_unless(|folder| folder.is_none_or(is_in_round))?;
        for (folder, share) in shares {
            let is_open = self.open.iter().any(|file| file.folder == Some(folder));
            // Sorted rows go on with the folder that they ended in.
            let is_busy =
                share.len() * MOST_OPEN_FILES >= round.rows() || round.last == Some(folder);
            let may_open = !self.regrouper.is_set_aside(folder)
                && (is_last || (is_busy && self.open.len() < most_open));
            if !is_open && !may_open {
                round.shares.push((folder, share));
                continue;
            }
            for batch in round.batches(share) {
                self.append(Some(folder), &batch?)?;
            }
            if is_last {
                self.close_unless(|open| open != Some(folder))?;
            }
        }
        self.is_draining = self.regrouper.set_aside(round)?;
        Ok(())
    }

    /// Writes one batch from the runs. False if there was none.
    fn drain_some(&mut self) -> Attempt<bool> {
        let first = match self.ahead.take() {
            Some(first) => Some(first),
            None => self.regrouper.next_rows()?,
        };
        let Some((folder, first)) = first else {
            return Ok(false);
        };
        let (mut rows, mut batches) = (first.num_rows(), vec![first]);
        self.ahead = self.regrouper.next_rows()?;
        while rows < LEAST_BATCH_ROWS
            && batches.len() < MOST_JOINED
            && let Some((_, more)) = self.ahead.take_if(|(next, _)| *next == folder)
        {
            rows += more.num_rows();
            batches.push(more);
            self.ahead = self.regrouper.next_rows()?;
        }
        let batch = match &batches[..] {
            [one] => one.clone(),
            several => concat_batches(several[0].schema_ref(), several)?,
        };
        self.append(Some(folder), &batch)?;
        if self.ahead.as_ref().is_none_or(|(next, _)| *next != folder) {
            self.close_unless(|open| open != Some(folder))?;
        }
        Ok(true)
    }

    fn append(&mut self, folder: Option<Folder>, batch: &RecordBatch) -> Attempt<()> {
        let (most_rows, mut done) = (self.output.layout.most_rows_a_file, 0);
        while done < batch.num_rows() {
            let mut file = match self.open.iter().position(|file| file.folder == folder) {
                Some(index) => self.open.swap_remove(index),
                None => self.start_file(folder)?,
            };
            let rows = (batch.num_rows() - done).min(most_rows - file.rows);
            file.encoder.write(&batch.slice(done, rows))?;
            (file.rows, done) = (file.rows + rows, done + rows);
            let is_full = file.encoder.is_full() && self.output.layout.naming == Naming::Unique;
            if file.rows == most_rows || is_full {
                file.encoder.finish()?;
            } else {
                self.open.push(file);
            }
        }
        if self.encoded_bytes() > self.budget
            && let Some(fullest) = self.open.iter_mut().max_by_key(|f| f.encoder.buffered())
        {
            fullest.encoder.flush()?;
        }
        Ok(())
    }

    fn start_file(&mut self, folder: Option<Folder>) -> Attempt<OpenFile> {
        let name = folder.map_or("", |folder| self.regrouper.folders.name(folder));
        self.has_started_file = true;
        let mut encoder = self.output.start_file(name, self.partition)?;
        if folder.is_none() {
            encoder.use_threads(self.threads);
        }
        Ok(OpenFile {
            folder,
            encoder,
            rows: 0,
        })
    }

    fn close_unless(&mut self, stays: impl Fn(Option<Folder>) -> bool) -> Attempt<()> {
        let mut closing = self.open.extract_if(.., |file| !stays(file.folder));
        closing.try_for_each(|file| file.encoder.finish())
    }
}
