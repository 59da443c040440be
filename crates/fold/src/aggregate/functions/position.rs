//! The first and last value of a group. Rows carry their position, so that these merge in any
//! order like the other states.

use std::cmp::Ordering;

use arrow::datatypes::DataType;
use keyfold_types::{Error, Result};

use crate::aggregate::choice::Choice;
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Diet, End};

pub const FUNCTIONS: &[Function] = &[
    Function::new(
        &["first", "first_value", "any_value"],
        1..=2,
        "The value in the first row, or in the first where it is not null if asked.",
        |call| at_end(call, Ordering::Less),
    )
    .with_null_clause(),
    Function::new(
        &["last", "last_value"],
        1..=2,
        "The value in the last row, or in the last where it is not null if asked.",
        |call| at_end(call, Ordering::Greater),
    )
    .with_null_clause(),
];

fn at_end(call: &Call, wanted: Ordering) -> Result<Aggregate> {
    if call
        .arguments
        .get(1)
        .is_some_and(|flag| flag.constant.is_none())
    {
        let message = format!("Whether `{}` skips nulls must be a constant.", call.name);
        return Err(
            Error::analysis("_LEGACY_ERROR_TEMP_1210", message).with_hint("Pass true or false.")
        );
    }
    let end = End {
        is_last: wanted.is_gt(),
        skips_nulls: call.ignore_nulls.or(call.flag(1)?).unwrap_or(false),
    };
    let choice = Choice {
        by: vec![(1, false)],
        wanted,
        skip_null_values: end.skips_nulls,
    };
    let given = [call.data_type(0).clone(), DataType::Int64];
    let mut aggregate = Aggregate::new(call, &given[..1], given[0].clone(), choice.method(&given)?);
    aggregate.end = Some(end);
    // With this clause, Spark forgets by which of its names the function was called.
    let name = match (call.name.as_str(), call.ignore_nulls) {
        ("first_value", Some(_)) => "first",
        ("last_value", Some(_)) => "last",
        (called, _) => called,
    };
    Ok(aggregate
        .titled(call.title(name, 1, &[]))
        .fed(Diet::Positioned))
}
