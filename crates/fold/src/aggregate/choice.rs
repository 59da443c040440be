//! Aggregates that choose one row of each group, the least or greatest in some order, and give a
//! value from it. The value and the order may have any type.
//!
//! Of rows that tie in an order other than their value's, the one that came last wins, as in Spark.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, take_arrays};
use arrow::datatypes::DataType;
use keyfold_types::Result;

use super::cells::{Cell, Cells};
use super::states::count_for;
use super::{Method, States};
use crate::column::{Codec, Lane, Ranks, Shape, copy_bytes, prefixes, without_nulls};
use crate::cpu::prefetch;
use crate::table::Groups;

/// The first input is the value.
#[derive(Clone)]
pub(super) struct Choice {
    /// The inputs to order by, and for each whether it runs against the first. Rows in which one
    /// of them is null are skipped.
    pub by: Vec<(usize, bool)>,
    /// `Less` chooses the least row.
    pub wanted: Ordering,
    pub skip_null_values: bool,
}

impl Choice {
    /// `inputs` are the types of all the columns that the states will be given.
    pub fn method(self, inputs: &[DataType]) -> Result<Method> {
        let codec = Codec::new(&inputs[0])?;
        let order: Vec<DataType> = self
            .by
            .iter()
            .map(|&(input, _)| inputs[input].clone())
            .collect();
        let is_text = matches!(inputs[0], DataType::Utf8View | DataType::BinaryView);
        let ties = match Ranks::need_ties(&order) {
            false => Ties::None,
            true if is_text && self.by == [(0, false)] => Ties::ByValue,
            true => Ties::Kept,
        };
        let last_wins = self.by.iter().all(|&(input, _)| input != 0);
        Ok(Method::Mergeable(Arc::new(move || {
            Box::new(Chosen {
                choice: self.clone(),
                codec: codec.clone(),
                tie_kind: ties,
                last_wins,
                arrivals: 0,
                heads: Vec::new(),
                filled: Vec::new(),
                greatest: 0,
                values: Cells::default(),
                ties: Cells::default(),
            })
        })))
    }
}

/// What decides between rows of equal prefix.
#[derive(Clone, Copy, PartialEq)]
enum Ties {
    None,
    ByValue,
    Kept,
}

#[derive(Clone, Copy, Default)]
struct Head {
    prefix: u64,
    /// The value, if its type fits. Most do, and a row then touches nothing but its head.
    small: [u8; 8],
    /// Tells which of two rows came later, until the count wraps. Then any will do.
    arrival: u32,
    has_row: bool,
    has_value: bool,
}

struct Chosen {
    choice: Choice,
    codec: Codec,
    tie_kind: Ties,
    last_wins: bool,
    /// How many rows have been offered.
    arrivals: u32,
    heads: Vec<Head>,
    /// Which heads have a row, in far less of the cache.
    filled: Vec<bool>,
    /// No head has a greater prefix.
    greatest: u64,
    /// Empty if the values are in the heads.
    values: Cells,
    /// Empty unless ties are [`Ties::Kept`].
    ties: Cells,
}

impl Chosen {
    fn grow(&mut self, count: usize) {
        if count > self.heads.len() {
            self.heads.resize(count, Head::default());
            self.filled.resize(count, false);
            if self.small_width().is_none() {
                self.values.grow(count);
            }
            if self.tie_kind == Ties::Kept {
                self.ties.grow(count);
            }
        }
    }

    #[inline(always)]
    fn small_width(&self) -> Option<usize> {
        match self.codec.shape() {
            Shape::Fixed(width @ ..=8) => Some(width),
            _ => None,
        }
    }

    fn value(&self, group: usize) -> Option<&[u8]> {
        let head = &self.heads[group];
        head.has_value.then(|| match self.small_width() {
            Some(width) => &head.small[..width],
            None => &self.values[group],
        })
    }

