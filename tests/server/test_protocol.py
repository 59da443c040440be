"""Spark Connect as the client uses it: sessions, settings, types, uploads and errors."""

import datetime
import functools
import uuid
import zlib
from decimal import Decimal

import grpc
import pandas as pd
import pyarrow as pa
import pytest
from pyspark import StorageLevel, errors
from pyspark.sql import Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.connect import proto

from tests.server.operations import condition_of

EVERY_TYPE = {
    "boolean": True,
    "tinyint": -128,
    "smallint": 32767,
    "int": -(2**31),
    "bigint": 2**63 - 1,
    "float": 1.5,
    "double": -1e300,
    "decimal(38,10)": Decimal("-1234567890123456789012345678.0123456789"),
    "string": "longer than a view holds inline: ü☃",
    "binary": b"\x00\xff" * 10,
    "date": datetime.date(1969, 12, 31),
    "timestamp": datetime.datetime(2024, 2, 29, 23, 59, 59, 999999),
    "timestamp_ntz": datetime.datetime(1900, 1, 1),
    "interval day to second": datetime.timedelta(days=-1, microseconds=1),
    "array<array<string>>": [["a", None], None, []],
    "map<string,array<binary>>": {"k": [b"v"], "none": None},
    "struct<a:string,b:struct<c:int>>": Row(a=None, b=Row(c=1)),
}


@pytest.mark.parametrize("name", EVERY_TYPE)
def test_values_and_types_survive_the_round_trip(spark, name):
    frame = spark.createDataFrame([(EVERY_TYPE[name],), (None,)], f"v {name}")
    assert frame.dtypes == [("v", name)]
    assert frame.collect() == [Row(v=EVERY_TYPE[name]), Row(v=None)]
    assert frame.toArrow().num_rows == len(frame.toPandas()) == 2
    assert frame.limit(0).collect() == []


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (None, "void"),
        (2**31, "bigint"),
        (b"\x01", "binary"),
        (Decimal("-0.050"), "decimal(3,3)"),
        (Decimal("1.2E+3"), "decimal(4,0)"),
        (datetime.date(2000, 1, 1), "date"),
        (datetime.datetime(2000, 1, 1, 12), "timestamp"),
        (datetime.timedelta(hours=36), "interval day to second"),
    ],
)
def test_literals_keep_their_value(spark, value, name):
    frame = spark.range(1).select(F.lit(value).alias("v"))
    assert (frame.dtypes, frame.first()) == ([("v", name)], Row(v=value))


def test_repeated_names_and_no_columns_reach_the_client(spark):
    pair = F.struct(F.lit(1).alias("a"), F.lit("x").alias("a"))
    (row,) = spark.range(1).select(pair.alias("s"), F.col("id").alias("s")).collect()
    assert (tuple(row[0]), row[1]) == ((1, "x"), 0)
    assert len(spark.range(3).select().collect()) == 3


def test_local_data_may_be_bare_values_or_none_at_all(spark):
    for values in ([], [7]):
        frame = spark.createDataFrame(values, "int")
        assert (frame.dtypes, [row.value for row in frame.collect()]) == (
            [("value", "int")],
            values,
        )


def test_large_local_data_is_uploaded_in_chunks(spark):
    spark.conf.set("spark.sql.session.localRelationChunkSizeBytes", 1 << 20)
    rows = 400_000
    table = pd.DataFrame({"n": range(rows), "text": [f"row {n % 1000}" for n in range(rows)]})
    for schema in (None, "n bigint, text string"):
        frame = spark.createDataFrame(table, schema)
        assert frame.agg(F.sum("n"), F.countDistinct("text")).first() == (sum(range(rows)), 1000)


@pytest.mark.parametrize("threshold", [-1, 100], ids=["plain", "compressed"])
def test_a_plan_may_be_larger_than_grpcs_usual_limit(spark, threshold):
    spark.client._plan_compression_threshold = threshold
    spark.client._plan_compression_algorithm = "ZSTD"
    spark.conf.set("spark.sql.session.localRelationCacheThreshold", 1 << 30)
    frame = spark.createDataFrame(pa.table({"n": pa.array(range(1_000_000))}))
    frame.createOrReplaceTempView("numbers")
    assert frame.count() == spark.table("numbers").count() == 1_000_000


