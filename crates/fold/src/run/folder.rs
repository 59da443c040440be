//! One thread's part of a fold, up to the exchange.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{nullif, take, take_arrays};
use keyfold_types::Result;

use super::aligned::Aligned;
use super::plan::{Inner, Plan};
use super::side::{Batch, Side};
use super::{Finisher, Query, crossing};
use crate::column::{coded_numbers, kept_by, with_plain_numbers};
use crate::key::Encoder;
use crate::memory::{Memory, Reservation};
use crate::observe::{Observed, Probe};
use crate::page::Pile;

pub struct Folder {
    plan: Arc<Plan>,
    thread: usize,
    encoder: Encoder,
    /// One for each of the plan's forms of key. The spelled one is last.
    sides: Vec<Side>,
    /// Until the first exchange, this thread's part of each inner fold.
    inner: Vec<Folder>,
    /// After it, the distinct values that remain to be folded, the last source first.
    distinct: Vec<Finisher>,
    /// In the end, the pages of each side.
    sealed: Vec<Vec<Pile>>,
    ending: Ending,
    rows: i64,
    /// The distinct values folded since the budget was checked.
    unchecked_rows: usize,
    claim: Reservation,
    /// Attached with the first rows, when the folder is on its own task.
    probe: Option<Probe>,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Open,
    /// It keeps its states, in the hope that all folders are [`Aligned`].
    Kept,
    /// They were not, so it has to page them after all.
    Unaligned,
    Sealed,
}

/// What follows when every folder has run out of steps.
pub enum Exchange {
    /// The folders have distinct values to fold or states to page, and need to be stepped again.
    Again(Vec<Folder>),
    /// As many finishers as there were folders. They share the groups among them.
    Done(Vec<Finisher>),
}

impl Folder {
    /// One folder for each thread. Where the order of rows shows in a result, those of an earlier
    /// folder come first.
    pub fn for_query(query: &Query, memory: &Arc<Memory>, threads: usize) -> Result<Vec<Self>> {
        let plan = Plan::new(query, memory, threads)?;
        Ok((0..threads)
            .map(|thread| Self::new(&plan, thread))
            .collect())
    }

    fn new(plan: &Arc<Plan>, thread: usize) -> Self {
        Self {
            plan: Arc::clone(plan),
            thread,
            encoder: Encoder::default(),
            sides: plan.forms().map(|form| Side::new(plan, form)).collect(),
            inner: plan
                .inner
                .iter()
                .map(|inner| Self::new(&inner.plan, thread))
                .collect(),
            distinct: Vec::new(),
            sealed: Vec::new(),
            ending: Ending::Open,
            rows: 0,
            unchecked_rows: 0,
            claim: plan.memory.reservation(),
            probe: None,
        }
    }

    /// Takes `rows` rows of the query's columns.
    pub fn push(&mut self, columns: &[ArrayRef], rows: usize) -> Result<()> {
        let most = 2 * self.plan.sizes.block.rows as usize;
        for start in (0..rows).step_by(most) {
            let rows = (rows - start).min(most);
            self.push_batch(
                columns
                    .iter()
                    .map(|column| {
                        if rows == column.len() {
                            Arc::clone(column)
                        } else {
                            column.slice(start, rows)
                        }
                    })
                    .collect(),
                rows,
            )?;
            self.keep_within_budget()?;
        }
        self.observe(columns, rows);
        Ok(())
    }

    fn observe(&mut self, columns: &[ArrayRef], rows: usize) {
        let plan = &self.plan;
        let attach = || Probe::attach(plan.layout.key_types());
        let inner = self.inner.iter_mut().flat_map(|inner| &mut inner.sides);
        let ways = self.sides.iter_mut().chain(inner).map(Side::take_ways);
        let ways = ways.fold([0; 3], |all, ways| {
            std::array::from_fn(|i| all[i] + ways[i])
        });
        let keys = plan.keys.iter().map(|&key| &columns[key]);
        self.probe
            .get_or_insert_with(attach)
            .folded(keys, rows, ways);
    }

    /// Whether this folder alone has found [`Query::enough_groups`], so that no more input is
    /// needed.
    pub fn has_enough(&self) -> bool {
        let groups: usize = self.sides.iter().map(Side::most_groups).sum();
        self.plan
            .enough_groups
            .is_some_and(|enough| groups >= enough)
    }

    fn push_batch(&mut self, columns: Vec<ArrayRef>, rows: usize) -> Result<()> {
        let keys: Vec<ArrayRef> = self
            .plan
            .keys
            .iter()
            .map(|&key| Arc::clone(&columns[key]))
            .collect();
        for (folder, inner) in self.inner.iter_mut().zip(&self.plan.inner) {
            folder.push_batch(inner_keys(inner, &keys, &columns)?, rows)?;
        }
        self.route(0, &keys, columns, rows)
    }

