//! The most frequent value. Values are counted by a fold of their own, so a key with any number of
//! different ones needs no more memory than another.

use std::cmp::Ordering;

use arrow::datatypes::DataType;
use keyfold_types::{Error, Result};

use crate::aggregate::choice::Choice;
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Diet};

pub const FUNCTIONS: &[Function] = &[Function::new(
    &["mode"],
    0..=2,
    "The most frequent value. Of several, the least, or the first in the order given.",
    mode,
)
.ordered()];

pub(super) fn all_tie(call: &Call) -> Error {
    let message = format!(
        "`{}` cannot take DISTINCT, with which every value ties.",
        call.name
    );
    Error::analysis(
        "INVALID_WITHIN_GROUP_EXPRESSION.DISTINCT_UNSUPPORTED",
        message,
    )
    .with_hint("Remove DISTINCT.")
}

fn mode(call: &Call) -> Result<Aggregate> {
    if call.distinct {
        return Err(all_tie(call));
    }
    let descending = match (call.plain(), call.within_group.as_slice()) {
        ([], [order]) => Some(order.descending),
        ([_, ..], []) => call.flag(1)?.unwrap_or(false).then_some(false),
        _ => {
            let message = "`mode` takes either a value or WITHIN GROUP with one expression.";
            return Err(Error::analysis(
                "INVALID_WITHIN_GROUP_EXPRESSION.WRONG_NUM_ORDERINGS",
                message,
            )
            .with_hint("Write mode(x) or mode() WITHIN GROUP (ORDER BY x)."));
        }
    };
    let choice = Choice {
        by: vec![(1, false), (0, descending != Some(true))],
        wanted: Ordering::Greater,
        skip_null_values: true,
    };
    let given = [call.data_type(0).clone(), DataType::Int64];
    let mode = Aggregate::new(call, &given[..1], given[0].clone(), choice.method(&given)?);
    // Spark shows the direction reversed.
    let name = &call.arguments[0].name;
    let title = match descending {
        Some(true) => format!("mode() WITHIN GROUP (ORDER BY {name})"),
        Some(false) => format!("mode() WITHIN GROUP (ORDER BY {name} DESC)"),
        None => mode.title.clone(),
    };
    Ok(mode.titled(title).fed(Diet::Counted))
}