    fn tie(&self, group: usize) -> &[u8] {
        match self.tie_kind {
            Ties::None => &[],
            Ties::ByValue => &self.values[group],
            Ties::Kept => &self.ties[group],
        }
    }

    #[inline(always)]
    fn prefers<'a>(
        &self,
        group: usize,
        prefix: u64,
        arrival: u32,
        tie: impl FnOnce() -> &'a [u8],
    ) -> bool {
        let head = self.heads[group];
        let order = prefix
            .cmp(&head.prefix)
            .then_with(|| tie().cmp(self.tie(group)));
        !head.has_row
            || order == self.choice.wanted
            || (order.is_eq() && self.last_wins && arrival > head.arrival)
    }

    #[inline(always)]
    fn set(&mut self, group: usize, prefix: u64, arrival: u32, tie: &[u8], value: Option<&[u8]>) {
        let is_small = self.small_width().is_some();
        (self.filled[group], self.greatest) = (true, self.greatest.max(prefix));
        let head = &mut self.heads[group];
        (head.prefix, head.has_row, head.has_value) = (prefix, true, value.is_some());
        head.arrival = arrival;
        match is_small {
            true => copy_bytes(value.unwrap_or_default(), &mut head.small),
            false => self.values.overwrite(group, value.unwrap_or_default()),
        }
        if self.tie_kind == Ties::Kept {
            self.ties.overwrite(group, tie);
        }
    }

    fn offer(&mut self, groups: Groups, mask: Option<&NullBuffer>, ranks: &Ranks, values: &Lane) {
        self.grow(groups.count);
        let tie = |row| {
            ranks
                .ties
                .as_ref()
                .and_then(|ties| ties.cell(row))
                .unwrap_or_default()
        };
        /// How many rows' cells are on their way from memory.
        const AHEAD: usize = 16;
        let rows = self.contenders(groups.of_rows, &ranks.prefixes);
        for (place, &row) in rows.iter().enumerate() {
            if let Some(&later) = rows.get(place + AHEAD) {
                prefetch(&self.values, groups.of_rows[later] as usize);
            }
            let (group, prefix) = (groups.of_rows[row] as usize, ranks.prefixes[row]);
            let arrival = self.arrivals.wrapping_add(row as u32);
            if mask.is_none_or(|mask| mask.is_valid(row))
                && self.prefers(group, prefix, arrival, || tie(row))
            {
                self.set(group, prefix, arrival, tie(row), values.cell(row));
            }
        }
        self.arrivals = self.arrivals.wrapping_add(groups.of_rows.len() as u32);
    }

    /// The rows whose prefix does not lose to that of their group. No branch waits for a head here,
    /// so the cache misses overlap, and those that matter are over when the rows are offered.
    fn contenders(&self, groups: &[u32], prefixes: &[u64]) -> Vec<usize> {
        let flip = if self.choice.wanted == Ordering::Less {
            0
        } else {
            u64::MAX
        };
        let (mut rows, mut count) = (vec![0; groups.len()], 0);
        if flip == 0 && prefixes.iter().all(|&prefix| prefix > self.greatest) {
            // As for `first`, a row can only win a group that has none.
            for (row, &group) in groups.iter().enumerate() {
                rows[count] = row;
                count += usize::from(!self.filled[group as usize]);
            }
        } else {
            for (row, (&group, &prefix)) in groups.iter().zip(prefixes).enumerate() {
                let head = &self.heads[group as usize];
                rows[count] = row;
                count += usize::from(!head.has_row | (prefix ^ flip <= head.prefix ^ flip));
            }
        }
        rows.truncate(count);
        rows
    }

    fn value_lane(&self, groups: impl ExactSizeIterator<Item = usize>) -> Result<Lane> {
        Lane::of_cells(self.codec.shape(), groups.map(|group| self.value(group)))
    }
}

