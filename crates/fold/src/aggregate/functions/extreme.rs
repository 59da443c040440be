//! The least and the greatest value. NaN is greater than every other number.

use std::cmp::Ordering;
use std::marker::PhantomData;

use arrow::datatypes::DataType;
use bytemuck::Pod;
use keyfold_types::Result;

use super::sum::is_wide;
use crate::aggregate::choice::Choice;
use crate::aggregate::reduction::Reduction;
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call};
use crate::column::Number;

pub const FUNCTIONS: &[Function] = &[
    Function::new(&["min"], 1..=1, "The least value.", extreme::<false>),
    Function::new(&["max"], 1..=1, "The greatest value.", extreme::<true>),
];

fn extreme<const GREATEST: bool>(call: &Call) -> Result<Aggregate> {
    of_type::<GREATEST>(call, call.orderable(0)?)
}

pub(super) fn of_type<const GREATEST: bool>(call: &Call, data_type: DataType) -> Result<Aggregate> {
    let inputs = [data_type.clone()];
    let is_integer =
        data_type == DataType::Boolean || data_type.is_primitive() && !is_wide(&data_type);
    let mut aggregate = if data_type.is_floating() {
        Real::<GREATEST>.bind(call, &inputs, data_type)
    } else if is_integer {
        let narrow = Narrow::<GREATEST>.bind(call, &inputs, data_type.clone());
        Aggregate {
            narrow: Some(narrow.method),
            ..Integer::<GREATEST, i64>(PhantomData).bind(call, &inputs, data_type)
        }
    } else if let DataType::Decimal128(..) = data_type {
        Integer::<GREATEST, i128>(PhantomData).bind(call, &inputs, data_type)
    } else {
        let choice = Choice {
            by: vec![(0, false)],
            wanted: if GREATEST {
                Ordering::Greater
            } else {
                Ordering::Less
            },
            skip_null_values: true,
        };
        Aggregate::new(call, &inputs, data_type, choice.method(&inputs)?)
    };
    aggregate.distinct = false;
    Ok(aggregate)
}

trait Whole: Number + Ord + Pod {
    const RANGE: [Self; 2];
}

impl Whole for i64 {
    const RANGE: [Self; 2] = [Self::MIN, Self::MAX];
}

impl Whole for i128 {
    const RANGE: [Self; 2] = [Self::MIN, Self::MAX];
}

#[derive(Clone)]
struct Integer<const GREATEST: bool, T = i64>(PhantomData<fn() -> T>);

impl<const GREATEST: bool, T: Whole> Reduction for Integer<GREATEST, T> {
    type Value = (T,);
    type State = T;
    type Result = T;

    const EMPTY: T = T::RANGE[!GREATEST as usize];
    const NULL_IF_EMPTY: bool = true;

    fn fold(best: &mut T, (value,): (T,)) {
        *best = better::<GREATEST, _>(*best, value);
    }

    fn merge(best: &mut T, other: &T) {
        Self::fold(best, (*other,));
    }

    fn finish(&self, best: &T) -> Result<Option<T>> {
        Ok(Some(*best))
    }
}

/// Half the state, for values of at most 32 bits.
#[derive(Clone)]
struct Narrow<const GREATEST: bool>;

impl<const GREATEST: bool> Reduction for Narrow<GREATEST> {
    type Value = (i64,);
    type State = i32;
    type Result = i64;

    const EMPTY: i32 = if GREATEST { i32::MIN } else { i32::MAX };
    const NULL_IF_EMPTY: bool = true;

    fn fold(best: &mut i32, (value,): (i64,)) {
        Self::merge(best, &(value as i32));
    }

    fn merge(best: &mut i32, other: &i32) {
        *best = better::<GREATEST, _>(*best, *other);
    }

    fn finish(&self, best: &i32) -> Result<Option<i64>> {
        Ok(Some((*best).into()))
    }
}

fn better<const GREATEST: bool, T: Ord>(a: T, b: T) -> T {
    if GREATEST { a.max(b) } else { a.min(b) }
}

/// The state is the double's bits, rearranged to compare as an integer, which needs no branch.
#[derive(Clone)]
struct Real<const GREATEST: bool>;

/// Its own inverse.
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

impl<const GREATEST: bool> Reduction for Real<GREATEST> {
    type Value = (f64,);
    type State = i64;
    type Result = f64;

    const EMPTY: i64 = Integer::<GREATEST>::EMPTY;
    const NULL_IF_EMPTY: bool = true;

    fn fold(best: &mut i64, (value,): (f64,)) {
        let value = if value.is_nan() { f64::NAN } else { value };
        Self::merge(best, &flip_negative(value.to_bits() as i64));
    }

    fn merge(best: &mut i64, other: &i64) {
        Integer::<GREATEST>::merge(best, other);
    }

    fn finish(&self, best: &i64) -> Result<Option<f64>> {
        Ok(Some(f64::from_bits(flip_negative(*best) as u64)))
    }
}
