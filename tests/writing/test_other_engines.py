"""Spark, pyarrow and DuckDB read what keyfold writes, and keyfold reads what they write."""

import json
import os
import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

MOMENT = datetime(2024, 2, 29, 23, 59, 58, 123000, UTC)
PRICE = pa.decimal128(9, 2)

# Each column as Spark SQL, as an Arrow type and as a value.
FLAT = {
    "flag": ("true", pa.bool_(), True),
    "tiny": ("-128Y", pa.int8(), -128),
    "small": ("32767S", pa.int16(), 32767),
    "big": ("-9223372036854775807L", pa.int64(), 1 - 2**63),
    "single": ("1.5F", pa.float32(), 1.5),
    "double": ("1e-300", pa.float64(), 1e-300),
    "short_price": ("-1234567.89", PRICE, Decimal("-1234567.89")),
    "long_price": ("123456789012.345678", pa.decimal128(18, 6), Decimal("123456789012.345678")),
    "wide_price": (
        f"-{'9' * 28}.{'1' * 10}",
        pa.decimal128(38, 10),
        Decimal(f"-{'9' * 28}.{'1' * 10}"),
    ),
    "text": ("'é, \"q\" ☃ and more than twelve'", pa.string(), 'é, "q" ☃ and more than twelve'),
    "day": ("date'1969-12-31'", pa.date32(), date(1969, 12, 31)),
    "moment": ("timestamp'2024-02-29 23:59:58.123Z'", pa.timestamp("us", "UTC"), MOMENT),
    "clock": (
        "timestamp_ntz'1950-01-02 03:04:05.006'",
        pa.timestamp("us"),
        datetime(1950, 1, 2, 3, 4, 5, 6000),
    ),
}
NESTED = {
    "bytes": ("x'00ff'", pa.binary(), b"\0\xff"),
    "lists": (
        "array(array(1, null), array(), null)",
        pa.list_(pa.list_(pa.int32())),
        [[1, None], [], None],
    ),
    "pairs": (
        "map('a', 1234567.89, 'b', null)",
        pa.map_(pa.string(), PRICE),
        [("a", Decimal("1234567.89")), ("b", None)],
    ),
    "items": (
        "array(named_struct('at', timestamp'2024-02-29 23:59:58.123Z', 'tags', array('x')), null)",
        pa.list_(pa.struct({"at": pa.timestamp("us", "UTC"), "tags": pa.list_(pa.string())})),
        [{"at": MOMENT, "tags": ["x"]}, None],
    ),
}
ALL = FLAT | NESTED


def query(columns):
    """A row of the values, and a row of nulls."""
    values = [f"if(id = 0, {sql}, null) as `{name}`" for name, (sql, _, _) in columns.items()]
    return f"select id, {', '.join(values)} from range(0, 2, 1, 1)"


def table(columns):
    arrays = {name: pa.array([value, None], kind) for name, (_, kind, value) in columns.items()}
    return pa.table({"id": [0, 1]} | arrays)


def assert_same(found, expected):
    """The types too, but for their layout in memory and their parts' names."""
    found = found.select(expected.column_names).sort_by("id")
    assert found.to_pylist() == expected.to_pylist()
    for field in expected.schema:
        assert field.type.num_fields or str(found[field.name].type).removeprefix("large_") == str(
            field.type
        )


@pytest.fixture
def duck():
    with duckdb.connect() as connection:
        connection.execute("set TimeZone = 'UTC'")
        yield connection


@pytest.mark.parametrize("codec", ["snappy", "zstd", "gzip", "lz4_raw", "none"])
def test_pyarrow_and_duckdb_read_parquet(spark, duck, tmp_path, codec):
    spark.sql(query(ALL)).write.parquet(str(tmp_path / "out"), compression=codec)
    assert_same(pq.read_table(tmp_path / "out"), table(ALL))
    assert_same(duck.sql(f"from '{tmp_path}/out/*.parquet'").to_arrow_table(), table(ALL))


def test_parquet_from_pyarrow_and_duckdb(spark, duck, tmp_path):
    pq.write_table(table(ALL), tmp_path / "pyarrow.parquet")
    duck.from_arrow(table(ALL)).write_parquet(str(tmp_path / "duckdb.parquet"))
    for path in tmp_path.iterdir():
        assert_same(spark.read.parquet(str(path)).toArrow(), table(ALL))


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_text_formats_to_and_from_duckdb(spark, duck, tmp_path, kind):
    columns = FLAT if kind == "csv" else FLAT | {name: NESTED[name] for name in ["lists", "items"]}
    if kind == "json":
        # DuckDB takes a JSON number through a double.
        del columns["wide_price"], columns["long_price"]
    frame, source = spark.sql(query(columns)), duck.from_arrow(table(columns))
    options = {"header": True, "escape": '"'}
    frame.write.save(str(tmp_path / "out"), kind, **options)
    types = dict(zip(source.columns, map(str, source.types), strict=True))
    read = duck.sql(f"from read_{kind}('{tmp_path}/out/part-*', columns = $1)", params=[types])
    assert_same(read.to_arrow_table(), table(columns))
    duck.execute(f"copy source to '{tmp_path}/duck.{kind}'")
    read = spark.read.load(f"{tmp_path}/duck.{kind}", kind, frame.schema, **options)
    assert_same(read.toArrow(), table(columns))


