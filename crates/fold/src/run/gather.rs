//! Bringing together the values of each group of a unit, for the holistic aggregates, and leaving
//! out those of whales.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::{FilterBuilder, take_arrays};
use keyfold_types::Result;

use super::feed::Feed;
use super::plan::Plan;
use super::unit::Unit;
use crate::aggregate::Lists;
use crate::column::{concatenate, detach};
use crate::key::Keys;
use crate::page::BlockSize;
use crate::table::Table;

/// Each whale reads its whole partition again. With more than this many, splitting is cheaper.
const MAX_WHALES: usize = 4;

/// The values of a unit, but for its whales'.
pub(super) struct Gathered {
    /// For each aggregate that is holistic.
    pub values: Vec<Option<Values>>,
    /// Their groups in ascending order, each with the bytes of its values.
    pub whales: Vec<(usize, u64)>,
    pub bytes: u64,
}

impl Gathered {
    pub fn nothing(plan: &Plan) -> Self {
        Self {
            values: plan.aggregates.iter().map(|_| None).collect(),
            whales: Vec::new(),
            bytes: 0,
        }
    }
}

/// One aggregate's inputs, and which rows each group has.
pub(super) struct Values {
    columns: Vec<ArrayRef>,
    grouping: Arc<Grouping>,
}

struct Grouping {
    /// Row numbers, sorted by group. `None` if the rows are so already.
    rows: Option<UInt32Array>,
    /// Where each group starts among them, and where the last ends.
    starts: Vec<u32>,
}

impl Values {
    pub fn lists(&self, groups: Range<usize>) -> Result<Lists> {
        let starts = &self.grouping.starts[groups.start..=groups.end];
        let (first, len) = (starts[0], starts[starts.len() - 1] - starts[0]);
        let columns = match &self.grouping.rows {
            Some(rows) => take_arrays(
                &self.columns,
                &rows.slice(first as usize, len as usize),
                None,
            )?,
            None => self
                .columns
                .iter()
                .map(|c| c.slice(first as usize, len as usize))
                .collect(),
        };
        let offsets = starts.iter().map(|start| (start - first) as i32).collect();
        Ok(Lists {
            columns,
            offsets: OffsetBuffer::new(offsets),
        })
    }
}

/// Adds the holistic feeds' keys to `table`. `None` if the unit has to be split first.
pub(super) fn gather(plan: &Plan, unit: &Unit, table: &mut Table) -> Result<Option<Gathered>> {
    let feeds = || {
        plan.feeds
            .iter()
            .enumerate()
            .filter(|(_, feed)| !feed.is_combined())
    };
    let mut gathered = Gathered {
        bytes: feeds().map(|(index, _)| unit.feed_bytes(index)).sum(),
        ..Gathered::nothing(plan)
    };
    let mut is_whale = Vec::new();
    if gathered.bytes > plan.sizes.values {
        let weighed = match unit.is_one_partition() {
            true => weigh(plan, unit, table)?,
            false => None,
        };
        let Some(weights) = weighed else {
            return Ok(None);
        };
        is_whale = weights
            .iter()
            .map(|&bytes| bytes > plan.sizes.values / 2)
            .collect();
        gathered.whales = weights
            .iter()
            .copied()
            .enumerate()
            .filter(|w| is_whale[w.0])
            .collect();
        gathered.bytes =
            weights.iter().sum::<u64>() - gathered.whales.iter().map(|w| w.1).sum::<u64>();
        let too_much = gathered.bytes > plan.sizes.values || gathered.whales.len() > MAX_WHALES;
        if too_much && unit.can_split() {
            return Ok(None);
        }
    }

    let read = |(index, feed)| Ok((feed, read_feed(plan, unit, index, table, &is_whale)?));
    let read: Vec<(&Feed, _)> = feeds().map(read).collect::<Result<_>>()?;
    for (feed, (columns, groups)) in read {
        let mut of_all_rows = None;
        for member in &feed.members {
            let mask = plan
                .holistic(member)
                .and_then(|holistic| member.rows_for(holistic, &columns));
            let sort = |mask| Arc::new(sort_by_group(&groups, table.len(), mask));
            let grouping = match &mask {
                Some(mask) => sort(Some(mask)),
                None => Arc::clone(of_all_rows.get_or_insert_with(|| sort(None))),
            };
            let columns = member.inputs_of(&columns);
            gathered.values[member.aggregate] = Some(Values { columns, grouping });
        }
    }
    Ok(Some(gathered))
}