    /// Sends each row to the side that its key belongs on.
    fn route(
        &mut self,
        source: usize,
        keys: &[ArrayRef],
        mut columns: Vec<ArrayRef>,
        rows: usize,
    ) -> Result<()> {
        let layout = &self.plan.layout;
        if self.plan.feeds_of[source].is_empty() {
            return Ok(());
        }
        if self.plan.needs_positions() {
            // No thread reaches 2⁴⁸ rows.
            let first = ((self.thread as i64) << 48) + self.rows;
            columns.push(Arc::new(Int64Array::from_iter_values(
                first..first + rows as i64,
            )));
            self.rows += rows as i64;
        }
        let batch = Batch {
            source,
            columns: &columns,
            rows,
        };
        if let ([key], Some(packing)) = (keys, layout.packing())
            && coded_numbers(key.data_type()).is_some()
            && let Some(key) = key.as_dictionary_opt()
        {
            let encoder = &mut self.encoder;
            let pack = |rows: &UInt32Array| {
                let numbers = with_plain_numbers(&take(key, rows, None)?)?;
                let (packed, fits) = packing.pack(&encoder.digits(layout, &[numbers])?, rows.len());
                Ok(fits.is_none().then_some(packed))
            };
            if self.sides[0].push_coded(key, pack, batch)? {
                return Ok(());
            }
        }
        let keys = &keys
            .iter()
            .map(with_plain_numbers)
            .collect::<Result<Vec<_>>>()?;
        let Some((packing, digits)) = layout.digits_to_pack(&mut self.encoder, keys)? else {
            let spelled = self.sides.len() - 1;
            return self.sides[spelled].push(&layout.spell(keys)?, batch);
        };
        if self.sides[0].push_direct(&digits, packing, batch)? {
            return Ok(());
        }
        let (packed, fits) = packing.pack(&digits, rows);
        let Some(fits) = fits else {
            return self.sides[0].push(&packed, batch);
        };
        let indices = |mask: &BooleanBuffer| UInt32Array::from_iter_values(mask.set_indices_u32());
        let (fitting, others) = (indices(&fits), indices(&!&fits));
        let spelled = layout.spell(&take_arrays(keys, &others, None)?)?;
        let parts = [(packed.take(&fitting)?, fitting), (spelled, others)];
        for (side, (keys, rows)) in self
            .sides
            .iter_mut()
            .zip(parts)
            .filter(|(_, (_, r))| !r.is_empty())
        {
            let columns = &take_arrays(&columns, &rows, None)?;
            side.push(
                &keys,
                Batch {
                    source,
                    columns,
                    rows: rows.len(),
                },
            )?;
        }
        Ok(())
    }

    /// Condenses the piles that are worth it. Then spills the largest until this thread holds no
    /// more than its share, or a fraction of it when others need the memory too.
    fn keep_within_budget(&mut self) -> Result<()> {
        let inner = self.inner.iter_mut().flat_map(|inner| &mut inner.sides);
        let mut sides: Vec<&mut Side> = self.sides.iter_mut().chain(inner).collect();
        sides.iter_mut().try_for_each(|side| side.condense())?;
        self.claim
            .resize(sides.iter().map(|side| side.working_bytes()).sum());
        let mut piles: Vec<&mut Pile> = sides.into_iter().flat_map(Side::piles).collect();
        let share = self.plan.sizes.held;
        let mut held: usize = piles.iter().map(|pile| pile.held()).sum();
        let is_too_much = |held| held > share || held > share / 8 && self.plan.memory.is_crowded();
        if is_too_much(held) {
            piles.sort_unstable_by_key(|pile| pile.held());
        }
        while let Some(largest) = piles.pop_if(|_| is_too_much(held)) {
            held -= largest.held();
            largest.spill()?;
        }
        Ok(())
    }

    /// Does a bounded piece of the work that follows the input. Returns false when there is no more
    /// before the next exchange.
    pub fn step(&mut self) -> Result<bool> {
        if !self.inner.is_empty() {
            for (index, inner) in self.inner.iter_mut().enumerate() {
                let crossed = inner.seal()?;
                if let Some(probe) = &self.probe {
                    probe.update(|all| crossing::add_inner(all, &self.plan, index + 1, &crossed));
                }
            }
            return Ok(false);
        }
        let source = self.distinct.len();
        let Some(values) = self.distinct.last_mut() else {
            let crossed = match (self.ending, self.groups_worth_keeping()) {
                (Ending::Open, Some(groups)) => {
                    self.ending = Ending::Kept;
                    crossing::of_aligned(&self.plan, groups as u64)
                }
                (Ending::Open, None) => self.seal()?,
                // What it pages was counted when it was kept.
                (Ending::Unaligned, _) => return self.page_states().map(|_| false),
                (Ending::Kept | Ending::Sealed, _) => return Ok(false),
            };
            let probe = self.late_probe();
            probe.update(|all| crossing::merge(all, &crossed));
            probe.close();
            return Ok(false);
        };
        match values.next().transpose()? {
            Some(finished) => {
                let found = |all: &mut Observed| all.distinct_values += finished.rows as u64;
                self.late_probe().update(found);
                let keys = finished.columns[..self.plan.keys.len()].to_vec();
                self.route(source, &keys, finished.columns, finished.rows)?;
                // The check looks at the piles of every source, so it waits for as many rows.
                self.unchecked_rows += finished.rows;
                if self.unchecked_rows >= self.plan.feeds.len() {
                    self.unchecked_rows = 0;
                    self.keep_within_budget()?;
                }
            }
            None => self.distinct.truncate(source - 1),
        }
        Ok(true)
    }