def test_partition_folders_to_and_from_pyarrow_and_duckdb(spark, duck, tmp_path):
    rows = [(0, "a/b=c"), (1, "50% é"), (2, None)]
    expected = pa.table({"id": [0, 1, 2], "key": [key for _, key in rows]})
    spark.createDataFrame(expected).write.partitionBy("key").parquet(str(tmp_path / "out"))
    read = pq.read_table(tmp_path / "out", schema=expected.schema)
    assert read.sort_by("id") == expected
    assert (
        duck.sql(f"select id, key from '{tmp_path}/out/*/*.parquet' order by id").fetchall() == rows
    )
    pq.write_to_dataset(expected, tmp_path / "pyarrow", partition_cols=["key"])
    duck.execute(f"copy expected to '{tmp_path}/duckdb' (format parquet, partition_by key)")
    for name in ["pyarrow", "duckdb"]:
        assert sorted(spark.read.parquet(str(tmp_path / name)).collect()) == rows


WAYS = {
    "snappy": ("parquet", ALL, {}, []),
    "zstd": ("parquet", ALL, {"compression": "zstd"}, []),
    "lz4": ("parquet", FLAT, {"compression": "lz4"}, []),
    "folders": ("parquet", ALL, {}, ["day", "small"]),
    "csv": ("csv", FLAT, {"header": "true"}, []),
    "csv_bzip2": ("csv", FLAT, {"compression": "bzip2", "sep": ";", "quoteAll": "true"}, ["text"]),
    "json": ("json", ALL, {}, ["moment"]),
    "json_deflate": ("json", ALL, {"compression": "deflate", "ignoreNullFields": "false"}, []),
}


def test_to_and_from_spark(start_server, tmp_path):
    python = os.getenv("KEYFOLD_SPARK_PYTHON")
    if not python:
        pytest.skip("set KEYFOLD_SPARK_PYTHON to a Python that has the full pyspark, and Java")
    spark, ways = start_server("--memory-limit=192MiB").session(), {}
    for name, (kind, columns, options, folders) in WAYS.items():
        frame = spark.sql(query(columns))
        frame.write.save(str(tmp_path / "keyfold" / name), kind, partitionBy=folders, **options)
        ways[name] = {
            "format": kind,
            "options": options,
            "schema": ", ".join(f"`{column}` {sql}" for column, sql in frame.dtypes),
            "query": query(columns),
            "partition_by": folders,
        }
    whale = spark.range(8_000_000).selectExpr("collect_list(id % 1000) as all")
    whale.write.parquet(str(tmp_path / "keyfold" / "whale"))
    ways["whale"] = {"format": "parquet", "options": {}, "query": None}
    (tmp_path / "ways.json").write_text(json.dumps(ways))

    script = Path(__file__).with_name("on_spark.py")
    # This process's client has marked it as one that uses Spark Connect.
    unwanted = ("PYTHONPATH", "SPARK_CONNECT", "SPARK_REMOTE")
    env = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    subprocess.run([python, script, tmp_path], check=True, env=env, cwd=tmp_path)

    (values,) = pq.read_table(tmp_path / "copied" / "whale")["all"]
    assert (len(values), values.values.sum().as_py()) == (8_000_000, 8000 * sum(range(1000)))
    for name, (kind, columns, options, _) in WAYS.items():
        ours, theirs = (tmp_path / side / name for side in ["keyfold", "spark"])
        assert folders_in(ours) == folders_in(theirs)
        copied = spark.read.parquet(str(tmp_path / "copied" / name))
        read = spark.read.load(str(theirs), kind, ways[name]["schema"], **options)
        for frame in (copied, read):
            found = frame.toArrow().select(table(columns).column_names).sort_by("id")
            assert found.to_pylist() == table(columns).to_pylist(), name
    for name in ["csv", "json"]:
        assert lines_in(tmp_path / "keyfold" / name) == lines_in(tmp_path / "spark" / name)


def folders_in(folder):
    return sorted(part.parent.relative_to(folder) for part in folder.rglob("part-*"))


def lines_in(folder):
    return sorted(line for part in folder.rglob("part-*") for line in part.read_text().splitlines())
