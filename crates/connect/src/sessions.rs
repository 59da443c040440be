//! The clients' sessions. One begins with its first call, and a closed one never silently restarts.
//!
//! All that a session holds goes with the last reference to it: caches, views, files and workers.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use keyfold_engine::Engine;
use keyfold_insight::Owner;
use keyfold_protocol::UserContext;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::connection::Peer;
use crate::execution::size_limit::NextReader;
use crate::execution::{Backlog, Executions};
use crate::recent::Recent;
use crate::status::LongErrors;

/// How long a session outlasts its client's connection, unless the timeout is shorter. Most scripts
/// exit without stopping theirs.
const DISCONNECTED_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// gRPC hangs up by itself after half an hour without a call. Its client is still there.
const RESTING_AFTER: Duration = Duration::from_secs(25 * 60);

const SESSION_CHANGED: &str = "INVALID_HANDLE.SESSION_CHANGED";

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
    /// Marks its queries in the history.
    pub owner: Arc<Owner>,
    pub executions: Executions,
    pub long_errors: LongErrors,
    pub next_reader: NextReader,
    /// Its first call asked after an operation, which an earlier server may therefore have run.
    pub may_be_successor: AtomicBool,
    contact: Mutex<Contact>,
}

struct Contact {
    last_used: Instant,
    /// The connections that it was used through. Closed ones go when another comes.
    peers: Vec<Peer>,
}

impl Session {
    /// Notes a call.
    pub fn hear(&self, peer: &Peer) {
        let mut contact = self.contact.lock();
        contact.last_used = Instant::now();
        if !contact.peers.contains(peer) {
            contact.peers.retain(|known| known.closed_at().is_none());
            contact.peers.push(peer.clone());
        }
    }

    fn has_expired(self: &Arc<Self>, timeout: Duration) -> bool {
        let mut contact = self.contact.lock();
        // Each call, stream and running query has a reference, beside the table's.
        if Arc::strong_count(self) > 1 {
            contact.last_used = Instant::now();
        }
        let has_left = |peer: &Peer| {
            let closed_at = peer.closed_at();
            closed_at.is_some_and(|at| at.duration_since(contact.last_used) < RESTING_AFTER)
        };
        let idle = contact.last_used.elapsed();
        idle > timeout || (idle > DISCONNECTED_TIMEOUT && contact.peers.iter().all(has_left))
    }
}

pub struct Sessions {
    engine: Arc<Engine>,
    pub backlog: Arc<Backlog>,
    is_stopping: AtomicBool,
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
            backlog: Backlog::new(engine.memory_limit()),
            is_stopping: AtomicBool::new(false),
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
                let problem = "has expired, or belongs to a server that has since stopped";
                Err(session_error(SESSION_CHANGED, &key, problem))
            }
        }
    }

    pub fn find(&self, key: &SessionKey) -> Option<Arc<Session>> {
        self.table.lock().open.get(key).cloned()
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
                owner: Arc::new(Owner),
                executions: Executions::default(),
                long_errors: LongErrors::default(),
                next_reader: NextReader::default(),
                may_be_successor: AtomicBool::new(false),
                contact: Mutex::new(Contact {
                    last_used: Instant::now(),
                    peers: Vec::new(),
                }),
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
        session.executions.abandon_where(|_| true);
        Some(session)
    }

    /// Ends the executions whose clients have gone.
    pub fn abandon_executions(&self, reconnect_timeout: Duration) {
        for session in self.all() {
            let executions = &session.executions;
            executions.abandon_where(|execution| execution.is_abandoned(reconnect_timeout));
        }
    }

    /// Closes the sessions that have been idle for too long, and gives them to be dropped.
    pub fn expire(&self, timeout: Duration) -> Vec<Arc<Session>> {
        let Table { open, closed } = &mut *self.table.lock();
        let expired = open.extract_if(|_, session| session.has_expired(timeout));
        let close = |(key, session)| {
            closed.remember(key, ());
            session
        };
        expired.map(close).collect()
    }

    /// Fails every execution, and all that are yet to come. Other calls are still answered.
    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        for session in self.all() {
            session.executions.fail_all(&stopping());
        }
    }

    pub fn refuse_if_stopping(&self) -> Result<()> {
        match self.is_stopping.load(Ordering::Relaxed) {
            true => Err(stopping()),
            false => Ok(()),
        }
    }

    /// Whether a write is publishing its files, even one whose session has gone.
    pub fn are_committing(&self) -> bool {
        let running = self.engine.history().running();
        running.iter().any(|query| query.is_committing())
    }

    /// Whether a client that is still connected has yet to hear how an execution ended.
    pub fn owe_answers(&self) -> bool {
        let owes = |session: &Arc<Session>| session.executions.any(|it| it.is_connected());
        self.all().iter().any(owes)
    }

    pub fn close_all(&self) {
        let open = std::mem::take(&mut self.table.lock().open);
        for session in open.into_values() {
            session.executions.abandon_where(|_| true);
        }
    }

    fn all(&self) -> Vec<Arc<Session>> {
        self.table.lock().open.values().cloned().collect()
    }
}

/// On this condition alone the client closes its session. It would otherwise retry each later call,
/// and one as it exits, for ten minutes.
fn stopping() -> Error {
    Error::execution(SESSION_CHANGED, "The server is shutting down.")
        .with_hint("Run the query again in a new session, once the server is back.")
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