    /// A thread that was given no rows has no probe yet, and still takes its share of the
    /// finishing.
    fn late_probe(&mut self) -> &Probe {
        self.probe
            .get_or_insert_with(|| Probe::attach(std::iter::empty()))
    }

    /// Gives what crosses the exchange.
    fn seal(&mut self) -> Result<Observed> {
        if let Some(side) = self
            .sides
            .first_mut()
            .filter(|_| self.plan.keys.is_empty() && self.thread == 0)
        {
            side.add_empty_group()?;
        }
        self.page_states()?;
        let mut crossed = Observed::default();
        for (piles, form) in self.sealed.iter().zip(self.plan.forms()) {
            crossing::add(&mut crossed, &self.plan, form, piles);
        }
        Ok(crossed)
    }

    fn page_states(&mut self) -> Result<()> {
        for side in std::mem::take(&mut self.sides) {
            let mut piles = side.seal()?;
            // The rest of a pile that spilled is a small part of it, and its memory is of more use
            // to whatever reads the result.
            for pile in &mut piles {
                if pile.spilled_bytes() > 0 {
                    pile.spill()?;
                }
            }
            self.sealed.push(piles);
        }
        self.claim.resize(0);
        self.ending = Ending::Sealed;
        Ok(())
    }

    /// How many groups it has, if they are all direct, and many and dense enough that paging them
    /// would take a noticeable share of the time.
    fn groups_worth_keeping(&self) -> Option<usize> {
        const FEWEST: usize = 2048;
        const SPARSEST: usize = 8;
        let [packed, spelled] = &self.sides[..] else {
            return None;
        };
        let direct = packed.only_direct().filter(|_| spelled.is_empty())?;
        let groups = direct.count_occupied();
        let pays = groups >= FEWEST.max(direct.occupied().len() / SPARSEST);
        (pays && self.plan.has_only_fixed_states() && !self.plan.memory.is_crowded())
            .then_some(groups)
    }

    fn is_aligned_with(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other].map(|folder| {
            let side = folder
                .sides
                .first()
                .filter(|_| folder.ending == Ending::Kept);
            side.and_then(Side::only_direct)
        });
        own.zip(theirs)
            .is_some_and(|(own, theirs)| own.numbers_like(theirs))
    }

    /// Takes all the folders of a query, once none has a step left.
    pub fn exchange(mut folders: Vec<Self>) -> Exchange {
        let Some(plan) = folders.first().map(|folder| Arc::clone(&folder.plan)) else {
            return Exchange::Done(Vec::new());
        };
        if folders
            .iter()
            .all(|folder| folder.is_aligned_with(&folders[0]))
        {
            let threads = folders.len();
            let part = |mut folder: Self| folder.sides.swap_remove(0).into_part(folder.claim);
            let aligned = Aligned::new(folders.into_iter().map(part).collect());
            return Exchange::Done(Finisher::aligned(&plan, aligned, threads));
        }
        if folders.iter().any(|folder| folder.ending == Ending::Kept) {
            let kept = folders.iter_mut().filter(|f| f.ending == Ending::Kept);
            kept.for_each(|folder| folder.ending = Ending::Unaligned);
            return Exchange::Again(folders);
        }
        if folders[0].inner.is_empty() {
            let sealed = folders.into_iter().map(|folder| folder.sealed).collect();
            return Exchange::Done(Finisher::sharing(&plan, sealed, false));
        }
        for inner in &plan.inner {
            let sealed = folders
                .iter_mut()
                .map(|folder| folder.inner.remove(0).sealed)
                .collect();
            for (folder, finisher) in
                folders
                    .iter_mut()
                    .zip(Finisher::sharing(&inner.plan, sealed, true))
            {
                folder.distinct.push(finisher);
            }
        }
        Exchange::Again(folders)
    }

    /// Takes the folders of a query through the exchange on this thread alone.
    pub fn finish_here(mut folders: Vec<Self>) -> Result<Vec<Finisher>> {
        loop {
            for folder in &mut folders {
                while folder.step()? {}
            }
            match Self::exchange(folders) {
                Exchange::Again(again) => folders = again,
                Exchange::Done(finishers) => return Ok(finishers),
            }
        }
    }
}

/// The key columns of an inner fold. The values of rows that its filter rejects become null, so
/// that those rows make one more group a key at most.
fn inner_keys(inner: &Inner, keys: &[ArrayRef], columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    let values = inner
        .values
        .iter()
        .map(|&value| Arc::clone(&columns[value]));
    let Some(filter) = inner.filter.map(|filter| &columns[filter]) else {
        return Ok(keys.iter().cloned().chain(values).collect());
    };
    let rejected = BooleanArray::new(!kept_by(filter.as_boolean()).inner(), None);
    let values = values
        .map(|value| nullif(&value, &rejected))
        .collect::<Result<Vec<_>, _>>()?;
    Ok([keys, &values, std::slice::from_ref(filter)].concat())
}
