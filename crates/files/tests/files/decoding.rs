//! keyfold's Parquet decoder gives what the library's Arrow reader does.
#![allow(clippy::unwrap_used)]

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use keyfold_types::Result;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use rand::prelude::*;

use crate::open_parquet;

/// Values and nulls come in runs of chance lengths, so that both kinds of Parquet run occur.
fn column(random: &mut StdRng, rows: usize, is_optional: bool) -> ArrayRef {
    let distinct = 1_i64 << random.random_range(0..20);
    let null_share = if is_optional {
        *[0.0, 0.001, 0.5, 1.0].choose(random).unwrap()
    } else {
        0.0
    };
    let longest_run = *[1, 1, 20, 3000].choose(random).unwrap();
    let mut values = Vec::new();
    while values.len() < rows {
        let value =
            (!random.random_bool(null_share)).then(|| random.random_range(0..distinct) * 1021 - 7);
        values.extend(std::iter::repeat_n(
            value,
            random.random_range(1..=longest_run),
        ));
    }
    values.truncate(rows);
    let types = [
        DataType::Int32,
        DataType::Int64,
        DataType::Float32,
        DataType::Float64,
        DataType::Date32,
        DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Utf8,
        DataType::Utf8,
    ];
    cast(&Int64Array::from(values), types.choose(random).unwrap()).unwrap()
}

fn write_random_file(random: &mut StdRng, path: &Path, most_rows: usize) {
    let rows = random.random_range(1..most_rows);
    let columns = (0..5).map(|index| {
        let is_optional = random.random_bool(0.7);
        (
            format!("c{index}"),
            column(random, rows, is_optional),
            is_optional,
        )
    });
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let codecs = [
        Compression::SNAPPY,
        Compression::SNAPPY,
        Compression::UNCOMPRESSED,
        Compression::LZ4_RAW,
    ];
    let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
    let properties = WriterProperties::builder()
        .set_compression(*codecs.choose(random).unwrap())
        .set_writer_version(*versions.choose(random).unwrap())
        .set_dictionary_enabled(random.random_bool(0.7))
        .set_dictionary_page_size_limit(1 << random.random_range(8..22))
        .set_write_batch_size(random.random_range(1..2000))
        .set_data_page_row_count_limit(1 << random.random_range(4..17))
        .set_max_row_group_row_count(Some(random.random_range(1000..most_rows * 2)));
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

fn with_schema(batch: &RecordBatch, schema: &Arc<Schema>) -> RecordBatch {
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| cast(column, field.data_type()).unwrap());
    RecordBatch::try_new(schema.clone(), columns.collect()).unwrap()
}

/// With `as_codes`, text is asked for as dictionary codes and then spelled out.
fn read(path: &Path, as_codes: bool) -> Result<RecordBatch> {
    let source = open_parquet(path)?;
    let schema = source.schema().to_arrow();
    let coded = DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8View.into());
    let fields = schema.fields().iter().map(|field| match field.data_type() {
        DataType::Utf8View if as_codes => Field::new(field.name(), coded.clone(), true),
        _ => field.as_ref().clone(),
    });
    let output = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let columns: Vec<_> = (0..output.fields().len()).collect();
    let mut batches = Vec::new();
    for piece in source.pieces(&[0], 1)? {
        for batch in source.read(&piece, &columns, &output)? {
            batches.push(with_schema(&batch?, &schema));
        }
    }
    Ok(concat_batches(&schema, &batches)?)
}

#[test]
fn any_layout_reads_as_the_library_reads_it() {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..200 {
        let path = folder.path().join(format!("{seed}.parquet"));
        let most_rows = if seed % 20 == 0 { 200_000 } else { 30_000 };
        write_random_file(&mut StdRng::seed_from_u64(seed), &path, most_rows);
        let library = ParquetRecordBatchReaderBuilder::try_new(File::open(&path).unwrap()).unwrap();
        let ours = read(&path, false).unwrap();
        let batches = library
            .build()
            .unwrap()
            .map(|batch| with_schema(&batch.unwrap(), &ours.schema()));
        let expected = concat_batches(&ours.schema(), &batches.collect::<Vec<_>>()).unwrap();
        assert!(ours == expected, "seed {seed}");
        assert!(
            read(&path, true).unwrap() == expected,
            "seed {seed}, as codes"
        );
    }
}

#[test]
fn a_damaged_file_is_named_in_the_error() {
    let (folder, mut failures) = (tempfile::tempdir().unwrap(), 0);
    for seed in 0..300 {
        let (path, random) = (
            folder.path().join(format!("{seed}.parquet")),
            &mut StdRng::seed_from_u64(seed),
        );
        write_random_file(random, &path, 1000);
        let mut bytes = fs::read(&path).unwrap();
        for _ in 0..3 {
            let position = random.random_range(0..bytes.len() / 2);
            bytes[position] = random.random();
        }
        fs::write(&path, bytes).unwrap();
        if let Err(error) = read(&path, seed % 2 == 0) {
            assert!(
                error.message().contains(&format!("{seed}.parquet")),
                "{error}"
            );
            failures += 1;
        }
    }
    assert!(failures > 50, "only {failures} files failed");
}
