//! `cache()` and `persist()`: which plans are stored, and when they stop being so.
//!
//! A cache is found again by its unresolved plan. So it is dropped when a view that the plan names
//! is replaced, and made anew when this session writes to files that the plan reads.

use std::sync::Arc;

use keyfold_resolve::Resolved;
use keyfold_syntax::{Plan, Relation};
use keyfold_types::{Result, Semantics};
use parking_lot::RwLock;

use super::Session;
use super::environment::{Reads, resolve};
use crate::source::{Cached, Rows};

/// Only `use_memory` has an effect: what does not fit always goes to disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StorageLevel {
    pub use_disk: bool,
    pub use_memory: bool,
    pub use_off_heap: bool,
    pub deserialized: bool,
    pub replication: i32,
}

impl StorageLevel {
    pub const NONE: Self = Self {
        use_disk: false,
        use_memory: false,
        use_off_heap: false,
        deserialized: false,
        replication: 1,
    };

    /// That of `cache()`.
    pub const MEMORY_AND_DISK: Self = Self {
        use_disk: true,
        use_memory: true,
        deserialized: true,
        ..Self::NONE
    };
}

/// Oldest first, so that a cache comes after those that it reads.
#[derive(Default)]
pub(super) struct Caches(RwLock<Vec<Arc<Cache>>>);

pub(super) struct Cache {
    plan: Plan,
    level: StorageLevel,
    rows: Arc<Cached>,
    pub(super) scan: Resolved,
    pub(super) semantics: Semantics,
    pub(super) reads: Reads,
}

impl Cache {
    /// Plans that differ are told apart by their hashes, in constant time.
    pub(super) fn is_of(&self, plan: &Plan) -> bool {
        self.plan == *plan
    }
}

impl Caches {
    pub(super) fn find(&self, plan: &Plan) -> Option<Arc<Cache>> {
        self.0
            .read()
            .iter()
            .find(|cache| cache.is_of(plan))
            .cloned()
    }

    pub(super) fn copy(&self) -> Self {
        Self(RwLock::new(self.0.read().clone()))
    }

    /// Stops finding these caches. Views that already read one go on doing so.
    pub(super) fn forget(&self, is_stale: impl Fn(&Cache) -> bool) -> Vec<Arc<Cache>> {
        self.0
            .write()
            .extract_if(.., |cache| is_stale(cache))
            .collect()
    }
}

impl Session {
    /// The rows are computed when they are first read. A plan that is already cached stays as it
    /// is.
    pub async fn persist(&self, plan: &Plan, level: StorageLevel) -> Result<()> {
        let semantics = self.settings().semantics();
        if level == StorageLevel::NONE
            || self
                .0
                .caches
                .find(plan)
                .is_some_and(|cache| cache.semantics == semantics)
        {
            return Ok(());
        }
        let (resolved, reads) = resolve(self, plan).await?;
        let rows = Cached::new(resolved.plan.clone(), level.use_memory);
        let scan = resolved.with_plan(Rows::Cached(rows.clone()).scan(&resolved.schema)?);
        self.release(|cache| cache.is_of(plan));
        self.0.caches.0.write().push(Arc::new(Cache {
            plan: plan.clone(),
            level,
            rows,
            scan,
            semantics,
            reads,
        }));
        Ok(())
    }

    pub async fn unpersist(&self, plan: &Plan) -> Result<()> {
        self.release(|cache| cache.is_of(plan));
        Ok(())
    }

    pub async fn storage_level(&self, plan: &Plan) -> Result<StorageLevel> {
        let of_view = || match plan.relation() {
            Relation::Table { name, .. } => self.0.caches.find(&self.find_view(name)?.plan),
            _ => None,
        };
        Ok(self
            .0
            .caches
            .find(plan)
            .or_else(of_view)
            .map_or(StorageLevel::NONE, |cache| cache.level))
    }

    /// Whether the plan itself, not just a part of it, is cached.
    pub(super) fn is_cached(&self, plan: &Plan) -> bool {
        self.0.caches.find(plan).is_some()
    }

    pub(super) async fn fill_cache(&self, plan: &Plan) -> Result<()> {
        match self.0.caches.find(plan) {
            Some(cache) => self.query()?.fill(&cache.rows).await,
            None => Ok(()),
        }
    }

    /// Drops these caches and frees their rows.
    pub(super) fn release(&self, is_unwanted: impl Fn(&Cache) -> bool) -> Vec<Arc<Cache>> {
        let released = self.0.caches.forget(is_unwanted);
        for cache in &released {
            cache.rows.release();
            self.0.engine.trim_when_idle();
        }
        released
    }

    /// Looks again at the files behind the caches and views whose reads are stale. One that no
    /// longer resolves is left to fail when it is used.
    pub(super) async fn refresh(&self, is_stale: impl Fn(&Plan, &Reads) -> bool) {
        self.0.pivots.forget();
        let caches = self.release(|cache| is_stale(&cache.plan, &cache.reads));
        self.refresh_views(is_stale).await;
        for cache in caches {
            if let Err(error) = self.persist(&cache.plan, cache.level).await {
                tracing::debug!("A cache was dropped, since its plan no longer resolves: {error}");
            }
        }
    }
}
