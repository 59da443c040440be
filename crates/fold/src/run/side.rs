//! One thread's table, states and pages for keys of one form.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::UInt32Type;
use keyfold_types::{Error, Result};

use super::aligned::Part;
use super::condense::Condenser;
use super::feed::{Feed, Kind};
use super::gate::Gate;
use super::pace::Pace;
use super::plan::Plan;
use super::states;
use crate::aggregate::{Aggregate, States};
use crate::column::Shape;
use crate::key::{Digits, Form, Keys, Packing};
use crate::memory::Reservation;
use crate::observe::Way;
use crate::page::{Pile, Writer};
use crate::table::{Direct, Groups, KnownCodes, Table};

/// Rows from one of the plan's sources.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub source: usize,
    pub columns: &'a [ArrayRef],
    pub rows: usize,
}

pub(super) struct Side {
    plan: Arc<Plan>,
    form: Form,
    /// Groups are numbered by one of these two at a time.
    table: Table,
    direct: Direct,
    /// Stands in front of the table.
    known: KnownCodes,
    pace: Pace,
    condenser: Condenser,
    /// The source whose rows the groups have had.
    source: usize,
    sink: Sink,
    groups_of_rows: Vec<u32>,
    /// The most groups that were held at once, if the query wants only some.
    most_groups: usize,
}

/// Where rows go.
struct Sink {
    states: Vec<Option<Box<dyn States>>>,
    /// One for each feed.
    gates: Vec<Option<Gate>>,
    /// One for each feed's rows, and then one for each source's evicted states.
    writers: Vec<Writer>,
    /// The input's rows that went each way, since the folder last asked.
    ways: [u64; 3],
}

impl Side {
    pub fn new(plan: &Arc<Plan>, form: Form) -> Self {
        let gate = |kind| match kind {
            Kind::Gated(cutoff) => Some(Gate::new(cutoff)),
            _ => None,
        };
        let gates: Vec<_> = plan.feeds.iter().map(|feed| gate(feed.kind)).collect();
        let states = plan.aggregates.iter().map(Aggregate::state_bytes);
        let group_bytes: usize = states
            .chain(gates.iter().flatten().map(Gate::group_bytes))
            .sum();
        Self {
            plan: Arc::clone(plan),
            form,
            table: Table::new(form),
            direct: Direct::new((plan.sizes.direct / 4 * 3 / (group_bytes + 8)).max(1)),
            known: KnownCodes::default(),
            pace: Pace::default(),
            condenser: Condenser::default(),
            source: 0,
            sink: Sink {
                states: plan.states(),
                gates,
                writers: writers(plan, form, 0),
                ways: [0; 3],
            },
            groups_of_rows: Vec::new(),
            most_groups: 0,
        }
    }

    /// Whether the rows of a batch should be given groups.
    fn begin(&mut self, batch: Batch) -> Result<bool> {
        if self.source != batch.source {
            self.evict()?;
            self.source = batch.source;
            self.condenser = Condenser::default();
        }
        let has_use = |&feed: &usize| !matches!(self.plan.feeds[feed].kind, Kind::Whole);
        Ok(self.pace.uses_table() && self.plan.feeds_of[self.source].iter().any(has_use))
    }

    /// Takes a batch without hashing its keys. Returns false if it cannot.
    pub fn push_direct(
        &mut self,
        digits: &[Digits],
        packing: &Packing,
        batch: Batch,
    ) -> Result<bool> {
        if !self.begin(batch)? || self.table.len() > 0 {
            return Ok(false);
        }
        self.groups_of_rows.resize(batch.rows, 0);
        while !self.direct.number(digits, &mut self.groups_of_rows) {
            let windows = self.direct.windows_for(digits, packing, batch.rows);
            self.evict()?;
            self.direct.set_windows(windows);
            if !self.direct.is_open() {
                return Ok(false);
            }
        }
        let keys = |rows: Option<&UInt32Array>| match rows {
            Some(rows) => {
                let digits: Vec<Digits> = digits.iter().map(|d| d.take(rows.values())).collect();
                Ok(packing.pack(&digits, rows.len()).0)
            }
            None => Ok(packing.pack(digits, batch.rows).0),
        };
        let groups = self.direct.groups(&self.groups_of_rows);
        self.sink.take(&self.plan, Some(groups), &keys, batch)?;
        self.direct.occupy(&self.groups_of_rows);
        if self.plan.enough_groups.is_some() {
            self.most_groups = self.most_groups.max(self.direct.count_occupied());
        }
        if self.table_bytes() > self.plan.sizes.direct {
            self.evict()?;
        }
        Ok(true)
    }

