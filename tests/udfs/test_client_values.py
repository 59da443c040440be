"""keyfold's quicker ways of making rows and inferring schemas give what PySpark's own give."""

import datetime
import pickle
import random
import time
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import Row
from pyspark.sql.connect.session import SparkSession
from pyspark.sql.conversion import ArrowTableToRowsConversion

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
