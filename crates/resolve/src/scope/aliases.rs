//! The aliases of a select list, which its later items may read.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use super::ColumnRef;
use super::columns::hash_name;

/// In order, read as a slice. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Aliases(Option<Arc<Indexed>>);

#[derive(Clone, Default)]
struct Indexed {
    list: Vec<ColumnRef>,
    by_name: HashMap<u64, Vec<usize>>,
}

impl Aliases {
    pub fn push(&mut self, alias: ColumnRef) {
        let Indexed { list, by_name } = Arc::make_mut(self.0.get_or_insert_default());
        let positions = by_name.entry(hash_name(alias.name())).or_default();
        positions.push(list.len());
        list.push(alias);
    }

    /// All that have this name in any case, and perhaps a few others.
    pub fn like(&self, name: &str) -> impl Iterator<Item = &ColumnRef> {
        let indexed = self.0.as_deref();
        let positions = indexed.and_then(|indexed| indexed.by_name.get(&hash_name(name)));
        positions.into_iter().flatten().map(|&at| &self[at])
    }

    pub fn has(&self, column: &ColumnRef) -> bool {
        let mut alike = self.like(column.name());
        alike.any(|alias| Arc::ptr_eq(alias, column))
    }
}

impl Deref for Aliases {
    type Target = [ColumnRef];

    fn deref(&self) -> &[ColumnRef] {
        self.0.as_deref().map_or(&[], |indexed| &indexed.list)
    }
}

impl Extend<ColumnRef> for Aliases {
    fn extend<I: IntoIterator<Item = ColumnRef>>(&mut self, aliases: I) {
        aliases.into_iter().for_each(|alias| self.push(alias));
    }
}

impl FromIterator<ColumnRef> for Aliases {
    fn from_iter<I: IntoIterator<Item = ColumnRef>>(list: I) -> Self {
        let mut aliases = Self::default();
        aliases.extend(list);
        aliases
    }
}
