//! One thread's table, states and pages for keys of one form.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take_arrays;
use keyfold_types::Result;

use super::feed::Kind;
use super::gate::Gate;
use super::pace::Pace;
use super::plan::Plan;
use super::sizes::BATCH_ROWS;
use crate::aggregate::States;
use crate::column::Shape;
use crate::key::{Digits, Form, Keys, Packing};
use crate::page::{Pile, Writer};
use crate::table::{Direct, Groups, Table};

/// Rows from one of the plan's sources.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub source: usize,
    pub columns: &'a [ArrayRef],
    pub rows: usize,
}

pub(super) struct Side {
    plan: Arc<Plan>,
    table: Table,
    direct: Direct,
    pace: Pace,
    states: Vec<Option<Box<dyn States>>>,
    /// One for each feed.
    gates: Vec<Option<Gate>>,
    /// One for each feed's rows, and a last one for evicted states.
    writers: Vec<Writer>,
    groups_of_rows: Vec<u32>,
}

impl Side {
    pub fn new(plan: &Arc<Plan>, form: Form) -> Self {
        let gate = |kind| match kind {
            Kind::Gated(cutoff) => Gate::new(cutoff),
            _ => None,
        };
        Self {
            plan: Arc::clone(plan),
            table: Table::new(form),
            direct: Direct::new(plan.sizes.table / 4),
            pace: Pace::default(),
            states: plan.states(),
            gates: plan.feeds.iter().map(|feed| gate(feed.kind)).collect(),
            writers: writers(plan, form, 0),
            groups_of_rows: Vec::new(),
        }
    }

    fn wants_groups(&self, source: usize) -> bool {
        let mut feeds = self.plan.feeds.iter().zip(&self.gates);
        self.pace.uses_table()
            && feeds
                .any(|(feed, gate)| feed.source == source && (feed.is_combined() || gate.is_some()))
    }

    /// Takes a batch without hashing its keys. Returns false, having done nothing, if it cannot.
    pub fn push_direct(
        &mut self,
        digits: &[Digits],
        packing: &Packing,
        batch: Batch,
    ) -> Result<bool> {
        if !self.wants_groups(batch.source) {
            return Ok(false);
        }
        let mut of_rows = std::mem::take(&mut self.groups_of_rows);
        of_rows.resize(batch.rows, 0);
        let groups = self
            .direct
            .lookup(digits, packing, &mut self.table, &mut of_rows)?;
        let keys = |rows: Option<&UInt32Array>| match rows {
            Some(rows) => {
                let digits: Vec<Digits> = digits.iter().map(|d| d.take(rows.values())).collect();
                Ok(packing.pack(&digits, rows.len()).0)
            }
            None => Ok(packing.pack(digits, batch.rows).0),
        };
        let taken = groups.is_some();
        if taken {
            self.absorb(groups, &keys, batch)?;
        }
        self.groups_of_rows = of_rows;
        Ok(taken)
    }

    pub fn push(&mut self, keys: &Keys, batch: Batch) -> Result<()> {
        let mut of_rows = std::mem::take(&mut self.groups_of_rows);
        let groups = self
            .wants_groups(batch.source)
            .then(|| self.table.insert(keys, &mut of_rows));
        let keys =
            |rows: Option<&UInt32Array>| rows.map_or_else(|| Ok(keys.clone()), |r| keys.take(r));
        self.absorb(groups.transpose()?, &keys, batch)?;
        self.groups_of_rows = of_rows;
        Ok(())
    }

    /// `keys` gives those of some rows, or of all.
    fn absorb(
        &mut self,
        groups: Option<Groups>,
        keys: &dyn Fn(Option<&UInt32Array>) -> Result<Keys>,
        batch: Batch,
    ) -> Result<()> {
        for (index, feed) in self.plan.feeds.iter().enumerate() {
            if feed.source != batch.source {
                continue;
            }
            let (columns, writer) = (feed.pull(batch.columns)?, &mut self.writers[index]);
            match (groups, &mut self.gates[index]) {
                (Some(groups), _) if feed.is_combined() => {
                    feed.fold(&mut self.states, groups, &columns)?
                }
                (Some(groups), Some(gate)) => {
                    let rows =
                        gate.admit(groups, &columns[feed.members[0].inputs[gate.input()]])?;
                    writer.push(
                        &keys(Some(&rows))?,
                        feed.encode(&take_arrays(&columns, &rows, None)?)?,
                    )?;
                }
                _ => writer.push(&keys(None)?, feed.encode(&columns)?)?,
            }
        }
        if groups.is_none() {
            self.pace.paged(batch.rows);
            return Ok(());
        }
        // The direct array has its own bound, and does not grow with the groups.
        let fullness =
            (self.table_bytes() - self.direct.bytes()) as f64 / self.plan.sizes.table as f64;
        if self.pace.folded(batch.rows, self.table.len(), fullness) {
            self.evict()?;
        }
        Ok(())
    }

    /// Makes sure that the one group of a fold without keys exists.
    pub fn add_empty_group(&mut self) -> Result<()> {
        self.table.append(&Keys::Word(vec![0].into()))
    }

    /// Moves the table's groups to the pages.
    fn evict(&mut self) -> Result<()> {
        let keys = self.table.drain()?;
        // A group that only a gate made has rows in the pages already.
        let has_states = self.plan.feeds.iter().any(|feed| feed.is_combined());
        let groups = if has_states || self.plan.keys.is_empty() {
            keys.len()
        } else {
            0
        };
        for start in (0..groups).step_by(BATCH_ROWS) {
            let end = groups.min(start + BATCH_ROWS);
            let mut lanes = Vec::new();
            for states in self.states.iter_mut().flatten() {
                lanes.extend(states.export(start..end)?);
            }
            self.writers[self.plan.feeds.len()].push(&keys.slice(start, end - start), lanes)?;
        }
        self.direct.forget();
        self.states
            .iter_mut()
            .flatten()
            .for_each(|states| states.clear());
        self.gates.iter_mut().flatten().for_each(Gate::clear);
        Ok(())
    }

    fn table_bytes(&self) -> usize {
        let states: usize = self
            .states
            .iter()
            .flatten()
            .map(|states| states.bytes())
            .sum();
        let gates: usize = self.gates.iter().flatten().map(Gate::bytes).sum();
        self.table.bytes() + self.direct.bytes() + states + gates
    }

    /// What is held outside the pages.
    pub fn working_bytes(&self) -> usize {
        self.table_bytes() + self.writers.iter().map(Writer::staged_bytes).sum::<usize>()
    }

    pub fn piles(&mut self) -> impl Iterator<Item = &mut Pile> {
        self.writers.iter_mut().map(Writer::pile)
    }

    /// The pages of each feed, and then those of the states.
    pub fn seal(mut self) -> Result<Vec<Pile>> {
        self.evict()?;
        self.writers.into_iter().map(Writer::finish).collect()
    }
}

/// A writer for each feed's rows, and a last one for states.
pub(super) fn writers(plan: &Plan, form: Form, level: u64) -> Vec<Writer> {
    let states: Vec<Shape> = plan
        .states()
        .iter()
        .flatten()
        .flat_map(|s| s.shapes())
        .collect();
    let feeds = plan.feeds.iter().map(|feed| feed.shapes().collect());
    let writer = |values: Vec<Shape>| {
        let shapes = form.shapes().iter().copied().chain(values).collect();
        Writer::new(shapes, &plan.memory, plan.sizes.page, level)
    };
    feeds.chain([states]).map(writer).collect()
}
