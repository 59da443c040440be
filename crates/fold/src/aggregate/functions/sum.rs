//! Sums and products. An exact sum is kept wider than its result, so that whether it overflows
//! doesn't depend on the order of the rows.

use std::marker::PhantomData;

use arrow::datatypes::{DataType, IntervalUnit, i256};
use bytemuck::Pod;
use keyfold_types::{Error, ErrorKind, Result};

use crate::aggregate::reduction::Reduction;
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call};
use crate::column::Number;

pub const FUNCTIONS: &[Function] = &[
    Function::new(&["sum"], 1..=1, "The total of numbers or intervals.", sum),
    Function::new(
        &["try_sum"],
        1..=1,
        "The total, or null if it overflows.",
        sum,
    ),
    Function::new(
        &["product"],
        1..=1,
        "The product of numbers, as a double.",
        |call| Ok(Product.bind(call, &[call.real(0)?], DataType::Float64)),
    ),
];

fn sum(call: &Call) -> Result<Aggregate> {
    let input = [call.data_type(0).clone()];
    let result = match input[0] {
        DataType::Decimal128(precision, scale) => {
            DataType::Decimal128((precision + 10).min(38), scale)
        }
        DataType::Duration(_) | DataType::Interval(IntervalUnit::YearMonth) => input[0].clone(),
        _ if input[0].is_integer() => DataType::Int64,
        DataType::Timestamp(_, Some(_)) => {
            return Ok(RealSum.bind(call, &[DataType::Float64], DataType::Float64));
        }
        _ => return Ok(RealSum.bind(call, &[call.real(0)?], DataType::Float64)),
    };
    let limits = Limits::of(call, &result);
    if is_wide(&input[0]) {
        return Ok(ExactSum::<i128>(limits, PhantomData).bind(call, &input, result));
    }
    let narrow = NarrowSum(limits.clone()).bind(call, &input, result.clone());
    let mut sum = ExactSum::<i64>(limits.clone(), PhantomData).bind(call, &input, result);
    sum.narrow = (!matches!(limits.overflow, Overflow::Wrap)).then_some(narrow.method);
    Ok(sum)
}

/// Whether values of an exact type may need more than 64 bits.
pub(super) fn is_wide(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Decimal128(19.., _))
}

/// An integer with a wider one to add it up in.
pub(super) trait Exact: Number {
    type Total: Pod + Send;

    const ZERO: Self::Total;

    fn widen(self) -> Self::Total;
    fn add(total: &mut Self::Total, other: Self::Total);
    fn value(total: Self::Total) -> i256;
}

impl Exact for i64 {
    type Total = i128;

    const ZERO: i128 = 0;

    fn widen(self) -> i128 {
        self.into()
    }

    fn add(total: &mut i128, other: i128) {
        *total += other;
    }

    fn value(total: i128) -> i256 {
        i256::from_i128(total)
    }
}

impl Exact for i128 {
    /// The low half, then the high one.
    type Total = [i128; 2];

    const ZERO: [i128; 2] = [0; 2];

    fn widen(self) -> [i128; 2] {
        [self, self >> 127]
    }

    fn add(total: &mut [i128; 2], other: [i128; 2]) {
        let (low, high) = Self::value(*total)
            .wrapping_add(Self::value(other))
            .to_parts();
        *total = [low as i128, high];
    }

    fn value([low, high]: [i128; 2]) -> i256 {
        i256::from_parts(low as u128, high)
    }
}

/// The range of an exact result, and what becomes of one outside it.
#[derive(Clone)]
pub(super) struct Limits {
    least: i128,
    greatest: i128,
    overflow: Overflow,
}

#[derive(Clone)]
enum Overflow {
    Fail(Error),
    Null,
    Wrap,
}

