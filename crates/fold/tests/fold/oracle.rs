//! What each aggregate means, written for plainness: a row at a time, and sorting where it helps.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::DataType;
use keyfold_fold::Ranking;
use keyfold_sketches::kll::Kll;
use keyfold_sketches::tuple::{self, Mode};
use keyfold_sketches::{hll, theta};

use crate::calls::Spec;
use crate::data::{Series, Table};
use crate::value::Value::{self, Int, List, Null, Real};

/// The call's columns, and then those of its order or its frequency.
type Row<'a> = Vec<&'a Value>;

/// The result of `spec` over some rows of `table`.
pub fn expected(spec: &Spec, table: &Table, rows: impl Iterator<Item = usize>) -> Value {
    let names = spec.columns.iter().chain(spec.order.iter().map(|o| &o.0));
    let columns: Vec<&Series> = names
        .chain(&spec.frequency)
        .map(|name| table.get(name))
        .collect();
    let filter = spec.filter.map(|name| table.get(name));
    let kept = rows.filter(|&row| filter.is_none_or(|filter| filter.values[row] == Int(1)));
    let mut rows: Vec<Row> = kept
        .map(|row| columns.iter().map(|column| &column.values[row]).collect())
        .collect();
    if spec.distinct || spec.name == "collect_set" {
        rows = BTreeSet::from_iter(rows).into_iter().collect();
    }
    if spec.frequency.is_some() {
        let times = |row: &Row| row[1].int().unwrap_or(0) as usize;
        rows = rows
            .iter()
            .flat_map(|row| vec![row.clone(); times(row)])
            .collect();
    }
    let mut skip_nulls = |columns: std::ops::Range<usize>| {
        rows.retain(|row| !row[columns.clone()].iter().any(|value| value.is_null()));
    };
    match spec.name {
        "top" | "approx_top_k" => {}
        "min_by" | "max_by" => skip_nulls(1..2),
        "first" | "first_value" | "any_value" | "last" | "last_value" => {
            skip_nulls(0..usize::from(spec.ignore_nulls == Some(true)));
        }
        _ if spec.ignore_nulls == Some(false) && spec.name != "collect_union" => {}
        _ => skip_nulls(0..spec.columns.len().max(1)),
    }
    aggregate(spec, &columns[0].column.data_type, rows).unwrap_or(Null)
}

pub fn agrees(spec: &Spec, expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        // Five times the default standard deviation, and two collisions in a small group.
        (Int(exact), Int(estimate)) if spec.name == "approx_count_distinct" => {
            (exact - estimate).abs() <= (exact / 4 + 2).min(*exact)
        }
        (_, Value::Bytes(sketch))
            if spec.name.contains("sketch") || spec.name.contains("bitmap") =>
        {
            expected.is_close_to(&read_sketch(spec.name, sketch).unwrap())
        }
        (_, List(items)) if is_a_set(spec) => {
            let mut items = items.clone();
            items.sort();
            expected.is_close_to(&List(items))
        }
        _ => expected.is_close_to(found),
    }
}

/// What the oracle knows of a sketch. Those of the tests are small enough to be exact.
fn read_sketch(name: &str, sketch: &[u8]) -> keyfold_types::Result<Value> {
    let count = match name {
        "bitmap_construct_agg" => sketch.iter().map(|byte| f64::from(byte.count_ones())).sum(),
        "hll_sketch_agg" => hll::estimate(sketch)?.round(),
        "theta_sketch_agg" => theta::estimate(sketch)?,
        "kll_sketch_agg_bigint" => Kll::<i64>::read(sketch)?.count() as f64,
        "kll_sketch_agg_float" => Kll::<f32>::read(sketch)?.count() as f64,
        "kll_sketch_agg_double" => Kll::<f64>::read(sketch)?.count() as f64,
        "tuple_sketch_agg_double" => return tuple::total::<f64, f64>(sketch, Mode::Sum).map(Real),
        _ => tuple::total::<i32, i64>(sketch, Mode::Sum)? as i32 as f64,
    };
    Ok(Int(count as i128))
}

fn is_a_set(spec: &Spec) -> bool {
    let is_a_list = matches!(spec.name, "collect_list" | "array_agg");
    matches!(spec.name, "collect_set" | "collect_union") || is_a_list && spec.distinct
}

