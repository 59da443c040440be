//! The names that a relation offers to the expressions above it.
//!
//! A column's id is its identity: it stays the same for as long as the column is passed on
//! untouched, whatever its name or qualifier, and no two different columns of a query share one.

mod aliases;
mod columns;
mod frame;
mod unresolved;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

pub(crate) use aliases::Aliases;
pub(crate) use columns::{Column, ColumnRef, Columns, Found};
use keyfold_types::Result;
use recursive::recursive;
pub(crate) use unresolved::{foreign_column, unresolved_column};

use crate::expression::GroupingId;
use crate::steps::Id;

/// Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub columns: Columns,
    /// The keys that a `USING` join left out. Only a qualifier or a plan id reaches them.
    pub hidden: Columns,
    /// The DataFrame whose columns these are.
    plan_id: Option<i64>,
    inputs: Vec<Arc<Scope>>,
    /// The ids under which columns of the inputs go on here, where those differ.
    successors: Option<Arc<HashMap<Id, Id>>>,
    beneath: Beneath,
}

/// What a filter or a sort may use besides the scope's own columns.
#[derive(Clone, Copy, Default)]
enum Beneath {
    #[default]
    Nothing,
    /// The rows are those of the input, so its columns are still there.
    Input,
    /// The keys of an aggregation, and any aggregate of its groups.
    Groups(GroupingId),
}

impl Scope {
    /// The scope of a relation without inputs.
    pub fn new(columns: impl Into<Columns>) -> Self {
        let mut scope = Self::default();
        scope.columns = columns.into();
        scope
    }

    /// Other columns of the same rows.
    pub fn project(&self, columns: impl Into<Columns>) -> Self {
        let mut scope = Self::derive(columns, &[self]);
        scope.hidden = self.hidden.clone();
        scope.beneath = Beneath::Input;
        scope
    }

    /// New rows made from `inputs`, of which only `columns` can be named.
    pub fn derive(columns: impl Into<Columns>, inputs: &[&Self]) -> Self {
        let mut scope = Self::new(columns);
        scope.inputs = inputs
            .iter()
            .map(|&input| Arc::new(input.clone()))
            .collect();
        scope
    }

    /// The columns of every layer, for rows that are no longer the groups of an aggregation.
    pub fn regrouped(&self) -> Self {
        let layers: Vec<_> = self.layers().collect();
        let mut layers = layers.into_iter().rev();
        let lowest = layers.next().unwrap_or(self);
        let lowest = Self::derive(lowest.columns.clone(), &[lowest]);
        layers.fold(lowest, |beneath, layer| {
            let mut layer = layer.clone();
            (layer.inputs, layer.hidden) = (vec![Arc::new(beneath)], Columns::default());
            layer
        })
    }

    /// New columns that stand for this scope's, position by position.
    pub fn succeed(&self, columns: Vec<ColumnRef>) -> Self {
        let pairs = self.columns.iter().zip(&columns);
        let successors = pairs
            .map(|(old, new)| (old.id.clone(), new.id.clone()))
            .collect();
        Self::derive(columns, &[self]).with_successors(successors)
    }

    pub fn with_successors(mut self, successors: HashMap<Id, Id>) -> Self {
        self.successors = Some(Arc::new(successors));
        self
    }

    pub fn with_hidden(mut self, hidden: Vec<ColumnRef>) -> Self {
        self.hidden = hidden.into();
        self
    }

    pub fn over_groups(mut self, grouping: GroupingId) -> Self {
        self.beneath = Beneath::Groups(grouping);
        self
    }

    pub fn with_plan_id(self, plan_id: i64) -> Self {
        let mut scope = match self.plan_id {
            Some(_) => self.project(self.columns.clone()),
            None => self,
        };
        scope.plan_id = Some(plan_id);
        scope
    }

    /// The same columns under a table's name.
    pub fn qualify(&self, name: &[String]) -> Self {
        let qualifier: Arc<[String]> = name.into();
        let columns = self
            .columns
            .iter()
            .map(|column| column.with_qualifier(&qualifier));
        Self::derive(columns.collect::<Vec<_>>(), &[self])
    }

    /// This scope, then each one beneath it that has the same rows.
    pub fn layers(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |scope| match scope.beneath {
            Beneath::Input => scope.inputs.first().map(Arc::as_ref),
            Beneath::Nothing | Beneath::Groups(_) => None,
        })
    }

    /// The aggregation whose groups these rows are.
    pub fn grouping(&self) -> Option<GroupingId> {
        match self.layers().last()?.beneath {
            Beneath::Groups(grouping) => Some(grouping),
            Beneath::Nothing | Beneath::Input => None,
        }
    }

    /// The column that the first parts of `name` stand for.
    pub fn find(&self, name: &[String], case_sensitive: bool) -> Result<Option<Found>> {
        match self.columns.find(name, 0, case_sensitive)? {
            None => self.hidden.find(name, 1, case_sensitive),
            found => Ok(found),
        }
    }

    pub fn with_id(&self, id: &str) -> Option<&ColumnRef> {
        self.columns.with_id(id).or_else(|| self.hidden.with_id(id))
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list()
            .entries(self.columns.iter().map(|column| &column.id))
            .finish()
    }
}

impl Drop for Scope {
    #[recursive]
    fn drop(&mut self) {
        self.inputs.clear();
    }
}
