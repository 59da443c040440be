//! Reading and combining the sketches that aggregates give.

use arrow::array::ArrayRef;
use arrow::datatypes::ArrowNativeType;
use keyfold_sketches::hll::{self, Hll};
use keyfold_sketches::kll::{Item, Kll};
use keyfold_sketches::theta::{self, Theta};
use keyfold_sketches::tuple::{self, Amount, Mode, Tuple};
use keyfold_sketches::{DEFAULT_LG_K, merged};
use keyfold_types::{DataType, Result};

use crate::Typed;
use crate::binding::Call;
use crate::binding::Omitted::{False, Number, Word};
use crate::binding::Param::{Any, Bool, Bytes, Double, Int, Long, Text};
use crate::kernel::{Args, Values, make_lists, primitive};
use crate::registry::{Function, function};

pub(crate) const FUNCTIONS: &[Function] = &[
    function(
        "hll_sketch_estimate",
        "The number of distinct values in a HyperLogLog sketch.",
    )
    .takes(&[Bytes])
    .returns(Long)
    .runs(|a| of_each(a, |sketch| Ok(hll::estimate(sketch)?.round() as i64))),
    function("hll_union", "The union of two HyperLogLog sketches.")
        .takes(&[Bytes, Bytes, Bool])
        .defaults(&[False])
        .runs(hll_union),
    function(
        "theta_sketch_estimate",
        "The number of distinct values in a theta sketch.",
    )
    .takes(&[Bytes])
    .returns(Long)
    .runs(|a| of_each(a, |sketch| Ok(theta::estimate(sketch)?.round() as i64))),
    function("theta_union", "The union of two theta sketches.")
        .takes(&[Bytes, Bytes, Int])
        .defaults(&[Number(DEFAULT_LG_K)])
        .runs(|a| {
            of_pairs(a, |row, left, right| {
                merged(Theta::new(a.ints(2)[row])?, left, right)
            })
        }),
    function(
        "theta_intersection",
        "The intersection of two theta sketches.",
    )
    .takes(&[Bytes, Bytes])
    .runs(|a| {
        of_pairs(a, |_, left, right| {
            merged(theta::Intersection::default(), left, right)
        })
    }),
    function(
        "theta_difference",
        "The values of one theta sketch that another lacks.",
    )
    .takes(&[Bytes, Bytes])
    .runs(|a| of_pairs(a, |_, left, right| theta::difference(left, right))),
    tuple_estimate::<f64>("tuple_sketch_estimate_double"),
    tuple_estimate::<i32>("tuple_sketch_estimate_integer"),
    tuple_share::<f64>("tuple_sketch_theta_double"),
    tuple_share::<i32>("tuple_sketch_theta_integer"),
    tuple_total::<f64, f64>("tuple_sketch_summary_double").returns(Double),
    tuple_total::<i32, i64>("tuple_sketch_summary_integer").returns(Long),
    tuple_union::<f64, false>("tuple_union_double"),
    tuple_union::<i32, false>("tuple_union_integer"),
    tuple_union::<f64, true>("tuple_union_theta_double"),
    tuple_union::<i32, true>("tuple_union_theta_integer"),
    tuple_intersection::<f64, false>("tuple_intersection_double"),
    tuple_intersection::<i32, false>("tuple_intersection_integer"),
    tuple_intersection::<f64, true>("tuple_intersection_theta_double"),
    tuple_intersection::<i32, true>("tuple_intersection_theta_integer"),
    tuple_difference::<f64, false>("tuple_difference_double"),
    tuple_difference::<i32, false>("tuple_difference_integer"),
    tuple_difference::<f64, true>("tuple_difference_theta_double"),
    tuple_difference::<i32, true>("tuple_difference_theta_integer"),
    kll_count::<i64>("kll_sketch_get_n_bigint"),
    kll_count::<f32>("kll_sketch_get_n_float"),
    kll_count::<f64>("kll_sketch_get_n_double"),
    kll_text::<i64>("kll_sketch_to_string_bigint"),
    kll_text::<f32>("kll_sketch_to_string_float"),
    kll_text::<f64>("kll_sketch_to_string_double"),
    kll_merge::<i64>("kll_sketch_merge_bigint"),
    kll_merge::<f32>("kll_sketch_merge_float"),
    kll_merge::<f64>("kll_sketch_merge_double"),
    kll_quantile::<i64>("kll_sketch_get_quantile_bigint")
        .binds(|c| bind_probe(c, DataType::Double, DataType::Long)),
    kll_quantile::<f32>("kll_sketch_get_quantile_float")
        .binds(|c| bind_probe(c, DataType::Double, DataType::Float)),
    kll_quantile::<f64>("kll_sketch_get_quantile_double")
        .binds(|c| bind_probe(c, DataType::Double, DataType::Double)),
    kll_rank::<i64>("kll_sketch_get_rank_bigint")
        .binds(|c| bind_probe(c, DataType::Long, DataType::Double)),
    kll_rank::<f32>("kll_sketch_get_rank_float")
        .binds(|c| bind_probe(c, DataType::Float, DataType::Double)),
    kll_rank::<f64>("kll_sketch_get_rank_double")
        .binds(|c| bind_probe(c, DataType::Double, DataType::Double)),
];

