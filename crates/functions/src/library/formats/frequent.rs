//! Reading the state that `approx_top_k_accumulate` gives.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StructArray};
use keyfold_sketches::frequent::{States, checked_count};
use keyfold_types::{DataType, Error, ErrorKind, Field, Result, Schema};

use crate::Typed;
use crate::binding::Call;
use crate::binding::Omitted::Number;
use crate::binding::Param::{Any, Int};
use crate::kernel::{Args, make_lists};
use crate::registry::{Function, function};

pub(crate) const FUNCTIONS: &[Function] = &[function(
    "approx_top_k_estimate",
    "The `k` most frequent values in a state of `approx_top_k_accumulate`, with their counts.",
)
.takes(&[Any, Int])
.defaults(&[Number(5)])
.rejects(&[0, 1])
.binds(bind)
.runs(estimate)];

fn entry(states: &States) -> Schema {
    Schema::new(vec![
        Field::new("item", states.item_type().clone(), true),
        Field::new("count", DataType::Long, false),
    ])
}

fn bind(c: &mut Call) -> Result<Typed> {
    let Some(states) = States::of_states(&c.data_type(0))? else {
        return Err(c.unexpected(0, "what approx_top_k_accumulate gives"));
    };
    c.finish(DataType::array(DataType::Struct(entry(&states)), false))
}

fn estimate(a: &Args) -> Result<ArrayRef> {
    let states = States::of_states(&a.types[0])?;
    let states = states.ok_or_else(|| Error::internal("a state changed its type"))?;
    let (given, wanted) = (a.values[0].as_struct(), a.ints(1));
    let found = a.gather(&mut |row, entries| {
        let mut counts = states.read(given, a.position(0, row))?;
        let (k, tracked) = (checked_count(wanted[row])?, counts.tracked);
        if k > tracked {
            let message = format!("{k} values are wanted of a state that tracks {tracked}.");
            let condition = "APPROX_TOP_K_MAX_ITEMS_TRACKED_LESS_THAN_K";
            return Err(Error::new(ErrorKind::Runtime, condition, message)
                .with_hint("Ask for fewer, or accumulate more."));
        }
        counts.keep_first(k as usize);
        entries.append(&mut counts.items);
        Ok(Some(()))
    })?;
    let (items, counts): (Vec<_>, Vec<_>) = found.items.into_iter().unzip();
    let columns = vec![states.column(&items)?, Arc::new(Int64Array::from(counts))];
    let entries = StructArray::try_new(entry(&states).arrow_fields(), columns, None)?;
    make_lists(a.arrow_result, &found.ends, Arc::new(entries), found.nulls)
}
