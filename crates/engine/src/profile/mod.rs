//! Has the operators of a plan report to the recording of its query.
//!
//! Every operator stands in a wrapper that counts what it gives and the time that it takes. The
//! wrapper does nothing until [`record`] hands it a meter, so a plan that an operator makes as it
//! runs counts as that operator's own work.

mod foreign;
mod metered;
mod repartition;
mod wording;

use keyfold_insight::{Describe, Recording, Role, Step};
use keyfold_meter::Task;

pub(crate) use metered::{in_place_of, metered, wrap};
pub(crate) use repartition::note_needless_repartitions;
pub(crate) use wording::{column_name, computed, listed, readable, written};

use crate::operator::{Plan, partition_count};

/// Records `plan` under a last step that takes its rows. Whatever consumes them must run as the
/// task that this gives.
pub(crate) fn record(
    recording: Option<&Recording>,
    plan: &Plan,
    sink: &'static str,
    detail: String,
) -> Task {
    let Some(recording) = recording else {
        return Task::default();
    };
    let (inputs, partitions) = (add_steps(recording, plan), partition_count(plan.as_ref()));
    let describe = Box::new(move || Step::new(sink, detail));
    let (_, meter) = recording.add(Role::Sink, inputs, partitions, describe);
    meter.task(0)
}

/// Records the operators of `plan`, and gives the positions of the topmost. There may be several,
/// or none, since an operator that does nothing worth showing has no step.
pub(crate) fn add_steps(recording: &Recording, plan: &Plan) -> Vec<usize> {
    let wrapper = metered::wrapper(plan);
    if let Some((position, _)) = wrapper.and_then(|wrapper| wrapper.step.get()) {
        return vec![*position];
    }
    let children = plan.children().into_iter();
    let inputs = children
        .flat_map(|child| add_steps(recording, child))
        .collect();
    let Some((wrapper, (role, describe))) = wrapper.and_then(|it| Some((it, it.describe()?)))
    else {
        return inputs;
    };
    let step = recording.add(role, inputs, partition_count(plan.as_ref()), describe);
    vec![wrapper.step.get_or_init(|| step).0]
}

/// A description that has nothing to put off.
pub(crate) fn described(name: &'static str, detail: String) -> Describe {
    Box::new(move || Step::new(name, readable(&detail)))
}

/// A source that will give `rows` rows, of the columns of `schema`.
pub(crate) fn described_source(
    name: &'static str,
    rows: u64,
    schema: arrow::datatypes::SchemaRef,
) -> (Role, Describe) {
    let describe = Box::new(move || {
        let names = schema
            .fields()
            .iter()
            .map(|field| column_name(field.name()));
        let detail = format!("columns=[{}]", listed(names));
        Step {
            expected_rows: Some(rows),
            ..Step::new(name, detail)
        }
    });
    (Role::Source, describe)
}
