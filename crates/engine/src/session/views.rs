//! Temporary views: a session's own, and the global ones in the database `global_temp`.
//! A saved table is found in the same way, if no view has its name.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use itertools::Itertools;
use keyfold_resolve::Resolved;
use keyfold_syntax::Plan;
use keyfold_types::{Error, Result, did_you_mean, name_key, quote, quote_parts};
use parking_lot::RwLock;

use super::Session;
use super::environment::{Reads, resolve};
use super::listings::check_database;
use super::tables::Table;

pub(super) const GLOBAL_DATABASE: &str = "global_temp";

/// Tells a view from an earlier one of the same name. Later views have greater ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ViewId(u64);

/// By name, in lower case unless names are case-sensitive.
#[derive(Default)]
pub(crate) struct Views(RwLock<BTreeMap<String, Arc<View>>>);

#[derive(Clone)]
pub(super) struct View {
    pub(super) id: ViewId,
    pub(super) name: String,
    pub(super) global: bool,
    pub(super) plan: Plan,
    /// Set if it was made from a DataFrame, whose names were looked up once and for all.
    pub(super) fixed: Option<(Resolved, Reads)>,
    pub(super) table: Option<Arc<Table>>,
}

impl ViewId {
    fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Views {
    pub(super) fn copy(&self) -> Self {
        Self(RwLock::new(self.0.read().clone()))
    }

    pub(super) fn all(&self) -> Vec<Arc<View>> {
        self.0.read().values().cloned().collect()
    }
}

impl Session {
    pub(super) fn views(&self, global: bool) -> &Views {
        if global {
            &self.0.engine.global_views
        } else {
            &self.0.views
        }
    }

    pub(super) fn find_view(&self, name: &[String]) -> Option<Arc<View>> {
        self.find_temporary(name).or_else(|| self.find_table(name))
    }

    pub(super) fn find_table(&self, name: &[String]) -> Option<Arc<View>> {
        let (name, database) = name.split_last()?;
        let table = self
            .0
            .engine
            .tables
            .0
            .read()
            .get(&name.to_lowercase())
            .cloned();
        table.filter(|_| database.is_empty() || check_database(database).is_ok())
    }

    pub(super) fn register_table(&self, name: &str, plan: Plan, table: Table) {
        let view = View {
            id: ViewId::next(),
            name: name.into(),
            global: false,
            plan,
            fixed: None,
            table: Some(table.into()),
        };
        self.0
            .engine
            .tables
            .0
            .write()
            .insert(name.into(), view.into());
    }

    pub(super) fn forget_table(&self, name: &str) {
        self.0.engine.tables.0.write().remove(name);
    }

    fn find_temporary(&self, name: &[String]) -> Option<Arc<View>> {
        let (name, global) = match name {
            [database, name] if database.eq_ignore_ascii_case(GLOBAL_DATABASE) => (&**name, true),
            _ => (keyfold_syntax::in_session(name)?, false),
        };
        self.views(global)
            .0
            .read()
            .get(&self.view_key(name))
            .cloned()
    }

    pub(super) fn view(&self, name: &[String]) -> Result<Arc<View>> {
        self.find_view(name).ok_or_else(|| {
            let quoted = quote_parts(name);
            let views = self.views(false).all();
            let near = did_you_mean(&name.join("."), views.iter().map(|view| &view.name));
            Error::analysis(
                "TABLE_OR_VIEW_NOT_FOUND",
                format!("The table or view {quoted} cannot be found."),
            )
            .with_parameter("relationName", quoted)
            .with_hint(near.map_or(
                "Make it first, with createOrReplaceTempView.".into(),
                |near| format!("Did you mean {}?", quote(near)),
            ))
        })
    }

    pub(super) async fn create_view(
        &self,
        name: &str,
        plan: &Plan,
        global: bool,
        replace: bool,
    ) -> Result<()> {
        let (key, resolved) = (self.view_key(name), resolve(self, plan).await?);
        let names = resolved.0.schema.names().map(|name| self.view_key(name));
        if let Some(twice) = names.duplicates().next().filter(|_| plan.id().is_none()) {
            let message = format!("The view would have two columns named {}.", quote(&twice));
            return Err(
                Error::analysis("COLUMN_ALREADY_EXISTS", message).with_hint("Give one an alias.")
            );
        }
        // Only a client's plans have ids. A global view outlives the names of its session.
        let fixed = Some(resolved).filter(|_| plan.id().is_some() || global);
        let view = View {
            id: ViewId::next(),
            name: key.clone(),
            global,
            plan: plan.clone(),
            fixed,
            table: None,
        };

        let mut views = self.views(global).0.write();
        if !replace && views.contains_key(&key) {
            let message = format!(
                "Cannot create the temporary view {} because it already exists.",
                quote(name)
            );
            return Err(
                Error::analysis("TEMP_TABLE_OR_VIEW_ALREADY_EXISTS", message)
                    .with_parameter("relationName", quote(name))
                    .with_hint("Choose another name, or replace the view."),
            );
        }
        if let Some(old) = views.insert(key, Arc::new(view)) {
            self.0.pivots.forget();
            self.0.caches.forget(|cache| {
                cache.reads.views.contains(&old.id) || (cache.is_of(&old.plan) && old.plan != *plan)
            });
        }
        Ok(())
    }

    /// Whether there was such a view. As in Spark, its cache goes with it.
    pub(super) fn drop_view(&self, name: &str, global: bool) -> bool {
        let Some(old) = self.views(global).0.write().remove(&self.view_key(name)) else {
            return false;
        };
        self.0.pivots.forget();
        self.0
            .caches
            .forget(|cache| cache.reads.views.contains(&old.id));
        self.release(|cache| cache.is_of(&old.plan));
        true
    }

    /// Resolves stale views again, but not those whose names have come to mean something else.
    pub(super) async fn refresh_views(&self, is_stale: impl Fn(&Plan, &Reads) -> bool) {
        let mut views = [self.views(false).all(), self.views(true).all()].concat();
        views.sort_by_key(|view| view.id);
        for view in &views {
            let refreshable = |(_, reads): &(Resolved, Reads)| {
                is_stale(&view.plan, reads) && self.has_views(reads)
            };
            if view.fixed.as_ref().is_some_and(refreshable)
                && let Ok(fixed) = resolve(self, &view.plan).await
                && let Some(current) = self.views(view.global).0.write().get_mut(&view.name)
                && current.id == view.id
            {
                Arc::make_mut(current).fixed = Some(fixed);
            }
        }
    }

    /// Whether the names that a plan read still mean the same views.
    pub(super) fn has_views(&self, reads: &Reads) -> bool {
        let places = [self.views(false), self.views(true), &self.0.engine.tables];
        let has = |views: &Views, id| views.0.read().values().any(|view| view.id == id);
        reads
            .views
            .iter()
            .all(|&id| places.iter().any(|views| has(views, id)))
    }

    fn view_key(&self, name: &str) -> String {
        name_key(name, self.settings().semantics().case_sensitive)
    }
}