impl Limits {
    pub fn of(call: &Call, result: &DataType) -> Self {
        let (least, greatest) = match result {
            DataType::Decimal128(precision, _) => {
                let greatest = 10_i128.pow(u32::from(*precision)) - 1;
                (-greatest, greatest)
            }
            DataType::Interval(_) => (i32::MIN.into(), i32::MAX.into()),
            _ => (i64::MIN.into(), i64::MAX.into()),
        };
        let fail = |condition| {
            let name = &call.name;
            let message = format!("The result of `{name}` overflows its type.");
            let hint = format!("Cast the values to a wider type, or use try_{name} to get null.");
            Overflow::Fail(Error::new(ErrorKind::Arithmetic, condition, message).with_hint(hint))
        };
        let overflow = match result {
            _ if call.name.starts_with("try_") => Overflow::Null,
            DataType::Duration(_) | DataType::Interval(_) => {
                fail("INTERVAL_ARITHMETIC_OVERFLOW.WITH_SUGGESTION")
            }
            DataType::Decimal128(..) if call.ansi && call.name != "sum" => {
                fail("NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION")
            }
            _ if call.ansi => fail("ARITHMETIC_OVERFLOW"),
            DataType::Int64 => Overflow::Wrap,
            _ => Overflow::Null,
        };
        Self {
            least,
            greatest,
            overflow,
        }
    }

    #[inline]
    pub fn check(&self, value: i256) -> Result<Option<i128>> {
        match (value.to_i128(), &self.overflow) {
            (Some(value), _) if (self.least..=self.greatest).contains(&value) => Ok(Some(value)),
            (_, Overflow::Fail(error)) => Err(error.clone()),
            (_, Overflow::Null) => Ok(None),
            (_, Overflow::Wrap) => Ok(Some((value.as_i128() as i64).into())),
        }
    }
}

#[derive(Clone)]
struct ExactSum<T>(Limits, PhantomData<T>);

impl<T: Exact> Reduction for ExactSum<T> {
    type Value = (T,);
    type State = T::Total;
    type Result = i128;

    const EMPTY: T::Total = T::ZERO;
    const NULL_IF_EMPTY: bool = true;

    fn fold(total: &mut T::Total, (value,): (T,)) {
        T::add(total, value.widen());
    }

    fn merge(total: &mut T::Total, other: &T::Total) {
        T::add(total, *other);
    }

    fn finish(&self, total: &T::Total) -> Result<Option<i128>> {
        self.0.check(T::value(*total))
    }
}

/// Half the state of an [`ExactSum`], for values of at most 32 bits. It takes four billion of the
/// largest in one group to overflow, and the total then stays at `OVERFLOWED`.
#[derive(Clone)]
struct NarrowSum(Limits);

const OVERFLOWED: i64 = i64::MIN;

impl Reduction for NarrowSum {
    type Value = (i64,);
    type State = i64;
    type Result = i128;

    const EMPTY: i64 = 0;
    const NULL_IF_EMPTY: bool = true;

    fn fold(total: &mut i64, (value,): (i64,)) {
        *total = match total.checked_add(value) {
            Some(sum) if *total != OVERFLOWED => sum,
            _ => OVERFLOWED,
        };
    }

    fn fold_early(total: &mut i64, (value,): (i64,)) {
        *total += value;
    }

    fn merge(total: &mut i64, other: &i64) {
        match *other {
            OVERFLOWED => *total = OVERFLOWED,
            other => Self::fold(total, (other,)),
        }
    }

    fn finish(&self, total: &i64) -> Result<Option<i128>> {
        self.0.check(if *total == OVERFLOWED {
            i256::MAX
        } else {
            (*total).into()
        })
    }
}

#[derive(Clone)]
struct RealSum;

impl Reduction for RealSum {
    type Value = (f64,);
    type State = f64;
    type Result = f64;

    const EMPTY: f64 = 0.0;
    const NULL_IF_EMPTY: bool = true;

    fn fold(total: &mut f64, (value,): (f64,)) {
        *total += value;
    }

    fn merge(total: &mut f64, other: &f64) {
        *total += other;
    }

    fn finish(&self, total: &f64) -> Result<Option<f64>> {
        Ok(Some(*total))
    }
}

#[derive(Clone)]
struct Product;

impl Reduction for Product {
    type Value = (f64,);
    type State = f64;
    type Result = f64;

    const EMPTY: f64 = 1.0;
    const NULL_IF_EMPTY: bool = true;

    fn fold(product: &mut f64, (value,): (f64,)) {
        *product *= value;
    }

    fn merge(product: &mut f64, other: &f64) {
        *product *= other;
    }

    fn finish(&self, product: &f64) -> Result<Option<f64>> {
        Ok(Some(*product))
    }
}