impl States for Chosen {
    fn fold(
        &mut self,
        groups: Groups,
        inputs: &[ArrayRef],
        mask: Option<&NullBuffer>,
    ) -> Result<()> {
        let by = |&(input, against): &(usize, bool)| (Arc::clone(&inputs[input]), against);
        let (order, against): (Vec<_>, Vec<_>) = self.choice.by.iter().map(by).unzip();
        let mask = without_nulls(mask, &order);
        let mask = without_nulls(
            mask.as_ref(),
            &inputs[..self.choice.skip_null_values.into()],
        );
        // Turning nested values into bytes costs more than all the rest, and most rows lose anyway.
        if inputs.iter().any(|input| input.data_type().is_nested()) {
            self.grow(groups.count);
            let prefixes = prefixes(&order[0], SortOptions::default())?;
            let mut rows = self.contenders(groups.of_rows, &prefixes);
            rows.retain(|&row| mask.as_ref().is_none_or(|mask| mask.is_valid(row)));
            if rows.len() < groups.of_rows.len() / 2 {
                let of_rows: Vec<u32> = rows.iter().map(|&row| groups.of_rows[row]).collect();
                let rows = UInt32Array::from_iter_values(rows.iter().map(|&row| row as u32));
                let inputs = take_arrays(inputs, &rows, None)?;
                return self.fold(Groups::among(&of_rows, groups.count), &inputs, None);
            }
        }
        let ranks = Ranks::ascending(&order, &against)?;
        self.offer(
            groups,
            mask.as_ref(),
            &ranks,
            &self.codec.encode(&inputs[0])?,
        );
        Ok(())
    }

    fn shapes(&self) -> Vec<Shape> {
        let ties = (self.tie_kind == Ties::Kept).then_some(Shape::Varying);
        [Shape::Fixed(8), self.codec.shape()]
            .into_iter()
            .chain(ties)
            .collect()
    }

    fn export(&mut self, groups: &[u32]) -> Result<Vec<Lane>> {
        self.grow(count_for(groups));
        let groups = groups.iter().map(|&group| group as usize);
        let heads = groups.clone().map(|group| self.heads[group]);
        let prefixes: Vec<u64> = heads.clone().map(|head| head.prefix).collect();
        let has_row = heads.map(|head| head.has_row).collect();
        let mut lanes = vec![
            Lane::copy_of(&prefixes, Some(has_row)),
            self.value_lane(groups.clone())?,
        ];
        if self.tie_kind == Ties::Kept {
            let ties = groups.map(|group| Some(self.tie(group)));
            lanes.push(Lane::of_cells(Shape::Varying, ties)?);
        }
        Ok(lanes)
    }

    fn merge(&mut self, groups: Groups, states: &[Lane]) -> Result<()> {
        let ranks = Ranks {
            prefixes: bytemuck::pod_collect_to_vec(states[0].data()),
            ties: states
                .last()
                .filter(|_| self.tie_kind != Ties::None)
                .cloned(),
        };
        self.offer(groups, states[0].nulls(), &ranks, &states[1]);
        Ok(())
    }

    fn merge_within(&mut self, pairs: &[(u32, u32)], count: usize) {
        self.grow(count);
        for &(into, from) in pairs {
            let (into, from) = (into as usize, from as usize);
            let head = self.heads[from];
            if head.has_row && self.prefers(into, head.prefix, head.arrival, || self.tie(from)) {
                let (tie, value) = (
                    Cell::from_slice(self.tie(from)),
                    self.value(from).map(Cell::from_slice),
                );
                self.set(into, head.prefix, head.arrival, &tie, value.as_deref());
            }
        }
    }

    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef> {
        self.grow(groups.end);
        self.codec.decode(self.value_lane(groups)?)
    }

    fn clear(&mut self) {
        self.heads.clear();
        self.filled.clear();
        self.greatest = 0;
        self.values.clear();
        self.ties.clear();
    }

    fn bytes(&self) -> usize {
        size_of_val(self.heads.as_slice())
            + self.filled.len()
            + self.values.bytes()
            + self.ties.bytes()
    }
}
