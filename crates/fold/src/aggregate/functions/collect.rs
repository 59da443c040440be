//! A group's values as a list.

use std::sync::Arc;

use arrow::array::ArrayRef;
use keyfold_types::Result;

use crate::aggregate::holistic::{list_array, list_type};
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Holistic, Lists, Method};

pub const FUNCTIONS: &[Function] = &[
    Function::new(
        &["collect_list", "array_agg"],
        1..=1,
        "The values that are not null, as an array.",
        |call| Ok(collect(call, "collect_list")),
    )
    .with_null_clause(),
    Function::new(
        &["collect_set"],
        1..=1,
        "The distinct values that are not null, as an array.",
        |call| {
            call.orderable(0)?;
            let mut set = collect(call, "collect_set");
            set.distinct = true;
            Ok(set)
        },
    )
    .with_null_clause(),
];

fn collect(call: &Call, name: &str) -> Aggregate {
    let keeps_nulls = call.ignore_nulls == Some(false);
    let (element, method) = (
        call.data_type(0),
        Method::Holistic(Arc::new(Collect { keeps_nulls })),
    );
    let clause = if keeps_nulls { " RESPECT NULLS" } else { "" };
    let mut list = Aggregate::new(
        call,
        std::slice::from_ref(element),
        list_type(element),
        method,
    );
    list.depends_on_order = true;
    list.titled(call.title(name, 1, &[]) + clause).never_null()
}

struct Collect {
    keeps_nulls: bool,
}

impl Holistic for Collect {
    fn skips_nulls_of(&self) -> Option<usize> {
        (!self.keeps_nulls).then_some(0)
    }

    fn finish(&self, lists: Lists) -> Result<ArrayRef> {
        list_array(lists.offsets, Arc::clone(&lists.columns[0]), None)
    }

    fn streams(&self) -> bool {
        true
    }
}