fn of_each<T: ArrowNativeType>(a: &Args, read: fn(&[u8]) -> Result<T>) -> Result<ArrayRef> {
    let sketches = a.blobs(0);
    a.each(|row| read(&sketches[row]).map(Some))
}

fn of_pairs(
    a: &Args,
    combine: impl Fn(usize, &[u8], &[u8]) -> Result<Vec<u8>>,
) -> Result<ArrayRef> {
    let (left, right) = (a.blobs(0), a.blobs(1));
    a.try_each_blob(&mut |row, out| {
        *out = combine(row, &left[row], &right[row])?;
        Ok(Some(()))
    })
}

fn hll_union(a: &Args) -> Result<ArrayRef> {
    let mixes_sizes = arrow::array::as_boolean_array(&a.values[2]);
    of_pairs(a, |row, left, right| {
        let union = Hll::union(mixes_sizes.value(a.position(2, row)));
        merged(union, left, right)
    })
}

const fn tuple_estimate<T: Amount>(name: &'static str) -> Function {
    function(name, "The number of distinct keys in a tuple sketch.")
        .takes(&[Bytes])
        .returns(Double)
        .runs(|a| of_each(a, tuple::estimate::<T>))
}

const fn tuple_share<T: Amount>(name: &'static str) -> Function {
    function(name, "The share of its keys that a tuple sketch keeps.")
        .takes(&[Bytes])
        .returns(Double)
        .runs(|a| of_each(a, tuple::share::<T>))
}

const fn tuple_total<T: Amount, Total: Amount + From<T> + ArrowNativeType>(
    name: &'static str,
) -> Function {
    function(name, "The summaries in a tuple sketch, combined.")
        .takes(&[Bytes, Text])
        .defaults(&[Word("sum")])
        .runs(|a| {
            let sketches = a.blobs(0);
            a.each(|row| tuple::total::<T, Total>(&sketches[row], mode(a, 1, row)?).map(Some))
        })
}

fn mode(a: &Args, index: usize, row: usize) -> Result<Mode> {
    Mode::named(&a.texts(index)[row])
}

fn as_tuple<T: Amount, const THETA: bool>(sketch: &[u8], mode: Mode) -> Result<Vec<u8>> {
    match THETA {
        true => tuple::from_theta::<T>(sketch, mode),
        false => Ok(sketch.to_vec()),
    }
}

const fn tuple_union<T: Amount, const THETA: bool>(name: &'static str) -> Function {
    function(name, "The union of a tuple sketch and another sketch.")
        .takes(&[Bytes, Bytes, Int, Text])
        .defaults(&[Number(DEFAULT_LG_K), Word("sum")])
        .runs(|a| {
            of_pairs(a, |row, left, right| {
                let mode = mode(a, 3, row)?;
                let union = Tuple::<T>::new(a.ints(2)[row], mode)?;
                merged(union, left, &as_tuple::<T, THETA>(right, mode)?)
            })
        })
}

