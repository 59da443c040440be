//! Aggregates over window frames.
//!
//! The frames' edges cut the rows into segments, and each segment is folded once. A frame is then
//! the merge of a *tail*, which runs from its start to some middle edge, and a *head*, which runs
//! from there to its end. Neighbouring frames share the middle, so every tail and head takes one
//! merge, and the whole is linear in the rows whatever the frames' width.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, UInt32Array, new_empty_array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat, interleave, take};
use arrow::datatypes::DataType;
use keyfold_types::Result;

use super::moving::count_distinct;
use super::{Aggregate, Diet, Method, States};
use crate::column::{Number, kept_by, without_nulls};
use crate::table::Groups;
use crate::{Column, Folder, Measure, Memory, Query};

/// Other aggregates are given a copy of each frame's rows, about this many at a time.
const COPIED_ROWS: usize = 1 << 18;

impl Aggregate {
    /// One result for each frame, which is a range of the `rows` rows of `inputs`. Neither starts
    /// nor ends may decrease. Equal neighbours are computed once.
    pub fn over_frames(
        &self,
        inputs: &[ArrayRef],
        filter: Option<&BooleanArray>,
        rows: usize,
        frames: &[Range<u32>],
    ) -> Result<ArrayRef> {
        let (mut different, mut places) = (Cow::Borrowed(frames), None);
        if frames.windows(2).any(|pair| pair[0] == pair[1]) {
            let (mut kept, mut last) = (frames.to_vec(), 0);
            let place = |frame: &Range<u32>| {
                last += usize::from(kept[last] != *frame);
                kept[last] = frame.clone();
                last as u32
            };
            places = Some(UInt32Array::from(Vec::from_iter(frames.iter().map(place))));
            kept.truncate(last + 1);
            different = Cow::Owned(kept);
        }
        let results = match &self.method {
            _ if frames.is_empty() => new_empty_array(&self.data_type),
            Method::Mergeable(states) if !self.distinct => {
                let inputs = self.positioned(inputs, 0..rows as i64);
                let (mut states, mask) = (states(), filter.map(kept_by));
                if !states.fold_frames(&different, &inputs, mask.as_ref())? {
                    merge_frames(&mut *states, &inputs, mask.as_ref(), rows, &different)?;
                }
                states.finish(0..different.len())?
            }
            _ => match self.in_one_move(inputs, filter, &different) {
                Some(results) => results?,
                None => self.fold_copies(inputs, filter, &different)?,
            },
        };
        match places {
            None => Ok(results),
            Some(places) => Ok(take(&results, &places, None)?),
        }
    }

    /// For frames that start at the first row of a window partition too large to hold.
    pub fn running(&self) -> Running {
        Running {
            aggregate: self.clone(),
            states: match &self.method {
                Method::Mergeable(states) if !self.distinct => Some(states()),
                _ => None,
            },
            earlier: Vec::new(),
            rows: 0,
            is_backwards: false,
        }
    }

    pub(super) fn positioned(
        &self,
        inputs: &[ArrayRef],
        positions: impl Iterator<Item = i64>,
    ) -> Vec<ArrayRef> {
        let positions = (self.diet == Diet::Positioned)
            .then(|| Arc::new(Int64Array::from_iter_values(positions)) as ArrayRef);
        inputs.iter().cloned().chain(positions).collect()
    }

    /// For the aggregates that can let go of a row as the frame moves on.
    fn in_one_move(
        &self,
        inputs: &[ArrayRef],
        filter: Option<&BooleanArray>,
        frames: &[Range<u32>],
    ) -> Option<Result<ArrayRef>> {
        let [input] = inputs else { return None };
        let valid = without_nulls(filter.map(kept_by).as_ref(), inputs);
        match &self.method {
            Method::Mergeable(_) if self.distinct && self.diet == Diet::Presence => {
                Some(count_distinct(input, valid.as_ref(), frames))
            }
            Method::Holistic(holistic) if !self.distinct => {
                holistic.over_frames(input, valid.as_ref(), frames)
            }
            _ => None,
        }
    }

