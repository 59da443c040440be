//! Aggregates that give a sketch or a bitmap, which can be stored and merged later.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, BinaryView, Float32, Float64, Int32, Int64, Utf8View};
use arrow::datatypes::Int64Type;
use keyfold_sketches::bitmap::Bitmap;
use keyfold_sketches::count_min::{CountMin, Layout};
use keyfold_sketches::hll::Hll;
use keyfold_sketches::kll::{Item, Kll};
use keyfold_sketches::theta::{self, Theta};
use keyfold_sketches::tuple::{self, Amount, Mode, Tuple};
use keyfold_sketches::{DEFAULT_LG_K, Sketch};
use keyfold_types::Result;

use super::sketch_states::{Recipe, SketchStates};
use crate::aggregate::registry::Function;
use crate::aggregate::{Aggregate, Call, Method, States};

pub const FUNCTIONS: &[Function] = &[
    Function::new(
        &["bitmap_construct_agg"],
        1..=1,
        "A bitmap with a bit set at each position.",
        |call| {
            call.real(0)?;
            sketch(call, Some(&[Int64]), &[], || Ok(Bitmap::union()))
        },
    ),
    Function::new(
        &["bitmap_or_agg"],
        1..=1,
        "The bits that any bitmap has.",
        |call| sketch(call, None, &[], || Ok(Bitmap::union())),
    ),
    Function::new(
        &["bitmap_and_agg"],
        1..=1,
        "The bits that all bitmaps have.",
        |call| sketch(call, None, &[], || Ok(Bitmap::intersection())),
    ),
    Function::new(
        &["count_min_sketch"],
        4..=4,
        "A count-min sketch of the values, for an error, a confidence and a seed.",
        count_min,
    ),
    Function::new(
        &["hll_sketch_agg"],
        1..=2,
        "A HyperLogLog sketch of the values.",
        |call| {
            let (inputs, lg_k) = ([key(call, false)?], lg_k(call, 1)?);
            sketch(call, Some(&inputs), &["12"], move || Hll::new(lg_k))
        },
    ),
    Function::new(
        &["hll_union_agg"],
        1..=2,
        "The union of HyperLogLog sketches.",
        |call| {
            let mixes_sizes = call.flag(1)?.unwrap_or(false);
            sketch(call, None, &["false"], move || Ok(Hll::union(mixes_sizes)))
        },
    ),
    Function::new(
        &["theta_sketch_agg"],
        1..=2,
        "A theta sketch of the values.",
        |call| theta_union(call, Some(&[key(call, true)?])),
    ),
    Function::new(
        &["theta_union_agg"],
        1..=2,
        "The union of theta sketches.",
        |call| theta_union(call, None),
    ),
    Function::new(
        &["theta_intersection_agg"],
        1..=1,
        "The intersection of theta sketches.",
        |call| sketch(call, None, &[], || Ok(theta::Intersection::default())),
    ),
    Function::new(
        &["tuple_sketch_agg_double", "tuple_sketch_agg_integer"],
        2..=4,
        "A tuple sketch of keys and their summaries.",
        |call| {
            let key = key(call, true)?;
            call.real(1)?;
            match has_doubles(call) {
                true => tuple_union::<f64>(call, Some(&[key, Float64])),
                false => tuple_union::<i32>(call, Some(&[key, Int32])),
            }
        },
    ),
    Function::new(
        &["tuple_union_agg_double", "tuple_union_agg_integer"],
        1..=3,
        "The union of tuple sketches.",
        |call| match has_doubles(call) {
            true => tuple_union::<f64>(call, None),
            false => tuple_union::<i32>(call, None),
        },
    ),
    Function::new(
        &[
            "tuple_intersection_agg_double",
            "tuple_intersection_agg_integer",
        ],
        1..=2,
        "The intersection of tuple sketches.",
        |call| match has_doubles(call) {
            true => tuple_intersection::<f64>(call),
            false => tuple_intersection::<i32>(call),
        },
    ),
    Function::new(
        &[
            "kll_sketch_agg_bigint",
            "kll_sketch_agg_float",
            "kll_sketch_agg_double",
        ],
        1..=2,
        "A KLL sketch of the values.",
        |call| match (call.name.rsplit('_').next(), call.data_type(0)) {
            (Some("bigint"), given) if given.is_integer() => kll::<i64>(call, Some(&[Int64])),
            (Some("float"), Float32) => kll::<f32>(call, Some(&[Float32])),
            (Some("double"), Float32 | Float64) => kll::<f64>(call, Some(&[Float64])),
            _ => Err(call.wrong_type(0, "the type in its name")),
        },
    ),
    Function::new(
        &[
            "kll_merge_agg_bigint",
            "kll_merge_agg_float",
            "kll_merge_agg_double",
        ],
        1..=2,
        "The union of KLL sketches.",
        |call| match call.name.rsplit('_').next() {
            Some("bigint") => kll::<i64>(call, None),
            Some("float") => kll::<f32>(call, None),
            _ => kll::<f64>(call, None),
        },
    ),
];

