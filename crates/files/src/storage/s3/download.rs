//! Reads an object by ranged requests that run ahead of the reader, in bounded memory.
//!
//! A *lane* is a range that is read from its start to its end, such as a column chunk. Each keeps
//! its share of one window requested, and drops what has been passed. Small neighbours share a
//! lane, and so a request. A read outside all lanes opens one whose requests grow as it is read.
//! Every request names the version that was listed, so no read mixes two.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectStore};
use parking_lot::Mutex;

use super::Bucket;
use crate::storage::background::Pending;
use crate::storage::{Entry, Identity};

const WINDOW_BYTES: u64 = 8 << 20;
/// One connection gives about 100 MB/s, so a lane's share is fetched over several.
const REQUESTS_A_LANE: u64 = 4;
/// Most footers and header lines fit the least request. Fetching a gap of this size also costs
/// less than a request of its own.
const LEAST_REQUEST_BYTES: u64 = 64 << 10;
/// A buffered reader of page headers reads on a little, and then the page is read from there.
const LOOK_BACK_BYTES: u64 = 16 << 10;
const MOST_UNPLANNED_LANES: usize = 3;
/// An unplanned lane may be one of many, since inference reads on many threads.
const UNPLANNED_WINDOW_BYTES: u64 = 4 << 20;

#[derive(Debug)]
pub(crate) struct Download {
    object: Object,
    /// What the planned lanes hold at most.
    bytes: usize,
    lanes: Mutex<Lanes>,
}

#[derive(Debug)]
struct Object {
    bucket: Bucket,
    key: Key,
    tag: Option<String>,
    size: u64,
}

#[derive(Debug)]
struct Lanes {
    /// By position.
    planned: Vec<Lane>,
    /// The one that was read last is last.
    unplanned: Vec<Lane>,
}

#[derive(Debug)]
struct Lane {
    range: Range<u64>,
    /// Where the next request starts.
    next: u64,
    blocks: VecDeque<Block>,
    /// How far to run ahead. `None` means as far as the lane has been read.
    share: Option<u64>,
}

#[derive(Debug)]
struct Block {
    range: Range<u64>,
    request: Pending<Bytes>,
    bytes: Option<Bytes>,
}

impl Download {
    pub(in crate::storage) fn start(
        bucket: &Bucket,
        file: &Entry,
        mut ranges: Vec<Range<u64>>,
    ) -> io::Result<Arc<Self>> {
        let object = Object {
            bucket: bucket.clone(),
            key: super::key(&file.path)?,
            tag: match &file.identity {
                Identity::Tag(tag) => tag.clone(),
                Identity::Inode(_) => None,
            },
            size: file.size,
        };
        ranges.iter_mut().for_each(|r| r.end = r.end.min(file.size));
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        let total = ranges.iter().map(length).fold(1, u64::saturating_add);
        let part_of_window = (WINDOW_BYTES as f64 / total as f64).min(1.0);
        let share_of = |range: &Range<u64>| {
            ((length(range) as f64 * part_of_window).ceil() as u64).max(LEAST_REQUEST_BYTES)
        };

        // Ranges that are fetched whole can be read in any order, and so can share a lane.
        let mut planned: Vec<Lane> = Vec::new();
        for range in ranges {
            let is_whole = share_of(&range) >= length(&range);
            match planned.last_mut() {
                Some(last)
                    if is_whole
                        && last.share >= Some(length(&last.range))
                        && range.start <= last.range.end + LEAST_REQUEST_BYTES =>
                {
                    last.range.end = last.range.end.max(range.end);
                    last.share = Some(length(&last.range));
                }
                _ => planned.push(Lane::new(range.clone(), Some(share_of(&range)))),
            }
        }
        let mut bytes = 0;
        for lane in &mut planned {
            let share = lane.share.unwrap_or_default();
            bytes += length(&lane.range).min(share + 2 * request_bytes(share)) as usize;
            lane.request_past(lane.range.start, &object)?;
        }
        let unplanned = Vec::new();
        Ok(Arc::new(Self {
            object,
            bytes,
            lanes: Mutex::new(Lanes { planned, unplanned }),
        }))
    }