const fn tuple_intersection<T: Amount, const THETA: bool>(name: &'static str) -> Function {
    function(name, "The keys of a tuple sketch that another sketch has.")
        .takes(&[Bytes, Bytes, Text])
        .defaults(&[Word("sum")])
        .runs(|a| {
            of_pairs(a, |row, left, right| {
                let mode = mode(a, 2, row)?;
                let common = tuple::Intersection::<T>::new(mode);
                merged(common, left, &as_tuple::<T, THETA>(right, mode)?)
            })
        })
}

const fn tuple_difference<T: Amount, const THETA: bool>(name: &'static str) -> Function {
    function(name, "The keys of a tuple sketch that another lacks.")
        .takes(&[Bytes, Bytes])
        .runs(|a| {
            of_pairs(a, |_, left, right| {
                tuple::difference::<T>(left, &as_tuple::<T, THETA>(right, Mode::Sum)?)
            })
        })
}

const fn kll_count<T: Item>(name: &'static str) -> Function {
    function(name, "The number of values that a KLL sketch has seen.")
        .takes(&[Bytes])
        .returns(Long)
        .runs(|a| of_each(a, |sketch| Ok(Kll::<T>::read(sketch)?.count() as i64)))
}

const fn kll_text<T: Item>(name: &'static str) -> Function {
    function(name, "A description of a KLL sketch.")
        .takes(&[Bytes])
        .returns(Text)
        .runs(|a| {
            let sketches = a.blobs(0);
            a.try_each_text(&mut |row, out| {
                *out = Kll::<T>::read(&sketches[row])?.describe();
                Ok(Some(()))
            })
        })
}

const fn kll_merge<T: Item>(name: &'static str) -> Function {
    function(name, "The union of two KLL sketches.")
        .takes(&[Bytes, Bytes])
        .runs(|a| {
            of_pairs(a, |_, left, right| {
                merged(Kll::<T>::new(None)?, left, right)
            })
        })
}

const fn kll_quantile<T: Item + ArrowNativeType>(name: &'static str) -> Function {
    function(name, "The value at each given rank of a KLL sketch.")
        .takes(&[Bytes, Any])
        .nullable()
        .runs(|a| probe(a, Kll::<T>::quantile))
}

const fn kll_rank<T: Item + ArrowNativeType>(name: &'static str) -> Function {
    function(name, "The rank of each given value in a KLL sketch.")
        .takes(&[Bytes, Any])
        .nullable()
        .runs(|a| probe(a, |sketch: &Kll<T>, value| Ok(sketch.rank(value))))
}

/// The second argument is one question, or an array of them.
fn bind_probe(c: &mut Call, question: DataType, answer: DataType) -> Result<Typed> {
    if let DataType::Array { .. } = c.data_type(1) {
        c.cast(1, &DataType::array(question, true))?;
        return c.finish(DataType::array(answer, false));
    }
    c.cast(1, &question)?;
    c.finish(answer)
}

/// An empty sketch gives null, and so does a null among the questions.
fn probe<T: Item, Question: ArrowNativeType, Answer: ArrowNativeType>(
    a: &Args,
    ask: fn(&Kll<T>, Question) -> Result<Option<Answer>>,
) -> Result<ArrayRef> {
    let sketches = a.blobs(0);
    let arrow::datatypes::DataType::List(element) = a.arrow_result else {
        let questions = a.values(1);
        return a.each(|row| ask(&Kll::read(&sketches[row])?, questions[row]));
    };
    let lists = a.lists(1);
    let questions = Values::of(&lists.elements);
    let answers = a.gather(&mut |row, answers| {
        let sketch = Kll::read(&sketches[row])?;
        for at in lists.range(row) {
            match ask(&sketch, questions[at])?.filter(|_| !lists.is_null(at)) {
                Some(answer) => answers.push(answer),
                None => return Ok(None),
            }
        }
        Ok(Some(()))
    })?;
    let elements = primitive(element.data_type(), answers.items, None)?;
    make_lists(a.arrow_result, &answers.ends, elements, answers.nulls)
}
