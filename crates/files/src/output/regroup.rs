//! Brings the rows of each partition folder together, so that a folder gets one file from a
//! thread however its rows are scattered.
//!
//! Rows are gathered in rounds, and each round is put in folder order by counting. What cannot be
//! written at once is set aside as a run, which spills if it must. The runs are then read side by
//! side, a folder at a time. Within a folder, rows keep their order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use keyfold_fold::Memory;
use keyfold_operators::{BATCH_ROWS, Block, Spool, pick, tighten_batch};
use keyfold_types::{Error, Result};

use super::folders::{Folder, Folders};
use super::layout::Layout;

/// A longer round is gathered from further than the caches reach.
const MOST_ROUND_BYTES: usize = 16 << 20;
/// Reading them side by side holds a block of each, and so this also sets the size of a block.
const MOST_RUNS: usize = 128;
/// A row's folder and its place in the round.
const ROW_OVERHEAD: usize = size_of::<u32>() + size_of::<Place>();

/// A batch of the round, and a row in it.
type Place = (u32, u32);

/// Rows that have not been put in order.
#[derive(Default)]
struct Waiting {
    /// Only the columns of the files.
    batches: Vec<RecordBatch>,
    folders: Vec<Vec<Folder>>,
    bytes: usize,
}

/// The rows of a round, in folder order.
pub(super) struct Round {
    batches: Vec<RecordBatch>,
    places: Vec<Place>,
    /// For each folder that has rows, which of `places` they are.
    pub(super) shares: Vec<(Folder, Range<usize>)>,
    /// The folder of the row that came last.
    pub(super) last: Option<Folder>,
    block_rows: usize,
}

impl Round {
    pub(super) fn rows(&self) -> usize {
        self.places.len()
    }

    pub(super) fn batches(&self, rows: Range<usize>) -> impl Iterator<Item = Result<RecordBatch>> {
        self.gather(&self.places[rows])
    }

    fn gather(&self, places: &[Place]) -> impl Iterator<Item = Result<RecordBatch>> {
        places.chunks(self.block_rows).map(|places| {
            let widened = places.iter().map(|&(b, row)| (b as usize, row as usize));
            pick(&self.batches, &widened.collect::<Vec<_>>())
        })
    }
}

/// Part of a round that was set aside.
struct Run {
    /// Each folder and its number of rows, in order.
    shares: VecDeque<(Folder, u32)>,
    blocks: VecDeque<Block>,
    /// What is left of the block being read.
    rest: Option<RecordBatch>,
}

pub(super) struct Regrouper {
    pub(super) folders: Folders,
    budget: usize,
    waiting: Waiting,
    memory: Arc<Memory>,
    /// Only while there are runs, so that their file goes with them.
    spool: Option<Spool>,
    runs: Vec<Run>,
    /// By folder: whether the runs have rows of it, which later rows must not overtake.
    is_set_aside: Vec<bool>,
    /// The folder whose rows are being given, and the run that is next to give them.
    cursor: (Folder, usize),
}

impl Regrouper {
    /// It holds about `budget` bytes, besides the runs, which are claimed from `memory`.
    pub(super) fn new(budget: usize, memory: Arc<Memory>) -> Self {
        Self {
            folders: Folders::default(),
            budget,
            waiting: Waiting::default(),
            memory,
            spool: None,
            runs: Vec::new(),
            is_set_aside: Vec::new(),
            cursor: (0, 0),
        }
    }

    /// True when it is time to take the round.
    pub(super) fn push(&mut self, batch: &RecordBatch, layout: &Layout) -> Result<bool> {
        let folders = self.folders.of_rows(batch, layout)?;
        let stored = tighten_batch(&batch.project(&layout.file_columns)?)?;
        let waiting = &mut self.waiting;
        waiting.bytes += stored.get_array_memory_size() + folders.len() * ROW_OVERHEAD;
        waiting.batches.push(stored);
        waiting.folders.push(folders);
        Ok(waiting.bytes > self.budget.min(MOST_ROUND_BYTES))
    }

