//! Groups whose values outgrow the budget.

use std::sync::Arc;

use arrow::datatypes::DataType;
use keyfold_fold::{Finished, Memory, Whale};

use crate::calls::{ASCENDING, Spec, call, examples, inputs, variants};
use crate::data::{Kind, Skew, Table};
use crate::disk::TestDisk;
use crate::setup::{AMPLE, Case, Setup, TIGHT};
use crate::value::Value::{self, Int, List, Null, Real};
use crate::value::values_of;

const ROWS: usize = 100_000;

/// A whale's list takes most of it.
const SMALL: Setup = Setup {
    threads: 2,
    batch_rows: 1000,
    budget: 1 << 20,
};

/// The keys are `("moby", NULL)` in all rows but each tenth, and `row` counts the rows.
fn pod() -> Table {
    let name = |row: usize| match row % 10 {
        0 => Value::text(row.to_string()),
        _ => Value::text("moby"),
    };
    Table::new(ROWS)
        .with_each("name", DataType::Utf8View, name)
        .with_each("age", DataType::Int32, |_| Null)
        .with_each("row", DataType::Int64, |row| Int(row as i128))
}

fn rows_of_the_whale() -> Vec<Value> {
    let rows = (0..ROWS as i128).filter(|row| row % 10 != 0);
    rows.map(Int).collect()
}

/// The one batch that has a whale. The fold has ended by the time it is read.
fn whale_batch(keys: &[&str], setup: Setup) -> (Finished, Arc<Memory>) {
    let memory = Memory::new(setup.budget, Arc::new(TestDisk::default()));
    let (table, specs) = (pod(), [call("collect_list", &["row"])]);
    let finishers = Case::new(&table, keys, &specs).start(setup, &memory);
    let finished = finishers.unwrap().into_iter().flatten().map(Result::unwrap);
    let mut whales: Vec<_> = finished.filter(|f| !f.whales.is_empty()).collect();
    assert_eq!(whales.len(), 1);
    (whales.remove(0), memory)
}

fn streamed(whale: &Whale) -> Vec<Value> {
    let pieces = whale.values().map(Result::unwrap);
    pieces.flat_map(|piece| values_of(&piece)).collect()
}

#[test]
fn a_whale_has_a_row_of_its_own_and_can_be_read_again_and_again() {
    let (finished, memory) = whale_batch(&["name", "age"], SMALL);
    let row: Vec<_> = finished.columns.iter().flat_map(values_of).collect();
    assert_eq!(row, [Value::text("moby"), Null, List(Vec::new())]);
    let (column, whale) = &finished.whales[0];
    assert_eq!((*column, whale.count().unwrap()), (2, 90_000));
    for _ in 0..2 {
        assert!(streamed(whale) == rows_of_the_whale());
    }
    assert!(memory.peak() <= SMALL.budget, "{} bytes", memory.peak());
    drop(finished);
    assert_eq!(memory.used(), 0);
}

#[test]
fn a_slice_of_a_whale_is_that_part_of_its_list() {
    let (finished, _) = whale_batch(&["name"], SMALL);
    let (whale, all) = (&finished.whales[0].1, rows_of_the_whale());
    let cases = [
        (whale.slice(0..3), 0..3),
        (whale.slice(7..7), 0..0),
        (whale.slice(44_000..47_000), 44_000..47_000),
        (whale.slice(89_998..u64::MAX), 89_998..90_000),
        (whale.slice(90_005..90_010), 0..0),
        (whale.slice(100..200).slice(90..500), 190..200),
        (whale.slice(100..200).slice(u64::MAX..u64::MAX), 0..0),
    ];
    for (slice, positions) in cases {
        assert_eq!(slice.count().unwrap(), positions.len() as u64);
        assert_eq!(streamed(&slice), all[positions.clone()]);
        let whole = values_of(&slice.whole().unwrap());
        assert_eq!(whole, [List(all[positions].to_vec())]);
    }
}

#[test]
fn a_short_slice_is_given_even_while_others_hold_the_whole_budget() {
    let (finished, memory) = whale_batch(&["name"], SMALL);
    let mut others = memory.reservation();
    others.resize(SMALL.budget);
    let slice = finished.whales[0].1.slice(0..2).whole().unwrap();
    assert_eq!(values_of(&slice), [List(vec![Int(1), Int(2)])]);
}

