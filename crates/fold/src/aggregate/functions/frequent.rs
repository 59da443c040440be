//! `approx_top_k`, exactly. Values are counted by a fold of their own, and a top N picks among
//! them. A state that is stored for later has the exact counts of the values that it tracks.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Fields, Int64Type};
use keyfold_sketches::frequent::{Counts, DEFAULT_TRACKED, States, checked_count};
use keyfold_types::{DataType as SparkType, Result};

use super::top::{Ranking, Top};
use crate::Whale;
use crate::aggregate::holistic::{list_array, list_type};
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Diet, Holistic, Lists, Method};

pub const FUNCTIONS: &[Function] = &[
    Function::new(
        &["approx_top_k"],
        1..=3,
        "The `k` most frequent values (5 unless given) with their counts. Exact, and null counts too.",
        approx_top_k,
    ),
    Function::new(
        &["approx_top_k_accumulate"],
        1..=2,
        "A state with the counts of a number of the most frequent values (10000 unless given).",
        accumulate,
    ),
    Function::new(
        &["approx_top_k_combine"],
        1..=2,
        "The sum of the states that `approx_top_k_accumulate` gave.",
        combine,
    ),
];

fn approx_top_k(call: &Call) -> Result<Aggregate> {
    let limit = call.number(1)?.unwrap_or(5.0);
    if limit < 1.0 {
        return Err(call.out_of_range(1, "a count of 1 or more"));
    }
    if call.number(2)?.is_some_and(|tracked| tracked < limit) {
        return Err(call.out_of_range(2, "to track at least `k` values"));
    }
    let frequent = Frequent::new(call, limit as usize)?;
    let result = list_type(&DataType::Struct(frequent.fields.clone()));
    let title = call.title(&call.name, 3, &["5", "10000"][call.plain().len() - 1..]);
    Ok(frequent.bind(call, result).titled(title))
}

fn accumulate(call: &Call) -> Result<Aggregate> {
    let states = States::of_items(&SparkType::from_arrow(call.data_type(0))?)?;
    let states =
        states.ok_or_else(|| call.wrong_type(0, "a number, a string or a point in time"))?;
    let tracked = checked_count(call.number(1)?.map_or(DEFAULT_TRACKED, |it| it as i32))?;
    let result = DataType::Struct(states.fields().arrow_fields());
    let frequent = Frequent {
        stored: Some((states, tracked)),
        ..Frequent::new(call, tracked as usize)?
    };
    let title = call.title(&call.name, 2, &["10000"][call.plain().len() - 1..]);
    Ok(frequent.bind(call, result).titled(title))
}

fn combine(call: &Call) -> Result<Aggregate> {
    let states = States::of_states(&SparkType::from_arrow(call.data_type(0))?)?;
    let states = states.ok_or_else(|| call.wrong_type(0, "what approx_top_k_accumulate gives"))?;
    let given = call.number(1)?.map(|it| it as i32).filter(|&it| it != -1);
    let tracked = given.map(checked_count).transpose()?;
    let (inputs, result) = (
        [call.data_type(0).clone()],
        DataType::Struct(states.fields().arrow_fields()),
    );
    let method = Method::Holistic(Arc::new(Combined { states, tracked }));
    let title = call.title(&call.name, 2, &["-1"][call.plain().len() - 1..]);
    Ok(Aggregate::new(call, &inputs, result, method)
        .titled(title)
        .never_null())
}

struct Combined {
    states: States,
    tracked: Option<i32>,
}

impl Holistic for Combined {
    fn finish(&self, lists: Lists) -> Result<ArrayRef> {
        let given = lists.columns[0].as_struct();
        let sums = lists.groups().map(|rows| {
            let rows = rows.filter(|&row| given.is_valid(row));
            Counts::merged(rows.map(|row| self.states.read(given, row)), self.tracked)
        });
        self.states.write(&sums.collect::<Result<Vec<_>>>()?)
    }
}

struct Frequent {
    top: Top,
    fields: Fields,
    /// With the number of values that a state tracks, if the result is one.
    stored: Option<(States, i32)>,
}

impl Frequent {
    fn new(call: &Call, limit: usize) -> Result<Self> {
        if call.distinct {
            return Err(super::mode::all_tie(call));
        }
        let given = [call.orderable(0)?, DataType::Int64];
        let order = [
            (1, SortOptions::new(true, false)),
            (0, SortOptions::default()),
        ];
        Ok(Self {
            top: Top::of_rows(&given, &order, Ranking::RowNumber, limit).0,
            fields: Fields::from(vec![
                Field::new("item", given[0].clone(), true),
                Field::new("count", DataType::Int64, true),
            ]),
            stored: None,
        })
    }

    fn bind(self, call: &Call, result: DataType) -> Aggregate {
        let (inputs, method) = (
            [call.data_type(0).clone()],
            Method::Holistic(Arc::new(self)),
        );
        Aggregate::new(call, &inputs, result, method)
            .never_null()
            .fed(Diet::Counted)
    }

    fn results(&self, ranked: &ArrayRef) -> Result<ArrayRef> {
        let ranked = ranked.as_list::<i32>();
        let lists = Lists {
            columns: ranked.values().as_struct().columns()[..2].to_vec(),
            offsets: ranked.offsets().clone(),
        };
        let Some((states, tracked)) = &self.stored else {
            let items = StructArray::try_new(self.fields.clone(), lists.columns, None)?;
            return list_array(lists.offsets, Arc::new(items), None);
        };
        let counts = lists.columns[1].as_primitive::<Int64Type>().values();
        let mut pairs = states
            .items(&lists.columns[0])?
            .into_iter()
            .zip(counts.iter().copied());
        let groups = lists.groups().map(|rows| Counts {
            items: pairs.by_ref().take(rows.len()).collect(),
            tracked: *tracked,
        });
        states.write(&groups.collect::<Vec<_>>())
    }
}

impl Holistic for Frequent {
    fn skips_nulls_of(&self) -> Option<usize> {
        None
    }

    fn finish(&self, lists: Lists) -> Result<ArrayRef> {
        self.results(&self.top.finish(lists)?)
    }

    fn finish_whale(&self, whale: &Whale) -> Result<ArrayRef> {
        self.results(&self.top.finish_whale(whale)?)
    }
}
