//! Counting rows.

use arrow::datatypes::DataType;
use keyfold_types::Result;

use crate::aggregate::reduction::Reduction;
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Diet};

pub const FUNCTIONS: &[Function] = &[
    Function::new(
        &["count"],
        1..=usize::MAX,
        "The number of rows in which no argument is null.",
        count,
    ),
    Function::new(
        &["regr_count"],
        2..=2,
        "The number of rows in which both numbers are present.",
        |call| Ok(count_present(call, &[call.real(0)?, call.real(1)?])),
    ),
    Function::new(
        &["count_if"],
        1..=1,
        "The number of rows in which a condition is true.",
        |call| {
            Ok(CountTrue
                .bind(call, &[call.boolean(0)?], DataType::Int64)
                .never_null())
        },
    ),
];

fn count(call: &Call) -> Result<Aggregate> {
    let types: Vec<DataType> = call.arguments.iter().map(|a| a.data_type.clone()).collect();
    Ok(count_present(call, &types))
}

fn count_present(call: &Call, types: &[DataType]) -> Aggregate {
    let mut count = Count
        .bind(call, types, DataType::Int64)
        .never_null()
        .fed(Diet::Presence);
    if !call.distinct {
        let constant = |argument: usize| call.arguments[argument].constant.as_ref();
        count
            .inputs
            .retain(|i| constant(i.argument).is_none_or(|c| c.logical_null_count() > 0));
    }
    count
}

impl Aggregate {
    /// `count(*)`.
    pub fn count_rows() -> Self {
        let call = Call {
            name: "count".into(),
            ..Call::default()
        };
        Count.bind(&call, &[], DataType::Int64).never_null()
    }
}

#[derive(Clone)]
struct Count;

impl Reduction for Count {
    type Value = ();
    type State = i64;
    type Result = i64;

    const EMPTY: i64 = 0;

    fn fold(count: &mut i64, (): ()) {
        *count += 1;
    }

    fn merge(count: &mut i64, other: &i64) {
        *count += other;
    }

    fn finish(&self, count: &i64) -> Result<Option<i64>> {
        Ok(Some(*count))
    }
}

#[derive(Clone)]
struct CountTrue;

impl Reduction for CountTrue {
    type Value = (i64,);
    type State = i64;
    type Result = i64;

    const EMPTY: i64 = 0;

    fn fold(count: &mut i64, (flag,): (i64,)) {
        *count += flag;
    }

    fn merge(count: &mut i64, other: &i64) {
        Count::merge(count, other);
    }

    fn finish(&self, count: &i64) -> Result<Option<i64>> {
        Count.finish(count)
    }
}