    pub fn push(&mut self, keys: &Keys, batch: Batch) -> Result<()> {
        let some_keys =
            |rows: Option<&UInt32Array>| rows.map_or_else(|| Ok(keys.clone()), |r| keys.take(r));
        if !self.begin(batch)? {
            self.pace.paged(batch.rows);
            return self.sink.take(&self.plan, None, &some_keys, batch);
        }
        let groups = self.table.insert(keys, &mut self.groups_of_rows)?;
        self.sink
            .take(&self.plan, Some(groups), &some_keys, batch)?;
        self.judge_table(batch.rows)
    }

    /// Takes a batch whose one key is coded, and hashes only the codes that are new to the table.
    /// `pack` gives the keys of some rows, unless one does not pack. Returns false if the batch has
    /// to go another way.
    pub fn push_coded(
        &mut self,
        key: &DictionaryArray<UInt32Type>,
        pack: impl FnOnce(&UInt32Array) -> Result<Option<Keys>>,
        batch: Batch,
    ) -> Result<bool> {
        // An empty table leaves the batch a chance of the direct way.
        if !self.begin(batch)?
            || self.table.len() == 0
            || !self.plan.feeds.iter().all(Feed::is_combined)
        {
            return Ok(false);
        }
        let known = self.table.len();
        let rows = UInt32Array::from(self.known.recall(key, &mut self.groups_of_rows));
        if !rows.is_empty() {
            let Some(keys) = pack(&rows)? else {
                return Ok(false);
            };
            let mut found = Vec::new();
            self.table.insert(&keys, &mut found)?;
            self.known
                .learn(key, (rows.values(), &found), &mut self.groups_of_rows);
        }
        let groups = Groups {
            known,
            ..Groups::among(&self.groups_of_rows, self.table.len())
        };
        let no_keys = |_: Option<&UInt32Array>| Err(Error::internal("a folded row needs its key"));
        self.sink.take(&self.plan, Some(groups), &no_keys, batch)?;
        self.judge_table(batch.rows)?;
        Ok(true)
    }

    /// Must follow each batch that went through the table.
    fn judge_table(&mut self, rows: usize) -> Result<()> {
        self.most_groups = self.most_groups.max(self.table.len());
        let fullness = self.table_bytes() as f64 / self.plan.sizes.table as f64;
        if self.pace.folded(rows, self.table.len(), fullness) {
            self.evict()?;
        }
        Ok(())
    }

    /// Folds the pages of the current source, if that frees most of them.
    pub fn condense(&mut self) -> Result<()> {
        let (plan, feeds) = (&self.plan, &self.plan.feeds);
        let Some(feed) = plan.combined_index(self.source) else {
            return Ok(());
        };
        let (of_rows, of_states) = self.sink.writers.split_at_mut(feeds.len());
        let writers = [&mut of_rows[feed], &mut of_states[self.source]];
        self.condenser.look(plan, self.form, &feeds[feed], writers)
    }

    /// There are at least this many groups.
    pub fn most_groups(&self) -> usize {
        self.most_groups
    }

    /// Makes sure that the one group of a fold without keys exists.
    pub fn add_empty_group(&mut self) -> Result<()> {
        self.evict()?;
        self.sink
            .evict(&self.plan, 0, &[0], &Keys::HalfWord(vec![0].into()))
    }

    /// Moves the groups to the pages.
    fn evict(&mut self) -> Result<()> {
        self.known.forget();
        let (mut groups, keys) = match self.plan.layout.packing() {
            Some(packing) if self.direct.is_open() => self.direct.drain(packing),
            _ => ((0..self.table.len() as u32).collect(), self.table.drain()?),
        };
        // A group that only a gate made has rows in the pages already.
        if self.plan.combined(self.source).is_none() {
            groups.clear();
        }
        self.sink.evict(&self.plan, self.source, &groups, &keys)
    }

    fn table_bytes(&self) -> usize {
        let states = self.plan.state_bytes(self.source, &self.sink.states);
        let gates = self.plan.feeds_of[self.source].iter();
        let gates: usize = gates
            .flat_map(|&feed| &self.sink.gates[feed])
            .map(Gate::bytes)
            .sum();
        self.table.bytes() + self.direct.bytes() + states + gates
    }

