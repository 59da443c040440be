//! The values of a group that are too many to hold. They stay in their pages, which are read again
//! for each pass over them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_empty_array};
use arrow::compute::FilterBuilder;
use bytesize::ByteSize;
use keyfold_types::{Error, Result};

use super::feed::Member;
use super::plan::Plan;
use super::unit::Unit;
use crate::aggregate::{Elements, Lists, list_array};
use crate::column::{Lane, concatenate};
use crate::key::Keys;
use crate::memory::Memory;
use crate::observe::key_text;

/// A value that is whole is copied as it is built and again by whatever uses it.
const COPIES: usize = 3;

type Source = dyn Fn() -> Result<Elements> + Send + Sync;

/// One aggregate's values of one key.
#[derive(Clone)]
pub struct Whale {
    plan: Arc<Plan>,
    unit: Unit,
    key: Keys,
    feed: usize,
    member: Member,
    bytes: u64,
    /// What gives the elements, if not the aggregate itself, and an array of none of them.
    source: Option<(Arc<Source>, ArrayRef)>,
    /// The elements that are wanted, and how many there are in all.
    window: Range<u64>,
    elements: Arc<OnceLock<u64>>,
}

impl Whale {
    pub(super) fn new(
        plan: &Arc<Plan>,
        unit: &Unit,
        key: &Keys,
        feed: usize,
        member: &Member,
        bytes: u64,
    ) -> Self {
        Self {
            plan: Arc::clone(plan),
            unit: unit.clone(),
            key: key.clone(),
            feed,
            member: member.clone(),
            bytes,
            source: None,
            window: 0..u64::MAX,
            elements: Arc::default(),
        }
    }

    /// Another list of the same key. `source` must give the same elements on every call, in the
    /// type of `no_values`.
    pub fn derived(
        &self,
        no_values: ArrayRef,
        source: impl Fn() -> Result<Elements> + Send + Sync + 'static,
    ) -> Self {
        Self {
            source: Some((Arc::new(source), no_values)),
            window: 0..u64::MAX,
            elements: Arc::default(),
            ..self.clone()
        }
    }

    pub fn memory(&self) -> &Arc<Memory> {
        &self.plan.memory
    }

    /// How much of the memory the thread that reads it may work in.
    pub fn allowance(&self) -> usize {
        self.plan.sizes.unit
    }

    /// The elements of the list, some thousands at a time, in the same order on every call.
    pub fn values(&self) -> impl Iterator<Item = Result<ArrayRef>> + Send + use<> {
        let (mut pieces, window, mut passed) = (self.all_values(), self.window.clone(), 0);
        std::iter::from_fn(move || {
            while passed < window.end {
                let piece = match pieces.next()? {
                    Ok(piece) => piece,
                    failure => return Some(failure),
                };
                let first = passed;
                passed += piece.len() as u64;
                let (start, end) = (window.start.max(first), window.end.min(passed));
                if start < end {
                    return Some(Ok(
                        piece.slice((start - first) as usize, (end - start) as usize)
                    ));
                }
            }
            None
        })
    }

    fn all_values(&self) -> Elements {
        let holistic = self.plan.holistic(&self.member);
        let holistic = holistic.ok_or_else(|| Error::internal("a whale of states"));
        let elements = match &self.source {
            Some((source, _)) => source(),
            None => holistic.and_then(|holistic| holistic.elements(self)),
        };
        elements.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    }

    /// The length of the list. The first call takes a pass.
    pub fn count(&self) -> Result<u64> {
        let all = match self.elements.get() {
            Some(&all) => all,
            None => {
                let lengths = self.all_values().map(|piece| Ok(piece?.len() as u64));
                let all = lengths.sum::<Result<u64>>()?;
                *self.elements.get_or_init(|| all)
            }
        };
        Ok(all.min(self.window.end).saturating_sub(self.window.start))
    }

    /// The part of the list at `positions`, as far as it has them.
    pub fn slice(&self, positions: Range<u64>) -> Self {
        let place = |position| {
            self.window
                .start
                .saturating_add(position)
                .min(self.window.end)
        };
        Self {
            window: place(positions.start)..place(positions.end),
            ..self.clone()
        }
    }

