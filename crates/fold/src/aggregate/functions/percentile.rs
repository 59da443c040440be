//! Medians and percentiles, all exact.
//!
//! `percentile_approx` is exact too. That honours any accuracy, costs less than a sketch that keeps
//! a rank error, and unlike one gives the same answer however the rows were split among threads.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, IntervalUnit};
use keyfold_types::{Error, Result};

use super::selection::{Sample, add_weights, select, select_in_passes, select_weighted};
use crate::Whale;
use crate::aggregate::holistic::{list_array, list_type};
use crate::aggregate::moving::{Mover, Ranked};
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Holistic, Input, Lists, Method};
use crate::column::{Number, unordered_bits};

pub const FUNCTIONS: &[Function] = &[
    Function::new(
        &["median"],
        1..=1,
        "The middle value, or the mean of the middle two.",
        |call| Percentiles::new(call, 0, None, Pick::Interpolated)?.bind(call, 0),
    ),
    Function::new(
        &["percentile"],
        2..=3,
        "The value below which a fraction of the values lie, or an array for several fractions, \
         interpolated. A third argument says how often each value counts.",
        percentile,
    ),
    Function::new(
        &["percentile_cont"],
        1..=1,
        "An interpolated percentile, in SQL's standard form.",
        |call| within_group(call, Pick::Interpolated),
    )
    .ordered(),
    Function::new(
        &["percentile_disc"],
        1..=1,
        "The first value that reaches a fraction of the rows.",
        |call| within_group(call, Pick::Nearest),
    )
    .ordered(),
    Function::new(
        &["percentile_approx", "approx_percentile"],
        2..=3,
        "The first value that reaches a fraction of the rows, in its own type. Exact at any \
         accuracy.",
        approximate,
    ),
];

fn percentile(call: &Call) -> Result<Aggregate> {
    let mut aggregate = Percentiles::new(call, 0, Some(1), Pick::Interpolated)?.bind(call, 0)?;
    match call.arguments.get(2) {
        Some(weight) if !weight.data_type.is_integer() => {
            return Err(call.wrong_type(2, "an integer"));
        }
        Some(weight) if weight.constant.is_none() || call.number(2)? != Some(1.0) => {
            aggregate.inputs.push(Input {
                argument: 2,
                data_type: DataType::Int64,
            });
        }
        _ => {}
    }
    Ok(aggregate.titled(call.title(&call.name, 3, &["1"][call.arguments.len() - 2..])))
}

fn within_group(call: &Call, pick: Pick) -> Result<Aggregate> {
    let [order] = call.within_group[..] else {
        let message = format!("`{}` needs WITHIN GROUP with one expression.", call.name);
        return Err(Error::analysis(
            "INVALID_WITHIN_GROUP_EXPRESSION.WITHIN_GROUP_MISSING",
            message,
        )
        .with_hint(format!(
            "Write {}(0.5) WITHIN GROUP (ORDER BY x).",
            call.name
        )));
    };
    let mut percentiles = Percentiles::new(call, 1, Some(0), pick)?;
    percentiles.descending = order.descending;
    let (name, direction) = (
        &call.arguments[1].name,
        if order.descending { " DESC" } else { "" },
    );
    let title = format!(
        "{} WITHIN GROUP (ORDER BY {name}{direction})",
        call.title(&call.name, 1, &[])
    );
    Ok(percentiles.bind(call, 1)?.titled(title))
}

fn approximate(call: &Call) -> Result<Aggregate> {
    if call
        .number(2)?
        .is_some_and(|accuracy| !(1.0..=f64::from(i32::MAX)).contains(&accuracy))
    {
        return Err(call.out_of_range(2, "an accuracy from 1 to 2147483647"));
    }
    let title = call.title(&call.name, 3, &["10000"][call.arguments.len() - 2..]);
    Ok(Percentiles::new(call, 0, Some(1), Pick::NearestInType)?
        .bind(call, 0)?
        .titled(title))
}

#[derive(Clone, Copy, PartialEq)]
enum Pick {
    Interpolated,
    Nearest,
    NearestInType,
}

struct Percentiles {
    fractions: Vec<f64>,
    as_list: bool,
    pick: Pick,
    descending: bool,
    input: DataType,
    result: DataType,
}

/// The two ranks around a fraction, from the least value, and the weight of each.
type Neighbours = [(u64, f64); 2];

impl Percentiles {
    /// Without an argument of fractions, it is the median.
    fn new(call: &Call, value: usize, fractions: Option<usize>, pick: Pick) -> Result<Self> {
        let own = call.data_type(value).clone();
        let keeps_type = pick == Pick::NearestInType;
        let (input, result) = match own {
            DataType::Duration(_) | DataType::Interval(IntervalUnit::YearMonth) => {
                (own.clone(), own)
            }
            DataType::Date32 | DataType::Timestamp(..) if keeps_type => (own.clone(), own),
            _ if keeps_type && own.is_numeric() => (call.real(value)?, own),
            _ => (call.real(value)?, DataType::Float64),
        };
        let mut percentiles = Self {
            fractions: vec![0.5],
            as_list: false,
            pick,
            descending: false,
            input,
            result,
        };
        if let Some(argument) = fractions
            && let Some(given) = call.constant(argument)?
        {
            let list = given.as_list_opt::<i32>().filter(|list| list.is_valid(0));
            let values = list.map_or_else(|| Arc::clone(given), |list| list.value(0));
            (percentiles.fractions, percentiles.as_list) =
                (call.numbers(argument, &values)?, list.is_some());
            if !percentiles
                .fractions
                .iter()
                .all(|fraction| (0.0..=1.0).contains(fraction))
            {
                return Err(call.out_of_range(argument, "fractions from 0 to 1"));
            }
        }
        Ok(percentiles)
    }

