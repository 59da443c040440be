//! Every aggregate, alone and among others.

use arrow::datatypes::DataType;
use keyfold_fold::{Argument, Call, bind, reference};

use crate::calls::{DESCENDING, Spec, call, examples, inputs, variants};
use crate::data::{Kind, Skew, Storage, Table};
use crate::disk::TestDisk;
use crate::setup::{AMPLE, Case, MODEST, SETUPS, Setup, TIGHT};
use crate::value::Value::{Int, Null, Real};
use crate::value::array_of;

fn all_variants() -> Vec<Spec> {
    examples().iter().flat_map(variants).collect()
}

/// The examples come from the registry, so a new aggregate fails here until it has an oracle.
#[test]
fn each_aggregate_is_right_alone() {
    let table = inputs(3000).with("key", Kind::Counter, Skew::Uniform(600));
    for spec in all_variants() {
        Case::new(&table, &["key"], &[spec]).check([AMPLE, TIGHT]);
    }
}

#[test]
fn aggregates_are_right_together_under_every_skew() {
    // A whale's string has to be whole, which a tight budget refuses.
    let mut specs = all_variants();
    specs.retain(|spec| !matches!(spec.name, "listagg" | "string_agg"));
    for (turn, skew) in Skew::ALL.into_iter().enumerate() {
        println!("{skew:?}");
        let table = inputs(4000).with("key", Kind::Counter, skew);
        let some: Vec<Spec> = specs.iter().skip(turn).step_by(7).cloned().collect();
        let [ample, _, tight] = Case::new(&table, &["key"], &some).check(SETUPS);
        assert_eq!((ample.files, ample.whales), (0, 0));
        assert!(tight.writes > tight.files, "files are spilled to again");
    }
}

#[test]
fn a_hot_key_or_a_mostly_null_input_changes_no_state() {
    let table =
        inputs(5000)
            .with("key", Kind::Byte, Skew::Hot)
            .with("x", Kind::Quarter, Skew::HotNull);
    let mut specs = all_variants();
    specs.retain(|spec| spec.bind(&table).0.is_mergeable());
    let setup = Setup {
        batch_rows: 2000,
        ..AMPLE
    };
    Case::new(&table, &["key"], &specs).check([setup]);
}

#[test]
fn without_keys_there_is_one_group_even_of_no_rows() {
    let specs = all_variants();
    for rows in [0, 1, 2, 500] {
        let table = inputs(rows);
        let several = Setup {
            threads: 3,
            ..AMPLE
        };
        Case::new(&table, &[], &specs).check([AMPLE, several]);
        for spec in specs.iter().step_by(5) {
            Case::new(&table, &[], std::slice::from_ref(spec)).check([several]);
        }
    }
}

#[test]
fn with_keys_no_rows_make_no_group() {
    let [outcome] = Case::new(&inputs(0), &["word"], &examples()).check([MODEST]);
    assert!(outcome.groups.is_empty());
}

#[test]
fn batches_of_any_size_give_one_answer() {
    let (table, specs) = (inputs(300), examples());
    let setups = [1, 7, 64].map(|batch_rows| Setup {
        batch_rows,
        threads: 3,
        ..AMPLE
    });
    Case::new(&table, &["few"], &specs).check(setups);
}

#[test]
fn a_group_whose_rows_are_all_filtered_out_remains() {
    let table = inputs(200).with_each("never", DataType::Boolean, |row| match row % 2 {
        0 => Int(0),
        _ => Null,
    });
    for spec in all_variants().into_iter().filter(|s| s.filter.is_some()) {
        Case::new(&table, &["few"], &[spec.filter("never")]).check([AMPLE]);
    }
}

#[test]
fn values_of_every_type_are_chosen_counted_and_collected() {
    let specs = [
        call("min", &["value"]),
        call("max", &["value"]),
        call("first", &["value"]),
        call("last", &["value"]).ignoring_nulls(true),
        call("max_by", &["value", "unique"]),
        call("min_by", &["value", "value"]),
        call("min_by", &["value", "value"]).and(Int(3)),
        call("max_by", &["value", "value"]).and(Int(3)),
        call("count", &["value"]),
        call("count", &["value"]).distinct().filter("flag"),
        call("approx_count_distinct", &["value"]),
        call("mode", &["value"]),
        call("mode", &[]).ordered_by("value", DESCENDING),
        call("collect_list", &["value"]),
        call("collect_set", &["value"]),
    ];
    let plain = Kind::ALL.map(|kind| (kind, Storage::Plain));
    let compact = [
        (Kind::Counter, Storage::Narrowed(DataType::Int8)),
        (Kind::Text, Storage::Coded),
        (Kind::Word, Storage::PartlyCoded),
        (Kind::Text, Storage::Given),
    ];
    for (kind, storage) in plain.into_iter().chain(compact) {
        println!("{kind:?} {storage:?}");
        let table = Table::new(3000)
            .with("key", Kind::Counter, Skew::Hot)
            .with("flag", Kind::Boolean, Skew::Uniform(2))
            .with("unique", Kind::Counter, Skew::AllDistinct)
            .with_stored("value", kind, Skew::Uniform(100), storage);
        Case::new(&table, &["key"], &specs).check([AMPLE, TIGHT]);
    }
}

