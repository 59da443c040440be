//! Folding a thread's pages before the exchange, where they hold many rows for each group.
//!
//! Groups too many for the cache are folded fastest by way of the pages, but those grow with the
//! rows. So from time to time they are replaced by one state for each group, a partition at a time.
//! This is work that the finishers are spared. Only paging the states is extra.

use std::sync::Arc;

use keyfold_types::Result;

use super::feed::Feed;
use super::plan::Plan;
use super::states;
use crate::aggregate::States;
use crate::key::{Form, Keys};
use crate::memory::Reservation;
use crate::page::{PARTITIONS, Reader, Stream, Writer};
use crate::table::Table;

/// Below this, the cache holds a table of the groups that condensing could pay for.
const FIRST_LOOK: usize = 64 << 20;

/// The pages must be this many times as large as a table of their groups. Paging the states then
/// costs about a tenth more time.
const GAIN: usize = 4;

#[derive(Default)]
pub(super) struct Condenser {
    /// What the pages held after the last look.
    left: usize,
}

impl Condenser {
    /// Looks each time that the pages have doubled. `writers` are those of the rows of `feed`, and
    /// of its states.
    pub fn look(
        &mut self,
        plan: &Plan,
        form: Form,
        feed: &Feed,
        mut writers: [&mut Writer; 2],
    ) -> Result<()> {
        let held = |writers: &mut [&mut Writer; 2]| -> usize {
            writers.iter_mut().map(|it| it.pile().held()).sum()
        };
        let before = held(&mut writers);
        if before < FIRST_LOOK.max(2 * self.left)
            || writers.iter_mut().any(|it| it.pile().spilled_bytes() > 0)
            || plan.memory.is_crowded()
        {
            return Ok(());
        }
        let [rows, paged] = &mut writers;
        let mut pages = Pages {
            plan,
            form,
            feed,
            streams: [rows.take_stream()?, paged.take_stream()?],
            table: Table::new(form),
            states: plan.states(),
            claim: plan.memory.reservation(),
        };
        if pages.fold_sample(before / GAIN / PARTITIONS)? {
            pages.fold_rest(paged)?;
        } else {
            for (writer, stream) in writers.iter_mut().zip(pages.streams) {
                writer.put_back(stream)?;
            }
        }
        self.left = held(&mut writers);
        Ok(())
    }
}

/// A thread's rows and paged states, and the groups of the partition that is being folded.
struct Pages<'a> {
    plan: &'a Plan,
    form: Form,
    feed: &'a Feed,
    streams: [Arc<Stream>; 2],
    table: Table,
    states: Vec<Option<Box<dyn States>>>,
    claim: Reservation,
}

impl Pages<'_> {
    /// Folds the first partition, which has its share of the groups however the rows are skewed.
    /// Gives up, and returns false, once they take more than `most` bytes.
    fn fold_sample(&mut self, most: usize) -> Result<bool> {
        self.fold(0, |pages| Ok(pages.bytes() <= most))
    }

    fn fold_rest(&mut self, writer: &mut Writer) -> Result<()> {
        self.evict(writer)?;
        for partition in 1..PARTITIONS {
            self.fold(partition, |pages| {
                if pages.bytes() > pages.plan.sizes.table {
                    pages.evict(writer)?;
                }
                Ok(true)
            })?;
            self.evict(writer)?;
        }
        Ok(())
    }

    /// Asks after each block whether to go on, and returns whether it reached the end.
    fn fold(
        &mut self,
        partition: usize,
        mut goes_on: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<bool> {
        let (plan, source, mut of_rows) = (self.plan, self.feed.source, Vec::new());
        let read = |stream| Reader::new(stream, &(partition..partition + 1), plan.sizes.block);
        let readers = self.streams.each_ref().map(read);
        for (blocks, feed) in readers.into_iter().zip([Some(self.feed), None]) {
            for lanes in blocks {
                let lanes = lanes?;
                let (keys, values) = Keys::split_off(self.form, &lanes)?;
                let groups = self.table.insert(&keys, &mut of_rows)?;
                states::absorb(plan, source, &mut self.states, (groups, values), feed)?;
                self.claim.resize(self.bytes());
                if !goes_on(self)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn bytes(&self) -> usize {
        self.table.bytes() + self.plan.state_bytes(self.feed.source, &self.states)
    }

    fn evict(&mut self, writer: &mut Writer) -> Result<()> {
        let groups: Vec<u32> = (0..self.table.len() as u32).collect();
        let (keys, source) = (self.table.drain()?, self.feed.source);
        states::page(
            self.plan,
            source,
            &mut self.states,
            (&groups, &keys),
            writer,
        )?;
        // The sample can miss a few groups whose states are far larger than their rows.
        if writer.pile().held() > self.plan.sizes.unit {
            writer.pile().spill()?;
        }
        Ok(())
    }
}
