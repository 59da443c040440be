//! Reads an operator's meter into its step.

use keyfold_fold::{Probe, WhaleSeen};
use keyfold_meter::{Figure, Meter, Task};
use serde::Deserialize;

use crate::keys::{self, HeavyKey};
use crate::{Figures, KeyedShuffle, Step, Whale};

/// What a Python worker's `keyfold._insight` said, as JSON. Attach it to the worker's task.
pub struct LayerReport(pub String);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Report {
    Stage(Vec<String>),
    Shuffle(KeyedShuffle),
    Additions(String),
}

/// What an operator's workers have added to accumulators, without measuring the rest.
pub(crate) fn additions(meter: &Meter) -> impl Iterator<Item = String> + use<> {
    let attachments = meter.remarks().attachments.into_iter();
    attachments.filter_map(|(_, attachment)| {
        let LayerReport(json) = attachment.downcast_ref()?;
        match serde_json::from_str(json) {
            Ok(Report::Additions(additions)) => Some(additions),
            _ => None,
        }
    })
}

/// `step` says what the operator does, and has no figures yet.
pub(crate) fn measure(mut step: Step, meter: &Meter) -> Step {
    step.peak_state = meter.state().peak();
    step.tasks = meter.tasks().iter().map(figures).collect();
    if let Some(grouping) = &mut step.grouping {
        [grouping.groups] = meter.totals([Figure::Groups]);
    }
    let remarks = meter.remarks();
    step.notices.extend(remarks.notices);
    for (_, attachment) in &remarks.attachments {
        if let Some(probe) = attachment.downcast_ref() {
            add_probe(&mut step, probe);
        } else if let Some(LayerReport(json)) = attachment.downcast_ref() {
            match serde_json::from_str(json) {
                Ok(Report::Stage(operations)) => step.operations = operations,
                Ok(Report::Shuffle(shuffle)) => step.add_shuffle(shuffle),
                Ok(Report::Additions(additions)) => step.additions.push(additions),
                Err(error) => tracing::warn!("a worker's report cannot be read: {error}"),
            }
        } else if let Some(WhaleSeen { key, bytes }) = attachment.downcast_ref()
            && let Some(grouping) = &mut step.grouping
        {
            let (key, bytes) = (key.clone(), *bytes);
            grouping.whales.push(Whale { key, bytes });
        }
    }
    step
}

fn figures(task: &Task) -> Figures<u64> {
    Figures {
        rows_in: task.figure(Figure::RowsIn),
        bytes_in: task.figure(Figure::BytesIn),
        rows_out: task.figure(Figure::RowsOut),
        bytes_out: task.figure(Figure::BytesOut),
        nanoseconds: task.figure(Figure::Nanoseconds),
        peak_state: task.peak_state(),
        spilled_bytes: task.figure(Figure::SpilledBytes),
        shuffled_bytes: task.figure(Figure::ShuffledBytes),
        stored_bytes: task.figure(Figure::StoredBytes),
    }
}

fn add_probe(step: &mut Step, probe: &Probe) {
    let observed = probe.observed();
    step.keyed_rows += observed.rows;
    let heavy = probe.heavy_keys().into_iter().map(HeavyKey::new);
    keys::merge(&mut step.heavy_keys, heavy);
    let Some(grouping) = &mut step.grouping else {
        return;
    };
    grouping.rows += observed.rows;
    grouping.distinct_values += observed.distinct_values;
    grouping.crossed += observed.crossed;
    grouping.key_bytes += observed.key_bytes;
    for (rows, more) in grouping.rows_by_way.iter_mut().zip(observed.ways) {
        *rows += more;
    }
    for (aggregate, bytes) in grouping.aggregates.iter_mut().zip(observed.aggregate_bytes) {
        aggregate.bytes += bytes;
    }
}
