"""What a write leaves on disk, when it succeeds and when it fails."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random

import duckdb
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from tests.resident import needs_linux, peak_mib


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
    rows = [(1, "../x"), (2, ".."), (3, "/y"), (4, "a=%2F"), (5, "_é"), (6, "x._COPYING_")]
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


def ids_in(folder):
    return sorted(pq.read_table(folder)["id"].to_pylist())


def keyed(spark, *ids):
    return spark.range(*ids).selectExpr("id", "id % 2 as a", "id % 3 as b").write


@pytest.mark.parametrize("seed", range(6))
def test_any_sequence_of_writes_matches_a_model(spark, tmp_path, seed):
    random, rows = Random(seed), []
    for step in range(8):
        ids = range(start := 100 * step + random.randrange(6), start + random.randrange(5))
        mode = random.choice(["append", "append", "dynamic", "dynamic", "static"])
        writer = keyed(spark, ids.start, ids.stop).partitionBy("a", "b")
        if mode == "append":
            writer.parquet(str(tmp_path / "out"), mode=mode)
        else:
            writer.option("partitionOverwriteMode", mode).parquet(
                str(tmp_path / "out"), "overwrite"
            )
            rows = [n for n in rows if mode == "dynamic" and n % 6 not in {i % 6 for i in ids}]
        rows += ids
        parts = tmp_path.glob("out/*/*/part-*")
        assert sorted(n for part in parts for n in ids_in(part)) == rows
        assert [entry.name for entry in tmp_path.iterdir()] == ["out"]
        assert (tmp_path / "out" / "_SUCCESS").exists()


@pytest.mark.parametrize("other", ["_meta/notes", "notes/_notes", "a=0/_notes"])
def test_an_append_keeps_other_files_and_permissions(spark, tmp_path, other):
    out = tmp_path / "out"
    keyed(spark, 4).partitionBy("a").parquet(str(out))
    (out / other).parent.mkdir(exist_ok=True)
    (out / other).write_text("kept")
    out.chmod(0o2750)
    (out / "a=1").chmod(0o700)
    keyed(spark, 4, 8).partitionBy("a").parquet(str(out), mode="append")
    assert ids_in(out) == list(range(8))
    assert (out / other).read_text() == "kept"
    assert [path.stat().st_mode & 0o7777 for path in (out, out / "a=1")] == [0o2750, 0o700]


def test_the_working_folder_is_written_in_place(start_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spark = start_server().session()
    for mode, ids in [("overwrite", (9,)), ("overwrite", (2,)), ("append", (2, 4))]:
        keyed(spark, *ids).partitionBy("a").parquet(".", mode=mode)
    assert sorted(os.listdir()) == ["_SUCCESS", "a=0", "a=1"]
    assert ids_in(".") == [0, 1, 2, 3]


def test_concurrent_appends_all_land_and_a_reader_sees_only_whole_ones(start_server, tmp_path):
    sessions, path = [start_server().session() for _ in range(3)], str(tmp_path / "out")
    keyed(sessions[0], 6).partitionBy("b").parquet(path)

    paths = itertools.cycle([path, f"{path}/*/*.parquet"])

    def append(writer):
        for start in range(6 + 60 * writer, 66 + 60 * writer, 6):
            keyed(sessions[writer], start, start + 6).partitionBy("b").parquet(path, mode="append")

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(append, writer) for writer in range(2)]
        while not all(writer.done() for writer in writers):
            counts = (
                sessions[2].read.parquet(next(paths)).groupBy(F.expr("id div 6")).count().collect()
            )
            assert {count for _, count in counts} == {6}
    assert [writer.result() for writer in writers] == [None, None]
    assert ids_in(path) == list(range(126))


def test_of_concurrent_writes_to_a_new_path_one_wins(start_server, tmp_path):
    def write(spark):
        try:
            spark.range(200_000).write.parquet(str(tmp_path / "out"))
        except PySparkException as error:
            return error.getCondition()
        return "written"

    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(write, [start_server().session() for _ in range(3)]))
    assert sorted(outcomes) == ["PATH_ALREADY_EXISTS", "PATH_ALREADY_EXISTS", "written"]
    assert ids_in(tmp_path / "out") == list(range(200_000))


@needs_linux
def test_ten_thousand_partitions_get_a_file_each_within_the_limit(start_server, tmp_path):
    server = start_server("--memory-limit=192MiB")
    rows = server.session().range(0, 2_000_000, 1, 1)
    rows = rows.selectExpr("id", "repeat(string(id), 15) as text", "id % 10000 as key")
    rows.write.partitionBy("key").parquet(str(tmp_path / "out"))
    assert len(list(tmp_path.glob("out/*/part-*"))) == 10_000
    for key in (0, 4321, 9999):
        ids = range(key, 2_000_000, 10_000)
        expected = {"id": list(ids), "text": [str(n) * 15 for n in ids]}
        assert pq.read_table(tmp_path / "out" / f"key={key}").to_pydict() == expected
    assert peak_mib(server.process.pid) <= 192


@pytest.mark.parametrize(
    "key",
    [
        "id div 70000",
        "if(id % 3 = 0, id % 41, 0)",
        "if(id < 500000, id % 2, id % 50)",
        "nullif(repeat(string(id % 20), if(id between 300000 and 400000, 9, 1)), '3')",
    ],
)
def test_rows_reach_their_folders_in_order_however_they_are_spread(start_server, tmp_path, key):
    spark = start_server("--memory-limit=192MiB").session()
    frame = spark.range(0, 1_000_000, 1, 1).selectExpr("id", f"string({key}) as own", f"{key} as k")
    frame.write.partitionBy("k").parquet(str(tmp_path / "out"))
    total = 0
    for folder in tmp_path.glob("out/k=*"):
        table, name = pq.read_table(folder), folder.name.removeprefix("k=")
        assert table["own"].unique().to_pylist() == [None if "HIVE" in name else name]
        assert table["id"] == table["id"].sort()
        total += table["id"].unique().sum().as_py()
    assert total == sum(range(1_000_000))


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "windows-1252", "UTF-16LE", "UTF-16"])
def test_text_is_written_in_the_encoding_asked_for(spark, tmp_path, encoding):
    frame = spark.sql("select 'blåbær' as `nå`")
    frame.write.options(encoding=encoding, header=True, extension="tsv").csv(str(tmp_path / "out"))
    (part,) = tmp_path.glob("out/part-*.tsv")
    assert part.read_bytes().decode(encoding) == "nå\nblåbær\n"


@pytest.mark.parametrize(
    ("kind", "option", "value", "message"),
    [
        ("csv", "encoding", "ISO-8859-1", "no character '☃'"),
        ("csv", "extension", "../x", "extension"),
        ("csv", "compression", "lz4", "does not support the option compression"),
        ("json", "encoding", "EBCDIC", "does not support the option encoding"),
        (
            "parquet",
            "parquet.encryption.footer.key",
            "k",
            "does not support the option parquet.enc",
        ),
        ("parquet", "parquet.block.size", "0", "parquet.block.size"),
    ],
)
def test_what_cannot_be_honoured_is_refused(spark, tmp_path, kind, option, value, message):
    with pytest.raises(PySparkException, match=message):
        spark.sql("select '☃'").write.option(option, value).save(str(tmp_path / "out"), kind)
    assert list(tmp_path.iterdir()) == []


def test_hadoop_settings_shape_parquet(spark, tmp_path):
    spark.conf.set("spark.hadoop.mapreduce.fileoutputcommitter.marksuccessfuljobs", "false")
    spark.conf.set("spark.hadoop.parquet.enable.dictionary", "false")
    spark.conf.set("spark.sql.parquet.compression.codec", "gzip")
    options = {"parquet.compression": "zstd", "parquet.block.row.count.limit": 400}
    options["parquet.bloom.filter.enabled#id"] = True
    keyed(spark, 0, 1000, 1, 1).options(**options).parquet(str(tmp_path / "out"))
    (part,) = (tmp_path / "out").iterdir()
    described = "row_group_num_rows, compression, dictionary_page_offset, bloom_filter_offset > 0"
    chunks = duckdb.sql(f"select {described} from parquet_metadata('{part}') where column_id < 2")
    assert chunks.fetchall() == [
        (rows, "ZSTD", None, filtered) for rows in (400, 400, 200) for filtered in (True, None)
    ]


def test_a_single_file_holds_the_rows_in_order(spark, tmp_path):
    for rows in (3, 100_000):
        writer = spark.range(0, rows, 1, 7).write.option("singleFile", True)
        writer.csv(str(tmp_path / "a.csv"), mode="overwrite", header=True)
        assert (tmp_path / "a.csv").read_text().split() == ["id", *map(str, range(rows))]
    assert os.listdir(tmp_path) == ["a.csv"]
    with pytest.raises(PySparkException, match="it is a folder"):
        writer.csv(str(tmp_path), mode="overwrite")
    with pytest.raises(PySparkException, match="it is a file"):
        spark.range(1).write.csv(str(tmp_path / "a.csv"), mode="append")


def test_an_rdd_layout_has_a_file_for_every_partition(spark, tmp_path):
    lines = spark.range(0, 3, 1, 3).where("id != 1").selectExpr("string(id)")
    lines.write.option("rddLayout", True).text(str(tmp_path / "out"))
    found = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert found == {"_SUCCESS": "", "part-00000": "0\n", "part-00001": "", "part-00002": "2\n"}


def test_files_are_chosen_by_when_they_were_modified(spark, tmp_path):
    for day in (1, 2, 3):
        (tmp_path / f"{day}.txt").write_text(str(day))
        os.utime(tmp_path / f"{day}.txt", (0, datetime(2024, 6, day, tzinfo=UTC).timestamp()))
    bounds = {"modifiedAfter": "2024-06-01T00:00:00", "modifiedBefore": "2024-06-02T00:00:01"}
    assert spark.read.options(**bounds).text(str(tmp_path)).collect() == [("2",)]


def test_csv_has_bytes_in_hex_repeated_names_and_folders_in_its_zone(spark, tmp_path):
    frame = spark.sql("select x'6162' as a, binary(null) as a, 1 as b")
    frame.write.csv(str(tmp_path / "bytes"), header=True)
    assert next(tmp_path.glob("bytes/part-*")).read_text() == "a,a,b\n[61 62],,1\n"
    frame, zone = spark.sql("select 1 as n, timestamp'2024-01-01' as t"), {"timeZone": "Asia/Tokyo"}
    frame.write.options(**zone).partitionBy("t").csv(str(tmp_path / "out"))
    assert (tmp_path / "out" / "t=2024-01-01 09%3A00%3A00").is_dir()
    assert spark.read.options(**zone).csv(str(tmp_path / "out"), "n int").first() == frame.first()
