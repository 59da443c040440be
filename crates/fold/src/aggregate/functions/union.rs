//! The distinct elements of a group's arrays. A whale needs room only for those.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array, new_empty_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use keyfold_types::{Result, normalize};

use crate::Whale;
use crate::aggregate::holistic::list_array;
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Holistic, Lists, Method};
use crate::column::{Codec, Lane};

pub const FUNCTIONS: &[Function] = &[Function::new(
    &["collect_union"],
    1..=1,
    "The distinct elements of the arrays that are not null, as an array.",
    collect_union,
)
.with_null_clause()];

fn collect_union(call: &Call) -> Result<Aggregate> {
    let array @ DataType::List(element) = &call.orderable(0)? else {
        return Err(call.wrong_type(0, "an array"));
    };
    let keeps_nulls = call.ignore_nulls == Some(false);
    let method = Method::Holistic(Arc::new(Union {
        codec: Codec::new(element.data_type())?,
        keeps_nulls,
    }));
    let union = Aggregate::new(call, std::slice::from_ref(array), array.clone(), method);
    let clause = if keeps_nulls { " RESPECT NULLS" } else { "" };
    let title = call.title(&call.name, 1, &[]) + clause;
    Ok(union.titled(title).never_null())
}

struct Union {
    codec: Codec,
    keeps_nulls: bool,
}

impl Union {
    fn elements(&self, arrays: &ListArray) -> Result<(ArrayRef, Lane)> {
        let elements = normalize(arrays.values())?;
        let lane = self.codec.encode(&elements)?;
        Ok((elements, lane))
    }

    /// Each element that counts in some `rows` of `arrays`, and its position.
    fn cells<'a>(
        &self,
        (arrays, lane): (&ListArray, &'a Lane),
        rows: std::ops::Range<usize>,
    ) -> impl Iterator<Item = (u32, Option<&'a [u8]>)> {
        let positions = arrays.offsets()[rows.start] as u32..arrays.offsets()[rows.end] as u32;
        let cells = positions.map(|position| (position, lane.cell(position as usize)));
        cells.filter(|(_, cell)| cell.is_some() || self.keeps_nulls)
    }
}

impl Holistic for Union {
    fn finish(&self, lists: Lists) -> Result<ArrayRef> {
        let arrays = lists.columns[0].as_list();
        let (elements, lane) = self.elements(arrays)?;
        let (mut kept, mut lengths) = (Vec::new(), Vec::new());
        for rows in lists.groups() {
            let mut seen = HashSet::with_hasher(foldhash::fast::RandomState::default());
            let cells = self.cells((arrays, &lane), rows);
            kept.extend(cells.filter_map(|(at, cell)| seen.insert(cell).then_some(at)));
            lengths.push(seen.len());
        }
        let kept = take(&elements, &UInt32Array::from(kept), None)?;
        list_array(OffsetBuffer::from_lengths(lengths), kept, None)
    }

    fn finish_whale(&self, whale: &Whale) -> Result<ArrayRef> {
        let mut seen = HashSet::with_hasher(foldhash::fast::RandomState::default());
        let fresh = whale.pieces().map(move |piece| {
            let piece = piece?;
            let arrays = piece[0].as_list();
            let (elements, lane) = self.elements(arrays)?;
            let cells = self.cells((arrays, &lane), 0..arrays.len());
            let fresh = cells.filter(|(_, cell)| seen.insert(cell.map(Box::<[u8]>::from)));
            let fresh = UInt32Array::from_iter_values(fresh.map(|(at, _)| at));
            let fresh = self.codec.encode(&take(&elements, &fresh, None)?)?;
            Ok(vec![self.codec.decode(fresh.detach())?])
        });
        let all = whale.load(vec![new_empty_array(self.codec.data_type())], fresh)?;
        let all = Lists::single(all);
        list_array(all.offsets, Arc::clone(&all.columns[0]), None)
    }
}
