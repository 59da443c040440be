//! The server's totals in the text format of Prometheus. They name no key, path or query.

use keyfold_types::{Error, Result};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::Subject;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn metrics(subject: &Subject) -> Result<String> {
    let (totals, running) = (subject.history.totals(), subject.history.running());
    let mut registry = Registry::with_prefix("keyfold");

    let ended = Family::<[(&str, &str); 1], Counter>::default();
    let statuses = [
        ("succeeded", totals.succeeded),
        ("failed", totals.failed),
        ("cancelled", totals.cancelled),
    ];
    for (status, count) in statuses {
        ended.get_or_create(&[("status", status)]).inc_by(count);
    }
    registry.register("queries", "Queries that have ended", ended);
    let seconds = ConstCounter::new(totals.time.as_secs_f64());
    registry.register("query_seconds", "The time that ended queries took", seconds);

    let counters = [
        (
            "read_rows",
            "Rows that ended queries read",
            totals.rows_read,
        ),
        (
            "shuffled_bytes",
            "Bytes that they moved between tasks",
            totals.shuffled_bytes,
        ),
        (
            "spilled_bytes",
            "Bytes that they spilled to disk",
            totals.spilled_bytes,
        ),
    ];
    for (name, help, value) in counters {
        registry.register(name, help, ConstCounter::new(value));
    }
    let state = running.iter().map(|query| query.state_bytes()).sum();
    let gauges = [
        (
            "running_queries",
            "Queries that are running",
            running.len() as u64,
        ),
        ("state_bytes", "What their operators hold", state),
        (
            "resident_memory_bytes",
            "The server's resident memory",
            (subject.resident)(),
        ),
        (
            "memory_limit_bytes",
            "The limit on that",
            subject.memory_limit,
        ),
        ("threads", "Threads that compute", subject.threads as u64),
    ];
    for (name, help, value) in gauges {
        registry.register(name, help, ConstGauge::new(value as i64));
    }

    let mut text = String::new();
    encode(&mut text, &registry).map_err(Error::internal)?;
    Ok(text)
}