/// Without `values`, the aggregate merges sketches. `defaults` name the arguments after its inputs.
fn sketch<S: Sketch + 'static>(
    call: &Call,
    values: Option<&[DataType]>,
    defaults: &[&str],
    start: impl Fn() -> Result<S> + Send + Sync + 'static,
) -> Result<Aggregate> {
    if values.is_none() && !matches!(call.data_type(0), BinaryView | DataType::Null) {
        return Err(call.wrong_type(0, "binary"));
    }
    // A bad size fails the query even if it has no rows.
    let least_result_bytes = start()?.size();
    let recipe = Recipe {
        start: Arc::new(move || Ok(Box::new(start()?))),
        merges: values.is_none(),
    };
    let states = move || Box::new(SketchStates::new(recipe.clone())) as Box<dyn States>;
    let (inputs, given) = (values.unwrap_or(&[BinaryView]), call.plain().len());
    let omitted = defaults.get(given - inputs.len()..).unwrap_or_default();
    let method = Method::Mergeable(Arc::new(states));
    let aggregate = Aggregate {
        least_result_bytes,
        ..Aggregate::new(call, inputs, BinaryView, method).never_null()
    };
    Ok(aggregate.titled(call.title(&call.name, given, omitted)))
}

/// The type whose bytes Spark hashes for the first argument.
fn key(call: &Call, takes_floats: bool) -> Result<DataType> {
    match call.data_type(0) {
        text @ (Utf8View | BinaryView) => Ok(text.clone()),
        given if given.is_integer() || given.is_null() => Ok(Int64),
        given if given.is_floating() && takes_floats => Ok(Float64),
        _ => Err(call.wrong_type(0, "an integer, a string or binary")),
    }
}

fn lg_k(call: &Call, argument: usize) -> Result<i32> {
    Ok(call.number(argument)?.map_or(DEFAULT_LG_K, |n| n as i32))
}

fn mode(call: &Call, argument: usize) -> Result<Mode> {
    let Some(name) = call.constant(argument)? else {
        return Ok(Mode::Sum);
    };
    match name.as_string_view_opt().filter(|name| name.is_valid(0)) {
        Some(name) => Mode::named(name.value(0)),
        None => Err(call.wrong_type(argument, "the name of a mode")),
    }
}

fn has_doubles(call: &Call) -> bool {
    call.name.ends_with("double")
}

fn count_min(call: &Call) -> Result<Aggregate> {
    let key = key(call, false)?;
    let Some(error) = call.number(1)?.filter(|&it| it > 0.0 && it.is_finite()) else {
        return Err(call.out_of_range(1, "a finite error above 0"));
    };
    let Some(confidence) = call.number(2)?.filter(|&it| it > 0.0 && it < 1.0) else {
        return Err(call.out_of_range(2, "a confidence between 0 and 1"));
    };
    let seed = call
        .constant(3)?
        .filter(|it| it.data_type().is_integer() && it.is_valid(0));
    let seed = cast(
        seed.ok_or_else(|| call.wrong_type(3, "an integer"))?,
        &Int64,
    )?;
    // As in Spark, only the low half of a long counts.
    let seed = seed.as_primitive::<Int64Type>().value(0) as i32;
    let layout = Layout::new(error, confidence, seed, key == Int64)?;
    sketch(call, Some(&[key]), &[], move || {
        Ok(CountMin::new(layout.clone()))
    })
}

fn theta_union(call: &Call, values: Option<&[DataType]>) -> Result<Aggregate> {
    let lg_k = lg_k(call, 1)?;
    sketch(call, values, &["12"], move || Theta::new(lg_k))
}

fn tuple_union<T: Amount>(call: &Call, values: Option<&[DataType]>) -> Result<Aggregate> {
    let inputs = values.map_or(1, <[_]>::len);
    let (lg_k, mode) = (lg_k(call, inputs)?, mode(call, inputs + 1)?);
    let start = move || Tuple::<T>::new(lg_k, mode);
    sketch(call, values, &["12", "sum"], start)
}

fn tuple_intersection<T: Amount>(call: &Call) -> Result<Aggregate> {
    let mode = mode(call, 1)?;
    let start = move || Ok(tuple::Intersection::<T>::new(mode));
    sketch(call, None, &["sum"], start)
}

fn kll<T: Item>(call: &Call, values: Option<&[DataType]>) -> Result<Aggregate> {
    let k = call.number(1)?.map(|k| k as i32);
    sketch(call, values, &[], move || Kll::<T>::new(k))
}
