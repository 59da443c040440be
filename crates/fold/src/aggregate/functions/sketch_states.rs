//! The states of the aggregates that give a sketch or a bitmap.
//!
//! A group keeps its raw values until they take about as much room as a small sketch, since ten
//! million empty sketches are gigabytes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewBuilder};
use arrow::buffer::NullBuffer;
use keyfold_sketches::Sketch;
use keyfold_types::{Error, Result, normalize};

use crate::aggregate::States;
use crate::aggregate::cells::{Allocating, Cell, Cells};
use crate::aggregate::states::count_for;
use crate::column::{Codec, Lane, Shape, without_nulls};
use crate::table::Groups;

/// The most bytes of raw values. So a value's length fits the byte before it.
const RAW_BYTES: usize = u8::MAX as usize;

/// Starts an exported sketch. No raw value is this long.
const BUILT: u8 = u8::MAX;

#[derive(Clone)]
pub(super) struct Recipe {
    pub start: Arc<dyn Fn() -> Result<Box<dyn Sketch>> + Send + Sync>,
    /// Whether the values are sketches themselves.
    pub merges: bool,
}

impl Recipe {
    fn take(&self, sketch: &mut dyn Sketch, value: &[u8]) -> Result<()> {
        match self.merges {
            true => sketch.merge(value),
            false => sketch.add(value),
        }
    }

    fn build(&self, raw: &[u8]) -> Result<Box<dyn Sketch>> {
        let mut sketch = (self.start)()?;
        values(raw).try_for_each(|value| self.take(&mut *sketch, value))?;
        Ok(sketch)
    }
}

fn values(mut raw: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = *raw.split_off_first()?;
        raw.split_off(..usize::from(length))
    })
}

enum State {
    Raw(Cell),
    Built(Box<dyn Sketch>),
}

impl Default for State {
    fn default() -> Self {
        Self::Raw(Cell::new())
    }
}

impl Allocating for State {
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Raw(raw) => raw.heap_bytes(),
            Self::Built(sketch) => sketch.size(),
        }
    }
}

impl State {
    fn with_sketch(
        &mut self,
        recipe: &Recipe,
        change: impl FnOnce(&mut dyn Sketch) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Built(sketch) => change(&mut **sketch),
            Self::Raw(raw) => {
                *self = Self::Built(recipe.build(raw)?);
                self.with_sketch(recipe, change)
            }
        }
    }

    fn add(&mut self, recipe: &Recipe, value: &[u8]) -> Result<()> {
        match self {
            Self::Raw(raw) if raw.len() + value.len() < RAW_BYTES => {
                raw.push(value.len() as u8);
                raw.extend_from_slice(value);
                Ok(())
            }
            _ => self.with_sketch(recipe, |sketch| recipe.take(sketch, value)),
        }
    }

    fn merge(&mut self, recipe: &Recipe, exported: &[u8]) -> Result<()> {
        match exported {
            [BUILT, other @ ..] => self.with_sketch(recipe, |sketch| sketch.merge(other)),
            raw => values(raw).try_for_each(|value| self.add(recipe, value)),
        }
    }

    fn export(&self) -> Result<Cell> {
        Ok(match self {
            Self::Raw(raw) => raw.clone(),
            Self::Built(sketch) => [BUILT].into_iter().chain(sketch.to_bytes()?).collect(),
        })
    }
}

pub(super) struct SketchStates {
    recipe: Recipe,
    states: Cells<State>,
    /// What went wrong in `merge_within`, which `finish` reports.
    failure: Option<Error>,
}

impl SketchStates {
    pub fn new(recipe: Recipe) -> Self {
        Self {
            recipe,
            states: Cells::default(),
            failure: None,
        }
    }

    fn change(
        &mut self,
        group: u32,
        change: impl FnOnce(&mut State, &Recipe) -> Result<()>,
    ) -> Result<()> {
        self.states
            .change(group as usize, |state| change(state, &self.recipe))
    }
}

impl States for SketchStates {
    /// A row's value is its inputs, end to end.
    fn fold(
        &mut self,
        groups: Groups,
        inputs: &[ArrayRef],
        mask: Option<&NullBuffer>,
    ) -> Result<()> {
        self.states.grow(groups.count);
        let encode = |input: &ArrayRef| Codec::new(input.data_type())?.encode(&normalize(input)?);
        let lanes = inputs.iter().map(encode).collect::<Result<Vec<_>>>()?;
        let (valid, mut value) = (without_nulls(mask, inputs), Vec::new());
        for (row, &group) in groups.of_rows.iter().enumerate() {
            if valid.as_ref().is_none_or(|valid| valid.is_valid(row)) {
                value.clear();
                for lane in &lanes {
                    value.extend_from_slice(lane.cell(row).unwrap_or_default());
                }
                self.change(group, |state, recipe| state.add(recipe, &value))?;
            }
        }
        Ok(())
    }

    fn shapes(&self) -> Vec<Shape> {
        vec![Shape::Varying]
    }

    fn export(&mut self, groups: &[u32]) -> Result<Vec<Lane>> {
        self.states.grow(count_for(groups));
        let states = groups
            .iter()
            .map(|&group| self.states[group as usize].export());
        let states = states.collect::<Result<Vec<_>>>()?;
        Ok(vec![Lane::of_cells(
            Shape::Varying,
            states.iter().map(|state| Some(&state[..])),
        )?])
    }

    fn merge(&mut self, groups: Groups, states: &[Lane]) -> Result<()> {
        self.states.grow(groups.count);
        for (row, &group) in groups.of_rows.iter().enumerate() {
            let other = states[0].cell(row).unwrap_or_default();
            self.change(group, |state, recipe| state.merge(recipe, other))?;
        }
        Ok(())
    }

    fn merge_within(&mut self, pairs: &[(u32, u32)], count: usize) {
        self.states.grow(count);
        let outcome = pairs.iter().try_for_each(|&(into, from)| {
            let other = self.states[from as usize].export()?;
            self.change(into, |state, recipe| state.merge(recipe, &other))
        });
        self.failure = self.failure.take().or(outcome.err());
    }

    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.states.grow(groups.end);
        let mut results = BinaryViewBuilder::with_capacity(groups.len());
        for state in &self.states[groups] {
            results.try_append_value(match state {
                State::Raw(raw) => self.recipe.build(raw)?.to_bytes()?,
                State::Built(sketch) => sketch.to_bytes()?,
            })?;
        }
        Ok(Arc::new(results.finish()))
    }

    fn clear(&mut self) {
        self.states.clear();
    }

    fn bytes(&self) -> usize {
        self.states.bytes()
    }
}