/// The bytes of each group's values. `None` if there are too many groups to tell.
fn weigh(plan: &Plan, unit: &Unit, table: &mut Table) -> Result<Option<Vec<u64>>> {
    let (mut weights, mut of_rows) = (vec![0; table.len()], Vec::new());
    for (feed, _) in plan
        .feeds
        .iter()
        .enumerate()
        .filter(|(_, feed)| !feed.is_combined())
    {
        for lanes in unit.read_feed(feed, plan.sizes.block) {
            let lanes = lanes?;
            let (keys, values) = Keys::split_off(unit.form, &lanes)?;
            let groups = table.insert(&keys, &mut of_rows)?;
            weights.resize(groups.count, 0);
            for lane in values {
                lane.for_each_size(|row, bytes| {
                    weights[groups.of_rows[row] as usize] += bytes as u64
                });
            }
            if table.bytes() > plan.sizes.unit && table.len() > 1 && unit.can_split() {
                return Ok(None);
            }
        }
    }
    Ok(Some(weights))
}

/// A feed's columns and the group of each row. `is_whale` is empty if the feed can be read at once.
fn read_feed(
    plan: &Plan,
    unit: &Unit,
    index: usize,
    table: &mut Table,
    is_whale: &[bool],
) -> Result<(Vec<ArrayRef>, Vec<u32>)> {
    let feed = &plan.feeds[index];
    let size = if is_whale.is_empty() {
        BlockSize::ALL
    } else {
        plan.sizes.block
    };
    let (mut blocks, mut groups) = (vec![feed.no_rows()], Vec::new());
    for lanes in unit.read_feed(index, size) {
        let (lanes, mut of_rows) = (lanes?, Vec::new());
        let (keys, values) = Keys::split_off(unit.form, &lanes)?;
        table.insert(&keys, &mut of_rows)?;
        if is_whale.is_empty() {
            return Ok((feed.decode(values)?, of_rows));
        }
        let kept =
            BooleanBuffer::collect_bool(of_rows.len(), |row| !is_whale[of_rows[row] as usize]);
        if kept.count_set_bits() > 0 {
            groups.extend(kept.set_indices().map(|row| of_rows[row]));
            let kept = FilterBuilder::new(&BooleanArray::new(kept, None)).build();
            let keep = |column: &ArrayRef| detach(&kept.filter(column)?);
            blocks.push(
                feed.decode(values)?
                    .iter()
                    .map(keep)
                    .collect::<Result<_>>()?,
            );
        }
    }
    Ok((concatenate(&blocks)?, groups))
}

/// A counting sort, which keeps the order of each group's rows.
fn sort_by_group(groups: &[u32], count: usize, mask: Option<&NullBuffer>) -> Grouping {
    let mut starts = vec![0u32; count + 2];
    match mask {
        Some(mask) => mask
            .valid_indices()
            .for_each(|row| starts[groups[row] as usize + 2] += 1),
        None => groups
            .iter()
            .for_each(|&group| starts[group as usize + 2] += 1),
    }
    for group in 2..starts.len() {
        starts[group] += starts[group - 1];
    }
    if mask.is_none() && groups.is_sorted() {
        starts.remove(0);
        return Grouping { rows: None, starts };
    }
    // Each group's entry runs from its start to its end, which is the next one's start.
    let mut rows = vec![0; starts[count + 1] as usize];
    let place = |row: usize| {
        let next = &mut starts[groups[row] as usize + 1];
        rows[*next as usize] = row as u32;
        *next += 1;
    };
    match mask {
        Some(mask) => mask.valid_indices().for_each(place),
        None => (0..groups.len()).for_each(place),
    }
    Grouping {
        rows: Some(rows.into()),
        starts,
    }
}
