//! Finds each row's frame. From one row to the next, neither end of it moves back.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use keyfold_fold::ordered_bits;
use keyfold_types::{Error, Result};

use super::marks::{Stretches, Walk};
use super::segment::Segment;
use crate::sort::SortKey;

/// Both bounds are part of the frame.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub start: Bound,
    pub end: Bound,
}

/// Offsets are negative for preceding rows, whichever way the rows are sorted.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Unbounded,
    Rows(i64),
    /// The first or last row with the current row's order keys.
    Peers,
    /// The first or last row whose one order key is within this distance of the current row's.
    Range(Distance),
}

#[derive(Clone, Copy, Debug)]
pub enum Distance {
    /// In the units in which the key is stored, such as days, microseconds or hundredths.
    Whole(i128),
    Float(f64),
    /// As far as the value in this column, for distances that differ from row to row.
    UpTo(usize),
}

pub(super) struct Frames {
    walk: Walk,
    start: Edge,
    end: Edge,
    previous_end: usize,
}

/// The position before a bound's rows if it starts a frame, and after them if it ends one.
enum Edge {
    Unbounded,
    Rows(i64),
    Peers,
    Range(Box<Search>),
}

impl Frames {
    pub(super) fn new(segment: &Arc<Segment>, frame: Frame, key: Option<SortKey>) -> Result<Self> {
        let edge = |bound| -> Result<Edge> {
            Ok(match bound {
                Bound::Unbounded => Edge::Unbounded,
                Bound::Rows(offset) => Edge::Rows(offset),
                Bound::Peers => Edge::Peers,
                Bound::Range(distance) => {
                    let key = key.ok_or_else(|| Error::internal("A range frame has no order."))?;
                    Edge::Range(Box::new(Search {
                        keys: Ordinals::new(segment, key, None),
                        targets: Ordinals::new(segment, key, Some(distance)),
                        position: 0,
                    }))
                }
            })
        };
        Ok(Self {
            walk: Walk::new(segment),
            start: edge(frame.start)?,
            end: edge(frame.end)?,
            previous_end: 0,
        })
    }

    pub(super) fn start_with_partition(&self) -> bool {
        matches!(self.start, Edge::Unbounded)
    }

    pub(super) fn end_with_partition(&self) -> bool {
        matches!(self.end, Edge::Unbounded)
    }

    pub(super) fn remaining(&self) -> usize {
        self.walk.remaining()
    }

    /// The frames of the next `rows` rows, as rows of the segment.
    pub(super) fn take(&mut self, rows: usize) -> Result<Vec<Range<usize>>> {
        let rows = self.walk.take(rows);
        let Walk {
            partitions, peers, ..
        } = &mut self.walk;
        let partitions = [
            partitions.starts(rows.clone()),
            partitions.ends(rows.clone()),
        ];
        let starts = self
            .start
            .locate::<false>(rows.clone(), &partitions, peers)?;
        let ends = self.end.locate::<true>(rows, &partitions, peers)?;
        let mut frames = vec![0..0; starts.len()];
        let mut furthest = self.previous_end;
        for (frame, (&start, &end)) in frames.iter_mut().zip(starts.iter().zip(&*ends)) {
            furthest = furthest.max(end.max(start));
            *frame = start..furthest;
        }
        self.previous_end = furthest;
        Ok(frames)
    }
}

impl Edge {
    /// `partitions` tells where that of each row starts, and where it ends.
    fn locate<'a, const END: bool>(
        &mut self,
        rows: Range<usize>,
        partitions: &'a [Vec<usize>; 2],
        peers: &mut Stretches,
    ) -> Result<Cow<'a, [usize]>> {
        let within = rows.clone().zip(partitions[0].iter().zip(&partitions[1]));
        Ok(Cow::Owned(match self {
            Self::Unbounded => return Ok(Cow::Borrowed(&partitions[usize::from(END)])),
            Self::Peers if END => peers.ends(rows),
            Self::Peers => peers.starts(rows),
            &mut Self::Rows(offset) => {
                let moved =
                    |row: usize| (row + usize::from(END)).saturating_add_signed(offset as isize);
                let edge = |(row, (&start, &end))| moved(row).max(start).min(end);
                within.map(edge).collect()
            }
            Self::Range(search) => {
                let mut edges = Vec::with_capacity(rows.len());
                for (row, (&start, &end)) in within {
                    let target = search.targets.get(row)?;
                    search.position = search.position.max(start);
                    while search.position < end {
                        let key = search.keys.get(search.position)?;
                        if key > target || (key == target && !END) {
                            break;
                        }
                        search.position += 1;
                    }
                    edges.push(search.position);
                }
                edges
            }
        }))
    }
}

struct Search {
    keys: Ordinals,
    /// Each row's key, moved by the bound's distance.
    targets: Ordinals,
    position: usize,
}

/// An order key as numbers that ascend within a partition, one block at a time.
struct Ordinals {
    segment: Arc<Segment>,
    key: SortKey,
    distance: Option<Distance>,
    block: Range<usize>,
    values: Vec<i128>,
}

impl Ordinals {
    fn new(segment: &Arc<Segment>, key: SortKey, distance: Option<Distance>) -> Self {
        Self {
            segment: segment.clone(),
            key,
            distance,
            block: 0..0,
            values: Vec::new(),
        }
    }

    #[inline]
    fn get(&mut self, row: usize) -> Result<i128> {
        if !self.block.contains(&row) {
            let column = match self.distance {
                Some(Distance::UpTo(column)) => column,
                _ => self.key.column,
            };
            let (block, keys) = self.segment.column_at(column, row)?;
            (self.block, self.values) = (block, self.convert(&keys)?);
        }
        Ok(self.values[row - self.block.start])
    }

    fn convert(&self, keys: &ArrayRef) -> Result<Vec<i128>> {
        // No distance moves a null, and no distance reaches one.
        let null = if self.key.options.nulls_first {
            i128::MIN
        } else {
            i128::MAX
        };
        let sign: i8 = if self.key.options.descending { -1 } else { 1 };
        let (whole, float) = match self.distance {
            Some(Distance::Whole(distance)) => (distance, distance as f64),
            Some(Distance::Float(distance)) => (distance as i128, distance),
            Some(Distance::UpTo(_)) | None => (0, 0.0),
        };
        let moved = |key: i128| {
            (key * i128::from(sign))
                .saturating_add(whole)
                .clamp(i128::MIN + 1, i128::MAX - 1)
        };
        Ok(match keys.data_type() {
            DataType::Decimal128(..) => {
                let keys = keys.as_primitive::<Decimal128Type>();
                keys.iter().map(|key| key.map_or(null, moved)).collect()
            }
            DataType::Float32 | DataType::Float64 => {
                let single = keys.data_type() == &DataType::Float32;
                let ordinal = |key: f64| {
                    let key = key + f64::from(sign) * float;
                    let key = if single { f64::from(key as f32) } else { key };
                    i128::from(sign) * i128::from(ordered_bits(key))
                };
                let keys = cast(keys, &DataType::Float64)?;
                let keys = keys.as_primitive::<Float64Type>();
                keys.iter().map(|key| key.map_or(null, ordinal)).collect()
            }
            _ => {
                let keys = cast(keys, &DataType::Int64)?;
                let keys = keys.as_primitive::<Int64Type>();
                keys.iter()
                    .map(|key| key.map_or(null, |key| moved(key.into())))
                    .collect()
            }
        })
    }
}
