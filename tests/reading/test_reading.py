"""Reading files that are large, damaged or written by others."""

import gzip
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F


def failure(action):
    with pytest.raises(PySparkException) as caught:
        action()
    return caught.value.getCondition(), str(caught.value)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_large_csv_gives_each_line_once_and_in_order(spark, tmp_path, line_end):
    rows = 300_000
    lines = [f'{n},"é, {"x" * (n % 61)}"' for n in range(rows)] + ["0.5,last"]
    path = tmp_path / "large.csv"
    path.write_bytes(line_end.join(["n,text", *lines]).encode())
    table = spark.read.csv(str(path), header=True, inferSchema=True).toArrow()
    assert table["n"].to_pylist() == [*map(float, range(rows)), 0.5]
    assert table["text"].to_pylist() == [f"é, {'x' * (n % 61)}" for n in range(rows)] + ["last"]


def test_quoted_line_breaks_survive_in_a_large_compressed_csv(spark, tmp_path):
    values = [f"{n}\n" * (n % 40) + "." for n in range(20_000)] + ["long\n" * 200_000]
    path = tmp_path / "notes.csv.gz"
    path.write_bytes(gzip.compress("".join(f'"{value}"\n' for value in values).encode(), 1))
    assert spark.read.csv(str(path), multiLine=True).toArrow()["_c0"].to_pylist() == values


def test_bytes_that_are_not_utf8_need_an_encoding(spark, tmp_path):
    path = tmp_path / "birds.csv"
    path.write_bytes("möwe\n".encode("latin-1"))
    _, message = failure(lambda: spark.read.csv(str(path)).collect())
    assert "birds.csv" in message and "encoding" in message
    assert spark.read.csv(str(path), encoding="ISO-8859-1").first()[0] == "möwe"


def test_failfast_names_the_file_and_the_record(spark, tmp_path):
    (tmp_path / "counts.csv").write_text("1\nseven\n")
    frame = spark.read.csv(str(tmp_path), schema="n int", mode="FAILFAST")
    _, message = failure(frame.collect)
    assert "counts.csv" in message and "seven" in message


@pytest.mark.parametrize("option", ["unescapedQuoteHandling", "locale", "encoding"])
def test_an_option_that_is_not_followed_is_refused(spark, tmp_path, option):
    (tmp_path / "a.csv").write_text("1\n")
    condition, message = failure(spark.read.option(option, "x").csv(str(tmp_path)).collect)
    assert condition == "UNSUPPORTED_FEATURE" and option in message


@pytest.mark.parametrize("name", ["cut.parquet", "cut.csv.gz"])
def test_a_truncated_file_is_named(spark, tmp_path, name):
    path = tmp_path / name
    pq.write_table(pa.table({"n": range(1000)}), path)
    whole = gzip.compress(b"1\n" * 1000) if name.endswith("gz") else path.read_bytes()
    path.write_bytes(whole[:-9])
    condition, message = failure(spark.read.load(str(path), name.split(".")[1]).collect)
    assert condition.startswith("FAILED_READ_FILE") and name in message


def test_a_schema_that_contradicts_the_file_names_the_column(spark, tmp_path):
    pq.write_table(pa.table({"amount": ["1"]}), tmp_path / "a.parquet")
    condition, message = failure(spark.read.schema("amount int").parquet(str(tmp_path)).collect)
    assert condition == "FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH"
    assert "amount" in message and "a.parquet" in message


def test_nanoseconds_are_read_unless_digits_would_be_lost(spark, tmp_path):
    columns = {"whole": [3000], "fine": [3001]}
    schema = pa.schema({name: pa.timestamp("ns") for name in columns})
    pq.write_table(pa.table(columns, schema), tmp_path / "a.parquet")
    frame = spark.read.parquet(str(tmp_path))
    assert frame.select("whole").first()[0] == datetime(1970, 1, 1, microsecond=3)
    assert "nanoseconds" in failure(frame.select("fine").collect)[1]


def test_a_view_does_not_read_a_rewritten_file_by_its_old_length(spark, tmp_path):
    (path := tmp_path / "a.csv").write_text("1\n")
    spark.read.csv(str(path), "n int").createTempView("listed")
    with path.open("a") as log:
        log.write("2\n")
    assert spark.table("listed").collect() == [(1,)]
    (tmp_path / "b.csv").write_text("345\n")
    (tmp_path / "b.csv").replace(path)
    with pytest.raises(PySparkException, match=r"a\.csv: it was changed"):
        spark.table("listed").collect()


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_a_large_compressed_file_is_read_whole_or_not_at_all(spark, tmp_path, codec):
    path = tmp_path / {"gzip": "a.csv.gz", "zstd": "a.csv.zst"}[codec]
    content = pa.compress("".join(f"{n}\n" for n in range(1_000_000)).encode(), codec, asbytes=True)
    path.write_bytes(content)
    assert spark.read.csv(str(path), "n long").groupBy().sum().first()[0] == 499_999_500_000
    path.write_bytes(content[:-100])
    with pytest.raises(PySparkException, match=path.name):
        spark.read.csv(str(path), "n long").count()


