//! Boolean and bitwise aggregates.

use arrow::datatypes::DataType;
use keyfold_types::Result;

use super::extreme;
use crate::aggregate::reduction::Reduction;
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call};

pub const FUNCTIONS: &[Function] = &[
    Function::new(
        &["bool_and", "every"],
        1..=1,
        "Whether all values are true.",
        |call| extreme::of_type::<false>(call, call.boolean(0)?),
    ),
    Function::new(
        &["bool_or", "some", "any"],
        1..=1,
        "Whether any value is true.",
        |call| extreme::of_type::<true>(call, call.boolean(0)?),
    ),
    Function::new(
        &["bit_and"],
        1..=1,
        "The bits that all integers have.",
        bitwise::<'&'>,
    ),
    Function::new(
        &["bit_or"],
        1..=1,
        "The bits that any integer has.",
        bitwise::<'|'>,
    ),
    Function::new(
        &["bit_xor"],
        1..=1,
        "The bits that an odd number of the integers have.",
        bitwise::<'^'>,
    ),
];

fn bitwise<const OPERATOR: char>(call: &Call) -> Result<Aggregate> {
    let data_type = match call.data_type(0) {
        DataType::Null => DataType::Int32,
        data_type if data_type.is_integer() => data_type.clone(),
        _ => return Err(call.wrong_type(0, "an integer")),
    };
    let inputs = [data_type.clone()];
    Ok(Bitwise::<OPERATOR>.bind(call, &inputs, data_type))
}

#[derive(Clone)]
struct Bitwise<const OPERATOR: char>;

impl<const OPERATOR: char> Reduction for Bitwise<OPERATOR> {
    type Value = (i64,);
    type State = i64;
    type Result = i64;

    const EMPTY: i64 = if OPERATOR == '&' { -1 } else { 0 };
    const NULL_IF_EMPTY: bool = true;

    fn fold(bits: &mut i64, (value,): (i64,)) {
        match OPERATOR {
            '&' => *bits &= value,
            '|' => *bits |= value,
            _ => *bits ^= value,
        }
    }

    fn merge(bits: &mut i64, other: &i64) {
        Self::fold(bits, (*other,));
    }

    fn finish(&self, bits: &i64) -> Result<Option<i64>> {
        Ok(Some(*bits))
    }
}
