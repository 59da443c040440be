//! The clients' sessions. One begins with its first call, and a closed one never silently restarts.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use keyfold_engine::Engine;
use keyfold_protocol::UserContext;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::execution::Executions;
use crate::recent::Recent;
use crate::status::LongErrors;

/// Who a request says that it is from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SessionKey {
    user: String,
    id: String,
}

impl SessionKey {
    pub fn new(user: &Option<UserContext>, id: &str) -> Self {
        Self {
            user: user
                .as_ref()
                .map(|user| user.user_id.clone())
                .unwrap_or_default(),
            id: id.to_owned(),
        }
    }
}

pub struct Session {
    /// The client's name for the session. Every response repeats it.
    pub id: String,
    /// The server's name for it, by which a client notices a restart.
    pub server_id: String,
    pub engine: Arc<keyfold_engine::Session>,
    pub executions: Executions,
    pub long_errors: LongErrors,
    /// Whether the next result may be for `toLocalIterator`. See `execution::size_limit`.
    pub may_iterate: AtomicBool,
    last_call: Mutex<Instant>,
}

pub struct Sessions {
    engine: Arc<Engine>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    open: HashMap<SessionKey, Arc<Session>>,
    closed: Recent<SessionKey, (), 1000>,
}

impl Sessions {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            table: Mutex::default(),
        }
    }

    /// The session, begun if it is new. `observed` is the server's id that the client last saw.
    pub fn open(&self, key: SessionKey, observed: Option<&str>) -> Result<Arc<Session>> {
        let observed = observed.filter(|id| !id.is_empty());
        match (self.find(&key), observed) {
            (Some(session), _) if observed.is_none_or(|id| id == session.server_id) => Ok(session),
            (None, None) => self.begin(key, self.engine.session()),
            _ => {
                self.table.lock().refuse_closed(&key)?;
                let problem = "belongs to a server that has since stopped";
                Err(session_error(
                    "INVALID_HANDLE.SESSION_CHANGED",
                    &key,
                    problem,
                ))
            }
        }
    }

    pub fn find(&self, key: &SessionKey) -> Option<Arc<Session>> {
        let session = self.table.lock().open.get(key).cloned()?;
        *session.last_call.lock() = Instant::now();
        Some(session)
    }

    /// Begins a session with this state, unless another call has just begun it.
    pub fn begin(
        &self,
        key: SessionKey,
        engine: Arc<keyfold_engine::Session>,
    ) -> Result<Arc<Session>> {
        if Uuid::try_parse(&key.id).is_err() {
            return Err(session_error(
                "INVALID_HANDLE.FORMAT",
                &key,
                "is not named by a UUID",
            ));
        }
        let mut table = self.table.lock();
        table.refuse_closed(&key)?;
        let session = table.open.entry(key).or_insert_with_key(|key| {
            Arc::new(Session {
                id: key.id.clone(),
                server_id: Uuid::new_v4().to_string(),
                engine,
                executions: Executions::default(),
                long_errors: LongErrors::default(),
                may_iterate: AtomicBool::new(false),
                last_call: Mutex::new(Instant::now()),
            })
        });
        Ok(session.clone())
    }

    /// Cancels the session's queries and forgets its state. With `reusable`, its id may begin anew.
    pub fn close(&self, key: &SessionKey, reusable: bool) -> Option<Arc<Session>> {
        let mut table = self.table.lock();
        let session = table.open.remove(key)?;
        if !reusable {
            table.closed.remember(key.clone(), ());
        }
        session.executions.release_where(|_| true);
        Some(session)
    }

    pub fn close_all(&self) {
        for (key, _) in self.all() {
            self.close(&key, false);
        }
    }

    /// Frees what clients left behind when they died.
    pub fn sweep(&self, timeout: Option<Duration>) {
        for (key, session) in self.all() {
            session
                .executions
                .release_where(|execution| execution.is_abandoned());
            let idle = session.last_call.lock().elapsed();
            if session.executions.is_empty() && timeout.is_some_and(|timeout| idle > timeout) {
                self.close(&key, false);
            }
        }
    }

    fn all(&self) -> HashMap<SessionKey, Arc<Session>> {
        self.table.lock().open.clone()
    }
}

impl Table {
    fn refuse_closed(&self, key: &SessionKey) -> Result<()> {
        let problem = "was stopped, or was idle for too long";
        match self.closed.get(key) {
            Some(()) => Err(session_error("INVALID_HANDLE.SESSION_CLOSED", key, problem)),
            None => Ok(()),
        }
    }
}

fn session_error(condition: &'static str, key: &SessionKey, problem: &str) -> Error {
    Error::execution(condition, format!("The session {} {problem}.", key.id))
        .with_parameter("handle", &key.id)
        .with_hint("Create a new SparkSession.")
}
