//! One thread's way through the streamed side of a join.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use keyfold_fold::{Entry, Finder, rows_where};
use keyfold_types::Result;

use super::search::Search;
use super::sieve::LONG_LIST;
use super::{Held, Origin, Picks, Which};
use crate::BATCH_ROWS;
use crate::heavy::fitting;

pub struct Matching {
    held: Arc<Held>,
    finder: Finder,
    columns: Vec<ArrayRef>,
    /// By streamed row.
    entries: Vec<Entry>,
    /// The next streamed row, and how many of its candidates are done.
    next: (usize, usize),
    /// Whether one of those was a match.
    has_match: bool,
    /// What a copy of each streamed row takes, if some take much and may be repeated.
    heavy: Option<Vec<u32>>,
    search: Search,
}

/// Streamed rows, and beside each a held one.
#[derive(Default)]
struct Pairs {
    streamed: Vec<u32>,
    held: Vec<u32>,
}

impl Matching {
    pub fn new(held: Arc<Held>) -> Self {
        Self {
            held,
            finder: Finder::default(),
            columns: Vec::new(),
            entries: Vec::new(),
            next: (0, 0),
            has_match: false,
            heavy: None,
            search: Search::default(),
        }
    }

    /// Starts on a batch. The one before must be used up.
    pub fn refill(&mut self, batch: &RecordBatch) -> Result<()> {
        let (held, rows) = (&self.held, batch.num_rows());
        let keys = held.spec.streamed_keys.iter();
        let keys: Vec<ArrayRef> = keys.map(|&key| batch.column(key).clone()).collect();
        self.entries = held.index.find(&mut self.finder, &keys, rows)?;
        self.columns = batch.columns().to_vec();
        let repeats = !held.index.is_unique() && !self.is_one_for_one();
        let heavy = || held.spec.heavy_rows(Origin::Streamed, &self.columns, rows);
        self.heavy = repeats.then(heavy).flatten();
        self.next = (0, 0);
        if !held.has_long_lists {
            return Ok(());
        }
        self.search.begin(held, &self.columns, &self.entries);
        if self.is_light() && held.spec.one_match_settles() {
            self.try_first_candidates()?;
        }
        Ok(())
    }

    /// Whether a full batch of any pairs is small enough.
    fn is_light(&self) -> bool {
        self.heavy.is_none() && self.held.heavy.is_none()
    }

    /// Tests a few rows of each long list. A streamed row with many matches is so left with one
    /// candidate, and does not fill a batch with them.
    fn try_first_candidates(&mut self) -> Result<()> {
        const FEW: usize = 2;
        const TRIALS: usize = 4;
        let (held, mut tried) = (self.held.as_ref(), 0);
        let mut width = FEW;
        for _ in 0..TRIALS {
            let (mut pairs, mut open) = (Pairs::default(), 0);
            for (row, entry) in self.entries.iter().enumerate() {
                let list = held.index.rows(entry);
                if list.len() >= LONG_LIST {
                    pairs.held.extend(list.iter().skip(tried).take(width));
                    if tried == 0 {
                        self.search.some(row, FEW, &mut pairs.held);
                    }
                    pairs.streamed.resize(pairs.held.len(), row as u32);
                    open += 1;
                }
            }
            let matches = self.matches(pairs)?;
            let settled = matches.streamed.chunk_by(u32::eq).count();
            for (row, held) in matches.streamed.into_iter().zip(matches.held) {
                self.entries[row as usize] = Entry::of_row(held);
            }
            if settled == 0 || settled == open {
                break;
            }
            // The fewer rows are left, the more can be tried for each.
            tried += width;
            width = (BATCH_ROWS / (open - settled)).clamp(FEW, 4 * width);
        }
        Ok(())
    }

    /// The result of a bounded amount of work, which may have no rows. `None` at the batch's end.
    pub fn take(&mut self) -> Result<Option<RecordBatch>> {
        if self.next.0 == self.entries.len() {
            return Ok(None);
        }
        match self.is_one_for_one() {
            true => self.one_for_one().map(Some),
            false => self.pair_by_pair().map(Some),
        }
    }

    /// Whether a streamed row gives at most one row, and its key alone decides.
    fn is_one_for_one(&self) -> bool {
        let Held { spec, index, .. } = self.held.as_ref();
        spec.conditions.is_empty() && (!spec.pairs || index.is_unique())
    }

