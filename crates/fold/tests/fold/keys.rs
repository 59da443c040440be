//! Rows meet in one group exactly when their keys are equal, however those are stored.

use arrow::datatypes::DataType;

use crate::calls::{Spec, call};
use crate::data::{Kind, Skew, Storage, Table};
use crate::disk::TestDisk;
use crate::setup::{AMPLE, Case, MODEST, Outcome, SETUPS, Setup, TIGHT};
use crate::value::Value::{self, Int};

fn numbered(rows: usize) -> Table {
    Table::new(rows)
        .with_each("row", DataType::Int64, |row| Int(row as i128))
        .with("few", Kind::Counter, Skew::Uniform(3))
}

/// One of each way to a result. Most of them also show the order of the rows.
fn measures() -> [Spec; 5] {
    [
        call("sum", &["row"]),
        call("first", &["row"]),
        call("last", &["row"]),
        call("collect_list", &["row"]),
        call("count", &["few"]).distinct(),
    ]
}

fn check(table: &Table, keys: &[&str]) -> [Outcome; 3] {
    Case::new(table, keys, &measures()).check(SETUPS)
}

#[test]
fn keys_of_every_type_under_every_skew() {
    for kind in Kind::ALL {
        for skew in Skew::ALL {
            println!("{kind:?} {skew:?}");
            let [ample, _, tight] = check(&numbered(3000).with("key", kind, skew), &["key"]);
            assert!(ample.files == 0 && tight.files > 0);
        }
    }
}

#[test]
fn several_keys_of_any_types() {
    let names = ["a", "b", "c", "d", "e"];
    for turn in 0..3 * Kind::ALL.len() {
        let (mut table, names) = (numbered(2000), &names[..2 + turn % 4]);
        for (place, name) in names.iter().enumerate() {
            let stride = 1 + turn / Kind::ALL.len();
            let kind = Kind::ALL[(turn + place * stride) % Kind::ALL.len()];
            print!("{kind:?} ");
            table = table.with(name, kind, Skew::Uniform(8));
        }
        println!();
        check(&table, names);
    }
}

#[test]
fn longs_too_many_to_pack_may_be_small_or_large() {
    let table = numbered(6000)
        .with("a", Kind::Counter, Skew::Uniform(4))
        .with("b", Kind::Long, Skew::Uniform(30))
        .with("c", Kind::Counter, Skew::HotLate);
    check(&table, &["a", "b", "c"]);
}

#[test]
fn keys_alone_give_the_distinct_rows() {
    for skew in Skew::ALL {
        let table = numbered(5000).with("key", Kind::Word, skew);
        Case::new(&table, &["key", "few"], &[]).check(SETUPS);
    }
}

#[test]
fn a_fold_stops_early_only_when_it_has_enough_groups() {
    for (kind, skew) in [Kind::Counter, Kind::Long, Kind::Text]
        .into_iter()
        .flat_map(|kind| Skew::ALL.map(|skew| (kind, skew)))
    {
        let table = Table::new(25_000).with("key", kind, skew);
        let mut case = Case::new(&table, &["key"], &[]);
        let mut groups = |enough, setup| {
            case.query.enough_groups = enough;
            case.run(setup, &TestDisk::default()).unwrap().groups.len()
        };
        let all = groups(None, AMPLE);
        for setup in [MODEST, TIGHT] {
            assert_eq!(groups(Some(all), setup), all, "{kind:?} {skew:?}");
            let some = groups(Some(50), setup);
            assert!(
                some >= all.min(50) && (some < all || all < 50),
                "{kind:?} {skew:?}"
            );
        }
    }
}

#[test]
fn dictionaries_may_change_and_hold_entries_that_no_row_has() {
    for storage in [Storage::Coded, Storage::PartlyCoded, Storage::Given] {
        for skew in Skew::ALL {
            println!("{storage:?} {skew:?}");
            let table = numbered(3000)
                .with_stored("a", Kind::Text, skew, storage.clone())
                .with_stored("b", Kind::Word, Skew::Uniform(4), storage.clone())
                .with("c", Kind::Binary, Skew::Uniform(2));
            for keys in [&["a"][..], &["b", "few", "a"], &["b", "c"]] {
                check(&table, keys);
            }
        }
    }
}

#[test]
fn integers_may_arrive_narrowed() {
    for (narrow, values) in [
        (DataType::Int8, 128),
        (DataType::Int16, 2000),
        (DataType::Int32, 100_000),
    ] {
        let (skew, storage) = (Skew::Uniform(values), Storage::Narrowed(narrow));
        let table = numbered(5000)
            .with_stored("key", Kind::Counter, skew, storage)
            .with("word", Kind::Word, Skew::Uniform(2));
        check(&table, &["key"]);
        check(&table, &["word", "key"]);
    }
}

#[test]
fn a_wrong_range_is_never_a_wrong_answer() {
    let ranges = [
        (0, 99),
        (10, 20),
        (20, 10),
        (-5, -5),
        (i64::MIN, i64::MAX),
        (i64::MIN, i64::MIN),
        (i64::MAX, i64::MAX),
    ];
    for kind in [Kind::Counter, Kind::Integer, Kind::Long, Kind::WideDecimal] {
        for (least, most) in ranges {
            println!("{kind:?} from {least} to {most}");
            let storage = Storage::Ranged(least, most);
            let table = numbered(1500)
                .with_stored("a", kind, Skew::Uniform(100), storage.clone())
                .with_stored("b", kind, Skew::Uniform(3), storage);
            check(&table, &["a"]);
            check(&table, &["b", "a"]);
        }
    }
}

#[test]
fn small_integers_may_drift_and_jump() {
    let drifts: [fn(i128) -> i128; 4] = [
        |row| row / 50,
        |row| -row / 50,
        |row| if row % 4000 == 3999 { 1 << 40 } else { row % 9 },
        |row| i128::from(i64::MIN) + (row % 9) + ((row / 10_000) << 32),
    ];
    for drift in drifts {
        let table = numbered(20_000).with_each("key", DataType::Int64, |r| Int(drift(r as i128)));
        let small_batches = Setup {
            batch_rows: 100,
            ..AMPLE
        };
        Case::new(&table, &["key", "few"], &measures()).check([small_batches, MODEST]);
    }
}

#[test]
fn many_groups_stay_within_the_budget() {
    let setup = Setup {
        threads: 2,
        batch_rows: 4096,
        budget: 8 << 20,
    };
    for (kind, skew) in [(Kind::Long, Skew::AllDistinct), (Kind::Word, Skew::HotLate)] {
        let table = numbered(120_000).with("key", kind, skew);
        let [_, outcome] = Case::new(&table, &["key"], &measures()).check([AMPLE, setup]);
        assert!(outcome.writes > outcome.files);
        assert!(outcome.peak <= setup.budget, "{} bytes", outcome.peak);
    }
}

#[test]
fn a_partition_too_large_to_finish_is_partitioned_again() {
    // Some partition has three of these keys, which is more than its states or values may take.
    for (name, length) in [("last", 3000), ("collect_list", 1800)] {
        let long = |row: usize| Value::text(format!("{row:>8}").repeat(length));
        let table = numbered(1100).with_each("long", DataType::BinaryView, long);
        let [outcome] = Case::new(&table, &["row"], &[call(name, &["long"])]).check([TIGHT]);
        assert!(outcome.splits > 0, "{name}");
    }
}
