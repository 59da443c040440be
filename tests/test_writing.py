"""What a write leaves on disk, when it succeeds and when it fails."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def failing(spark):
    """Fails only after many rows have been written."""
    return spark.range(300_000).select((F.col("id") / (F.col("id") - 299_999)).alias("x"), "id")


def test_pyarrow_reads_every_type(spark, tmp_path):
    row = {
        "tiny": -1,
        "price": Decimal("12345678901234567890.12"),
        "text": "é" * 20,
        "bytes": b"\0",
        "day": date(1, 1, 1),
        "at": datetime(9999, 1, 1, tzinfo=UTC),
        "local": datetime(2024, 1, 1),
        "nested": [{"a": [1, None]}, None],
    }
    schema = (
        "tiny tinyint, price decimal(30,2), text string, bytes binary, day date, at timestamp,"
        " local timestamp_ntz, nested array<struct<a:array<int>>>"
    )
    spark.createDataFrame([row, {}], schema).coalesce(1).write.parquet(str(tmp_path / "out"))
    assert pq.read_table(tmp_path / "out").to_pylist() == [row, dict.fromkeys(row)]


def test_only_columns_that_repeat_get_a_dictionary(spark, tmp_path):
    frame = spark.range(50_000).select("id", (F.col("id") % 100).alias("few"))
    frame.coalesce(1).write.parquet(str(tmp_path / "out"))
    (part,) = tmp_path.glob("out/part-*.snappy.parquet")
    group = pq.read_metadata(part).row_group(0)
    assert [group.column(index).has_dictionary_page for index in (0, 1)] == [False, True]


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_a_failed_write_changes_nothing(spark, tmp_path, mode):
    spark.range(3).write.parquet(str(tmp_path / "out"))
    before = contents(tmp_path)
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        failing(spark).write.parquet(str(tmp_path / "out"), mode=mode)
    assert contents(tmp_path) == before


def test_noop_computes_every_row(spark):
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        failing(spark).write.format("noop").mode("overwrite").save()


def test_the_path_being_read_can_be_overwritten(spark, tmp_path):
    path = str(tmp_path / "out")
    spark.range(1000).write.parquet(path)
    spark.read.parquet(path).where("id % 2 = 0").write.parquet(path, mode="overwrite")
    assert sorted(pq.read_table(path)["id"].to_pylist()) == list(range(0, 1000, 2))
    assert [entry.name for entry in tmp_path.iterdir()] == ["out"]


def test_overwriting_through_a_link_keeps_the_link(spark, tmp_path):
    spark.range(1).write.parquet(str(tmp_path / "real"))
    (tmp_path / "link").symlink_to("real")
    spark.range(2).write.parquet(str(tmp_path / "link"), mode="overwrite")
    assert (tmp_path / "link").is_symlink()
    assert pq.read_table(tmp_path / "real").num_rows == 2


def test_partition_values_stay_inside_the_folder(spark, tmp_path):
    rows = [(1, "../x"), (2, ".."), (3, "/y"), (4, "a=%2F"), (5, "_é")]
    frame = spark.createDataFrame(rows, "n int, key string")
    frame.write.partitionBy("key").parquet(str(tmp_path / "out"))
    assert {part.parents[1] for part in tmp_path.rglob("part-*")} == {tmp_path / "out"}
    assert sorted(spark.read.parquet(str(tmp_path / "out")).collect()) == rows


def test_many_partitions_keep_their_rows_in_order(spark, tmp_path):
    frame = spark.range(30_000).select("id", (F.col("id") % 1500).alias("key")).coalesce(1)
    frame.write.partitionBy("key").parquet(str(tmp_path / "out"))
    for key in (0, 777, 1499):
        ids = pq.read_table(tmp_path / "out" / f"key={key}")["id"].to_pylist()
        assert ids == list(range(key, 30_000, 1500))


def test_files_are_cut_at_max_records(spark, tmp_path):
    spark.range(25).coalesce(1).write.option("maxRecordsPerFile", 10).parquet(str(tmp_path / "out"))
    parts = sorted(tmp_path.glob("out/part-*"))
    assert [pq.read_metadata(part).num_rows for part in parts] == [10, 10, 5]


@pytest.mark.parametrize("codec", ["none", "gzip", "zstd"])
@pytest.mark.parametrize("kind", ["parquet", "csv", "json", "text"])
def test_every_format_reads_back_under_every_codec(spark, tmp_path, kind, codec):
    frame = spark.range(1000).select(
        F.concat(F.lit("é"), F.col("id").cast("string")).alias("value")
    )
    frame.write.save(str(tmp_path / "out"), kind, compression=codec)
    read = spark.read.load(str(tmp_path / "out"), kind, "value string")
    assert sorted(read.collect()) == sorted(frame.collect())