    /// What is held outside the pages.
    pub fn working_bytes(&self) -> usize {
        self.table_bytes()
            + self.known.bytes()
            + self
                .sink
                .writers
                .iter()
                .map(Writer::staged_bytes)
                .sum::<usize>()
    }

    /// The input's rows that went each way since the last call.
    pub fn take_ways(&mut self) -> [u64; 3] {
        std::mem::take(&mut self.sink.ways)
    }

    pub fn piles(&mut self) -> impl Iterator<Item = &mut Pile> {
        self.sink.writers.iter_mut().map(Writer::pile)
    }

    pub fn is_empty(&self) -> bool {
        !self.direct.is_open()
            && self.table.len() == 0
            && self.sink.writers.iter().all(Writer::is_empty)
    }

    /// The numbering of its groups, if all of them are direct and none was ever paged.
    pub fn only_direct(&self) -> Option<&Direct> {
        let is_unpaged = self.sink.writers.iter().all(Writer::is_empty);
        (self.direct.is_open() && is_unpaged).then_some(&self.direct)
    }

    pub fn into_part(self, claim: Reservation) -> Part {
        Part {
            direct: self.direct,
            states: self.sink.states.into(),
            _claim: claim,
        }
    }

    /// The pages of each feed, and then those of each source's states.
    pub fn seal(mut self) -> Result<Vec<Pile>> {
        self.evict()?;
        self.sink.writers.into_iter().map(Writer::finish).collect()
    }
}

impl Sink {
    /// `keys` gives those of some rows, or of all.
    fn take(
        &mut self,
        plan: &Plan,
        groups: Option<Groups>,
        keys: &dyn Fn(Option<&UInt32Array>) -> Result<Keys>,
        batch: Batch,
    ) -> Result<()> {
        let way = match groups.map(|groups| groups.occupied) {
            Some(Some(_)) => Way::Direct,
            Some(None) => Way::Table,
            None => Way::Pages,
        };
        if batch.source == 0 {
            self.ways[way as usize] += batch.rows as u64;
        }
        for &index in &plan.feeds_of[batch.source] {
            let feed = &plan.feeds[index];
            let (columns, writer) = (feed.pull(batch.columns)?, &mut self.writers[index]);
            match (groups, &mut self.gates[index]) {
                (Some(groups), _) if feed.is_combined() => {
                    feed.fold(&mut self.states, groups, &columns)?
                }
                (Some(groups), Some(gate)) => {
                    let rows =
                        gate.admit(groups, &columns[feed.members[0].inputs[gate.input()]])?;
                    if !rows.is_empty() {
                        let lanes = feed.encode(&take_arrays(&columns, &rows, None)?)?;
                        writer.push(&keys(Some(&rows))?, lanes)?;
                    }
                }
                _ => match plan.few_rows_seen(feed, &columns) {
                    None => writer.push(&keys(None)?, feed.encode(&columns)?)?,
                    Some(rows) if rows.is_empty() => {}
                    Some(rows) => {
                        let lanes = feed.encode(&take_arrays(&columns, &rows, None)?)?;
                        writer.push(&keys(Some(&rows))?, lanes)?;
                    }
                },
            }
        }
        Ok(())
    }

    /// Pages the states that `source` gave `groups`, whose keys are `keys`, and forgets all.
    fn evict(&mut self, plan: &Plan, source: usize, groups: &[u32], keys: &Keys) -> Result<()> {
        let writer = &mut self.writers[plan.feeds.len() + source];
        states::page(plan, source, &mut self.states, (groups, keys), writer)?;
        for &feed in &plan.feeds_of[source] {
            self.gates[feed].iter_mut().for_each(Gate::clear);
        }
        Ok(())
    }
}

/// A writer for each feed's rows, and then one for each source's states.
pub(super) fn writers(plan: &Plan, form: Form, level: u64) -> Vec<Writer> {
    let feeds = plan.feeds.iter().map(|feed| feed.shapes().collect());
    let states = (0..plan.feeds_of.len()).map(|source| {
        let aggregates = plan.merged(source).map(|index| &plan.aggregates[index]);
        aggregates.flat_map(Aggregate::state_shapes).collect()
    });
    let writer = |values: Vec<Shape>| {
        let shapes = form.shapes().iter().copied().chain(values).collect();
        Writer::new(shapes, &plan.memory, plan.sizes.page, level)
    };
    feeds.chain(states).map(writer).collect()
}
