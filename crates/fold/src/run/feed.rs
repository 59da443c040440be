//! The columns that some aggregates need from one source, which cross the exchange together.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_empty_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use keyfold_types::Result;

use super::Measure;
use crate::aggregate::{Cutoff, Diet, Holistic, States};
use crate::column::{Codec, Lane, Shape, canonical, kept_by, without_nulls};
use crate::table::Groups;

pub(super) struct Feed {
    pub source: usize,
    pub kind: Kind,
    pulls: Vec<Pull>,
    codecs: Vec<Codec>,
    pub members: Vec<Member>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Of mergeable aggregates: folded before the exchange while that pays.
    Combined,
    /// Of holistic ones: every row crosses.
    Whole,
    /// Of one holistic aggregate that needs only the first rows of a group.
    Gated(Cutoff),
}

/// How a feed's column is made from the source's.
#[derive(Clone, Copy, PartialEq)]
enum Pull {
    Value(usize),
    AsStored(usize),
    Presence(usize),
    /// The column that a folder adds last.
    Position,
}

/// An aggregate's place in a feed. Its columns are the feed's.
#[derive(Clone)]
pub(super) struct Member {
    pub aggregate: usize,
    pub inputs: Vec<usize>,
    filter: Option<usize>,
}

impl Feed {
    pub fn new(source: usize, kind: Kind) -> Self {
        Self {
            source,
            kind,
            pulls: Vec::new(),
            codecs: Vec::new(),
            members: Vec::new(),
        }
    }

    /// `types` are those of the source's columns: their own, and as stored.
    pub fn add(
        &mut self,
        index: usize,
        measure: &Measure,
        types: &[(&DataType, &DataType)],
    ) -> Result<()> {
        let diet = measure.aggregate.diet;
        let pull = |&column: &usize| match diet {
            Diet::Numbers => Pull::AsStored(column),
            Diet::Presence => Pull::Presence(column),
            _ => Pull::Value(column),
        };
        let pulls = measure.inputs.iter().map(pull);
        let pulls = pulls.chain((diet == Diet::Positioned).then_some(Pull::Position));
        let member = Member {
            aggregate: index,
            inputs: pulls
                .map(|pull| self.column(pull, types))
                .collect::<Result<_>>()?,
            filter: measure
                .filter
                .map(|f| self.column(Pull::Value(f), types))
                .transpose()?,
        };
        self.members.push(member);
        Ok(())
    }

    fn column(&mut self, pull: Pull, types: &[(&DataType, &DataType)]) -> Result<usize> {
        if let Some(known) = self.pulls.iter().position(|&other| other == pull) {
            return Ok(known);
        }
        self.codecs.push(Codec::new(match pull {
            Pull::Value(column) => types[column].0,
            Pull::AsStored(column) => types[column].1,
            Pull::Presence(_) => &DataType::Boolean,
            Pull::Position => &DataType::Int64,
        })?);
        self.pulls.push(pull);
        Ok(self.pulls.len() - 1)
    }

    pub fn is_combined(&self) -> bool {
        matches!(self.kind, Kind::Combined)
    }

    pub fn shapes(&self) -> impl Iterator<Item = Shape> {
        self.codecs.iter().map(Codec::shape)
    }

    /// This feed's columns of a batch from its source.
    pub fn pull(&self, batch: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let pull = |(&pull, codec): (&Pull, &Codec)| match pull {
            Pull::Value(column) | Pull::AsStored(column) => {
                canonical(&batch[column], codec.data_type())
            }
            Pull::Presence(column) => {
                let values = BooleanBuffer::new_unset(batch[column].len());
                Ok(Arc::new(BooleanArray::new(values, batch[column].logical_nulls())) as _)
            }
            Pull::Position => Ok(Arc::clone(&batch[batch.len() - 1])),
        };
        self.pulls.iter().zip(&self.codecs).map(pull).collect()
    }

    pub fn encode(&self, columns: &[ArrayRef]) -> Result<Vec<Lane>> {
        self.codecs
            .iter()
            .zip(columns)
            .map(|(codec, column)| codec.encode(column))
            .collect()
    }

    pub fn decode(&self, lanes: &[Lane]) -> Result<Vec<ArrayRef>> {
        self.codecs
            .iter()
            .zip(lanes)
            .map(|(codec, lane)| codec.decode(lane.clone()))
            .collect()
    }

    pub fn no_rows(&self) -> Vec<ArrayRef> {
        self.codecs
            .iter()
            .map(|codec| new_empty_array(codec.data_type()))
            .collect()
    }

    /// Folds this feed's columns into the states of its members.
    pub fn fold(
        &self,
        states: &mut [Option<Box<dyn States>>],
        groups: Groups,
        columns: &[ArrayRef],
    ) -> Result<()> {
        for member in &self.members {
            if let Some(states) = &mut states[member.aggregate] {
                states.fold(
                    groups,
                    &member.inputs_of(columns),
                    member.mask(columns).as_ref(),
                )?;
            }
        }
        Ok(())
    }
}

impl Member {
    pub fn inputs_of(&self, columns: &[ArrayRef]) -> Vec<ArrayRef> {
        self.inputs
            .iter()
            .map(|&input| Arc::clone(&columns[input]))
            .collect()
    }

    fn mask(&self, columns: &[ArrayRef]) -> Option<NullBuffer> {
        self.filter
            .map(|filter| kept_by(columns[filter].as_boolean()))
    }

    /// Nulls the rows that a holistic aggregate must not see. `None` if it sees all.
    pub fn rows_for(&self, holistic: &dyn Holistic, columns: &[ArrayRef]) -> Option<NullBuffer> {
        let checked = holistic
            .skips_nulls_of()
            .map(|input| Arc::clone(&columns[self.inputs[input]]));
        without_nulls(self.mask(columns).as_ref(), checked.as_slice())
    }
}