def test_a_rewritten_file_is_read_afresh(spark, tmp_path):
    for column in ["a", "b"]:
        pq.write_table(pa.table({column: [1]}), tmp_path / "a.parquet")
        (tmp_path / "a.csv").write_text(column)
        assert spark.read.parquet(str(tmp_path / "a.parquet")).columns == [column]
        assert spark.read.csv(str(tmp_path / "a.csv"), header=True).columns == [column]


@pytest.mark.parametrize(
    ("condition", "rows", "pieces"),
    [
        ("n >= 35", 5, 1),
        ("n = 5 or n = 25", 2, 2),
        ("text < 'é10'", 10, 1),
        ("price > 2.95", 10, 1),
        ("day = date '2024-01-02'", 10, 1),
        ("at < timestamp '2024-01-02 00:00:00'", 10, 1),
        ("gap is null", 1, 1),
        ("unsigned > 4000000000", 1, 1),
        ("real != 1", 1, 4),
        ("real = double('nan')", 1, 4),
        ("n < 0", 0, 0),
    ],
)
def test_row_groups_are_skipped_only_if_no_row_can_pass(spark, tmp_path, condition, rows, pieces):
    numbers = range(40)
    columns = {
        "n": numbers,
        "text": [f"é{n:02}" for n in numbers],
        "price": [Decimal(n).scaleb(-1) for n in numbers],
        "day": [date(2024, 1, 1 + n // 10) for n in numbers],
        "at": pa.array(
            [datetime(2024, 1, 1 + n // 10, tzinfo=UTC) for n in numbers], pa.timestamp("ms", "UTC")
        ),
        "gap": [None if n == 17 else n for n in numbers],
        "unsigned": pa.array([2**32 - 1 if n == 3 else n for n in numbers], pa.uint32()),
        "real": [float("nan") if n == 22 else 1.0 for n in numbers],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=10)
    frame = spark.read.parquet(str(tmp_path)).where(condition)
    assert len(frame.collect()) == rows
    assert f"pieces={pieces}," in frame._explain_string()


def test_a_filtered_partition_is_never_opened(spark, tmp_path):
    for year in (2023, 2024):
        (tmp_path / f"year={year}").mkdir()
    pq.write_table(pa.table({"n": [1, 2]}), tmp_path / "year=2023" / "a.parquet")
    (tmp_path / "year=2024" / "a.parquet").write_text("damaged")
    assert spark.read.parquet(str(tmp_path)).where("year % 2 = 1").count() == 2


def test_keys_group_alike_whether_or_not_they_are_stored_as_codes(spark, tmp_path):
    generator = random.Random(1)
    keys = [generator.choice([None, "", "a", "a much longer key"]) for _ in range(150_000)]
    for index, is_coded in enumerate([True, False, True]):
        table = pa.table({"key": keys})
        pq.write_table(table, tmp_path / f"{index}.parquet", 40_000, use_dictionary=is_coded)
    pq.write_table(pa.table({"other": [1]}), tmp_path / "3.parquet")
    counts = spark.read.parquet(str(tmp_path)).groupBy("key").agg(F.count("*")).collect()
    assert dict(counts) == {key: 3 * keys.count(key) + (key is None) for key in set(keys)}


def test_a_footer_with_dremios_own_field_is_read(spark, tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"n": [4, 5]}), path, use_dictionary=False)
    whole = path.read_bytes()
    # Field 13 of the column's metadata counts one plain page, and field 16 follows it.
    counts, foreign = bytes.fromhex("191c15001500150200"), bytes.fromhex("291c1c15000000")
    assert whole.count(counts + b"\x3c") == 1
    length = int.from_bytes(whole[-8:-4], "little") + len(foreign)
    body = whole[:-8].replace(counts + b"\x3c", counts + foreign + b"\x1c")
    path.write_bytes(body + length.to_bytes(4, "little") + b"PAR1")
    assert [row.n for row in spark.read.parquet(str(path)).collect()] == [4, 5]


def test_early_days_in_spark_2s_calendar_are_refused(spark, tmp_path):
    days = pa.table({"late": [date(1582, 10, 15)], "early": [[date(1500, 1, 1)]]})
    pq.write_table(days, tmp_path / "new")
    old = days.replace_schema_metadata({"org.apache.spark.version": "2.4.8"})
    pq.write_table(old, tmp_path / "old")
    assert spark.read.parquet(f"{tmp_path}/new").first().early == [date(1500, 1, 1)]
    assert spark.read.parquet(f"{tmp_path}/old").select("late").first() == (date(1582, 10, 15),)
    with pytest.raises(PySparkException, match="before 1582"):
        spark.read.parquet(f"{tmp_path}/old").collect()


def test_each_row_knows_its_file(spark, tmp_path):
    for name in ["a b", "c"]:
        pq.write_table(pa.table({"n": [1, 2]}), tmp_path / name)
    rows = spark.read.parquet(str(tmp_path)).withColumn("file", F.input_file_name())
    counts = rows.where(F.input_file_name().endswith("b")).groupBy("file").count()
    assert counts.collect() == [(f"file://{tmp_path}/a%20b", 2)]
    with pytest.raises(PySparkException, match="input_file_name"):
        rows.union(rows).select(F.input_file_name()).collect()
