//! Where a session's Python runs: the interpreter, its variables, and what it can import.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use keyfold_types::{Error, ErrorKind, PythonFunction, Result};
use serde::{Deserialize, Serialize};

use crate::Artifacts;

const INTERPRETER: &str = "spark.pyspark.python";
const VARIABLES: &str = "spark.executorEnv.";
const BATCH_ROWS: &str = "spark.sql.execution.arrow.maxRecordsPerBatch";
/// The settings of SQL come before those of all workers.
const PATIENCE: [&str; 2] = ["spark.sql.execution.pyspark.udf", "spark.python.worker"];

#[derive(Default, Serialize, Deserialize)]
pub struct Environment {
    /// A worker serves one session, so no session sees what another's functions left behind.
    pub session: String,
    /// Those of the session's settings for which [`Environment::reads`] holds.
    pub settings: BTreeMap<String, String>,
    pub artifacts: Arc<Artifacts>,
}

/// What `keyfold._job` says of the client's process.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Job {
    interpreter: Option<PathBuf>,
    path: Vec<String>,
    folder: Option<String>,
    pub preload: Vec<String>,
    /// The function is called once for each partition, and its input need not be computed.
    #[serde(default)]
    pub reads_nothing: bool,
}

/// Workers that agree in this are forked from one parent.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Launch {
    pub interpreter: PathBuf,
    pub variables: BTreeMap<String, String>,
}

impl Environment {
    /// Whether a setting means something to workers.
    pub fn reads(key: &str) -> bool {
        [
            INTERPRETER,
            VARIABLES,
            "spark.python.",
            "spark.sql.execution.",
        ]
        .iter()
        .any(|start| key.starts_with(start))
    }

    pub(crate) fn launch(&self, job: &Job) -> Launch {
        let variable = |(key, value): (&String, &String)| {
            Some((key.strip_prefix(VARIABLES)?.to_owned(), value.clone()))
        };
        let interpreter = self
            .settings
            .get(INTERPRETER)
            .map(PathBuf::from)
            // The job may run on another machine.
            .or_else(|| job.interpreter.clone().filter(|path| path.is_file()))
            .or_else(|| std::env::var_os("PYSPARK_PYTHON").map(PathBuf::from))
            .unwrap_or_else(own_interpreter);
        Launch {
            interpreter,
            variables: self.settings.iter().filter_map(variable).collect(),
        }
    }

    /// The most rows that a function gets at once, unless it asks for a whole group.
    pub(crate) fn batch_rows(&self) -> usize {
        match self
            .settings
            .get(BATCH_ROWS)
            .map(|rows| rows.trim().parse())
        {
            None => 10_000,
            Some(Ok(rows @ 1..)) => rows,
            Some(_) => usize::MAX,
        }
    }

    /// How long a worker that has work may be silent, if there is a limit.
    pub(crate) fn patience(&self) -> Result<Option<Duration>> {
        let setting = |name| {
            let get = |start: &&str| self.settings.get(&format!("{start}.{name}"));
            PATIENCE.iter().find_map(get).map(|value| value.trim())
        };
        let kills =
            setting("killOnIdleTimeout").is_some_and(|kill| kill.eq_ignore_ascii_case("true"));
        let Some(text) = setting("idleTimeoutSeconds").filter(|_| kills) else {
            return Ok(None);
        };
        let time = parse_seconds(text).ok_or_else(|| {
            let message = format!("The value '{text}' of idleTimeoutSeconds is not a time.");
            Error::new(
                ErrorKind::IllegalArgument,
                "INVALID_CONF_VALUE.TYPE_MISMATCH",
                message,
            )
            .with_hint("Write it as 90, 90s or 10min.")
        })?;
        Ok((!time.is_zero()).then_some(time))
    }
}

impl Job {
    pub(crate) fn of(function: &PythonFunction) -> Result<Self> {
        let Some(text) = &function.job else {
            return Ok(Self::default());
        };
        serde_json::from_str(text).map_err(|cause| {
            let message = format!("The job of {} cannot be read: {cause}.", function.name);
            Error::new(ErrorKind::IllegalArgument, "INVALID_PLAN_INPUT", message)
                .with_hint("Use the same version of keyfold in the job and in the server.")
        })
    }
}

/// Reads a time as Spark does, where a bare number counts seconds.
fn parse_seconds(text: &str) -> Option<Duration> {
    let text = text.trim().to_ascii_lowercase();
    let seconds = text.parse().map(Duration::from_secs);
    seconds.or_else(|_| humantime::parse_duration(&text)).ok()
}

/// The interpreter of the environment that the wheel is installed in, active or not.
pub fn own_interpreter() -> PathBuf {
    let binary = std::env::current_exe().and_then(std::fs::canonicalize);
    let beside = |name| Some(Path::with_file_name(binary.as_ref().ok()?, name));
    ["python3", "python"]
        .into_iter()
        .filter_map(beside)
        .find(|python| python.is_file())
        .unwrap_or_else(|| "python3".into())
}

/// Variables may hold secrets.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Environment({})", self.session)
    }
}
