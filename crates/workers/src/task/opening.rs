//! The messages with which a task begins. `python/keyfold/_worker/task.py` reads them.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use itertools::Itertools;
use keyfold_types::{Error, PythonRole, Result};
use serde_json::json;

use super::layout::Layout;
use crate::environment::Job;
use crate::wire::{Outgoing, PICKLE, PROTOCOL, TASK};
use crate::{Shape, Stage};

/// PySpark's eval types of the functions that see pandas.
const PANDAS: std::ops::Range<i32> = 200..207;
const PANDAS_ITERATORS: [i32; 2] = [216, 217];

/// What the workers' parent should import, so that no worker has to.
pub(super) fn modules(stage: &Stage, job: &Job) -> Vec<String> {
    let mut modules = job.preload.clone();
    for call in &stage.calls {
        let eval_type = call.function.eval_type;
        if PANDAS.contains(&eval_type) || PANDAS_ITERATORS.contains(&eval_type) {
            modules.push("keyfold._worker.frames".into());
        } else if call.function.role != PythonRole::Map {
            modules.push("keyfold._worker.values".into());
        }
    }
    modules.push(crate::pool::WORKER.into());
    modules
}

pub(super) fn opening(
    stage: &Stage,
    job: &Job,
    layout: &Layout,
    (number, partition): (usize, usize),
) -> Result<Outgoing> {
    static ATTEMPTS: AtomicU64 = AtomicU64::new(0);
    let mut arguments = layout.columns.arguments.iter().map(|&at| layout.place(at));
    let calls = stage.calls.iter().map(|call| {
        // In the worker, each call's result follows the columns that were sent.
        let column = |position| match call.chained.iter().find(|(at, _)| *at == position) {
            Some((_, earlier)) => Some(layout.sent.len() + earlier),
            None => arguments.next()?,
        };
        // Any other function has its type in its pickle.
        let is_table = call.function.role == PythonRole::Table;
        json!({
            "table_type": is_table.then(|| call.function.return_type.to_json()),
            "name": call.function.name,
            "eval_type": call.function.eval_type,
            "version": call.function.version,
            "columns": (0..call.names.len()).map(column).collect_vec(),
            "names": call.names,
        })
    });
    let (shape, left) = match stage.shape {
        Shape::Partitions => ("partitions", None),
        Shape::Rows => ("rows", None),
        Shape::Groups { left } => ("groups", left),
        Shape::Aggregate { .. } => ("aggregate", None),
        Shape::Window => ("window", None),
        Shape::Combine { .. } => ("combine", None),
    };
    let task = json!({
        "protocol": PROTOCOL,
        "shape": shape,
        "left": left,
        "calls": calls.collect_vec(),
        "keys": layout.columns.keys.iter().map(|&at| layout.place(at)).collect_vec(),
        "stage": number,
        "partition": partition,
        "attempt": ATTEMPTS.fetch_add(1, Ordering::Relaxed),
        "settings": stage.environment.settings,
        "job": job,
        "artifacts": stage.environment.artifacts.listing(),
    });
    let mut messages = Outgoing::default();
    messages.push(TASK, &serde_json::to_vec(&task).map_err(Error::internal)?);
    for call in &stage.calls {
        messages.push(PICKLE, &call.function.pickle);
    }
    for schema in [&layout.plain_results, &layout.sent_schema] {
        messages.push_rows(&RecordBatch::new_empty(schema.clone()))?;
    }
    Ok(messages)
}