    fn one_for_one(&mut self) -> Result<RecordBatch> {
        let (held, first) = (self.held.as_ref(), self.next.0);
        let count = match &held.heavy {
            Some(bytes) if held.spec.pairs => fitting(self.entries[first..].iter().map(|entry| {
                let row = held.index.rows(entry).first();
                row.map_or(0, |&row| bytes[row as usize])
            })),
            _ => self.entries.len() - first,
        };
        let entries = &self.entries[first..][..count];
        self.next.0 += count;

        if held.spec.lone_held != Which::None {
            // The rows of a key are marked together, so a hot key's are visited once.
            for entry in entries {
                if let [row, others @ ..] = held.index.rows(entry)
                    && !held.mark(*row)
                {
                    others.iter().for_each(|&row| _ = held.mark(row));
                }
            }
        }
        let matched = BooleanBuffer::collect_bool(count, |row| entries[row] != Entry::NONE);
        let kept = match (held.spec.pairs, held.spec.lone_streamed) {
            (true, Which::None) | (false, Which::Matched) => matched.clone(),
            (false, Which::Unmatched) => !&matched,
            (false, Which::None) => BooleanBuffer::new_unset(count),
            _ => BooleanBuffer::new_set(count),
        };
        let kept = rows_where(&BooleanArray::new(kept, None));
        let held_picks = match &kept {
            _ if !held.spec.pairs => Picks::Absent,
            Some(kept) => {
                let rows = kept.values().iter();
                let rows = rows.map(|&row| entries[row as usize].only_row());
                Picks::Each(UInt32Array::from_iter_values(rows))
            }
            None => {
                let rows = entries.iter().map(|entry| entry.only_row()).collect();
                let nulls = Some(NullBuffer::new(matched.clone()));
                Picks::Each(UInt32Array::new(rows, nulls.filter(|n| n.null_count() > 0)))
            }
        };
        let (streamed_picks, rows) = match kept {
            Some(kept) if first > 0 => {
                let rows = kept.len();
                (Picks::Each(kept.unary(|row| row + first as u32)), rows)
            }
            Some(kept) => (Picks::Each(kept.clone()), kept.len()),
            None => (Picks::From(first), count),
        };
        let (picks, marks) = ([streamed_picks, held_picks], BooleanArray::from(matched));
        held.assemble(&held.spec.result, &self.columns, &picks, Some(marks), rows)
    }

    fn pair_by_pair(&mut self) -> Result<RecordBatch> {
        let (first, done) = self.next;
        let candidates = self.candidates();
        let candidates = self.fitting(candidates, (first, done));
        let mut pairs = self.matches(candidates)?;
        let held = Arc::clone(&self.held);
        if held.spec.lone_held != Which::None {
            pairs.held.iter().for_each(|&row| _ = held.mark(row));
        }

        let (mut marks, mut nulls) = (None, None);
        if held.spec.lone_streamed != Which::None {
            let matched;
            (pairs, matched) = self.with_lone_rows(&pairs, first..self.next.0);
            let matched = BooleanBuffer::collect_bool(matched.len(), |row| matched[row]);
            nulls = Some(NullBuffer::new(matched.clone())).filter(|n| n.null_count() > 0);
            marks = Some(matched.into());
        } else if !held.spec.pairs {
            pairs = Pairs::default();
        }
        let rows = pairs.streamed.len();
        let held_picks = match held.spec.pairs {
            true => Picks::Each(UInt32Array::new(pairs.held.into(), nulls)),
            false => Picks::Absent,
        };
        let picks = [Picks::Each(pairs.streamed.into()), held_picks];
        held.assemble(&held.spec.result, &self.columns, &picks, marks, rows)
    }

    /// Those of `pairs` that meet the conditions.
    fn matches(&self, mut pairs: Pairs) -> Result<Pairs> {
        let held = self.held.as_ref();
        for (columns, test) in &held.spec.conditions {
            if pairs.held.is_empty() {
                break;
            }
            let rows = pairs.held.len();
            let (streamed, of_held) = (pairs.streamed.into(), pairs.held.into());
            let picks = [&streamed, &of_held].map(|rows| Picks::Each(UInt32Array::clone(rows)));
            let passed = test(&held.assemble(columns, &self.columns, &picks, None, rows)?)?;
            let kept = rows_where(passed.as_boolean());
            let keep = |rows: &UInt32Array| match &kept {
                Some(kept) => {
                    let kept = kept.values().iter();
                    kept.map(|&pair| rows.values()[pair as usize]).collect()
                }
                None => rows.values().to_vec(),
            };
            pairs = Pairs {
                streamed: keep(&streamed),
                held: keep(&of_held),
            };
        }
        Ok(pairs)
    }