    /// The memory that it takes at most, if only the ranges that it was started with are read.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Reads at least one byte. `position` must be within the object.
    pub(in crate::storage) fn read_at(
        &self,
        buffer: &mut [u8],
        position: u64,
    ) -> io::Result<usize> {
        let Lanes { planned, unplanned } = &mut *self.lanes.lock();
        let after = planned.partition_point(|lane| lane.range.start <= position);
        if let Some(lane) = planned[..after].last_mut().filter(|l| l.reaches(position)) {
            return lane.read_at(buffer, position, &self.object);
        }
        let mut lane = match unplanned.iter().rposition(|lane| lane.reaches(position)) {
            Some(index) => unplanned.remove(index),
            None => {
                // The end of a file is read backwards.
                let size = self.object.size;
                let start = position.min(size.saturating_sub(LEAST_REQUEST_BYTES));
                Lane::new(start..size, None)
            }
        };
        let length = lane.read_at(buffer, position, &self.object)?;
        if unplanned.len() == MOST_UNPLANNED_LANES {
            unplanned.remove(0);
        }
        unplanned.push(lane);
        Ok(length)
    }
}

impl Lane {
    fn new(range: Range<u64>, share: Option<u64>) -> Self {
        Self {
            next: range.start,
            range,
            blocks: VecDeque::new(),
            share,
        }
    }

    fn reaches(&self, position: u64) -> bool {
        let first = self.blocks.front().map_or(self.next, |b| b.range.start);
        let is_new = self.blocks.is_empty();
        (first..self.range.end).contains(&position) && (is_new || position <= self.next)
    }

    fn read_at(&mut self, buffer: &mut [u8], position: u64, object: &Object) -> io::Result<usize> {
        let is_passed = |block: &Block| block.range.end + LOOK_BACK_BYTES <= position;
        while self.next < self.range.end && self.blocks.front().is_some_and(is_passed) {
            self.blocks.pop_front();
        }
        let wanted = (buffer.len() as u64).min(UNPLANNED_WINDOW_BYTES);
        self.request_past(position + wanted - 1, object)?;

        let index = self.blocks.partition_point(|b| b.range.end <= position);
        let block = self.blocks.get_mut(index);
        let block = block.ok_or(io::ErrorKind::UnexpectedEof)?;
        let bytes = match &mut block.bytes {
            Some(bytes) => bytes,
            unfilled => unfilled.insert(block.request.wait()?),
        };
        if bytes.len() as u64 != length(&block.range) {
            return Err(crate::storage::changed());
        }
        let bytes = &bytes[(position - block.range.start) as usize..];
        let length = bytes.len().min(buffer.len());
        buffer[..length].copy_from_slice(&bytes[..length]);
        Ok(length)
    }

    /// Requests the bytes up to `position`, and the lane's share beyond it.
    fn request_past(&mut self, position: u64, object: &Object) -> io::Result<()> {
        let read = (position - self.range.start).saturating_sub(LEAST_REQUEST_BYTES);
        let share = self.share.unwrap_or(read.min(UNPLANNED_WINDOW_BYTES));
        while self.next <= position + share && self.next < self.range.end {
            let range = self.next..self.range.end.min(self.next + request_bytes(share));
            self.next = range.end;
            self.blocks.push_back(Block {
                request: object.request(range.clone())?,
                range,
                bytes: None,
            });
        }
        Ok(())
    }
}

impl Object {
    fn request(&self, range: Range<u64>) -> io::Result<Pending<Bytes>> {
        let options = GetOptions {
            range: Some(range.into()),
            if_match: self.tag.clone(),
            ..Default::default()
        };
        let key = self.key.clone();
        self.bucket.send(move |client| {
            let (key, options) = (key.clone(), options.clone());
            async move { client.get_opts(&key, options).await?.bytes().await }
        })
    }
}

/// Half a MiB arrives in about the time that a request takes to be answered, and is not split.
fn request_bytes(share: u64) -> u64 {
    let worth_a_request = share.clamp(LEAST_REQUEST_BYTES, 512 << 10);
    (share / REQUESTS_A_LANE).max(worth_a_request)
}

fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}
