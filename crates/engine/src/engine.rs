//! What all sessions share: the threads, the memory budget and the turn to use them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use keyfold_fold::{Memory, SpillFolder};
use keyfold_insight::History;
use keyfold_types::{Error, Result};
use tokio::runtime::Handle;

use crate::cluster::Cluster;
use crate::config::{Config, Limits};
use crate::overflow::OverflowDisk;
use crate::plan_room::PlanRoom;
use crate::resources::Resources;
use crate::session::{Session, Views};
use crate::threads::Threads;
use crate::turns::Turns;
use crate::watch::watch;

/// Memory stays warm for a query that follows sooner than this.
const IDLE_DELAY: Duration = Duration::from_secs(1);

pub struct Engine {
    threads: Threads,
    pub(crate) resources: Arc<Resources>,
    pub(crate) global_views: Views,
    pub(crate) cluster: OnceLock<Arc<dyn Cluster>>,
    pub(crate) tables: Views,
    history: Arc<History>,
    pub(crate) turns: Arc<Turns>,
    pub(crate) plan_room: Arc<PlanRoom>,
    pub(crate) overflow_disk: Arc<OverflowDisk>,
    /// Counts the calls of [`Engine::trim_when_idle`].
    uses: AtomicUsize,
    trim_pending: AtomicBool,
}

impl Engine {
    /// Refuses a memory limit that is too small, and a spill folder that cannot be written.
    pub fn start(config: Config) -> Result<Arc<Self>> {
        let limits = Limits::of(&config)?;
        keyfold_functions::fit_values_to(limits.memory);
        keyfold_types::limits::fit_plans_to(limits.budget());
        let folder = config.spill_dir.clone().unwrap_or_else(std::env::temp_dir);
        let memory = Memory::new(limits.budget(), Arc::new(SpillFolder(folder.clone())));
        if config.spill_dir.is_some() {
            let usable =
                std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
            usable.map_err(|cause| {
                Error::execution(
                    "SPILL_FAILED",
                    format!("Cannot spill into {}: {cause}.", folder.display()),
                )
                .with_hint("Point --spill-dir at a folder that you can write to.")
            })?;
        }
        keyfold_workers::set_spill_folder(folder.clone());
        let threads = Threads::start(limits.threads)?;
        let turns = Turns::new(limits, &threads);
        watch(memory.clone(), &turns, limits)?;
        Ok(Arc::new(Self {
            threads,
            plan_room: PlanRoom::new(memory.clone(), turns.clone()),
            resources: Resources::new(limits, memory)?,
            global_views: Views::default(),
            cluster: OnceLock::new(),
            tables: Views::default(),
            history: Arc::default(),
            turns,
            overflow_disk: OverflowDisk::new(folder),
            uses: AtomicUsize::new(0),
            trim_pending: AtomicBool::new(false),
        }))
    }

    /// Sends every query to `cluster`. Call it once, before the first session.
    pub fn use_cluster(&self, cluster: Arc<dyn Cluster>) {
        self.cluster.get_or_init(|| cluster);
    }

    /// How many tasks can run at once, here or on the cluster.
    pub(crate) fn parallelism(&self) -> usize {
        let slots = self
            .cluster
            .get()
            .map_or(0, |cluster| cluster.known_slots());
        if slots > 0 { slots } else { self.threads() }
    }

    pub fn session(self: &Arc<Self>) -> Arc<Session> {
        Arc::new(Session::new(self.clone()))
    }

    /// Drops whatever still runs, and waits a little for it, so that an unfinished write removes
    /// its files before the process ends. Not for the engine's own threads to call.
    pub fn stop(&self) {
        const PATIENCE: Duration = Duration::from_secs(3);
        self.threads.stop(PATIENCE);
    }

    /// The threads that run queries.
    pub fn runtime(&self) -> &Handle {
        &self.threads.main
    }

    /// The threads for a request that comes while others run. Its queries move if they are large.
    pub fn express_runtime(&self) -> &Handle {
        &self.threads.express
    }

    /// The queries that are running, and the last ones that ended.
    pub fn history(&self) -> &Arc<History> {
        &self.history
    }

    pub fn threads(&self) -> usize {
        self.resources.limits.threads
    }

    pub fn memory_limit(&self) -> u64 {
        self.resources.limits.memory as u64
    }

    /// Gives freed memory back to the system, once no query has worked for a while.
    pub(crate) fn trim_when_idle(self: &Arc<Self>) {
        self.uses.fetch_add(1, Ordering::Relaxed);
        if self.trim_pending.swap(true, Ordering::AcqRel) {
            return;
        }
        let engine = Arc::downgrade(self);
        self.threads.main.spawn(async move {
            let mut quiet_at = None;
            loop {
                tokio::time::sleep(IDLE_DELAY / 2).await;
                let Some(engine) = engine.upgrade() else {
                    return;
                };
                let quiet = engine.turns.is_quiet(IDLE_DELAY / 2);
                let now = quiet.then(|| engine.uses.load(Ordering::Relaxed));
                if now.is_some() && now == quiet_at {
                    engine.trim_pending.store(false, Ordering::Release);
                    return engine.trim();
                }
                quiet_at = now;
            }
        });
    }

    fn trim(&self) {
        // Until its profile is made, a recording keeps scraps of its plan all over the heap.
        for recording in self.history.all() {
            recording.profile();
        }
        // Each thread has buffers and a heap of its own.
        let memory = self.resources.memory.clone();
        self.threads.on_each(move || {
            keyfold_files::release_spare_buffers();
            memory.trim();
        });
    }
}