#[test]
fn a_whale_is_given_whole_if_the_budget_has_room() {
    let setup = Setup {
        budget: 8 << 20,
        ..SMALL
    };
    let columns = whale_batch(&["name"], setup).0.into_whole().unwrap();
    assert!(values_of(&columns[1]) == [List(rows_of_the_whale())]);
}

#[test]
fn a_whale_that_cannot_be_given_whole_is_named_by_its_key() {
    for (keys, named) in [
        (&["name", "age"][..], "the key (moby, NULL)"),
        (&[], "all rows"),
    ] {
        let (finished, memory) = whale_batch(keys, SMALL);
        let error = finished.into_whole().unwrap_err();
        assert_eq!(error.condition(), "GROUP_TOO_LARGE");
        assert!(error.message().contains(named), "{error}");
        assert!(error.message().contains("collect_list(row)"), "{error}");
        assert!(error.hint().unwrap().contains("--memory-limit"));
        assert_eq!(memory.used(), 0);
    }
}

#[test]
fn a_joined_string_must_be_whole() {
    let (table, specs) = (pod(), [call("listagg", &["name"])]);
    let case = Case::new(&table, &["name"], &specs);
    let error = case.run(SMALL, &TestDisk::default()).err().unwrap();
    assert_eq!(error.condition(), "GROUP_TOO_LARGE");
    case.check([Setup {
        budget: 24 << 20,
        ..SMALL
    }]);
}

#[test]
fn every_other_aggregate_takes_a_whale_in_its_stride() {
    let table = inputs(8000).with("key", Kind::Counter, Skew::HotNull);
    let needs_all_values = |spec: &Spec| !spec.bind(&table).0.is_mergeable();
    let mut specs: Vec<Spec> = examples().into_iter().filter(needs_all_values).collect();
    specs.retain(|spec| !matches!(spec.name, "listagg" | "string_agg"));
    let specs: Vec<Spec> = specs.iter().flat_map(variants).collect();
    for keys in [&["key"][..], &[]] {
        let [outcome] = Case::new(&table, keys, &specs).check([TIGHT]);
        assert!(outcome.whales > 0);
    }
}

#[test]
fn percentiles_of_a_whale_are_exact_for_any_values() {
    let fractions = List((0..=100).map(|i| Real(f64::from(i) / 100.0)).collect());
    let specs = [
        call("percentile_approx", &["x"]).and(fractions),
        call("percentile_disc", &[])
            .and(Real(0.5))
            .ordered_by("x", ASCENDING),
    ];
    for (kind, skew) in [
        (Kind::Double, Skew::Uniform(12)),
        (Kind::Float, Skew::AllDistinct),
        (Kind::Integer, Skew::Hot),
        (Kind::Short, Skew::HotNull),
    ] {
        let table = Table::new(20_000).with("x", kind, skew);
        Case::new(&table, &[], &specs).check([AMPLE, TIGHT]);
    }
}

#[test]
fn a_whale_may_have_no_values_left() {
    let table = pod().with_each("never", DataType::Boolean, |_| Int(0));
    let specs = [
        call("collect_list", &["age"]),
        call("median", &["age"]),
        call("max_by", &["row", "age"]).and(Int(2)),
        call("collect_list", &["row"]).filter("never"),
    ];
    let [outcome] = Case::new(&table, &["name"], &specs).check([TIGHT]);
    assert!(outcome.whales > 0);
}

#[test]
fn every_key_may_be_a_whale() {
    let text = |row: usize| Value::text(format!("{row:>6}").repeat(1000));
    let table = Table::new(3 * 2100)
        .with_each("key", DataType::Int32, |row| Int(row as i128 % 2100))
        .with_each("text", DataType::Utf8View, text);
    let specs = [call("collect_list", &["text"]), call("count", &["text"])];
    let [outcome] = Case::new(&table, &["key"], &specs).check([TIGHT]);
    assert!(outcome.whales > 1000 && outcome.splits > 0);
}

#[test]
fn distinct_values_of_one_key_need_not_fit() {
    let specs = [
        call("count", &["row"]).distinct(),
        call("mode", &["row"]),
        call("collect_set", &["row"]),
    ];
    let [outcome] = Case::new(&pod(), &["name"], &specs).check([SMALL]);
    assert_eq!(outcome.whales, 1);
}
