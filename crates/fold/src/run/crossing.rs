//! Tells a probe what one thread sent across the exchange, and for which aggregate.

use keyfold_meter::{Figure, Task};

use super::plan::Plan;
use crate::column::Shape;
use crate::key::Form;
use crate::observe::Observed;
use crate::page::Pile;

/// `piles` are those of one side: one for each feed, and then one for each source's states.
pub(super) fn add(observed: &mut Observed, plan: &Plan, form: Form, piles: &[Pile]) {
    observed.aggregate_bytes.resize(plan.aggregates.len(), 0);
    let shares = &mut observed.aggregate_bytes;
    for (index, pile) in piles.iter().enumerate().filter(|(_, pile)| pile.rows() > 0) {
        let lanes = pile.lane_bytes();
        let (keys, mut values) = lanes.split_at(form.shapes().len());
        observed.crossed += pile.rows();
        observed.key_bytes += keys.iter().sum::<u64>();
        Task::current().add(Figure::ShuffledBytes, lanes.iter().sum());
        let Some(feed) = plan.feeds.get(index) else {
            for aggregate in plan.merged(index - plan.feeds.len()) {
                let own = values.split_off(..plan.aggregates[aggregate].state_shapes().len());
                shares[aggregate] += own.unwrap_or_default().iter().sum::<u64>();
            }
            continue;
        };
        // A column that several aggregates read crosses once, and they divide it.
        let mut readers = vec![0; values.len()];
        let inputs = feed.members.iter().flat_map(|member| &member.inputs);
        inputs.for_each(|&input| readers[input] += 1);
        for member in &feed.members {
            let inputs = member.inputs.iter();
            shares[member.aggregate] += inputs.map(|&i| values[i] / readers[i]).sum::<u64>();
        }
    }
}

/// What `groups` with states of a fixed size stand for, though they need no pages.
pub(super) fn of_aligned(plan: &Plan, groups: u64) -> Observed {
    let key_bytes = plan
        .forms()
        .take(1)
        .flat_map(Form::shapes)
        .map(|shape| match shape {
            Shape::Fixed(width) => *width as u64,
            Shape::Varying => 0,
        });
    let states = plan
        .aggregates
        .iter()
        .map(|aggregate| groups * aggregate.state_bytes() as u64);
    let observed = Observed {
        crossed: groups,
        key_bytes: groups * key_bytes.sum::<u64>(),
        aggregate_bytes: states.collect(),
        ..Observed::default()
    };
    let bytes = observed.key_bytes + observed.aggregate_bytes.iter().sum::<u64>();
    Task::current().add(Figure::ShuffledBytes, bytes);
    observed
}

/// Gives all that the inner fold behind `source` sent to the aggregates that it serves.
pub(super) fn add_inner(observed: &mut Observed, plan: &Plan, source: usize, inner: &Observed) {
    observed.aggregate_bytes.resize(plan.aggregates.len(), 0);
    let feeds = plan.feeds_of[source].iter().map(|&feed| &plan.feeds[feed]);
    let members: Vec<_> = feeds.flat_map(|feed| &feed.members).collect();
    let bytes = inner.key_bytes + inner.aggregate_bytes.iter().sum::<u64>();
    for member in &members {
        observed.aggregate_bytes[member.aggregate] += bytes / members.len() as u64;
    }
    observed.crossed += inner.crossed;
}

pub(super) fn merge(observed: &mut Observed, crossed: &Observed) {
    observed.crossed += crossed.crossed;
    observed.key_bytes += crossed.key_bytes;
    let shares = &mut observed.aggregate_bytes;
    shares.resize(shares.len().max(crossed.aggregate_bytes.len()), 0);
    for (share, bytes) in shares.iter_mut().zip(&crossed.aggregate_bytes) {
        *share += bytes;
    }
}
