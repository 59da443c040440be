"""keyfold's quicker ways of making rows and inferring schemas give what PySpark's own give."""

import datetime
import pickle
import random
import time
from collections import Counter
from decimal import Decimal
from functools import partial

import pandas as pd
import pyarrow as pa
import pytest
from pyspark.errors import AnalysisException
from pyspark.sql import Row, types
from pyspark.sql.connect.session import SparkSession
from pyspark.sql.conversion import ArrowTableToRowsConversion, LocalDataToArrowConversion
from pyspark.sql.pandas import conversion

from keyfold._client import quicken

COLUMNS = [
    "timestamp_seconds(id * 1801 + 1710000000)",
    "timestamp_micros(id * 987654321012345 - 60000000000000000)",
    "to_timestamp_ntz(string(timestamp_seconds(id * 99991)))",
    "date_add(DATE '0001-01-01', int(id))",
    "date_add(DATE '1969-10-01', int(id))",
    "make_dt_interval(int(id) - 100, 1, 2, 3.000004)",
    "decimal(id - 100) / 7",
    "CAST((id - 100) * 1e-12 AS decimal(38, 18))",
    "binary(string(id))",
    "named_struct('a', id, 'a', nullif(id % 5, 0), 'c', named_struct('at', timestamp_seconds(id)))",
    "transform(sequence(0, id % 3), n -> nullif(timestamp_seconds(n * id), timestamp_seconds(0)))",
    "slice(array(struct(id), NULL), 1, int(id % 3))",
    "map(string(id), array(DATE '2020-02-29'), 'none', NULL)",
    "NULL",
    "tinyint(id % 100)",
    "id * 9007199254740993 % 1000003",
    "float(id / 7)",
    "if(id % 2 = 0, double('inf'), -double(0))",
]


@pytest.fixture(autouse=True)
def quickened():
    quicken()


@pytest.fixture(params=["UTC", "America/New_York", "Australia/Lord_Howe"])
def local_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def test_collected_rows_are_those_of_the_stock_client(spark, local_zone):
    nullable = [f"if(id % 7 = 3, NULL, {column})" for column in COLUMNS]
    frame = spark.range(300).selectExpr(*COLUMNS, *nullable)
    table, schema = frame._to_table()
    for part in (table, pa.concat_tables([table.slice(5, 70), table.slice(200)])):
        rows = ArrowTableToRowsConversion.convert(part, schema)
        stock = ArrowTableToRowsConversion.convert.__wrapped__(part, schema)
        assert repr(rows) == repr(stock)
        assert {type(row) for row in rows} == {Row}
        assert pickle.loads(pickle.dumps(rows)) == stock


def test_a_collected_row_has_its_names_to_itself(spark):
    first, second, *_ = spark.range(100).collect()
    first.__fields__ = ["other"]
    assert (first.other, second.id) == (0, 1)
    with pytest.raises(RuntimeError, match="READ_ONLY"):
        second.id = 5


def outcome(call):
    try:
        return call()
    except Exception as error:
        return type(error), str(error)


@pytest.mark.parametrize("timestamps", ["TIMESTAMP_LTZ", "TIMESTAMP_NTZ"])
def test_inferred_schemas_are_those_of_the_stock_client(spark, timestamps):
    naive = datetime.datetime(2020, 1, 1)
    values = [None, None, 1, 1.5, "a", True, Decimal(1), naive, naive.astimezone(), naive.date()]
    values += [[], [1], [None], [1.5, None], (1, "a"), {"k": 1}]
    shapes = [
        tuple,
        list,
        lambda fields: dict(zip("abc", fields, strict=True)),
        lambda fields: Row(**dict(zip(draw.choice(names), fields, strict=True))),
    ]
    infer, settings = SparkSession._inferSchemaFromList, {"spark.sql.timestampType": timestamps}
    configs = type("Configs", (dict,), {"__missing__": lambda *_: "false"})(settings)
    draw = random.Random(1)
    for _ in range(300):
        names = draw.choice([["abc"], ["abc"] * 50 + ["abd"]])
        columns = [[draw.choice(values)] * 60 + [None] * 60 + [draw.choice(values)] for _ in "abc"]
        shape = draw.choice(shapes)
        rows = [shape(list(map(draw.choice, columns))) for _ in range(70)]
        given = draw.choice([None, ["x"], ["x", "x", "y"]])
        ours, stock = (
            outcome(lambda way=way: way(spark, rows, given and given[:], configs))  # noqa: B023
            for way in (infer, infer.__wrapped__)
        )
        assert ours == stock