fn aggregate(spec: &Spec, input: &DataType, mut rows: Vec<Row>) -> Option<Value> {
    let values: Vec<&Value> = rows.iter().map(|row| row[0]).collect();
    let integers = || values.iter().filter_map(|value| value.int());
    let reals =
        |column: usize| -> Vec<f64> { rows.iter().filter_map(|row| row[column].real()).collect() };
    let count = rows.len() as i128;
    let is_exact = matches!(input, DataType::Decimal128(..) | DataType::Duration(_));
    match spec.name {
        "count" | "regr_count" => Some(Int(count)),
        "count_if" => Some(Int(integers().sum())),
        "approx_count_distinct" => Some(Int(BTreeSet::from_iter(values).len() as i128)),
        "collect_list" | "array_agg" | "collect_set" => {
            Some(List(values.into_iter().cloned().collect()))
        }
        "top" => Some(top(spec, rows)),
        "collect_union" => {
            let elements = values.into_iter().flat_map(|array| match array {
                List(elements) => elements.clone(),
                _ => Vec::new(),
            });
            let kept =
                elements.filter(|value| !value.is_null() || spec.ignore_nulls == Some(false));
            Some(List(BTreeSet::from_iter(kept).into_iter().collect()))
        }
        "bitmap_construct_agg" | "hll_sketch_agg" | "theta_sketch_agg" => {
            let counted = values
                .into_iter()
                .filter(|value| value.bytes() != Some(b""));
            Some(Int(BTreeSet::from_iter(counted).len() as i128))
        }
        "tuple_sketch_agg_double" => Some(Real(reals(1).iter().sum())),
        "tuple_sketch_agg_integer" => {
            let total: i128 = rows.iter().filter_map(|row| row[1].int()).sum();
            Some(Int((total as i32).into()))
        }
        name if name.starts_with("kll") => {
            let ranked = values
                .iter()
                .filter(|value| !value.real().is_some_and(f64::is_nan));
            Some(Int(ranked.count() as i128))
        }
        _ if rows.is_empty() && spec.name != "approx_top_k" => None,

        // With a bin for every value, none merge.
        "histogram_numeric" => {
            rows.sort();
            let bin = |rows: &[Row]| List(vec![rows[0][0].clone(), Real(rows.len() as f64)]);
            Some(List(rows.chunk_by(|a, b| a == b).map(bin).collect()))
        }

        "sum" | "try_sum" if input.is_floating() => Some(Real(reals(0).iter().sum())),
        "sum" | "try_sum" if is_exact => Some(Int(integers().sum())),
        "sum" => Some(Int((integers().sum::<i128>() as i64).into())),
        "try_sum" => Some(Int(i64::try_from(integers().sum::<i128>()).ok()?.into())),
        "product" => Some(Real(reals(0).iter().product())),
        "avg" | "mean" | "try_avg" if is_exact => {
            let is_decimal = matches!(input, DataType::Decimal128(..));
            let total = integers().sum::<i128>() * if is_decimal { 10_000 } else { 1 };
            let rounds_up = 2 * (total % count).abs() >= count;
            Some(Int(total / count + total.signum() * i128::from(rounds_up)))
        }
        "avg" | "mean" | "try_avg" | "regr_avgy" => Some(Real(mean(&reals(0)))),
        "regr_avgx" => Some(Real(mean(&reals(1)))),
        "min" | "bool_and" | "every" => values.into_iter().min().cloned(),
        "max" | "bool_or" | "some" | "any" => values.into_iter().max().cloned(),
        "bit_and" => integers().reduce(|a, b| a & b).map(Int),
        "bit_or" => integers().reduce(|a, b| a | b).map(Int),
        "bit_xor" => integers().reduce(|a, b| a ^ b).map(Int),
        "first" | "first_value" | "any_value" => values.first().copied().cloned(),
        "last" | "last_value" => values.last().copied().cloned(),
        "min_by" | "max_by" => {
            rows.sort_by_key(|row| row[1]);
            if spec.name == "max_by" {
                rows.reverse();
            }
            let mut best = rows.iter().map(|row| row[0].clone());
            match &spec.constant {
                Some(limit) => Some(List(best.take(limit.int()? as usize).collect())),
                None => best.next(),
            }
        }
        "approx_top_k" => {
            let distinct = BTreeSet::from_iter(values.iter().copied()).into_iter();
            let count = |item: &Value| values.iter().filter(|value| **value == item).count();
            let mut counted: Vec<_> = distinct.map(|item| (item, count(item) as i128)).collect();
            counted.sort_by_key(|&(_, count)| -count);
            counted.truncate(spec.constant.as_ref().and_then(Value::int).unwrap_or(5) as usize);
            let pair = |(item, count): (&Value, i128)| List(vec![item.clone(), Int(count)]);
            Some(List(counted.into_iter().map(pair).collect()))
        }
        "mode" => {
            let mut counts: BTreeMap<&Value, usize> = BTreeMap::new();
            for value in values {
                *counts.entry(value).or_default() += 1;
            }
            let most = counts.values().max()?;
            let modes = counts.iter().filter(|(_, count)| *count == most);
            let mut modes = modes.map(|(&value, _)| value.clone());
            match is_descending(spec) {
                true => modes.next_back(),
                false => modes.next(),
            }
        }
        "listagg" | "string_agg" => {
            rows.sort_by(|a, b| compare(spec, a, b));
            let words: Vec<&[u8]> = rows.iter().filter_map(|row| row[0].bytes()).collect();
            let delimiter = spec.constant.as_ref().and_then(Value::bytes);
            Some(Value::text(words.join(delimiter.unwrap_or_default())))
        }
        name if name == "median" || name.contains("percentile") => percentiles(spec, values),
        name if spec.columns.len() == 2 => of_pairs(name, &reals(0), &reals(1)).map(Real),
        name => of_moments(name, &reals(0)).map(Real),
    }
}