#[test]
fn narrowed_integers_are_added_up_in_their_own_type() {
    let names = ["sum", "avg", "min", "bit_xor", "stddev", "median"];
    let specs = names.map(|name| variants(&call(name, &["n"]))).concat();
    for narrow in [DataType::Int8, DataType::Int16, DataType::Int32] {
        let storage = Storage::Narrowed(narrow);
        let table = Table::new(5000)
            .with("key", Kind::Counter, Skew::Hot)
            .with("flag", Kind::Boolean, Skew::Uniform(2))
            .with_stored("n", Kind::Counter, Skew::Uniform(128), storage);
        Case::new(&table, &["key"], &specs).check(SETUPS);
    }
}

#[test]
fn hundreds_of_aggregates_stay_within_the_budget() {
    let table = Table::new(8000).with("x", Kind::Quarter, Skew::AllDistinct);
    let specs = vec![call("kurtosis", &["x"]); 100];
    let setup = Setup {
        budget: 16 << 20,
        ..AMPLE
    };
    let [outcome] = Case::new(&table, &["x"], &specs).check([setup]);
    assert!(outcome.peak <= setup.budget, "{} bytes", outcome.peak);
}

#[test]
fn a_sum_fails_only_if_the_total_overflows() {
    let sum = [Spec {
        ansi: true,
        ..call("sum", &["n"])
    }];
    let run = |values: &[i64]| {
        let table = Table::new(values.len());
        let table = table.with_each("n", DataType::Int64, |row| Int(values[row].into()));
        Case::new(&table, &[], &sum).run(MODEST, &TestDisk::default())
    };
    let groups = run(&[i64::MAX, 1, -2]).unwrap().groups;
    assert_eq!(groups[&Vec::new()], [Int((i64::MAX - 1).into())]);
    let error = run(&[i64::MAX, 1]).err().unwrap();
    assert_eq!(error.condition(), "ARITHMETIC_OVERFLOW");
}

#[test]
fn moments_keep_their_digits_far_from_zero() {
    let offset = |row: usize| (row * row % 101) as f64;
    let table = Table::new(4096)
        .with_each("x", DataType::Float64, |row| Real(1e8 + offset(row)))
        .with_each("y", DataType::Float64, |row| Real(offset(row / 2) - 1e8));
    let specs = [
        call("variance", &["x"]),
        call("kurtosis", &["x"]),
        call("corr", &["y", "x"]),
    ];
    Case::new(&table, &[], &specs).check(SETUPS);
}

#[test]
fn calls_are_equal_only_if_they_compute_the_same() {
    let table = inputs(0);
    let percentile = |column, fraction| {
        let spec = call("percentile", &[column]).and(Real(fraction));
        spec.bind(&table).0
    };
    assert_eq!(percentile("x", 0.5), percentile("y", 0.5));
    assert_ne!(percentile("x", 0.5), percentile("x", 0.25));
    assert_ne!(percentile("x", 0.5), percentile("int", 0.5));
}

#[test]
fn no_call_panics_whatever_its_arguments() {
    for (name, _) in reference() {
        for (kind, count) in Kind::ALL
            .into_iter()
            .flat_map(|k| (0..5).map(move |n| (k, n)))
        {
            for value in [None, Some(Null), Some(kind.value(0)), Some(kind.value(9))] {
                let argument = Argument {
                    name: "a".into(),
                    data_type: kind.data_type(),
                    constant: value.map(|v| array_of(&[v], &kind.data_type())),
                };
                for orders in 0..=count.min(2) {
                    let call = Call {
                        name: name.into(),
                        arguments: vec![argument.clone(); count],
                        within_group: vec![DESCENDING; orders],
                        ..Call::default()
                    };
                    if let Err(error) = bind(&call) {
                        assert_ne!(error.condition(), "INTERNAL_ERROR", "{call:?}");
                    }
                }
            }
        }
    }
}
