//! `approx_count_distinct`.

use arrow::datatypes::DataType;

use crate::calls::call;
use crate::data::{Kind, Skew, Table};
use crate::disk::TestDisk;
use crate::setup::{AMPLE, Case, SETUPS};
use crate::value::Value::{Int, Real};

/// Of the `count` longs from `first` on.
fn estimate(first: usize, count: usize, deviation: f64) -> f64 {
    let table = Table::new(count).with_each("n", DataType::Int64, |row| Int((first + row) as i128));
    let specs = [call("approx_count_distinct", &["n"]).and(Real(deviation))];
    let outcome = Case::new(&table, &[], &specs).run(AMPLE, &TestDisk::default());
    outcome.unwrap().groups[&Vec::new()][0].real().unwrap()
}

#[test]
fn small_and_large_counts_are_sparks() {
    for (count, spark) in [(100, 103.0), (300, 296.0), (20_000, 19_522.0)] {
        assert_eq!(estimate(0, count, 0.05), spark);
    }
}

#[test]
fn counts_between_them_are_near_sparks() {
    for (count, spark) in [(500, 484.0), (1000, 1026.0), (2000, 1947.0)] {
        assert!((estimate(0, count, 0.05) / spark - 1.0).abs() < 0.05);
    }
}

#[test]
fn the_error_has_the_deviation_that_was_asked_for_and_no_bias() {
    const TRIALS: usize = 40;
    for deviation in [0.2, 0.05, 0.02] {
        for count in [50, 450, 1000, 2500, 8000, 25_000] {
            let error = |trial| estimate(trial * count, count, deviation) / count as f64 - 1.0;
            let errors: Vec<f64> = (0..TRIALS).map(error).collect();
            let mean = |power| errors.iter().map(|e| e.powi(power)).sum::<f64>() / TRIALS as f64;
            let (bias, spread) = (mean(1), mean(2).sqrt());
            assert!(
                bias.abs() < deviation / 2.0 && spread < 1.3 * deviation,
                "{count} values within {deviation}: off by {bias} ± {spread}"
            );
        }
    }
}

#[test]
fn the_estimate_depends_only_on_the_set_of_values() {
    let specs = [0.39, 0.05, 0.005].map(|deviation| {
        let spec = call("approx_count_distinct", &["value"]).and(Real(deviation));
        [spec.clone(), spec.distinct()]
    });
    for kind in [Kind::Long, Kind::Double, Kind::Text, Kind::Struct] {
        let table = Table::new(20_000)
            .with("key", Kind::Counter, Skew::Hot)
            .with("value", kind, Skew::Uniform(3000));
        let case = Case::new(&table, &["key"], specs.as_flattened());
        let [first, others @ ..] =
            SETUPS.map(|setup| case.run(setup, &TestDisk::default()).unwrap().groups);
        assert!(others.iter().all(|other| *other == first), "{kind:?}");
        let mut pairs = first.values().flat_map(|results| results.chunks(2));
        assert!(pairs.all(|pair| pair[0] == pair[1]), "{kind:?}");
    }
}

#[test]
fn small_groups_do_not_pay_for_a_whole_sketch() {
    let table = Table::new(20_000).with("n", Kind::Counter, Skew::AllDistinct);
    let specs = [call("approx_count_distinct", &["n"]).and(Real(0.01))];
    let [outcome] = Case::new(&table, &["n"], &specs).check([AMPLE]);
    // Their registers would take 312 MiB.
    assert!(outcome.peak < 16 << 20, "{} bytes", outcome.peak);
}
