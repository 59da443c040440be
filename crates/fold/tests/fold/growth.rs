//! Where the groups are too many for the cache, memory still follows them, and not the rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Int64Type};
use keyfold_fold::{Folder, Memory};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::calls::call;
use crate::data::Table;
use crate::disk::TestDisk;
use crate::setup::Case;
use crate::value::Value::{self, Int};

const KEY_BYTES: usize = 100;
const BATCH: i64 = 5000;

/// Folds rows that are drawn as they are needed, checks each group, and gives the peak of memory.
fn peak_of(groups: u32, rows: i64) -> usize {
    let table = Table::new(1)
        .with_each("key", DataType::Utf8View, |_| Value::text(""))
        .with_each("row", DataType::Int64, |_| Int(0));
    let specs = ["first", "last", "sum"].map(|name| call(name, &["row"]));
    let query = Case::new(&table, &["key"], &specs).query;
    let memory = Memory::new(8 << 30, Arc::new(TestDisk::default()));
    let mut folders = Folder::for_query(&query, &memory, 1).unwrap();

    let keys = (0..groups).map(|group| format!("{group:0KEY_BYTES$}"));
    let keys = StringViewArray::from_iter_values(keys);
    let mut random = SmallRng::seed_from_u64(1);
    let mut expected = vec![None; groups as usize];
    for start in (0..rows).step_by(BATCH as usize) {
        let drawn = (0..BATCH).map(|_| random.random_range(0..groups));
        let drawn = UInt32Array::from_iter_values(drawn);
        for (row, &group) in (start..).zip(drawn.values()) {
            let [_, last, sum] = expected[group as usize].get_or_insert([row, row, 0]);
            (*last, *sum) = (row, *sum + row);
        }
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(start..start + BATCH));
        let columns = [take(&keys, &drawn, None).unwrap(), numbers];
        folders[0].push(&columns, BATCH as usize).unwrap();
    }

    let mut found = vec![None; groups as usize];
    for finished in Folder::finish_here(folders).unwrap().into_iter().flatten() {
        let columns = finished.unwrap().columns;
        for (row, key) in columns[0].as_string_view().iter().enumerate() {
            let results = [1, 2, 3].map(|i| columns[i].as_primitive::<Int64Type>().value(row));
            let earlier = found[key.unwrap().parse::<usize>().unwrap()].replace(results);
            assert_eq!(earlier, None, "a key has two groups");
        }
    }
    assert!(found == expected);
    assert_eq!(memory.used(), 0);
    memory.peak()
}

#[test]
fn more_rows_of_the_same_groups_take_no_more_memory() {
    let [some, more] = [3_000_000, 9_000_000].map(|rows| peak_of(150_000, rows));
    assert!(more < some + some / 4, "{some} and {more} bytes");
}

#[test]
fn rows_of_too_many_groups_are_not_held_twice() {
    let peak = peak_of(800_000, 1_200_000);
    assert!(peak < 1_200_000 * (KEY_BYTES + 60), "{peak} bytes");
}
