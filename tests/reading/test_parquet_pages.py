"""Parquet below the row group: checksums, parts for threads, and single fields of structs."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException


def flip_last_bit(path, leaf, page):
    chunk = pq.ParquetFile(path).metadata.row_group(0).column(leaf)
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    end = chunk.data_page_offset if page == "dictionary" else start + chunk.total_compressed_size
    content = bytearray(path.read_bytes())
    content[end - 1] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("page", ["dictionary", "data"])
@pytest.mark.parametrize("codec", ["none", "snappy", "zstd"])
@pytest.mark.parametrize("values", [[1, 2], ["a", "b"], [[1], [2]]], ids=repr)
def test_a_changed_page_is_an_error_that_names_the_file(spark, tmp_path, values, codec, page):
    path = tmp_path / "changed.parquet"
    pq.write_table(pa.table({"v": values * 500}), path, compression=codec, write_page_checksum=True)
    flip_last_bit(path, 0, page)
    table = spark.read.parquet(str(path))
    for query in [table, table.groupBy("v").count()]:
        with pytest.raises(PySparkException, match=r"changed\.parquet.*checksum"):
            query.collect()


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip"])
@pytest.mark.parametrize("value", ["id", "string(id % 7)", "array(id % 7, 1)"])
def test_written_pages_have_checksums_that_pyarrow_accepts(spark, tmp_path, value, codec):
    rows = spark.range(100_000, numPartitions=1).selectExpr("id % 3 k", f"{value} v")
    rows.coalesce(1).write.parquet(str(tmp_path / "out"), compression=codec)
    (path,) = (tmp_path / "out").glob("*.parquet")
    found = pq.read_table(path, page_checksum_verification=True)
    assert found.to_pydict() == rows.toArrow().to_pydict()
    flip_last_bit(path, 1, "data")
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(path, page_checksum_verification=True)


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"compression": "zstd", "data_page_version": "2.0", "data_page_size": 5000},
        {"compression": "none", "use_dictionary": False, "max_rows_per_page": 1 << 30},
    ],
    ids=["usual", "small pages", "large pages"],
)
def test_threads_share_one_large_row_group(start_server, tmp_path, layout):
    generator, count = random.Random(1), 400_003
    picks = [generator.choice([None, *range(9)]) for _ in range(count)]
    table = pa.table(
        {
            "id": range(count),
            "few": picks,
            "text": [None if pick is None else f"text {pick}" for pick in picks],
            "unique": [f"row {row}" for row in range(count)],
            "list": [None if pick is None else [pick] * (pick % 3) for pick in picks],
        }
    )
    pq.write_table(table, tmp_path / "one.parquet", **layout)
    read = start_server("--threads=3").session().read.parquet(str(tmp_path))
    assert read.selectExpr("spark_partition_id()").distinct().count() == 3
    assert read.toArrow().cast(table.schema).equals(table)
    sums = table.group_by(["text", "few"]).aggregate([("id", "sum")]).to_pylist()
    found = read.groupBy("text", "few").sum("id").collect()
    assert set(map(tuple, found)) == {(row["text"], row["few"], row["id_sum"]) for row in sums}


STRUCTS = [
    {"s": {"a": 1, "in": {"x": 2, "y": "z"}, "unread": 3}, "l": [{"p": 4, "q": 5}, None]},
    {"s": {"a": None, "in": None, "unread": 6}, "l": []},
    {"s": None, "l": None},
]


@pytest.mark.parametrize(
    "query",
    [
        "select s.a, s.in.y, l.q from {t}",
        "select s.in from {t} where s.a = 1",
        "select s from {t} where s.in.x = 2",
        "select i.x, i is null from (select s.in i from {t}) order by i.y, 2",
        "select s.in.x, count(s), max(l.p) from {t} group by 1",
        "select a.s.a, b.s.in.y from {t} a join {t} b on a.s.in.x = b.s.a + 1",
        "select s.a from (select s from {t} union select s from {t})",
        "select e.p, s.a, rank() over (order by s.unread) from {t} lateral view explode(l) as e",
    ],
)
def test_fields_of_structs_are_those_of_the_whole_rows(spark, tmp_path, query):
    pq.write_table(table := pa.Table.from_pylist(STRUCTS), tmp_path / "a.parquet")
    ours = spark.sql(query, t=spark.read.parquet(str(tmp_path))).collect()
    whole = spark.sql(query, t=spark.createDataFrame(table)).collect()
    assert sorted(ours, key=repr) == sorted(whole, key=repr) != []


def test_the_other_fields_of_a_struct_are_not_read(spark, tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.Table.from_pylist(STRUCTS), path, write_page_checksum=True)
    flip_last_bit(path, 3, "data")
    table = spark.read.parquet(str(path))
    assert table.where("s.in.x = 2").select("s.a").collect() == [(1,)]
    with pytest.raises(PySparkException, match="checksum"):
        table.select("s.unread").collect()
    absent = spark.read.schema("s struct<other: int>").parquet(str(path))
    assert absent.collect() == [((None,),), ((None,),), (None,)]