fn is_descending(spec: &Spec) -> bool {
    spec.order.iter().any(|(_, options)| options.descending)
}

fn compare(spec: &Spec, a: &Row, b: &Row) -> Ordering {
    let keys = (spec.columns.len()..).zip(&spec.order);
    keys.map(|(column, (_, options))| a[column].compare(b[column], *options))
        .fold(Ordering::Equal, Ordering::then)
}

fn top(spec: &Spec, mut rows: Vec<Row>) -> Value {
    let (ranking, limit) = spec.top.unwrap();
    rows.sort_by(|a, b| compare(spec, a, b));
    let (mut winners, mut passed) = (Vec::new(), 0);
    let runs = rows.chunk_by(|a, b| compare(spec, a, b).is_eq());
    for (earlier_runs, ties) in runs.enumerate() {
        for (place, row) in ties.iter().enumerate() {
            let number = 1 + match ranking {
                Ranking::RowNumber => passed + place,
                Ranking::Rank => passed,
                Ranking::DenseRank => earlier_runs,
            };
            if number <= limit {
                let fields = row[..spec.columns.len()].iter().copied().cloned();
                winners.push(List(fields.chain([Int(number as i128)]).collect()));
            }
        }
        passed += ties.len();
    }
    List(winners)
}

fn percentiles(spec: &Spec, mut values: Vec<&Value>) -> Option<Value> {
    values.sort();
    if is_descending(spec) {
        values.reverse();
    }
    let count = values.len() as f64;
    let at = |fraction: &Value| {
        let fraction = fraction.real()?;
        let nearest = values[((fraction * count).ceil() as usize).saturating_sub(1)];
        match spec.name {
            "percentile_approx" | "approx_percentile" => Some(nearest.clone()),
            "percentile_disc" => nearest.real().map(Real),
            "median" | "percentile" | "percentile_cont" => {
                let position = fraction * (count - 1.0);
                let below = values[position.floor() as usize].real()?;
                let above = values[position.ceil() as usize].real()?;
                Some(Real(below + (above - below) * position.fract()))
            }
            name => panic!("`{name}` has no oracle"),
        }
    };
    match &spec.constant {
        Some(List(fractions)) => fractions.iter().map(at).collect::<Option<_>>().map(List),
        Some(fraction) => at(fraction),
        None => at(&Real(0.5)),
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn centred(values: &[f64]) -> Vec<f64> {
    let mean = mean(values);
    values.iter().map(|value| value - mean).collect()
}

fn divide(a: f64, b: f64) -> Option<f64> {
    (b != 0.0).then(|| a / b)
}

fn of_moments(name: &str, values: &[f64]) -> Option<f64> {
    let (n, distances) = (values.len() as f64, centred(values));
    let moment = |power| distances.iter().map(|d| d.powi(power)).sum::<f64>() / n;
    match name {
        "var_pop" => Some(moment(2)),
        "variance" | "var_samp" => divide(moment(2) * n, n - 1.0),
        "stddev_pop" => Some(moment(2).sqrt()),
        "stddev" | "std" | "stddev_samp" => of_moments("var_samp", values).map(f64::sqrt),
        "skewness" => divide(moment(3), moment(2).powf(1.5)),
        "kurtosis" => Some(divide(moment(4), moment(2).powi(2))? - 3.0),
        _ => panic!("`{name}` has no oracle"),
    }
}

fn of_pairs(name: &str, y: &[f64], x: &[f64]) -> Option<f64> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (n, dy, dx) = (x.len() as f64, centred(y), centred(x));
    let (sxx, syy, sxy) = (dot(&dx, &dx), dot(&dy, &dy), dot(&dx, &dy));
    match name {
        "covar_pop" => Some(sxy / n),
        "covar_samp" => divide(sxy, n - 1.0),
        "corr" => divide(sxy, (sxx * syy).sqrt()),
        "regr_slope" => divide(sxy, sxx),
        "regr_intercept" => Some(mean(y) - divide(sxy, sxx)? * mean(x)),
        "regr_r2" if sxx != 0.0 && syy == 0.0 => Some(1.0),
        "regr_r2" => divide(sxy * sxy, sxx * syy),
        "regr_sxx" => Some(sxx),
        "regr_syy" => Some(syy),
        "regr_sxy" => Some(sxy),
        _ => panic!("`{name}` has no oracle"),
    }
}
