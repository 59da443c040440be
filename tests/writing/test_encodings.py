"""Flat Parquet columns hold their values and their bounds, however the values are spread."""

import math

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

ROWS = 400_003

KINDS = {
    "small": "cast(n % 30000 - 100 as short)",
    "dense": "cast(n as int) - 5",
    "sparse": "n * 1000000007 - 4611686018427387904",
    "day": "date_from_unix_date(cast(n as int) - 1000)",
    "moment": "timestamp_micros(n * 1001)",
    "price": "cast((n - 7) / 100 as decimal(9, 2))",
    "total": "cast(n * 123456.789 as decimal(18, 3))",
    "single": "cast(n / 8 as float)",
    "double": "n / 3 - 1",
    "short": "concat('é', n)",
    "long": "concat(repeat('x', cast(n % 9 as int)), n, 'abcd')",
    "bytes": "unhex(hex(n))",
    "flag": "n % 3 = 0",
}


def spread(name):
    random = np.random.default_rng(5)
    if name == "runs":
        return pa.array(np.arange(ROWS) // 1000 + (random.random(ROWS) < 0.002))
    if name == "nulls":
        is_null = (random.random(ROWS) < 0.3) | (np.arange(ROWS) < 150_000)
        return pa.array(random.integers(0, 50, ROWS), mask=is_null)
    if name == "only nulls":
        return pa.nulls(ROWS, pa.int64())
    return pa.array(random.integers(0, name, ROWS))


@pytest.mark.parametrize("values", [1, 2, 300, 20_000, 10**6, "runs", "nulls", "only nulls"])
def test_every_reader_gets_the_values(spark, tmp_path, values):
    pq.write_table(pa.table({"n": spread(values)}), tmp_path / "in.parquet")
    columns = [f"{sql} as `{name}`" for name, sql in KINDS.items()]
    frame = spark.read.parquet(str(tmp_path / "in.parquet")).selectExpr(columns)
    frame.coalesce(1).write.parquet(str(tmp_path / "out"))
    expected, (part,) = frame.toArrow(), tmp_path.glob("out/part-*")
    for found in [
        pq.read_table(part, page_checksum_verification=True),
        duckdb.read_parquet(str(part)).to_arrow_table(),
        spark.read.parquet(str(part)).toArrow(),
    ]:
        assert found.cast(expected.schema) == expected
    file = pq.ParquetFile(part)
    for group in range(file.num_row_groups):
        for index, column in enumerate(file.read_row_group(group)):
            bounds = file.metadata.row_group(group).column(index).statistics
            assert {"min": bounds.min, "max": bounds.max} == pc.min_max(column).as_py()
            assert bounds.null_count == column.null_count


@pytest.mark.parametrize("bits", range(1, 18))
def test_codes_of_every_width(spark, tmp_path, bits):
    rows, entries = 3 * 2**bits + 5, 2 ** (bits - 1) + 1
    values = f"if(id % 2 = 0, id div 2 % {entries}, 0)"
    spark.range(0, rows, 1, 1).selectExpr(f"{values} as n").write.parquet(str(tmp_path / "out"))
    (part,) = tmp_path.glob("out/part-*")
    assert pq.read_metadata(part).row_group(0).column(0).has_dictionary_page
    expected = [0 if row % 2 else row // 2 % entries for row in range(rows)]
    assert pq.read_table(part)["n"].to_pylist() == expected


def test_zeros_keep_their_sign_and_a_nan_leaves_no_bounds(spark, tmp_path):
    rows = [(-0.0, 1.0), (0.0, math.nan)] * 50
    frame = spark.createDataFrame(rows, "zero double, odd double")
    frame.coalesce(1).write.parquet(str(tmp_path / "out"))
    (part,) = tmp_path.glob("out/part-*")
    assert str([tuple(row.values()) for row in pq.read_table(part).to_pylist()]) == str(rows)
    zero, odd = (pq.read_metadata(part).row_group(0).column(n).statistics for n in (0, 1))
    assert (str(zero.min), str(zero.max), odd.has_min_max) == ("-0.0", "0.0", False)