def test_a_plan_may_be_hundreds_of_calls_deep(spark):
    frame = spark.range(1).withColumn(
        "n", functools.reduce(lambda n, _: n + 1, range(40), F.col("id"))
    )
    for _ in range(300):
        frame = frame.withColumn("n", F.col("n") + 1)
    assert frame.first().n == 340


@pytest.mark.parametrize(("crc_error", "missing", "problem"), [(1, 0, "checksum"), (0, 1, "bytes")])
def test_a_damaged_upload_is_refused_and_not_kept(spark, crc_error, missing, problem):
    artifacts = spark.client._artifact_manager
    request = proto.AddArtifactsRequest(
        session_id=spark.session_id, user_context=artifacts._user_context
    )
    request.begin_chunk.name, request.begin_chunk.total_bytes = "cache/abc", 4 + missing
    request.begin_chunk.initial_chunk.data = b"rows"
    request.begin_chunk.initial_chunk.crc = zlib.crc32(b"rows") + crc_error
    with pytest.raises(grpc.RpcError, match=problem):
        artifacts._retrieve_responses(iter([request]))
    assert not artifacts.is_cached_artifact("abc")


def test_sessions_keep_their_own_views_and_settings(spark):
    spark.range(3).createTempView("mine")
    spark.conf.set("my.setting", "1")
    assert [view.name for view in spark.catalog.listViews()] == ["mine"]
    with spark.newSession() as other, spark.cloneSession() as clone:
        assert not other.catalog.tableExists("mine")
        assert other.conf.get("my.setting", None) is None
        assert (clone.table("mine").count(), clone.conf.get("my.setting")) == (3, "1")
        clone.conf.set("my.setting", "2")
    assert spark.conf.get("my.setting") == "1"


def test_a_stopped_session_does_not_start_again_empty(address):
    named = f"{address if ';' in address else address + '/'};session_id={uuid.uuid4()}"
    with SparkSession.builder.remote(named).create() as first:
        first.range(1).count()
    with SparkSession.builder.remote(named).create() as second:
        assert condition_of(second.range(1).count) == "INVALID_HANDLE.SESSION_CLOSED"


def test_a_client_learns_that_its_server_was_restarted(spark):
    spark.range(1).count()
    spark.client._server_session_id = str(uuid.uuid4())
    assert condition_of(spark.range(1).count) == "INVALID_HANDLE.SESSION_CHANGED"


def test_settings_are_set_read_listed_and_unset(spark):
    key = "spark.sql.ansi.enabled"
    spark.conf.set(key, False)
    assert spark.conf.get(key) == spark.conf.getAll[key] == "false"
    assert spark.conf.isModifiable(key)
    spark.conf.unset(key)
    assert spark.conf.get(key) == "true"
    assert condition_of(lambda: spark.conf.get("no.such.key")) == "SQL_CONF_NOT_FOUND"


def test_a_builders_bad_setting_warns_and_keeps_the_others(address):
    settings = {"spark.sql.ansi.enabled": "perhaps", "my.setting": "1"}
    with pytest.warns(UserWarning, match="spark.sql.ansi.enabled was not set"):
        spark = SparkSession.builder.remote(address).config(map=settings).create()
    with spark:
        assert spark.conf.get("my.setting") == "1"


def test_plans_are_described_without_running(spark, capsys):
    failing = spark.range(3).select((F.col("id") / 0).alias("q"))
    assert failing.schema.simpleString() == "struct<q:double>"
    assert not failing.isStreaming
    assert not failing.isLocal()
    assert spark.createDataFrame([(1,)], "n int").isLocal()
    failing.explain()
    assert "Physical Plan" in capsys.readouterr().out
    plan = failing._plan.to_proto(spark.client)
    tree = spark.client._analyze("tree_string", plan=plan).tree_string
    assert tree == "root\n |-- q: double (nullable = true)\n"
    assert spark._to_ddl(spark.range(1).schema) == "id BIGINT NOT NULL"
    assert spark.version.startswith("4.")


