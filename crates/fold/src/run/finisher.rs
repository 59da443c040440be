//! One thread's part of a fold after the exchange: it takes a unit, merges its states, folds its
//! rows, and gives its groups. A unit that proves too large for the budget is split, not held.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use keyfold_meter::{Figure, Task};
use keyfold_types::{Error, Result};
use parking_lot::Mutex;

use super::aligned::Aligned;
use super::gather::{Gathered, gather};
use super::plan::Plan;
use super::sizes::BATCH_ROWS;
use super::states;
use super::unit::Unit;
use super::whale::Whale;
use crate::aggregate::States;
use crate::key::{Form, Keys};
use crate::memory::Reservation;
use crate::observe::{WhaleSeen, key_text};
use crate::page::Pile;
use crate::table::Table;

/// The most values that results of a fixed width, such as a pivot's, put in one batch. Eight bytes
/// of a sketch count as one.
const BATCH_CELLS: usize = 1 << 19;

/// Some groups.
pub struct Finished {
    pub rows: usize,
    /// The keys, and then the measures.
    pub columns: Vec<ArrayRef>,
    /// For the lists that are too large to hold, their column and their values. If there are any,
    /// there is one row, and in it those lists are empty.
    pub whales: Vec<(usize, Whale)>,
}

impl Finished {
    /// The columns with every list in full, or an error if one does not fit.
    pub fn into_whole(mut self) -> Result<Vec<ArrayRef>> {
        for (column, whale) in &self.whales {
            self.columns[*column] = whale.whole()?;
        }
        Ok(self.columns)
    }
}

pub struct Finisher {
    plan: Arc<Plan>,
    /// The units that no thread has taken, and the parts of one that this thread split.
    shared: Arc<Mutex<Vec<Unit>>>,
    own: Vec<Unit>,
    /// In place of units.
    aligned: Option<Arc<Aligned>>,
    /// Whether interned text stays coded in the output.
    compact: bool,
    /// Reused from unit to unit, so that it stays in the cache.
    table: Option<(Form, Table)>,
    states: Vec<Option<Box<dyn States>>>,
    ready: Option<Ready>,
    claim: Reservation,
}

/// A unit whose groups are being given out.
struct Ready {
    /// `None` for aligned groups.
    unit: Option<Unit>,
    keys: Keys,
    gathered: Gathered,
    next_group: usize,
}

impl Finisher {
    /// `sealed` has the piles of each stream of each side of each thread.
    pub(super) fn sharing(
        plan: &Arc<Plan>,
        sealed: Vec<Vec<Vec<Pile>>>,
        compact: bool,
    ) -> Vec<Self> {
        let threads = sealed.len();
        let sides = plan.forms().zip(transpose(sealed));
        let units = sides.flat_map(|(form, piles)| Unit::divide(form, transpose(piles), 0));
        let units: Vec<Unit> = units.collect();
        if !compact {
            Task::current().add(Figure::Work, units.len() as u64);
        }
        let shared = Arc::new(Mutex::new(units));
        (0..threads)
            .map(|_| Self::new(plan, &shared, compact))
            .collect()
    }

    pub(super) fn aligned(plan: &Arc<Plan>, aligned: Aligned, threads: usize) -> Vec<Self> {
        Task::current().add(Figure::Work, aligned.stretches() as u64);
        let aligned = Arc::new(aligned);
        let finisher = |_| Self {
            aligned: Some(Arc::clone(&aligned)),
            ..Self::new(plan, &Arc::default(), false)
        };
        (0..threads).map(finisher).collect()
    }

    fn new(plan: &Arc<Plan>, shared: &Arc<Mutex<Vec<Unit>>>, compact: bool) -> Self {
        Self {
            plan: Arc::clone(plan),
            shared: Arc::clone(shared),
            own: Vec::new(),
            aligned: None,
            compact,
            table: None,
            states: plan.states(),
            ready: None,
            claim: plan.memory.reservation(),
        }
    }

    fn advance(&mut self) -> Result<Option<Finished>> {
        loop {
            if let Some(mut ready) = self.ready.take().filter(|r| r.next_group < r.keys.len()) {
                let finished = self.give(&mut ready)?;
                self.ready = Some(ready);
                return Ok(Some(finished));
            }
            if let Some(aligned) = self.aligned.take() {
                self.clear_states();
                if let Some(keys) = aligned.merge_next(&self.plan, &mut self.states)? {
                    self.report(Figure::WorkDone, 1);
                    self.aligned = Some(aligned);
                    self.ready = Some(Ready {
                        unit: None,
                        keys,
                        gathered: Gathered::nothing(&self.plan),
                        next_group: 0,
                    });
                    continue;
                }
            }
            let Some(unit) = self.own.pop().or_else(|| self.take_shared()) else {
                (self.table, self.states) = (None, Vec::new());
                self.claim.resize(0);
                return Ok(None);
            };
            self.ready = self.prepare(&unit)?;
            if self.ready.is_none() {
                self.states = self.plan.states();
                self.claim.resize(0);
                self.own.extend(unit.split(&self.plan)?);
            }
        }
    }

    fn clear_states(&mut self) {
        self.states
            .iter_mut()
            .flatten()
            .for_each(|states| states.clear());
    }

    fn take_shared(&self) -> Option<Unit> {
        let unit = self.shared.lock().pop()?;
        self.report(Figure::WorkDone, 1);
        Some(unit)
    }

    /// The groups of an inner fold, which alone stay compact, are not the query's.
    fn report(&self, figure: Figure, amount: usize) {
        if !self.compact {
            Task::current().add(figure, amount as u64);
        }
    }

