//! Sorting rows by partition into pages.
//!
//! Each lane is scattered within a buffer that fits the cache, and only then copied to its frame
//! in one go. Scattering straight into main memory would wait for every line to be fetched.

use std::sync::Arc;

use foldhash::HashSet;
use keyfold_types::{Error, Result};

use super::{PARTITIONS, Page, Pile, Stream, Tracks};
use crate::column::{Lane, Shape, bytes_of, copy_bytes, string_of};
use crate::key::{Keys, mix};
use crate::memory::Memory;

/// With 8-byte cells, the buffer of a lane is then half a megabyte.
const PAGE_ROWS: usize = 1 << 16;

/// What a batch costs to keep, whatever its rows.
const BATCH_OVERHEAD: usize = 512;

pub(crate) struct Writer {
    pile: Pile,
    /// How many times these rows were partitioned before. Each time uses other bits.
    level: u64,
    page_bytes: usize,
    staged: Staged,
}

/// The rows of the next page, still in the batches they came in.
#[derive(Default)]
struct Staged {
    batches: Vec<Vec<Lane>>,
    partitions: Vec<u16>,
    bytes: usize,
    /// The addresses and total size of the buffers that the batches keep alive.
    buffers: HashSet<usize>,
    retained: usize,
}

impl Writer {
    pub fn new(shapes: Arc<[Shape]>, memory: &Arc<Memory>, page_bytes: usize, level: u64) -> Self {
        Self {
            pile: Pile::new(shapes, memory),
            level,
            page_bytes,
            staged: Staged::default(),
        }
    }

    pub fn pile(&mut self) -> &mut Pile {
        &mut self.pile
    }

    pub fn is_empty(&self) -> bool {
        self.staged.partitions.is_empty() && self.pile.rows() == 0
    }

    pub fn staged_bytes(&self) -> usize {
        self.staged.bytes.max(self.staged.retained)
    }

    /// Adds rows: their keys, and the lanes that follow the keys in a page.
    pub fn push(&mut self, keys: &Keys, values: impl IntoIterator<Item = Lane>) -> Result<()> {
        let partition = |hash: u64| (hash >> (u64::BITS - PARTITIONS.ilog2())) as u16;
        let partitions = &mut self.staged.partitions;
        match self.level {
            0 => keys.map_hashes(partitions, partition),
            level => keys.map_hashes(partitions, |hash| partition(mix(mix(hash) ^ level))),
        }
        let lanes = keys.lanes().into_iter().chain(values);
        let lanes = lanes.map(|lane| self.retain(lane)).collect();
        self.staged.batches.push(lanes);
        self.staged.bytes += BATCH_OVERHEAD;
        if self.staged.partitions.len() >= PAGE_ROWS || self.staged.bytes >= self.page_bytes {
            self.write_page()?;
        }
        Ok(())
    }

    /// A few rows may keep large buffers alive. Past an allowance, they are copied out.
    fn retain(&mut self, lane: Lane) -> Lane {
        let staged = &mut self.staged;
        staged.bytes += lane.bytes();
        let address = |buffer: &arrow::buffer::Buffer| buffer.data_ptr().as_ptr() as usize;
        let new = lane
            .buffers()
            .filter(|buffer| !staged.buffers.contains(&address(buffer)));
        let retained = staged.retained + new.map(|b| b.capacity().max(b.len())).sum::<usize>();
        if retained > 2 * self.page_bytes {
            return lane.detach();
        }
        staged.retained = retained;
        staged.buffers.extend(lane.buffers().map(address));
        lane
    }

    /// The rows so far, to be read. The writer goes on from none.
    pub fn take_stream(&mut self) -> Result<Arc<Stream>> {
        self.write_page()?;
        let empty = Pile::new(Arc::clone(&self.pile.shapes), self.pile.frames.memory());
        Ok(Stream::new(vec![std::mem::replace(&mut self.pile, empty)]))
    }

