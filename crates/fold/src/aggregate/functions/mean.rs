//! Means: in doubles, or exactly for decimals and intervals.

use std::marker::PhantomData;

use arrow::datatypes::{DataType, IntervalUnit, i256};
use keyfold_types::Result;

use super::sum::{Exact, Limits, is_wide};
use crate::aggregate::reduction::Reduction;
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call};

pub const FUNCTIONS: &[Function] = &[
    Function::new(
        &["avg", "mean"],
        1..=1,
        "The mean of numbers or intervals.",
        mean,
    ),
    Function::new(
        &["try_avg"],
        1..=1,
        "The mean, or null if it overflows.",
        mean,
    ),
    Function::new(
        &["regr_avgy"],
        2..=2,
        "The mean of `y` where both `y` and `x` are present.",
        |call| paired(call, 0),
    ),
    Function::new(
        &["regr_avgx"],
        2..=2,
        "The mean of `x` where both `y` and `x` are present.",
        |call| paired(call, 1),
    ),
];

fn mean(call: &Call) -> Result<Aggregate> {
    mean_of(call, 0)
}

fn mean_of(call: &Call, argument: usize) -> Result<Aggregate> {
    let input = [call.data_type(argument).clone()];
    let (result, more_digits) = match input[0] {
        DataType::Decimal128(precision, scale) => {
            let finer = (scale + 4).min(38);
            (
                DataType::Decimal128((precision + 4).min(38), finer),
                finer - scale,
            )
        }
        DataType::Duration(_) | DataType::Interval(IntervalUnit::YearMonth) => {
            (input[0].clone(), 0)
        }
        DataType::Timestamp(_, Some(_)) => {
            return Ok(RealMean.bind(call, &[DataType::Float64], DataType::Float64));
        }
        _ => return Ok(RealMean.bind(call, &[call.real(argument)?], DataType::Float64)),
    };
    let (limits, factor) = (Limits::of(call, &result), 10_i128.pow(more_digits as u32));
    Ok(match is_wide(&input[0]) {
        true => ExactMean::<i128>(limits, factor, PhantomData).bind(call, &input, result),
        false => ExactMean::<i64>(limits, factor, PhantomData).bind(call, &input, result),
    })
}

/// The other argument is a second input, which only lends its nulls.
fn paired(call: &Call, argument: usize) -> Result<Aggregate> {
    let mut mean = mean_of(call, argument)?.titled(call.title(&call.name, 2, &[]));
    mean.inputs[0].argument = argument;
    mean.inputs.push(crate::Input {
        argument: 1 - argument,
        data_type: call.real(1 - argument)?,
    });
    Ok(mean)
}

#[derive(Clone)]
struct RealMean;

impl Reduction for RealMean {
    type Value = (f64,);
    /// The total and the count. As two doubles, they take one vector addition.
    type State = [f64; 2];
    type Result = f64;

    const EMPTY: [f64; 2] = [0.0; 2];

    fn fold(state: &mut [f64; 2], (value,): (f64,)) {
        Self::merge(state, &[value, 1.0]);
    }

    fn merge(state: &mut [f64; 2], other: &[f64; 2]) {
        *state = [state[0] + other[0], state[1] + other[1]];
    }

    fn finish(&self, &[total, count]: &[f64; 2]) -> Result<Option<f64>> {
        Ok((count > 0.0).then(|| total / count))
    }
}

/// With the factor that takes the values' scale to the result's.
#[derive(Clone)]
struct ExactMean<T>(Limits, i128, PhantomData<T>);

impl<T: Exact + From<i64>> Reduction for ExactMean<T> {
    type Value = (T,);
    /// The total and the count.
    type State = [T::Total; 2];
    type Result = i128;

    const EMPTY: Self::State = [T::ZERO; 2];

    fn fold(state: &mut Self::State, (value,): (T,)) {
        Self::merge(state, &[value.widen(), T::from(1).widen()]);
    }

    fn merge(state: &mut Self::State, other: &Self::State) {
        T::add(&mut state[0], other[0]);
        T::add(&mut state[1], other[1]);
    }

    fn finish(&self, state: &Self::State) -> Result<Option<i128>> {
        let [total, count] = state.map(T::value);
        if count == i256::ZERO {
            return Ok(None);
        }
        // Half a step away from zero, and then a division that truncates, rounds halves up.
        let doubled = total * i256::from_i128(2 * self.1) + total.signum() * count;
        self.0.check(doubled / (count + count))
    }
}