    pub(super) fn take_round(&mut self) -> Round {
        let waiting = std::mem::take(&mut self.waiting);
        let mut next = vec![0; self.folders.count()];
        for &folder in waiting.folders.iter().flatten() {
            next[folder as usize] += 1;
        }
        let (mut shares, mut rows) = (Vec::new(), 0);
        for (folder, next) in (0..).zip(&mut next).filter(|(_, count)| **count > 0) {
            let share = rows..rows + *next;
            (*next, rows) = (share.start, share.end);
            shares.push((folder, share));
        }
        let mut places = vec![(0, 0); rows];
        for (batch, folders) in (0..).zip(&waiting.folders) {
            for (row, &folder) in (0..).zip(folders) {
                let next = &mut next[folder as usize];
                places[*next] = (batch, row);
                *next += 1;
            }
        }
        let row_bytes = (waiting.bytes / rows.max(1)).max(1);
        Round {
            batches: waiting.batches,
            places,
            shares,
            last: waiting.folders.iter().flatten().next_back().copied(),
            block_rows: (self.budget / MOST_RUNS / row_bytes).clamp(1, BATCH_ROWS),
        }
    }

    pub(super) fn is_set_aside(&self, folder: Folder) -> bool {
        self.is_set_aside.get(folder as usize) == Some(&true)
    }

    /// Makes a run of the shares that are left in `round`. True when the runs should be read.
    pub(super) fn set_aside(&mut self, round: Round) -> Result<bool> {
        if round.shares.is_empty() {
            return Ok(false);
        }
        self.is_set_aside.resize(self.folders.count(), false);
        let (mut places, mut shares) = (Vec::new(), VecDeque::new());
        for (folder, share) in &round.shares {
            self.is_set_aside[*folder as usize] = true;
            places.extend_from_slice(&round.places[share.clone()]);
            shares.push_back((*folder, share.len() as u32));
        }
        let spool = (self.spool).get_or_insert_with(|| Spool::new(self.memory.clone()));
        let blocks = round.gather(&places).map(|batch| spool.keep(&batch?));
        self.runs.push(Run {
            shares,
            blocks: blocks.collect::<Result<_>>()?,
            rest: None,
        });
        // Blocks of huge rows, and the shares of very many folders, leave room for fewer runs.
        let to_read = |run: &Run| run.blocks.front().map_or(0, Block::bytes);
        let needed = self.runs.iter().map(to_read).sum::<usize>() + self.share_bytes();
        Ok(self.runs.len() >= MOST_RUNS || needed > self.budget)
    }

    /// The next rows of the runs. All those of one folder come before any of the next. Nothing may
    /// be set aside until this has given `None`.
    pub(super) fn next_rows(&mut self) -> Result<Option<(Folder, RecordBatch)>> {
        loop {
            let (folder, index) = self.cursor;
            let Some(run) = self.runs.get_mut(index) else {
                let firsts = self.runs.iter().filter_map(|run| run.shares.front());
                let next = firsts.map(|(folder, _)| *folder).min();
                self.cursor = (next.unwrap_or(0), 0);
                if next.is_some() {
                    continue;
                }
                (self.runs, self.spool, self.is_set_aside) = Default::default();
                return Ok(None);
            };
            if let Some(rows) = run.take(folder)? {
                return Ok(Some((folder, rows)));
            }
            self.cursor.1 += 1;
        }
    }

    fn share_bytes(&self) -> usize {
        let shares: usize = self.runs.iter().map(|run| run.shares.capacity()).sum();
        shares * size_of::<(Folder, u32)>()
    }

    /// The memory that it holds and has not claimed.
    pub(super) fn bytes(&self) -> usize {
        let being_read = self.runs.iter().filter(|run| run.rest.is_some()).count();
        let blocks = being_read * (self.budget / MOST_RUNS);
        self.waiting.bytes + self.folders.bytes() + self.share_bytes() + blocks
    }
}

impl Run {
    fn take(&mut self, wanted: Folder) -> Result<Option<RecordBatch>> {
        let Some((_, left)) = self.shares.front_mut().filter(|share| share.0 == wanted) else {
            return Ok(None);
        };
        let block = match self.rest.take() {
            Some(rest) => rest,
            None => (self.blocks.pop_front())
                .ok_or_else(|| Error::internal("A run of rows to write is cut short."))?
                .read()?,
        };
        let rows = block.num_rows().min(*left as usize);
        *left -= rows as u32;
        if *left == 0 {
            self.shares.pop_front();
        }
        self.rest = (rows < block.num_rows()).then(|| block.slice(rows, block.num_rows() - rows));
        Ok(Some(block.slice(0, rows)))
    }
}