    /// `None` if the unit is too large.
    fn prepare(&mut self, unit: &Unit) -> Result<Option<Ready>> {
        let kept = self.table.take().filter(|(form, _)| *form == unit.form);
        let mut table = kept.map_or_else(|| Table::new(unit.form), |(_, table)| table);
        self.clear_states();
        if !self.combine(unit, &mut table)? {
            return Ok(None);
        }
        let Some(gathered) = gather(&self.plan, unit, &mut table)? else {
            return Ok(None);
        };
        self.claim
            .resize(self.bytes(&table) + 3 * gathered.bytes as usize);
        let keys = table.drain()?;
        self.table = Some((unit.form, table));
        Ok(Some(Ready {
            unit: Some(unit.clone()),
            keys,
            gathered,
            next_group: 0,
        }))
    }

    /// Runs the mergeable aggregates. Returns false if their groups outgrow the allowance.
    fn combine(&mut self, unit: &Unit, table: &mut Table) -> Result<bool> {
        let (plan, mut of_rows) = (Arc::clone(&self.plan), Vec::new());
        let feeds = plan.feeds.iter().enumerate();
        let feeds = feeds.filter(|(_, feed)| feed.is_combined());
        let rows = feeds.map(|(index, feed)| {
            (
                feed.source,
                Some(feed),
                unit.read_feed(index, plan.sizes.block),
            )
        });
        let sources = 0..plan.feeds_of.len();
        let states = sources.map(|source| (source, None, unit.read_states(&plan, source)));
        let mut of_sources = vec![0; plan.feeds_of.len()];
        let mut bytes = 0;
        for (source, feed, blocks) in rows.chain(states) {
            for lanes in blocks {
                let lanes = lanes?;
                let (keys, values) = Keys::split_off(unit.form, &lanes)?;
                let groups = table.insert(&keys, &mut of_rows)?;
                states::absorb(&plan, source, &mut self.states, (groups, values), feed)?;
                let own = plan.state_bytes(source, &self.states);
                bytes = bytes + own - std::mem::replace(&mut of_sources[source], own);
                if table.bytes() + bytes > plan.sizes.unit && table.len() > 1 && unit.can_split() {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn bytes(&self, table: &Table) -> usize {
        let states = self.states.iter().flatten().map(|states| states.bytes());
        table.bytes() + states.sum::<usize>()
    }

    /// The next groups that go in one batch. A whale has one to itself.
    fn next_groups(&self, ready: &Ready) -> (Range<usize>, Option<u64>) {
        let start = ready.next_group;
        let members = self.plan.feeds.iter().flat_map(|feed| &feed.members);
        let width = members
            .filter_map(|m| self.plan.holistic(m))
            .map(|h| h.result_width());
        let sketches = self.plan.aggregates.iter();
        let width = width.chain(sketches.map(|it| it.least_result_bytes / size_of::<u64>()));
        let most = (BATCH_CELLS / width.sum::<usize>().max(1)).clamp(1, BATCH_ROWS);
        match ready
            .gathered
            .whales
            .iter()
            .find(|(group, _)| *group >= start)
        {
            Some(&(whale, bytes)) if whale == start => (start..start + 1, Some(bytes)),
            whale => (
                start..whale.map_or(ready.keys.len(), |w| w.0).min(start + most),
                None,
            ),
        }
    }

    fn give(&mut self, ready: &mut Ready) -> Result<Finished> {
        let (groups, whale_bytes) = self.next_groups(ready);
        ready.next_group = groups.end;
        self.report(Figure::Groups, groups.len());
        let plan = &self.plan;
        let keys = ready.keys.slice(groups.start, groups.len());
        if let Some(bytes) = whale_bytes {
            let key = key_text(&plan.layout.columns(&keys, false)?)?;
            Task::current().attach(WhaleSeen { key, bytes });
        }
        let mut results: Vec<Option<ArrayRef>> = Vec::new();
        for states in &mut self.states {
            results.push(
                states
                    .as_mut()
                    .map(|states| states.finish(groups.clone()))
                    .transpose()?,
            );
        }

        let mut whales = Vec::new();
        for (index, feed) in plan.feeds.iter().enumerate() {
            for member in &feed.members {
                let values = ready.gathered.values[member.aggregate].as_ref();
                let Some((holistic, values)) = plan.holistic(member).zip(values) else {
                    continue;
                };
                let whale = whale_bytes
                    .zip(ready.unit.as_ref())
                    .map(|(bytes, unit)| Whale::new(plan, unit, &keys, index, member, bytes));
                results[member.aggregate] = Some(match whale {
                    Some(whale) if !holistic.streams() => holistic.finish_whale(&whale)?,
                    whale => {
                        whales
                            .extend(whale.map(|whale| (plan.keys.len() + member.aggregate, whale)));
                        holistic.finish(values.lists(groups.clone())?)?
                    }
                });
            }
        }

        let mut columns = plan.layout.columns(&keys, self.compact)?;
        for result in results {
            columns.push(result.ok_or_else(|| Error::internal("an aggregate has no feed"))?);
        }
        Ok(Finished {
            rows: groups.len(),
            columns,
            whales,
        })
    }
}

impl Iterator for Finisher {
    type Item = Result<Finished>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

fn transpose<T>(rows: Vec<Vec<T>>) -> Vec<Vec<T>> {
    let mut columns: Vec<Vec<T>> = Vec::new();
    for row in rows {
        columns.resize_with(row.len(), Vec::new);
        columns
            .iter_mut()
            .zip(row)
            .for_each(|(column, item)| column.push(item));
    }
    columns
}
