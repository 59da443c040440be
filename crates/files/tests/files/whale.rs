//! A row whose lists are streamed reads back as one row.
#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray, StructArray, new_null_array,
};
use arrow::compute::concat;
use keyfold_files::{Output, StreamedList, WriteRequest};
use keyfold_types::{DataType, Field, SaveMode, Schema, Semantics};

use crate::open_parquet;

fn texts(range: std::ops::Range<i64>) -> ArrayRef {
    let text = |n| (n % 1000 != 0).then(|| format!("payload-{n:08}"));
    Arc::new(range.map(text).collect::<StringViewArray>())
}

fn pair_fields() -> Schema {
    Schema::new([
        Field::new("n", DataType::Long, true),
        Field::new("text", DataType::String, true),
    ])
}

fn pairs(range: std::ops::Range<i64>) -> ArrayRef {
    let columns = vec![
        Arc::new(Int64Array::from_iter_values(range.clone())) as _,
        texts(range),
    ];
    Arc::new(StructArray::new(
        pair_fields().arrow_fields(),
        columns,
        None,
    ))
}

fn write(path: &Path, lists: &[Vec<ArrayRef>; 3]) {
    let list = |name, element| Field::new(name, DataType::array(element, true), true);
    let schema = Schema::new([
        Field::new("key", DataType::Long, true),
        list("texts", DataType::String),
        list("pairs", DataType::Struct(pair_fields())),
        list("none", DataType::Long),
    ]);
    let mut row: Vec<_> = schema
        .iter()
        .map(|f| new_null_array(&f.data_type.to_arrow(), 1))
        .collect();
    row[0] = Arc::new(Int64Array::from(vec![7]));
    let row = RecordBatch::try_new(schema.to_arrow(), row).unwrap();
    let request = WriteRequest {
        format: "parquet".into(),
        path: Some(path.to_string_lossy().into()),
        mode: SaveMode::Overwrite,
        options: Vec::new(),
        partition_by: vec!["key".into()],
        schema,
        semantics: Semantics::default(),
    };
    let output = Output::create(&request, keyfold_fold::Memory::unlimited())
        .unwrap()
        .unwrap();
    let lists = lists
        .iter()
        .enumerate()
        .map(|(index, arrays)| StreamedList {
            column: index + 1,
            values: Box::new(arrays.iter().cloned().map(Ok)),
        });
    output.write_whale(0, &row, lists.collect()).unwrap();
    output.commit().unwrap();
}

#[test]
fn streamed_lists_become_one_row() {
    let stretches = [0..1, 1..1, 1..6, 6..7, 7..150_000, 150_000..150_009];
    let lists = [
        stretches.clone().map(texts).to_vec(),
        stretches.map(pairs).to_vec(),
        Vec::new(),
    ];
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), &lists);

    let source = open_parquet(folder.path()).unwrap();
    let [piece] = &source.pieces(&[0], 1).unwrap()[..] else {
        panic!("one row group expected");
    };
    let mut batches = source
        .read(piece, &[0, 1, 2, 3], &source.schema().to_arrow())
        .unwrap();
    let row = batches.next().unwrap().unwrap();
    assert_eq!(row.num_rows(), 1);
    assert_eq!(source.schema().names().last(), Some("key"));
    assert!(folder.path().join("key=7").is_dir());
    for (column, arrays) in row.columns().iter().zip(&lists[..2]) {
        let expected = concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap();
        assert!(column.as_list::<i32>().value(0) == expected);
    }
    assert_eq!(row.column(2).null_count(), 0);
    assert_eq!(row.column(2).as_list::<i32>().value_length(0), 0);
}