def test_a_frame_built_twice_has_the_same_semantics_and_storage_level(spark):
    first, second, other = (spark.range(9).where(F.col("id") > n) for n in (3, 3, 4))
    assert first.sameSemantics(second)
    assert first.semanticHash() == second.semanticHash()
    assert not first.sameSemantics(other)
    first.persist(StorageLevel.DISK_ONLY)
    assert (second.storageLevel, other.storageLevel) == (StorageLevel.DISK_ONLY, StorageLevel.NONE)
    assert not first.unpersist().is_cached


def test_sql_runs_commands_at_once_and_queries_lazily(spark):
    spark.sql("CREATE TEMP VIEW odd AS SELECT * FROM {rows} WHERE id % 2 = 1", rows=spark.range(6))
    assert spark.sql("SELECT sum(id) FROM odd WHERE id > :low", {"low": 1}).first()[0] == 8
    assert spark.sql("SET my.setting = 5").collect() == [Row(key="my.setting", value="5")]
    assert condition_of(lambda: spark.sql("SELECT nope FROM odd")).startswith("UNRESOLVED_COLUMN")
    lazy = spark.sql("SELECT 1 / (id - 1) FROM odd")
    assert condition_of(lazy.collect) == "DIVIDE_BY_ZERO"


@pytest.mark.parametrize(
    ("query", "kind", "condition", "state"),
    [
        ("SELECT (1", errors.ParseException, "PARSE_SYNTAX_ERROR", "42601"),
        ("SELECT * FROM nope", errors.AnalysisException, "TABLE_OR_VIEW_NOT_FOUND", "42P01"),
        ("SELECT 1 / id FROM range(1)", errors.ArithmeticException, "DIVIDE_BY_ZERO", "22012"),
        ("SELECT int('x')", errors.NumberFormatException, "CAST_INVALID_INPUT", "22018"),
        (
            "SELECT array(1)[1]",
            errors.ArrayIndexOutOfBoundsException,
            "INVALID_ARRAY_INDEX",
            "22003",
        ),
    ],
)
def test_errors_have_sparks_class_condition_and_state(spark, query, kind, condition, state):
    with pytest.raises(kind) as failure:
        spark.sql(query).collect()
    assert (failure.value.getCondition(), failure.value.getSqlState()) == (condition, state)


def test_an_unknown_column_suggests_the_near_names(spark):
    with pytest.raises(errors.AnalysisException, match="`amount`") as failure:
        spark.createDataFrame([], "amount int, day int").select("amuont").collect()
    assert failure.value.getMessageParameters()["objectName"] == "`amuont`"


@pytest.mark.parametrize("length", [200, 450, 50_000])
def test_an_error_of_any_length_arrives_whole(spark, length):
    name = "☃" * length
    with pytest.raises(errors.AnalysisException) as failure:
        spark.range(1).select(name).collect()
    assert name in str(failure.value)
    assert failure.value.getMessageParameters()["objectName"] == f"`{name}`"


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("readStream", lambda spark: spark.readStream.format("rate").load().schema),
        ("bucketBy", lambda spark: spark.range(1).write.bucketBy(2, "id").saveAsTable("t")),
        ("writeTo", lambda spark: spark.range(1).writeTo("t").create()),
        ("createDatabase", lambda spark: spark.catalog.createDatabase("d")),
        ("time type", lambda spark: spark.range(1).select(F.lit(datetime.time(1))).collect()),
    ],
)
def test_what_is_not_supported_is_refused_by_name(spark, name, action):
    with pytest.raises(errors.UnsupportedOperationException, match=name):
        action(spark)
    assert spark.range(3).count() == 3


def test_a_malformed_plan_fails_only_itself(spark):
    for root in ({}, {"filter": {}}, {"local_relation": {"data": b"not Arrow"}}):
        with pytest.raises(errors.PySparkException):
            spark.client.to_table(proto.Plan(root=root), {})
    assert spark.range(3).count() == 3