    /// Groups copies of the frames' rows by frame. One more row for each, which the filter rejects,
    /// gives an empty frame its group.
    fn fold_copies(
        &self,
        inputs: &[ArrayRef],
        filter: Option<&BooleanArray>,
        frames: &[Range<u32>],
    ) -> Result<ArrayRef> {
        let types = inputs.iter().map(|input| input.data_type().clone());
        let types = types.chain([DataType::Boolean, DataType::Int64]);
        let query = Query {
            columns: types.map(Column::plain).collect(),
            keys: vec![inputs.len() + 1],
            enough_groups: None,
            measures: vec![Measure {
                aggregate: self.clone(),
                inputs: (0..inputs.len()).collect(),
                filter: Some(inputs.len()),
            }],
        };
        let (mut results, mut places) = (Vec::new(), vec![(0, 0); frames.len()]);
        let mut next = 0;
        while next < frames.len() {
            let (mut rows, mut keys) = (Vec::new(), Vec::new());
            while next < frames.len() && rows.len() < COPIED_ROWS {
                rows.extend(frames[next].clone().map(Some).chain([None]));
                keys.resize(rows.len(), next as i64);
                next += 1;
            }
            let rows = UInt32Array::from(rows);
            let kept: ArrayRef = match filter {
                Some(filter) => take(filter, &rows, None)?,
                None => Arc::new(arrow::compute::is_not_null(&rows)?),
            };
            let copies = inputs.iter().map(|input| take(input, &rows, None));
            let mut columns = copies.collect::<Result<Vec<_>, _>>()?;
            columns.extend([kept, Arc::new(Int64Array::from(keys))]);

            let mut folders = Folder::for_query(&query, &Memory::unlimited(), 1)?;
            folders[0].push(&columns, rows.len())?;
            for finished in Folder::finish_here(folders)?.into_iter().flatten() {
                let columns = finished?.into_whole()?;
                let (numbers, mut scratch) = (i64::column(&columns[0])?, Vec::new());
                let keys = i64::read(&numbers, 0..columns[0].len(), &mut scratch);
                for (row, &frame) in keys.iter().enumerate() {
                    places[frame as usize] = (results.len(), row);
                }
                results.push(Arc::clone(&columns[1]));
            }
        }
        let results: Vec<&dyn Array> = results.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&results, &places)?)
    }
}

/// The segment of each row, counted from `first`, given the ends of all segments but the last.
fn segments_of_rows(ends: impl Iterator<Item = u32>, rows: usize, first: u32) -> Vec<u32> {
    let mut segments = Vec::with_capacity(rows);
    for (segment, end) in (first..).zip(ends.chain([rows as u32])) {
        segments.resize(end as usize, segment);
    }
    segments
}

/// Leaves a state for each frame, then the tails, then the heads, and gives the number of all.
pub(super) fn merge_frames(
    states: &mut dyn States,
    inputs: &[ArrayRef],
    mask: Option<&NullBuffer>,
    rows: usize,
    frames: &[Range<u32>],
) -> Result<usize> {
    let filled = || {
        frames
            .iter()
            .enumerate()
            .filter(|(_, frame)| !frame.is_empty())
    };
    let starts = filled().map(|(_, frame)| frame.start);
    let mut edges: Vec<u32> = starts.chain(filled().map(|(_, frame)| frame.end)).collect();
    edges.sort(); // A stable sort merges the two runs in one pass.
    edges.dedup();

    // Segment `i` ends at edge `i`.
    let segments = edges.len() as u32 + 1;
    let (tails, heads) = (frames.len() as u32, frames.len() as u32 + segments);
    let (mut merges, mut uses_heads) = (Vec::new(), false);
    let (mut start, mut end, mut middle, mut reached) = (0, 0, 0, 0);
    for (result, frame) in filled() {
        while edges[start as usize] < frame.start {
            start += 1;
        }
        while edges[end as usize] < frame.end {
            end += 1;
        }
        if start >= middle {
            (middle, reached) = (end, end + 1);
            merges.extend(
                (start + 1..middle)
                    .rev()
                    .map(|i| (tails + i, tails + i + 1)),
            );
        }
        merges.push((result as u32, tails + start + 1));
        if end > middle {
            merges.extend((reached..end).map(|i| (heads + i + 1, heads + i)));
            merges.push((result as u32, heads + end));
            (reached, uses_heads) = (end, true);
        }
    }

    let count = (heads + if uses_heads { segments } else { 0 }) as usize;
    for first in [tails].into_iter().chain(uses_heads.then_some(heads)) {
        let of_rows = &segments_of_rows(edges.iter().copied(), rows, first);
        states.fold(Groups::among(of_rows, count), inputs, mask)?;
    }
    states.merge_within(&merges, count);
    Ok(count)
}

