//! A unit of work after the exchange: some partitions, with the pages of all threads.

use std::ops::Range;
use std::sync::Arc;

use keyfold_types::Result;

use super::plan::Plan;
use super::side::writers;
use crate::key::{Form, Keys};
use crate::page::{BlockSize, PARTITIONS, Pile, Reader, Stream};

/// Small partitions are taken together up to this many rows, which a core's cache still holds.
const UNIT_ROWS: u64 = 1 << 14;

/// Each split divides by 512, so keys that are still together after this many have the same hash.
const MAX_LEVEL: u64 = 6;

#[derive(Clone)]
pub(super) struct Unit {
    pub form: Form,
    /// One for each feed, and then one for each source's states.
    streams: Arc<[Arc<Stream>]>,
    partitions: Range<usize>,
    level: u64,
}

impl Unit {
    /// All the rows of `streams` as units, the largest last.
    pub fn divide(form: Form, streams: Vec<Vec<Pile>>, level: u64) -> Vec<Self> {
        let streams: Arc<[_]> = streams.into_iter().map(Stream::new).collect();
        let mut rows = [0; PARTITIONS];
        streams
            .iter()
            .for_each(|stream| stream.count_rows(&mut rows));
        let mut runs: Vec<(u64, Range<usize>)> = Vec::new();
        for (partition, &rows) in rows.iter().enumerate().filter(|(_, rows)| **rows > 0) {
            match runs.last_mut() {
                Some((total, run)) if *total + rows <= UNIT_ROWS => {
                    *total += rows;
                    run.end = partition + 1;
                }
                _ => runs.push((rows, partition..partition + 1)),
            }
        }
        // Only the order of magnitude counts, so that neighbours, whose pages are near, stay so.
        runs.reverse();
        runs.sort_by_key(|(rows, _)| (rows / UNIT_ROWS).checked_ilog(4));
        let unit = |(_, partitions)| Self {
            form,
            streams: Arc::clone(&streams),
            partitions,
            level,
        };
        runs.into_iter().map(unit).collect()
    }

    pub fn read_feed(&self, feed: usize, size: BlockSize) -> Reader {
        Reader::new(&self.streams[feed], &self.partitions, size)
    }

    pub fn read_states(&self, plan: &Plan, source: usize) -> Reader {
        self.read_feed(plan.feeds.len() + source, plan.sizes.block)
    }

    pub fn feed_bytes(&self, feed: usize) -> u64 {
        self.streams[feed].bytes(&self.partitions)
    }

    pub fn is_one_partition(&self) -> bool {
        self.partitions.len() == 1
    }

    pub fn can_split(&self) -> bool {
        self.level < MAX_LEVEL
    }

    /// Smaller units with the same rows. One partition is partitioned anew.
    pub fn split(&self, plan: &Plan) -> Result<Vec<Self>> {
        if !self.is_one_partition() {
            let Range { start, end } = self.partitions;
            let half = |partitions| Self {
                partitions,
                ..self.clone()
            };
            return Ok(vec![
                half(start..start.midpoint(end)),
                half(start.midpoint(end)..end),
            ]);
        }
        let mut streams = Vec::new();
        for (stream, mut writer) in writers(plan, self.form, self.level + 1)
            .into_iter()
            .enumerate()
        {
            for lanes in self.read_feed(stream, plan.sizes.block) {
                let lanes = lanes?;
                let (keys, values) = Keys::split_off(self.form, &lanes)?;
                writer.push(&keys, values.iter().cloned())?;
                if writer.pile().held() > plan.sizes.unit {
                    writer.pile().spill()?;
                }
            }
            // The sub-units need the memory that their pages would hold.
            let mut pile = writer.finish()?;
            if pile.spilled_bytes() > 0 || plan.memory.is_crowded() {
                pile.spill()?;
            }
            streams.push(vec![pile]);
        }
        Ok(Self::divide(self.form, streams, self.level + 1))
    }
}
