//! The threads and memory that a query may use, in the forms that DataFusion takes them.
//!
//! Built once for the engine, and once more for a session that lowers its limit.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::error::{DataFusionError, Result as DataFusionResult};
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::prelude::SessionConfig;
use keyfold_fold::{Memory, Reservation};
use keyfold_operators::BATCH_ROWS;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;

use crate::config::Limits;

/// DataFusion's operators may always hold this much, so that they work under any budget.
const MIN_POOL_BYTES: usize = 64 << 20;

pub(crate) struct Resources {
    pub(crate) limits: Limits,
    pub(crate) memory: Arc<Memory>,
    /// The part of `memory` for what outlives a query: caches and uploaded rows.
    pub(crate) storage: Arc<Memory>,
    pub(crate) state: SessionState,
    pub(crate) context: Arc<TaskContext>,
}

impl Resources {
    pub(crate) fn new(limits: Limits, memory: Arc<Memory>) -> Result<Arc<Self>> {
        Self::with_extension(limits, memory, ())
    }

    /// Operators find `extension` in their context, by its type.
    pub(crate) fn with_extension(
        limits: Limits,
        memory: Arc<Memory>,
        extension: impl Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        let mut config = SessionConfig::new()
            .with_target_partitions(limits.threads)
            .with_batch_size(limits.batch_rows.unwrap_or(BATCH_ROWS))
            .with_create_default_catalog_and_schema(false)
            .with_extension(Arc::new(extension))
            .with_extension(memory.clone());
        config.options_mut().optimizer.max_passes = 1;
        let pool = Pool {
            memory: memory.clone(),
            claims: Mutex::default(),
            limit: memory.limit().max(MIN_POOL_BYTES),
        };
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(pool))
            .with_disk_manager_builder(
                DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled),
            )
            .build_arc()?;
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime)
            .build();
        Ok(Arc::new(Self {
            limits,
            storage: memory.share(memory.limit() / 3),
            memory,
            context: state.task_ctx(),
            state,
        }))
    }
}

/// The budget of the query that `context` belongs to.
pub(crate) fn memory_of(context: &TaskContext) -> Result<Arc<Memory>> {
    let memory = context.session_config().get_extension();
    memory.ok_or_else(|| Error::internal("The query has no memory budget."))
}

/// Counts what DataFusion's operators hold against the budget.
///
/// They are given only work of a known size, a join's fitting side or the top rows of a sort, and
/// cannot spill. So they are not refused because others hold the budget: the others spill instead.
#[derive(Debug)]
struct Pool {
    memory: Arc<Memory>,
    /// One for each consumer, so that what it holds counts in the profile of its own query.
    claims: Mutex<HashMap<usize, Reservation>>,
    limit: usize,
}

impl Pool {
    fn resize(&self, reservation: &MemoryReservation, change: impl FnOnce(usize) -> usize) {
        let (mut claims, id) = (self.claims.lock(), reservation.consumer().id());
        let claim = claims.remove(&id);
        let mut claim = claim.unwrap_or_else(|| self.memory.reservation());
        claim.resize(change(claim.bytes()));
        if claim.bytes() > 0 {
            claims.insert(id, claim);
        }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "keyfold"
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.resize(reservation, |bytes| bytes + additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.resize(reservation, |bytes| bytes.saturating_sub(shrink));
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> DataFusionResult<()> {
        if reservation.size() + additional > self.limit {
            let name = reservation.consumer().name();
            return Err(DataFusionError::ResourcesExhausted(format!(
                "{name} does not fit in memory."
            )));
        }
        self.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.claims.lock().values().map(Reservation::bytes).sum()
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
