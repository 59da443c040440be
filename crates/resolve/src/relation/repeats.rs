//! Finds the relations that a query reads again and again, and has them computed once.
//!
//! A relation is normally planned anew at each use, so that each gets its own filters and columns.
//! An iterative job reads the last step twice in each step, and would double every time. So a
//! relation that is full of repeats itself is stored once it is used again.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;

use keyfold_syntax::{Name, Plan, Relation};
use keyfold_types::Result;

use crate::Resolved;
use crate::resolver::{Cache, Resolver, Rows};
use crate::steps::StandIn;

/// So many repeated reads of tables come from a loop, and cost more than storing rows does.
const MANY: usize = 32;

#[derive(Default)]
pub(crate) struct Repeats {
    /// How often a table has been read that had been read before.
    count: usize,
    /// The hashes of those that have been read.
    tables: HashSet<u64>,
    /// The relations with many repeats in them.
    heavy: HashMap<Identity, Use>,
}

impl Repeats {
    pub fn count(&self) -> usize {
        self.count.min(MANY)
    }

    /// Counts those of a plan that was finished before.
    pub fn add(&mut self, count: usize) {
        self.count += count;
    }
}

/// Relations of one identity give the same rows.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Frame(i64, Plan),
    View(Name),
    /// By its number among all that the query defines.
    Common(usize),
}

enum Use {
    First(Rows),
    Stored(Resolved),
}

impl Resolver<'_> {
    /// What `resolve` makes of `plan`, or a scan of those rows if they are worth storing.
    pub(super) fn once(
        &mut self,
        plan: &Plan,
        resolve: impl FnOnce(&mut Self) -> Result<Rows>,
    ) -> Result<Rows> {
        let has_heavy = !self.repeats.heavy.is_empty();
        let identity = has_heavy.then(|| self.identity(plan)).flatten();
        let Some((identity, found)) = identity.and_then(|it| self.repeats.heavy.remove_entry(&it))
        else {
            return self.first_use(plan, resolve);
        };
        let stored = match found {
            Use::Stored(stored) => stored,
            Use::First(rows) if !self.steps.is_spent(rows.step) => self.store_first_use(rows)?,
            Use::First(_) => {
                self.rows_wanted = None;
                let rows = resolve(self)?;
                self.catalog.defer(self.finish(rows)?)?
            }
        };
        // Like a cache, stored rows lack the columns that a frame has dropped.
        if matches!(identity, Identity::Frame(..)) {
            self.cache = Cache::Used;
        }
        (self.repeats.heavy).insert(identity, Use::Stored(stored.clone()));
        self.repeats.add(MANY);
        self.adopt(stored)
    }

    fn first_use(
        &mut self,
        plan: &Plan,
        resolve: impl FnOnce(&mut Self) -> Result<Rows>,
    ) -> Result<Rows> {
        let before = self.repeats.count;
        if plan.relation().inputs().is_empty() && *plan.relation() != Relation::OneRow {
            let hash = self.repeats.tables.hasher().hash_one(plan);
            self.repeats.count += usize::from(!self.repeats.tables.insert(hash));
        }
        // A relation under a limit may be cut short.
        let is_whole = self.rows_wanted.is_none();
        let rows = resolve(self)?;
        if self.repeats.count - before >= MANY
            && is_whole
            && let Some(identity) = self.identity(plan)
        {
            (self.repeats.heavy).insert(identity, Use::First(rows.clone()));
        }
        Ok(rows)
    }

    /// Gives a scan of `rows`, which their first reader then uses too.
    fn store_first_use(&mut self, rows: Rows) -> Result<Resolved> {
        let (step, scope) = (rows.step, rows.scope.clone());
        let stored = self.catalog.defer(self.finish(rows)?)?;
        // A sort of groups may yet ask for any aggregate of them.
        if scope.grouping().is_some() {
            return Ok(stored);
        }
        let (mut shown, mut ids) = (HashSet::new(), Vec::new());
        for column in scope.columns.iter() {
            ids.push(match shown.insert(&column.id) {
                true => column.id.clone(),
                false => self.steps.new_id(column.name()),
            });
        }
        let layers = scope.layers();
        let in_reach = layers.flat_map(|layer| layer.columns.iter().chain(layer.hidden.iter()));
        let lacks = in_reach.filter(|column| !shown.contains(&column.id));
        let stand_in = StandIn {
            lacks: lacks.map(|column| column.id.clone()).collect(),
            plan: stored.plan.clone(),
            ids,
        };
        self.steps.stand_in_for(step, stand_in);
        Ok(stored)
    }

    /// `None` if the rows may depend on where the relation stands.
    fn identity(&self, plan: &Plan) -> Option<Identity> {
        if !self.open_functions.is_empty() {
            return None;
        }
        let Relation::Table { name, options } = plan.relation() else {
            let stands_alone = self.enclosing.is_empty() && self.cache != Cache::Ignored;
            return stands_alone.then_some(Identity::Frame(plan.id()?, plan.clone()));
        };
        match self
            .common_table(name)
            .map(|position| &self.tables[position])
        {
            _ if !options.is_empty() => None,
            Some(table) => (table.depth == 0).then_some(Identity::Common(table.number)),
            None => Some(Identity::View(name.clone())),
        }
    }
}
