//! A mergeable aggregate cut in two, with its states as a column in between. Other operators can
//! then copy, regroup or ship the states before they are merged.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Fields};
use keyfold_types::Result;

use super::{Aggregate, Diet, Input, Method, States};
use crate::column::{Codec, Lane, Shape};
use crate::table::Groups;

impl Aggregate {
    /// One aggregate that gives the state of its rows, and one that merges such states and
    /// finishes them. The second takes no filter. `None` unless this one is mergeable.
    pub fn halves(&self) -> Option<(Self, Self)> {
        let Method::Mergeable(states) = &self.method else {
            return None;
        };
        let type_of = |shape| match shape {
            Shape::Fixed(width) => DataType::FixedSizeBinary(width as i32),
            Shape::Varying => DataType::BinaryView,
        };
        let lanes = states().shapes().into_iter().map(type_of).enumerate();
        let lanes: Fields = lanes
            .map(|(i, lane)| Field::new(i.to_string(), lane, true))
            .collect();
        let state_type = match &lanes[..] {
            [only] => only.data_type().clone(),
            _ => DataType::Struct(lanes.clone()),
        };
        let half = |is_first: bool| {
            let (states, lanes) = (Arc::clone(states), lanes.clone());
            let make = move || {
                Box::new(Half {
                    states: states(),
                    lanes: lanes.clone(),
                    is_first,
                }) as Box<dyn States>
            };
            Self {
                signature: format!("half {is_first} of {}", self.signature).into(),
                method: Method::Mergeable(Arc::new(make)),
                narrow: None,
                end: None,
                ..self.clone()
            }
        };
        let first = Self {
            data_type: state_type.clone(),
            nullable: true,
            ..half(true)
        };
        let second = Self {
            inputs: vec![Input {
                argument: 0,
                data_type: state_type,
            }],
            diet: Diet::Values,
            depends_on_order: false,
            ..half(false)
        };
        (!self.distinct).then_some((first, second))
    }
}

struct Half {
    states: Box<dyn States>,
    lanes: Fields,
    is_first: bool,
}

impl States for Half {
    fn fold(
        &mut self,
        groups: Groups,
        inputs: &[ArrayRef],
        mask: Option<&NullBuffer>,
    ) -> Result<()> {
        if self.is_first {
            return self.states.fold(groups, inputs, mask);
        }
        let columns = inputs[0]
            .as_struct_opt()
            .map_or(inputs, StructArray::columns);
        let lanes = columns
            .iter()
            .map(|column| Codec::new(column.data_type())?.encode(column));
        self.states
            .merge(groups, &lanes.collect::<Result<Vec<_>>>()?)
    }

    fn shapes(&self) -> Vec<Shape> {
        self.states.shapes()
    }

    fn export(&mut self, groups: &[u32]) -> Result<Vec<Lane>> {
        self.states.export(groups)
    }

    fn merge(&mut self, groups: Groups, states: &[Lane]) -> Result<()> {
        self.states.merge(groups, states)
    }

    fn merge_within(&mut self, pairs: &[(u32, u32)], count: usize) {
        self.states.merge_within(pairs, count);
    }

    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef> {
        if !self.is_first {
            return self.states.finish(groups);
        }
        let lanes = self.export(&Vec::from_iter(groups.start as u32..groups.end as u32))?;
        let columns = self
            .lanes
            .iter()
            .zip(lanes)
            .map(|(field, lane)| Codec::new(field.data_type())?.decode(lane));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        match columns.len() {
            1 => Ok(columns.swap_remove(0)),
            _ => Ok(Arc::new(StructArray::try_new(
                self.lanes.clone(),
                columns,
                None,
            )?)),
        }
    }

    fn clear(&mut self) {
        self.states.clear();
    }

    fn bytes(&self) -> usize {
        self.states.bytes()
    }
}