def test_tables_of_tuples_are_those_of_the_stock_client():
    day = datetime.date(2020, 2, 29)
    usual = {
        types.ByteType(): -7,
        types.LongType(): 1 << 40,
        types.FloatType(): 0.1,
        types.DoubleType(): float("inf"),
        types.BooleanType(): True,
        types.DateType(): day,
        types.StringType(): "é",
        types.TimestampType(): datetime.datetime(2020, 1, 1),
    }
    odd = [*usual.values(), None, None, None, b"a", 1 << 70, float("nan"), Decimal(1), "\ud800", ()]
    convert, draw, tables = LocalDataToArrowConversion.convert, random.Random(1), 0
    for _ in range(600):
        kinds = draw.choices(list(usual), k=draw.randint(1, 3))
        fields = [types.StructField(draw.choice("ab"), k, draw.random() < 0.9) for k in kinds]
        row = [usual[kind] for kind in kinds]
        rows = [tuple(row)] * 70
        row[draw.randrange(len(row))] = draw.choice(odd)
        rows[draw.choice([0, 40])] = draw.choice([tuple(row)] * 9 + [row, (*row, 1), None])
        ours, stock = (
            outcome(partial(way, rows, types.StructType(fields), False))
            for way in (convert, convert.__wrapped__)
        )
        if isinstance(stock, pa.Table):
            tables += 1
            ours, stock = ((t.schema, repr([c.to_pylist() for c in t])) for t in (ours, stock))
        assert ours == stock
    assert 100 < tables < 500


@pytest.mark.parametrize("dtype", ["int8", "int64", "float32", "float64", "uint8", "Int64", "bool"])
def test_columns_of_pandas_are_those_of_the_stock_client(dtype):
    convert = conversion.create_arrow_array_from_pandas
    values = [1, 0, 1, 1] if dtype[0] in "iub" else [1, None, -0.0, None]
    for series in (pd.Series(values, dtype=dtype), pd.Series(values, dtype=dtype)[::-2]):
        assert convert(series, None, safecheck=True) == convert.__wrapped__(series, None)


def test_an_upload_keeps_its_declared_schema_and_its_repeated_chunks(spark):
    rows = [(7, None, "same")] * 400_000
    given = spark.createDataFrame(rows, "n tinyint, `a b` double, text string")
    assert given.dtypes == [("n", "tinyint"), ("a b", "double"), ("text", "string")]
    assert given.groupBy("n", "`a b`", "text").count().collect() == [(*rows[0], len(rows))]


def test_an_upload_of_many_texts_groups_as_one_of_few_does(spark):
    count = 200_000
    given = pa.table({"text": [f"text {max(n - count // 2, n % 10)}" for n in range(count)]})
    counts = spark.createDataFrame(given).groupBy("text").count().toArrow().to_pydict()
    assert dict(zip(*counts.values(), strict=True)) == Counter(given["text"].to_pylist())


def test_an_upload_past_the_limit_that_a_job_has_set_is_refused(spark):
    spark.conf.set("spark.sql.session.localRelationSizeLimit", 2 << 20)
    with pytest.raises(AnalysisException, match="LOCAL_RELATION_SIZE_LIMIT_EXCEEDED"):
        spark.createDataFrame(pa.table({"n": range(400_000)}))


def test_a_filtered_result_keeps_its_order_when_later_partitions_run_far_ahead(start_server):
    spark = start_server("--threads=3").session()
    kept = spark.range(0, 3_000_000, 1, 3).where("id % 100 = 0").selectExpr("repeat(id, 3) AS text")
    assert kept.toArrow()["text"].to_pylist() == [str(n) * 3 for n in range(0, 3_000_000, 100)]


def test_an_upload_of_uneven_rows_arrives_whole_and_in_order(spark):
    spark.conf.set("spark.sql.session.localRelationChunkSizeBytes", 1 << 20)
    texts = ["x" * (300_000 if 500 <= n < 520 else n % 9) for n in range(30_000)]
    given = pd.DataFrame({"n": range(len(texts)), "text": texts})
    pd.testing.assert_frame_equal(spark.createDataFrame(given).toPandas(), given)


def test_a_large_upload_has_a_partition_for_each_thread(start_server):
    spark = start_server("--threads=3").session()
    spark.conf.set("spark.sql.session.localRelationChunkSizeBytes", 1 << 19)
    numbers = spark.createDataFrame(pa.table({"n": range(400_000)}))
    rows = numbers.selectExpr("n", "spark_partition_id() AS part").toArrow()
    assert rows["n"].to_pylist() == list(range(400_000))
    assert rows["part"].unique().to_pylist() == [0, 1, 2]
