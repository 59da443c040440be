//! The values of a group that are too many to hold. They stay in their pages, which are read again
//! for each pass over them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::FilterBuilder;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytesize::ByteSize;
use keyfold_types::{Error, Result};

use super::feed::Member;
use super::plan::Plan;
use super::unit::Unit;
use crate::aggregate::Lists;
use crate::column::{Lane, concatenate, detach};
use crate::key::Keys;

/// A value that is whole is copied as it is built and again by whatever uses it.
const COPIES: usize = 3;

/// One aggregate's values of one key.
#[derive(Clone)]
pub struct Whale {
    plan: Arc<Plan>,
    unit: Unit,
    key: Keys,
    feed: usize,
    member: Member,
    bytes: u64,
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
        }
    }

    /// The elements of the list, some thousands at a time, in the same order on every call.
    pub fn values(&self) -> impl Iterator<Item = Result<ArrayRef>> + Send + use<> {
        self.pieces().map(|piece| Ok(piece?.swap_remove(0)))
    }

    /// The list as an array of one, or an error that names the key if it does not fit the budget.
    pub fn whole(&self) -> Result<ArrayRef> {
        let holistic = self.plan.holistic(&self.member);
        holistic
            .ok_or_else(|| Error::internal("a whale of states"))?
            .finish(Lists::single(self.gather()?))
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
        let mut claim = self.plan.memory.reservation();
        let (mut pieces, mut rows) = (vec![self.no_rows()], 0);
        for piece in self.pieces() {
            let piece = piece?;
            rows += piece[0].len();
            if !claim.try_resize(claim.bytes() + COPIES * bytes_of(&piece))
                || rows > i32::MAX as usize
            {
                return Err(self.too_large());
            }
            pieces.push(piece);
        }
        concatenate(&pieces)
    }

    /// A compact copy of some rows that must be kept from piece to piece, if the budget has room.
    pub(crate) fn keep(&self, rows: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let rows = rows.iter().map(detach).collect::<Result<Vec<_>>>()?;
        match self
            .plan
            .memory
            .reservation()
            .try_resize(2 * COPIES * bytes_of(&rows))
        {
            true => Ok(rows),
            false => Err(self.too_large()),
        }
    }

    /// The error for a consumer that needs more of the values at once than fit.
    pub fn too_large(&self) -> Error {
        let key = match self.describe_key() {
            Ok(key) if key.is_empty() => "all rows".to_owned(),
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
            "Write the list to Parquet, or use only size, slice or explode on it: those never hold it \
             whole. Or keep fewer values with row_number() <= N, or raise --memory-limit.",
        )
    }

    fn describe_key(&self) -> Result<String> {
        let options = FormatOptions::new().with_null("NULL");
        let text = |column: &ArrayRef| {
            let text = ArrayFormatter::try_new(column, &options)?
                .value(0)
                .try_to_string()?;
            Ok(text.chars().take(200).collect())
        };
        let columns = self.plan.layout.columns(&self.key)?;
        Ok(columns
            .iter()
            .map(text)
            .collect::<Result<Vec<String>>>()?
            .join(", "))
    }
}

fn bytes_of(columns: &[ArrayRef]) -> usize {
    columns
        .iter()
        .map(|column| column.get_buffer_memory_size())
        .sum()
}