    /// The list as an array of one, or an error that names the key if it does not fit the budget.
    pub fn whole(&self) -> Result<ArrayRef> {
        let list = new_empty_array(self.plan.aggregates[self.member.aggregate].data_type());
        let own = list.as_list::<i32>().values();
        let none = vec![Arc::clone(
            self.source.as_ref().map_or(own, |(_, none)| none),
        )];
        let pieces = self.values().map(|piece| Ok(vec![piece?]));
        let mut lists = Lists::single(self.load(none, pieces)?);
        list_array(lists.offsets, lists.columns.swap_remove(0), None)
    }

    /// The aggregate's inputs, some rows at a time.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Result<Vec<ArrayRef>>> + Send + use<> {
        let whale = self.clone();
        let blocks = self.unit.read_feed(self.feed, self.plan.sizes.block);
        blocks.filter_map(move |lanes| lanes.and_then(|lanes| whale.own_rows(&lanes)).transpose())
    }

    fn own_rows(&self, lanes: &[Lane]) -> Result<Option<Vec<ArrayRef>>> {
        let (keys, values) = Keys::split_off(self.unit.form, lanes)?;
        let columns = self.plan.feeds[self.feed].decode(values)?;
        let mut own = keys.equal_to(&self.key);
        if let Some(seen) = self
            .plan
            .holistic(&self.member)
            .and_then(|h| self.member.rows_for(h, &columns))
        {
            own = &own & seen.inner();
        }
        if own.count_set_bits() == 0 {
            return Ok(None);
        }
        let own = FilterBuilder::new(&BooleanArray::new(own, None)).build();
        let inputs = self.member.inputs_of(&columns);
        Ok(Some(
            inputs
                .iter()
                .map(|input| own.filter(input))
                .collect::<Result<_, _>>()?,
        ))
    }

    pub(crate) fn no_rows(&self) -> Vec<ArrayRef> {
        self.member.inputs_of(&self.plan.feeds[self.feed].no_rows())
    }

    /// All the inputs at once, if the budget has room.
    pub(crate) fn gather(&self) -> Result<Vec<ArrayRef>> {
        self.load(self.no_rows(), self.pieces())
    }

    /// The columns of all pieces end to end, if the budget has room.
    pub fn load(
        &self,
        no_rows: Vec<ArrayRef>,
        rest: impl Iterator<Item = Result<Vec<ArrayRef>>>,
    ) -> Result<Vec<ArrayRef>> {
        let mut claim = self.plan.memory.reservation();
        let (mut pieces, mut rows) = (vec![no_rows], 0);
        for piece in rest {
            let piece = piece?;
            rows += piece[0].len();
            let bytes = claim.bytes() + COPIES * bytes_of(&piece);
            // What any group may take is never refused, however much others hold just now.
            if bytes as u64 <= self.plan.sizes.values {
                claim.resize(bytes);
            }
            if !claim.try_resize(bytes) || rows > i32::MAX as usize {
                return Err(self.too_large());
            }
            pieces.push(piece);
        }
        concatenate(&pieces)
    }

    /// The error for a consumer that needs more of the values at once than fit.
    pub fn too_large(&self) -> Error {
        let key = match self.describe_key() {
            Ok(_) if self.plan.keys.is_empty() => "all rows".to_owned(),
            Ok(key) => format!("the key ({key})"),
            Err(error) => return error,
        };
        let message = format!(
            "`{}` of {key} has {} of values, and this query needs them in memory at once, which its budget of {} does not allow.",
            self.plan.aggregates[self.member.aggregate].title(),
            ByteSize(self.bytes),
            ByteSize(self.plan.memory.limit() as u64),
        );
        Error::execution("GROUP_TOO_LARGE", message).with_parameter("key", key).with_hint(
            "Write the list to Parquet, or use only size, slice, sort_array, transform, filter or \
             explode on it: those never hold it whole. Or keep fewer values with row_number() <= N, or raise --memory-limit.",
        )
    }

    fn describe_key(&self) -> Result<String> {
        key_text(&self.plan.layout.columns(&self.key, false)?)
    }
}

fn bytes_of(columns: &[ArrayRef]) -> usize {
    columns
        .iter()
        .map(|column| column.get_buffer_memory_size())
        .sum()
}