/// An aggregate of all the rows so far.
pub struct Running {
    aggregate: Aggregate,
    /// Of a mergeable aggregate. State 0 holds the earlier rows.
    states: Option<Box<dyn States>>,
    /// For any other, the earlier inputs and then their filter.
    earlier: Vec<Vec<ArrayRef>>,
    rows: usize,
    is_backwards: bool,
}

impl Running {
    /// For a mergeable aggregate whose rows come from the last to the first.
    pub fn backwards(self) -> Self {
        Self {
            is_backwards: true,
            ..self
        }
    }

    /// Takes the next rows, and gives one result for each of `ends`, which must not decrease: the
    /// aggregate of all earlier rows and the first `end` of these.
    pub fn advance(
        &mut self,
        inputs: &[ArrayRef],
        filter: Option<&BooleanArray>,
        rows: usize,
        ends: &[u32],
    ) -> Result<ArrayRef> {
        let before = self.rows;
        self.rows += rows;
        let Some(states) = &mut self.states else {
            let filter = filter.cloned().unwrap_or_else(|| vec![true; rows].into());
            self.earlier.push(
                inputs
                    .iter()
                    .cloned()
                    .chain([Arc::new(filter) as _])
                    .collect(),
            );
            return self.recompute(before as u32, ends);
        };
        let position = |row: usize| match self.is_backwards {
            true => i64::MAX / 2 - row as i64,
            false => row as i64,
        };
        let positions = (before..self.rows).map(position);
        let inputs = self.aggregate.positioned(inputs, positions);
        let (mask, last) = (filter.map(kept_by), ends.len());
        let frames = ends.iter().copied().chain([rows as u32]).map(|end| 0..end);
        if !states.fold_frames(&Vec::from_iter(frames), &inputs, mask.as_ref())? {
            let of_rows = &segments_of_rows(ends.iter().copied(), rows, 0);
            states.fold(Groups::among(of_rows, last + 1), &inputs, mask.as_ref())?;
            let merges: Vec<_> = (0..last as u32).map(|i| (i + 1, i)).collect();
            states.merge_within(&merges, last + 1);
        }
        let results = states.finish(0..last)?;
        let total = states.export(&[last as u32])?;
        states.clear();
        states.merge(Groups::among(&[0], 1), &total)?;
        Ok(results)
    }

    fn recompute(&self, before: u32, ends: &[u32]) -> Result<ArrayRef> {
        if ends.is_empty() {
            return Ok(new_empty_array(&self.aggregate.data_type));
        }
        let column = |i: usize| concat(&self.earlier.iter().map(|c| &*c[i]).collect::<Vec<_>>());
        let inputs = (0..self.aggregate.inputs.len())
            .map(column)
            .collect::<Result<Vec<_>, _>>()?;
        let filter = BooleanArray::from(column(inputs.len())?.to_data());
        let frames: Vec<_> = ends.iter().map(|end| 0..before + end).collect();
        self.aggregate
            .over_frames(&inputs, Some(&filter), self.rows, &frames)
    }
}
