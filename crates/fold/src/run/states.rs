//! The states of one source's mergeable aggregates, on their way to and from the pages.

use keyfold_types::Result;

use super::feed::Feed;
use super::plan::Plan;
use super::sizes::BATCH_ROWS;
use crate::aggregate::States;
use crate::column::Lane;
use crate::key::Keys;
use crate::page::Writer;
use crate::table::Groups;

/// Pages the states of `groups`, whose keys are `keys`, and forgets all.
pub(super) fn page(
    plan: &Plan,
    source: usize,
    states: &mut [Option<Box<dyn States>>],
    (groups, keys): (&[u32], &Keys),
    writer: &mut Writer,
) -> Result<()> {
    for (chunk, groups) in groups.chunks(BATCH_ROWS).enumerate() {
        let mut lanes = Vec::new();
        for aggregate in plan.merged(source) {
            if let Some(states) = &mut states[aggregate] {
                lanes.extend(states.export(groups)?);
            }
        }
        writer.push(&keys.slice(chunk * BATCH_ROWS, groups.len()), lanes)?;
    }
    for aggregate in plan.merged(source) {
        states[aggregate]
            .iter_mut()
            .for_each(|states| states.clear());
    }
    Ok(())
}

/// Takes in what a block has beside its keys: rows of `feed`, or without one, paged states.
pub(super) fn absorb(
    plan: &Plan,
    source: usize,
    states: &mut [Option<Box<dyn States>>],
    (groups, mut values): (Groups, &[Lane]),
    feed: Option<&Feed>,
) -> Result<()> {
    if let Some(feed) = feed {
        return feed.fold(states, groups, &feed.decode(values)?);
    }
    for aggregate in plan.merged(source) {
        if let Some(states) = &mut states[aggregate] {
            let own = values.split_off(..states.shapes().len());
            states.merge(groups, own.unwrap_or_default())?;
        }
    }
    Ok(())
}
