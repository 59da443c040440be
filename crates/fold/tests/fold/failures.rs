//! A disk that fails at any point gives an error, and never a panic, a leak or a wrong row.

use arrow::datatypes::DataType;
use keyfold_fold::Ranking;

use crate::calls::{ASCENDING, Spec, call, top};
use crate::data::{Kind, Skew, Table};
use crate::disk::{Operation, TestDisk};
use crate::setup::{Case, Outcome, TIGHT};
use crate::value::Value::{self, Int};

/// Fails each operation of a sound run in turn, and gives that run's outcome. A run repeats
/// exactly, so each failure is reached.
fn fail_each_operation(table: &Table, specs: &[Spec]) -> Outcome {
    let (case, sound) = (Case::new(table, &["key"], specs), TestDisk::default());
    case.check([TIGHT]);
    let outcome = case.run(TIGHT, &sound).unwrap();
    for operation in [Operation::Create, Operation::Write, Operation::Read] {
        println!("{operation:?}: {}", sound.count(operation));
        let mut failures = 0;
        for number in 1..=sound.count(operation) {
            match case.run(TIGHT, &TestDisk::failing(operation, number)) {
                Ok(other) => assert!(other.groups == outcome.groups, "{operation:?} {number}"),
                Err(error) => {
                    assert_eq!(error.condition(), "SPILL_FAILED", "{operation:?} {number}");
                    assert!(error.hint().unwrap().contains("--spill-dir"));
                    failures += 1;
                }
            }
        }
        assert!(failures > 0, "{operation:?}");
    }
    outcome
}

#[test]
fn while_states_spill() {
    let table = Table::new(3000)
        .with("key", Kind::Word, Skew::Uniform(1000))
        .with("n", Kind::Integer, Skew::Uniform(100));
    fail_each_operation(&table, &[call("sum", &["n"]), call("last", &["key"])]);
}

#[test]
fn while_distinct_values_spill() {
    let table = Table::new(3000)
        .with("key", Kind::Long, Skew::Uniform(500))
        .with("n", Kind::Counter, Skew::Uniform(9));
    let specs = [call("count", &["n"]).distinct(), call("mode", &["n"])];
    fail_each_operation(&table, &specs);
}

#[test]
fn while_a_whale_is_read() {
    let table = Table::new(4000)
        .with_each("key", DataType::Int32, |row| Int((row % 50 == 0).into()))
        .with("n", Kind::Counter, Skew::Uniform(2));
    let specs = [
        call("collect_list", &["n"]),
        call("median", &["n"]),
        top(&["n"], &[("n", ASCENDING)], Ranking::DenseRank, 2),
    ];
    assert!(fail_each_operation(&table, &specs).whales > 0);
}

#[test]
fn while_a_partition_is_split() {
    // These two states do not fit together. The search is for keys that share a partition.
    let specs = [call("max", &["large"])];
    let pair = |other: i128| {
        Table::new(2)
            .with_each("key", DataType::Int64, |row| Int(row as i128 * other))
            .with_each("large", DataType::BinaryView, |_| Value::text([7; 40_000]))
    };
    let is_split = |table: &Table| Case::new(table, &["key"], &specs).check([TIGHT])[0].splits > 0;
    fail_each_operation(&(1..20_000).map(pair).find(is_split).unwrap(), &specs);
}
