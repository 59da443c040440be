//! The workers of this process that wait for their next task, and their parents.
//!
//! Taking a worker never waits for another task: if none is idle, one is forked. So operators can
//! be chained and queries can overlap without a deadlock. The engine's threads bound how many tasks
//! run at once.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use keyfold_types::{Error, Result};
use parking_lot::Mutex;

use crate::environment::{Environment, Job, Launch};
use crate::parent::{Parent, Sockets};

/// An idle worker gives its memory back after this long. A new one costs a fork.
const IDLE_TIME: Duration = Duration::from_secs(60);

/// A parent takes a second to start again, so it stays this long after a session's last task.
const PARENT_TIME: Duration = Duration::from_secs(60 * 60);
/// The same once the session has ended, for the sake of the next one.
const PARENT_GRACE: Duration = Duration::from_secs(10);

const SWEEP_PERIOD: Duration = Duration::from_secs(2);

/// Enough for two chained operators on every thread.
const IDLE_WORKERS_PER_CORE: usize = 2;

/// Beyond this many, a parent stops when it has no workers.
const IDLE_PARENTS: usize = 4;

/// The module that every worker needs.
pub(crate) const WORKER: &str = "keyfold._worker.task";

static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);
static SPILL_FOLDER: OnceLock<PathBuf> = OnceLock::new();

#[derive(Default)]
struct Pool {
    parents: HashMap<Launch, Family>,
    /// The one that has waited longest comes first.
    idle: VecDeque<(Instant, Worker)>,
    has_sweeper: bool,
}

struct Family {
    parent: Arc<Parent>,
    imported: HashSet<String>,
    /// Until when each session wants it.
    wanted: HashMap<String, Instant>,
}

impl Family {
    fn has_workers(&self) -> bool {
        Arc::strong_count(&self.parent) > 1
    }
}

/// Dropping it kills the process.
pub(crate) struct Worker {
    pub sockets: Sockets,
    pub badge: Badge,
}

/// Whom a worker serves.
pub(crate) struct Badge {
    session: String,
    /// It may have imported from this folder, which on an executor lasts for only one task.
    artifacts: Option<PathBuf>,
    parent: Arc<Parent>,
}

/// Says where workers spill, and where artifacts are kept. The first call counts.
pub fn set_spill_folder(folder: PathBuf) {
    SPILL_FOLDER.get_or_init(|| std::path::absolute(&folder).unwrap_or(folder));
}

pub(crate) fn spill_folder() -> PathBuf {
    SPILL_FOLDER
        .get()
        .cloned()
        .unwrap_or_else(std::env::temp_dir)
}

/// Starts the default interpreter on importing `modules`, so that the first task finds them ready.
pub fn preload(modules: &[String]) -> Result<()> {
    let modules = [modules, &[WORKER.into()]].concat();
    let launch = Environment::default().launch(&Job::default());
    prepare("", &launch, &modules)
}

/// Ends the idle workers of a session.
pub fn dismiss(session: &str) {
    let Pool { idle, parents, .. } = &mut *POOL.lock();
    idle.retain(|(_, worker)| worker.badge.session != session);
    let wishes = parents.values_mut();
    for until in wishes.filter_map(|family| family.wanted.get_mut(session)) {
        *until = Instant::now() + PARENT_GRACE;
    }
}

pub(crate) fn prepare(session: &str, launch: &Launch, modules: &[String]) -> Result<()> {
    POOL.lock().with_family(launch, |family| {
        let until = Instant::now() + PARENT_TIME;
        family.wanted.insert(session.to_owned(), until);
        if modules.iter().any(|name| !family.imported.contains(name)) {
            family.parent.preload(modules)?;
            family.imported.extend(modules.iter().cloned());
        }
        Ok(())
    })
}

pub(crate) fn take(
    environment: &Environment,
    launch: &Launch,
    modules: &[String],
) -> Result<Worker> {
    let session = environment.session.as_str();
    let artifacts = environment.artifacts.listing().map(|(folder, _)| folder);
    let mut pool = POOL.lock();
    if let Some(parent) = pool.parents.get(launch).map(|family| family.parent.clone()) {
        let fits = |(_, worker): &(Instant, Worker)| {
            worker.badge.session == session
                && worker.badge.artifacts == artifacts
                && Arc::ptr_eq(&worker.badge.parent, &parent)
        };
        while let Some(position) = pool.idle.iter().rposition(fits) {
            let worker = pool.idle.remove(position).map(|(_, worker)| worker);
            if let Some(worker) = worker.filter(|worker| worker.sockets.is_alive()) {
                return Ok(worker);
            }
        }
    }
    pool.with_family(launch, |family| {
        Ok(Worker {
            sockets: family.parent.fork(modules)?,
            badge: Badge {
                session: session.to_owned(),
                artifacts: artifacts.clone(),
                parent: family.parent.clone(),
            },
        })
    })
}

pub(crate) fn give_back(worker: Worker) {
    static MOST: LazyLock<usize> = LazyLock::new(|| {
        IDLE_WORKERS_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from)
    });
    let idle = &mut POOL.lock().idle;
    idle.push_back((Instant::now(), worker));
    if idle.len() > *MOST {
        idle.pop_front();
    }
}

/// Ends what has been idle for too long, until no process is left.
fn sweep() {
    loop {
        std::thread::sleep(SWEEP_PERIOD);
        let (mut pool, now) = (POOL.lock(), Instant::now());
        pool.idle.retain(|(since, _)| now - *since < IDLE_TIME);
        pool.parents.retain(|_, family| {
            family.wanted.retain(|_, until| *until > now);
            family.has_workers() || !family.wanted.is_empty()
        });
        if pool.parents.is_empty() && pool.idle.is_empty() {
            pool.has_sweeper = false;
            return;
        }
    }
}

impl Pool {
    /// Starts the parent if there is none, or if `work` finds that it has died.
    fn with_family<T>(
        &mut self,
        launch: &Launch,
        work: impl Fn(&mut Family) -> io::Result<T>,
    ) -> Result<T> {
        match self.parents.get_mut(launch).map(&work) {
            Some(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
            Some(outcome) => return outcome.map_err(|cause| cannot_start(launch, cause)),
            None => {}
        }
        if self.parents.len() >= IDLE_PARENTS {
            self.parents.retain(|_, family| family.has_workers());
        }
        let family = Family {
            parent: Arc::new(Parent::start(launch).map_err(|cause| cannot_start(launch, cause))?),
            imported: HashSet::new(),
            wanted: HashMap::new(),
        };
        if !self.has_sweeper {
            // Without the thread, idle workers last as long as their sessions.
            let thread = std::thread::Builder::new().name("keyfold-workers".into());
            self.has_sweeper = thread.spawn(sweep).is_ok();
        }
        let family = self.parents.entry(launch.clone()).insert_entry(family);
        work(family.into_mut()).map_err(|cause| cannot_start(launch, cause))
    }
}

pub(crate) fn cannot_start(launch: &Launch, cause: impl std::fmt::Display) -> Error {
    let python = launch.interpreter.display();
    let message = format!("Cannot run Python functions with {python}: {cause}.");
    Error::execution("CANNOT_START_PYTHON", message).with_hint(
        "The interpreter needs keyfold and PySpark. Name another in the setting \
         spark.pyspark.python, or in PYSPARK_PYTHON where the server starts.",
    )
}
