//! Top N per key. Rows that tie keep the order they came in.

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use keyfold_fold::Ranking::{self, DenseRank, Rank, RowNumber};

use crate::calls::{ASCENDING, DESCENDING, call, top};
use crate::data::{Kind, Skew, Table};
use crate::setup::{AMPLE, Case, SETUPS, Setup, TIGHT};
use crate::value::Value::Int;

const RANKINGS: [Ranking; 3] = [RowNumber, Rank, DenseRank];

fn numbered(rows: usize, skew: Skew) -> Table {
    Table::new(rows)
        .with("key", Kind::Counter, skew)
        .with_each("row", DataType::Int64, |row| Int(row as i128))
}

#[test]
fn each_ranking_under_every_skew() {
    for skew in Skew::ALL {
        let table = numbered(4000, skew)
            .with("score", Kind::Integer, Skew::Uniform(12))
            .with("name", Kind::Word, Skew::Uniform(3));
        let order = [("score", DESCENDING), ("name", ASCENDING)];
        for (ranking, limit) in RANKINGS.into_iter().flat_map(|r| [(r, 1), (r, 5), (r, 40)]) {
            println!("{skew:?}");
            let specs = [top(&["row", "score", "name"], &order, ranking, limit)];
            Case::new(&table, &["key"], &specs).check(SETUPS);
        }
    }
}

#[test]
fn every_type_sorts_in_each_direction_with_nulls_at_either_end() {
    for kind in Kind::ALL {
        println!("{kind:?}");
        let table = numbered(2500, Skew::Hot).with("by", kind, Skew::Uniform(200));
        for turn in 0..4 {
            let order = [("by", SortOptions::new(turn % 2 == 0, turn / 2 == 0))];
            let specs = RANKINGS.map(|ranking| top(&["by", "row"], &order, ranking, 4));
            Case::new(&table, &["key"], &specs).check([AMPLE, TIGHT]);
        }
    }
}

#[test]
fn null_does_not_tie_with_the_extreme_next_to_it() {
    let table = numbered(1000, Skew::Sorted).with("by", Kind::Long, Skew::Uniform(3));
    let setup = Setup {
        batch_rows: 2,
        ..AMPLE
    };
    for turn in 0..4 {
        let order = [("by", SortOptions::new(turn % 2 == 0, turn / 2 == 0))];
        let specs = RANKINGS.map(|ranking| top(&["by", "row"], &order, ranking, 1));
        Case::new(&table, &["key"], &specs).check([setup]);
    }
}

#[test]
fn rows_may_come_best_first_or_best_last() {
    let table = numbered(10_000, Skew::Uniform(10));
    for order in [ASCENDING, DESCENDING] {
        let specs = RANKINGS.map(|ranking| top(&["row"], &[("row", order)], ranking, 3));
        Case::new(&table, &["key"], &specs).check(SETUPS);
        Case::new(&table, &[], &specs).check(SETUPS);
    }
}

#[test]
fn a_limit_may_be_zero_or_beyond_the_rows() {
    let table = numbered(12_000, Skew::Hot).with("by", Kind::Counter, Skew::Uniform(30));
    for limit in [0, 5000, 100_000] {
        let specs = RANKINGS.map(|r| top(&["by", "row"], &[("by", ASCENDING)], r, limit));
        Case::new(&table, &["key"], &specs).check([AMPLE, TIGHT]);
    }
}

#[test]
fn more_rows_may_tie_than_fit_in_memory() {
    let table = numbered(30_000, Skew::Hot).with("by", Kind::Counter, Skew::Uniform(3));
    for (ranking, limit) in [(Rank, 2), (Rank, 4000), (DenseRank, 3)] {
        let specs = [top(&["by", "row"], &[("by", ASCENDING)], ranking, limit)];
        let [outcome] = Case::new(&table, &["key"], &specs).check([TIGHT]);
        assert!(outcome.whales > 0);
    }
}

#[test]
fn rows_that_cannot_win_never_reach_the_disk() {
    let table = numbered(100_000, Skew::Uniform(10)).with("by", Kind::Counter, Skew::AllDistinct);
    let setup = Setup {
        budget: 1 << 20,
        ..TIGHT
    };
    let files = |spec| {
        let [outcome] = Case::new(&table, &["key"], &[spec]).check([setup]);
        outcome.files
    };
    let order = [("by", DESCENDING)];
    assert_eq!(files(top(&["by", "row"], &order, RowNumber, 3)), 0);
    assert!(files(call("collect_list", &["by"])) > 0);
}