    /// The next pairs of rows with equal keys, but for those that a sieve rules out.
    fn candidates(&mut self) -> Pairs {
        let index = &self.held.index;
        let (mut row, mut done) = self.next;
        if self.has_match && self.held.spec.one_match_settles() {
            done = index.rows(&self.entries[row]).len();
        }
        let (mut streamed, mut held, mut count) = (vec![0; BATCH_ROWS], vec![0; BATCH_ROWS], 0);
        let prefetches = index.has_many_lists();
        while let Some(entry) = self.entries.get(row) {
            if prefetches {
                index.prefetch_rows(&self.entries[row..]);
            }
            let ((few, all), room) = (index.few_rows(*entry), BATCH_ROWS - count);
            if done == 0 && all <= few.len() && few.len() <= room {
                // The same is written for each entry, and the next one overwrites the excess.
                held[count..][..few.len()].copy_from_slice(&few);
                streamed[count..][..few.len()].fill(row as u32);
                count += all;
            } else {
                let list = self.search.candidates(index.rows(entry), row);
                let all = list.len();
                let rest = &list[done.min(all)..all.min(done + room)];
                held[count..][..rest.len()].copy_from_slice(rest);
                streamed[count..][..rest.len()].fill(row as u32);
                (count, done) = (count + rest.len(), done + rest.len());
                if done < all {
                    break;
                }
            }
            (row, done) = (row + 1, 0);
        }
        self.next = (row, done);
        streamed.truncate(count);
        held.truncate(count);
        // Candidates that are to come again must come in the same places.
        if self.is_light() {
            self.search.note(&self.held, &self.entries, &held);
        }
        Pairs { streamed, held }
    }

    /// As many of `pairs` as make a batch. They followed the `done` candidates of row `first`, and
    /// the others will come again.
    fn fitting(&mut self, mut pairs: Pairs, (first, done): (usize, usize)) -> Pairs {
        if self.is_light() {
            return pairs;
        }
        let bytes = |heavy: &Option<Vec<u32>>, row| heavy.as_ref().map_or(0, |it| it[row as usize]);
        let each = pairs.streamed.iter().zip(&pairs.held);
        let count = fitting(each.map(|(&own, &held)| {
            bytes(&self.heavy, own).saturating_add(bytes(&self.held.heavy, held))
        }));
        if let Some(&row) = pairs.streamed.get(count) {
            let given = count - pairs.streamed.partition_point(|&earlier| earlier < row);
            let row = row as usize;
            self.next = (row, given + if row == first { done } else { 0 });
        }
        pairs.streamed.truncate(count);
        pairs.held.truncate(count);
        pairs
    }

    /// The rows of the result, given the `matches` and the streamed rows that have no more
    /// candidates, and for each whether it is matched.
    fn with_lone_rows(&mut self, matches: &Pairs, ended: Range<usize>) -> (Pairs, Vec<bool>) {
        let spec = &self.held.spec;
        let most = matches.held.len() + ended.len();
        let mut result = Pairs {
            streamed: Vec::with_capacity(most),
            held: Vec::with_capacity(most),
        };
        let mut matched = Vec::with_capacity(most);
        let mut add = |streamed: usize, held: u32, is_matched: bool| {
            result.streamed.push(streamed as u32);
            result.held.push(held);
            matched.push(is_matched);
        };
        let mut matches = matches.streamed.iter().zip(&matches.held).peekable();
        for row in ended.start..=ended.end {
            while let Some((_, &held)) = matches.next_if(|(own, _)| **own as usize == row) {
                self.has_match = true;
                if spec.pairs {
                    add(row, held, true);
                }
            }
            if row < ended.end {
                let is_matched = std::mem::take(&mut self.has_match);
                if spec.lone_streamed.has(is_matched) {
                    add(row, 0, is_matched);
                }
            }
        }
        (result, matched)
    }
}
