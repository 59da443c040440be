//! What to tell the user when a task does not finish.

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;
use keyfold_types::{DataType, Error, Result};
use nix::sys::signal::Signal;

use super::groups::Label;
use crate::{Shape, Stage};

/// The condition that the client raises as a `PythonException`.
pub const PYTHON_EXCEPTION: &str = "PYTHON_EXCEPTION";

const KEY_LETTERS: usize = 200;

const WHALE_HINT: &str = "The function gets a whole group at once. If that does not fit in \
    memory, let it take an iterator of batches, or use keyfold.combiner.";

pub(super) enum Failure {
    /// With the traceback.
    Raised(String),
    /// With its exit status, which is negative for a signal.
    Died(i32),
    /// It has closed its socket, and its parent has said nothing.
    Lost,
    Silent(Duration),
}

impl Failure {
    /// `label` is that of the parcel that the worker had, and `keys` are the columns of its key.
    pub fn explain(self, stage: &Stage, label: Option<Label>, keys: &[usize]) -> Error {
        let title = stage.title();
        let is_raised = matches!(self, Self::Raised(_));
        let label = label.filter(|label| label.groups == 1 || !is_raised);
        let place = label.as_ref().map(|label| describe(label, keys));
        let place = place.map_or(String::new(), |place| {
            format!(" It was working on {place}.")
        });
        let crash = |what: String, hint| {
            let message =
                format!("Python worker exited unexpectedly (crashed) in {title}: {what}.{place}");
            Error::execution("PYTHON_WORKER_CRASHED", message).with_hint(hint)
        };
        const CRASH_HINT: &str = "What it printed last is on the server's standard error.";
        match self {
            Self::Raised(traceback) => {
                let message = format!(
                    "The function {title} failed.{place}\n{}",
                    traceback.trim_end()
                );
                let error = Error::execution(PYTHON_EXCEPTION, message);
                match label.is_some() && traceback.contains("MemoryError") {
                    true => error.with_hint(WHALE_HINT),
                    false => error,
                }
            }
            Self::Died(status @ 0..) => {
                crash(format!("it exited with status {status}"), CRASH_HINT)
            }
            Self::Died(status) => match Signal::try_from(-status) {
                Ok(Signal::SIGKILL) => crash(
                    "it was killed, as happens when memory runs out".into(),
                    match stage.shape.takes_groups() {
                        true => WHALE_HINT,
                        false => "Lower --memory-limit or --threads, to leave Python more memory.",
                    },
                ),
                Ok(signal) => crash(format!("it died of {signal}"), CRASH_HINT),
                Err(_) => crash(format!("it died of signal {}", -status), CRASH_HINT),
            },
            Self::Lost => crash(
                "it stopped answering, or never started".into(),
                "The server's standard error may tell why. Workers need keyfold and PySpark in \
                 their interpreter, which the setting spark.pyspark.python can name.",
            ),
            Self::Silent(time) => {
                let message = format!(
                    "The Python worker of {title} was terminated due to idle timeout: it gave \
                     nothing for {} seconds.{place}",
                    time.as_secs_f64()
                );
                Error::execution("PYTHON_WORKER_TIMEOUT", message)
                    .with_hint("If it needs longer, raise the setting for idleTimeoutSeconds.")
            }
        }
    }
}

fn describe(label: &Label, keys: &[usize]) -> String {
    let options = FormatOptions::new().with_null("NULL");
    let text = |&key: &usize| {
        let formatter = ArrayFormatter::try_new(label.sample.column(key), &options);
        let text = formatter.and_then(|formatter| formatter.value(0).try_to_string());
        String::from_iter(
            text.unwrap_or_else(|_| "?".into())
                .chars()
                .take(KEY_LETTERS),
        )
    };
    let (key, rows) = (keys.iter().map(text).join(", "), label.rows);
    match label.groups {
        _ if keys.is_empty() => format!("the one group of all {rows} rows"),
        1 => format!("the group with key ({key}), which has {rows} rows"),
        groups => format!("{groups} groups, the largest of which has key ({key}) and {rows} rows"),
    }
}

/// The worker gave rows that the server cannot take.
pub(super) fn misfit(stage: &Stage, cause: impl std::fmt::Display) -> Error {
    let message = format!(
        "The result of {} does not match its declared type: {cause}.",
        stage.title()
    );
    Error::execution("ARROW_TYPE_MISMATCH", message)
        .with_hint("Return the types of the schema that the function was given, in its order.")
}

/// The rest of the query relies on a column that is declared without nulls.
pub(super) fn check_nulls(stage: &Stage, results: &RecordBatch) -> Result<()> {
    let (Shape::Partitions | Shape::Groups { .. }, DataType::Struct(fields)) =
        (stage.shape, &stage.calls[0].function.return_type)
    else {
        return Ok(());
    };
    let mut columns = fields.iter().zip(results.columns());
    match columns.find(|(field, column)| !field.nullable && column.logical_null_count() > 0) {
        Some((field, _)) => Err(misfit(
            stage,
            format_args!("{} is not nullable, but has a null", field.name),
        )),
        None => Ok(()),
    }
}