    fn bind(self, call: &Call, value: usize) -> Result<Aggregate> {
        let result = if self.as_list {
            list_type(&self.result)
        } else {
            self.result.clone()
        };
        let inputs = [self.input.clone()];
        let mut aggregate = Aggregate::new(call, &inputs, result, Method::Holistic(Arc::new(self)));
        aggregate.inputs[0].argument = value;
        Ok(aggregate)
    }

    fn neighbours(&self, fraction: f64, count: u64) -> Neighbours {
        let position = match self.pick {
            Pick::Interpolated => fraction * (count - 1) as f64,
            _ => ((fraction * count as f64).ceil() - 1.0).max(0.0),
        };
        let (lower, higher) = (position.floor(), position.ceil());
        let rank = |at: f64| match ((at as u64).min(count - 1), self.descending) {
            (rank, true) => count - 1 - rank,
            (rank, false) => rank,
        };
        [
            (rank(lower), higher - position),
            (rank(higher), position - lower),
        ]
    }

    /// Sets `ranks` to those that a group of `count` values needs, in ascending order.
    fn wanted_ranks(&self, count: u64, ranks: &mut Vec<u64>) {
        ranks.clear();
        for &fraction in self.fractions.iter().filter(|_| count > 0) {
            ranks.extend(self.neighbours(fraction, count).map(|(rank, _)| rank));
        }
        ranks.sort_unstable();
        ranks.dedup();
    }

    /// Adds a group's results, given the value found at each rank.
    fn interpolate(&self, count: u64, ranks: &[u64], found: &[u64], results: &mut Results) {
        results.filled.push(!ranks.is_empty());
        let value = |rank| unordered_bits(found[ranks.partition_point(|&r| r < rank)]);
        results
            .values
            .extend(self.fractions.iter().map(|&fraction| {
                if count == 0 {
                    return 0.0;
                }
                let [(a, weight_a), (b, weight_b)] = self.neighbours(fraction, count);
                let (a, b) = (value(a), value(b));
                if a == b || weight_b == 0.0 {
                    a
                } else {
                    weight_a * a + weight_b * b
                }
            }));
    }

    fn array(&self, results: Results) -> Result<ArrayRef> {
        let groups = results.filled.len();
        let nulls = Some(NullBuffer::from(results.filled));
        if !self.as_list {
            return f64::array(results.values, nulls, &self.result);
        }
        let offsets = OffsetBuffer::from_repeated_length(self.fractions.len(), groups);
        list_array(
            offsets,
            f64::array(results.values, None, &self.result)?,
            nulls,
        )
    }
}

#[derive(Default)]
struct Results {
    values: Vec<f64>,
    filled: Vec<bool>,
}

impl Holistic for Percentiles {
    fn finish(&self, lists: Lists) -> Result<ArrayRef> {
        let mut sample = Sample::of(&lists.columns)?;
        let (mut ranks, mut found, mut results) = (Vec::new(), Vec::new(), Results::default());
        for group in lists.groups() {
            let weights = sample
                .weights
                .as_ref()
                .map(|weights| &weights[group.clone()]);
            let count = weights.map_or(Ok(group.len() as u64), |it| add_weights(0, it))?;
            self.wanted_ranks(count, &mut ranks);
            found.clear();
            match weights {
                Some(weights) => {
                    select_weighted(&sample.values[group], weights, &ranks, &mut found)
                }
                None => select(&mut sample.values[group], &ranks, 0, &mut found),
            }
            self.interpolate(count, &ranks, &found, &mut results);
        }
        self.array(results)
    }

    fn over_frames(
        &self,
        input: &ArrayRef,
        valid: Option<&NullBuffer>,
        frames: &[Range<u32>],
    ) -> Option<Result<ArrayRef>> {
        Some(Sample::of(std::slice::from_ref(input)).and_then(|sample| {
            let (mut held, mut mover) = (Ranked::new(sample.values), Mover::new(valid));
            let (mut ranks, mut found, mut results) = (Vec::new(), Vec::new(), Results::default());
            for frame in frames {
                mover.move_to(frame, |row, by| held.change(row, by));
                self.wanted_ranks(held.count, &mut ranks);
                found.clear();
                found.extend(ranks.iter().map(|&rank| held.at(rank)));
                self.interpolate(held.count, &ranks, &found, &mut results);
            }
            self.array(results)
        }))
    }

    fn finish_whale(&self, whale: &Whale) -> Result<ArrayRef> {
        let (mut count, mut ranks, mut results) = (0, Vec::new(), Results::default());
        let found = select_in_passes(whale, |total| {
            count = total;
            self.wanted_ranks(total, &mut ranks);
            ranks.clone()
        })?;
        self.interpolate(count, &ranks, &found, &mut results);
        self.array(results)
    }

    fn result_width(&self) -> usize {
        self.fractions.len()
    }
}
