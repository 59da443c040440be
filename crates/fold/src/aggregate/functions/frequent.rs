//! `approx_top_k`, exactly. Values are counted by a fold of their own, and a top N picks among
//! them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Fields};
use keyfold_types::Result;

use super::top::{Ranking, Top};
use crate::Whale;
use crate::aggregate::holistic::{list_array, list_type};
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Diet, Holistic, Lists, Method};

pub const FUNCTIONS: &[Function] = &[Function::new(
    &["approx_top_k"],
    1..=3,
    "The `k` most frequent values (5 unless given) with their counts. Exact, and null counts too.",
    approx_top_k,
)];

fn approx_top_k(call: &Call) -> Result<Aggregate> {
    let limit = call.number(1)?.unwrap_or(5.0);
    if limit < 1.0 {
        return Err(call.out_of_range(1, "a count of 1 or more"));
    }
    if call.number(2)?.is_some_and(|tracked| tracked < limit) {
        return Err(call.out_of_range(2, "to track at least `k` values"));
    }
    if call.distinct {
        return Err(super::mode::all_tie(call));
    }
    let given = [call.orderable(0)?, DataType::Int64];
    let fields = Fields::from(vec![
        Field::new("item", given[0].clone(), true),
        Field::new("count", DataType::Int64, true),
    ]);
    let order = [
        (1, SortOptions::new(true, false)),
        (0, SortOptions::default()),
    ];
    let result = list_type(&DataType::Struct(fields.clone()));
    let top = Top::of_rows(&given, &order, Ranking::RowNumber, limit as usize).0;
    let method = Method::Holistic(Arc::new(Frequent { top, fields }));
    let title = call.title(&call.name, 3, &["5", "10000"][call.plain().len() - 1..]);
    let aggregate = Aggregate::new(call, &given[..1], result, method);
    Ok(aggregate.titled(title).never_null().fed(Diet::Counted))
}

struct Frequent {
    top: Top,
    fields: Fields,
}

impl Frequent {
    fn without_ranks(&self, ranked: &ArrayRef) -> Result<ArrayRef> {
        let lists = ranked.as_list::<i32>();
        let columns = lists.values().as_struct().columns()[..2].to_vec();
        let items = StructArray::try_new(self.fields.clone(), columns, None)?;
        list_array(lists.offsets().clone(), Arc::new(items), None)
    }
}

impl Holistic for Frequent {
    fn skips_nulls_of(&self) -> Option<usize> {
        None
    }

    fn finish(&self, lists: Lists) -> Result<ArrayRef> {
        self.without_ranks(&self.top.finish(lists)?)
    }

    fn finish_whale(&self, whale: &Whale) -> Result<ArrayRef> {
        self.without_ranks(&self.top.finish_whale(whale)?)
    }
}