    /// Undoes [`Self::take_stream`], before any more rows are added.
    pub fn put_back(&mut self, stream: Arc<Stream>) -> Result<()> {
        let pile = Arc::into_inner(stream).and_then(|mut stream| stream.piles.pop());
        self.pile = pile.ok_or_else(|| Error::internal("pages are still being read"))?;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Pile> {
        self.write_page()?;
        Ok(self.pile)
    }

    fn write_page(&mut self) -> Result<()> {
        let staged = std::mem::take(&mut self.staged);
        if staged.partitions.is_empty() {
            return Ok(());
        }
        let (starts, places) = sort_by_partition(&staged.partitions);
        let mut lanes = Vec::new();
        for (lane, &shape) in Arc::clone(&self.pile.shapes).iter().enumerate() {
            let parts: Vec<&Lane> = staged.batches.iter().map(|batch| &batch[lane]).collect();
            lanes.push(self.write_lane(shape, &parts, &staged.partitions, &places)?);
        }
        let page = Page { starts, lanes };
        self.pile.frames.charge(page.index_bytes());
        self.pile.pages.push(page);
        self.staged.partitions.reserve(places.len());
        Ok(())
    }

    fn write_lane(
        &mut self,
        shape: Shape,
        parts: &[&Lane],
        partitions: &[u16],
        places: &[u32],
    ) -> Result<Tracks> {
        let frames = &mut self.pile.frames;
        let has_nulls = parts.iter().any(|part| part.nulls().is_some());
        let validity = has_nulls
            .then(|| frames.append(&scatter_validity(parts, places)))
            .transpose()?;
        let (cells, text) = match shape {
            Shape::Fixed(width) => (frames.append(&scatter_cells(width, parts, places))?, None),
            Shape::Varying => {
                let (lengths, bytes, text_starts) = scatter_strings(parts, partitions, places);
                let cells = frames.append(bytemuck::cast_slice(&lengths))?;
                let text = frames.append(&bytes)?;
                (
                    cells,
                    Some(
                        text_starts
                            .iter()
                            .map(|&start| text + start as u64)
                            .collect(),
                    ),
                )
            }
        };
        Ok(Tracks {
            validity,
            cells,
            text,
        })
    }
}

/// A counting sort. Gives the first row of each partition, and the place of each row.
fn sort_by_partition(partitions: &[u16]) -> (Box<[u64]>, Vec<u32>) {
    let mut next = [0u32; PARTITIONS];
    for &partition in partitions {
        next[partition as usize % PARTITIONS] += 1;
    }
    let mut starts = vec![0];
    let mut total = 0;
    for count in &mut next {
        total += std::mem::replace(count, total);
        starts.push(u64::from(total));
    }
    let place = |&partition: &u16| {
        let next = &mut next[partition as usize % PARTITIONS];
        *next += 1;
        *next - 1
    };
    (starts.into(), partitions.iter().map(place).collect())
}

/// Each part with the places of its rows.
fn with_places<'a>(
    parts: &'a [&'a Lane],
    mut places: &'a [u32],
) -> impl Iterator<Item = (&'a Lane, &'a [u32])> {
    parts
        .iter()
        .map(move |&part| (part, places.split_off(..part.len()).unwrap_or_default()))
}

fn scatter_validity(parts: &[&Lane], places: &[u32]) -> Vec<u8> {
    let mut validity = vec![1; places.len()];
    for (part, places) in with_places(parts, places) {
        if let Some(nulls) = part.nulls() {
            (!nulls.inner())
                .set_indices()
                .for_each(|row| validity[places[row] as usize] = 0);
        }
    }
    validity
}

fn scatter_cells(width: usize, parts: &[&Lane], places: &[u32]) -> Vec<u8> {
    fn scatter<const WIDTH: usize>(cells: &[u8], places: &[u32], out: &mut [u8]) {
        let out = out.as_chunks_mut::<WIDTH>().0;
        for (cell, &place) in cells.as_chunks::<WIDTH>().0.iter().zip(places) {
            out[place as usize] = *cell;
        }
    }
    let mut out = vec![0; places.len() * width];
    for (part, places) in with_places(parts, places) {
        match width {
            1 => scatter::<1>(part.data(), places, &mut out),
            2 => scatter::<2>(part.data(), places, &mut out),
            4 => scatter::<4>(part.data(), places, &mut out),
            8 => scatter::<8>(part.data(), places, &mut out),
            16 => scatter::<16>(part.data(), places, &mut out),
            _ => {
                for (cell, &place) in part.data().chunks_exact(width).zip(places) {
                    out[place as usize * width..][..width].copy_from_slice(cell);
                }
            }
        }
    }
    out
}

/// The lengths and the bytes, and where each partition's bytes start and the last one's end.
fn scatter_strings(
    parts: &[&Lane],
    partitions: &[u16],
    places: &[u32],
) -> (Vec<u32>, Vec<u8>, Vec<usize>) {
    let strings = parts.iter().filter_map(|part| match part {
        Lane::Varying(array) => Some(bytes_of(array, 0)),
        Lane::Fixed(_) => None,
    });
    let strings: Vec<_> = strings.collect();
    let mut lengths = vec![0; places.len()];
    let mut next = [0; PARTITIONS];
    let mut rows = partitions.iter().zip(places);
    for array in &strings {
        for (&view, (&partition, &place)) in array.views().iter().zip(&mut rows) {
            lengths[place as usize] = view as u32;
            next[partition as usize % PARTITIONS] += view as u32 as usize;
        }
    }
    let mut total = 0;
    next.iter_mut()
        .for_each(|bytes| total += std::mem::replace(bytes, total));
    let starts = next.iter().copied().chain([total]).collect();

    let (mut bytes, mut partitions) = (vec![0; total], partitions.iter());
    for array in &strings {
        for (view, &partition) in array.views().iter().zip(&mut partitions) {
            let string = string_of(view, array.data_buffers());
            let next = &mut next[partition as usize % PARTITIONS];
            copy_bytes(string, &mut bytes[*next..]);
            *next += string.len();
        }
    }
    (lengths, bytes, starts)
}
