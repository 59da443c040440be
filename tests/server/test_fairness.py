"""No query keeps a smaller one waiting. The ones in the way never end, so nothing here is timed."""

import json

import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from tests.resident import needs_linux, peak_mib
from tests.server.operations import (
    Operation,
    calls,
    endless,
    gated,
    in_background,
    spilling,
    states,
    wide_rows,
)
from tests.waiting import PATIENCE_SECONDS, wait_until

# Room for one large query at a time.
LIMIT_MIB = 320


@pytest.fixture
def server(start_server, tmp_path):
    return start_server(f"--memory-limit={LIMIT_MIB}MiB", f"--spill-dir={tmp_path / 'spill'}")


def start(frames):
    """Keep what this gives: the queries run until their session ends."""
    streams = [Operation(frame).execute() for frame in frames]
    spark = frames[0].sparkSession
    wait_until(lambda: list(states(spark).values()).count("RUNNING") == len(frames))
    return streams


def soon(work):
    return in_background(work).result(PATIENCE_SECONDS)


def sum_by_python(spark, rows):
    def double(batches):
        for batch in batches:
            yield pa.record_batch({"id": batch["id"].to_numpy() * 2})

    return spark.range(rows).mapInArrow(double, "id long").agg(F.sum("id")).first()[0]


@needs_linux
def test_small_queries_of_every_kind_pass_large_ones_that_fill_the_memory(server, tmp_path):
    busy, spark = server.session(), server.session()
    _streams = start([spilling(busy) for _ in range(6)])
    wait_until(lambda: peak_mib(server.process.pid) > LIMIT_MIB / 2, "the memory fills")

    assert soon(spark.range(1000).groupBy(F.col("id") % 7).count().count) == 7
    assert soon(lambda: spark.range(10**15).take(2)) == [(0,), (1,)]
    assert soon(spark.range(200_000).distinct().cache().count) == 200_000
    assert soon(lambda: sum_by_python(spark, 100)) == 9900
    soon(lambda: spark.range(100).write.parquet(str(tmp_path / "small")))
    assert soon(spark.read.parquet(str(tmp_path / "small")).count) == 100
    # Its input is large, and only a trial shows that it is quick.
    assert soon(spark.range(2_000_000).groupBy(F.col("id") % 3).count().count) == 3

    assert set(states(busy).values()) == {"RUNNING"}
    assert peak_mib(server.process.pid) <= LIMIT_MIB


def test_large_queries_take_turns_while_memory_allows(start_server):
    server = start_server("--memory-limit=700MiB", "--threads=2")
    busy, spark = server.session(), server.session()
    _streams = start([endless(busy) for _ in range(2)])
    assert soon(lambda: sum_by_python(spark, 5_000_000)) == 5_000_000 * 4_999_999
    assert set(states(busy).values()) == {"RUNNING"}


def test_hanging_functions_keep_no_large_query_waiting(server, tmp_path):
    stuck, spark = server.session(), server.session()
    _streams = start([gated(stuck, tmp_path, rows=10**9).agg(F.max("id")) for _ in range(3)])
    wait_until(lambda: calls(tmp_path) == 3, "all three functions hang")
    assert soon(lambda: sum_by_python(spark, 5_000_000)) == 5_000_000 * 4_999_999


def test_a_function_that_hung_goes_on_while_large_queries_run(server, tmp_path):
    busy, spark = server.session(), server.session()
    counted = in_background(gated(spark, tmp_path, rows=100_000).count)
    wait_until(lambda: calls(tmp_path))
    _streams = start([spilling(busy) for _ in range(2)])
    (tmp_path / "go").touch()
    assert counted.result(PATIENCE_SECONDS) == 100_000


def test_a_query_that_waits_for_anothers_cache_does_not_block_it(server):
    spark = server.session()
    numbers = spark.range(6_000_000).select(F.xxhash64("id").alias("n")).cache()
    counts = [in_background(numbers.distinct().count) for _ in range(3)]
    assert [count.result(PATIENCE_SECONDS) for count in counts] == [6_000_000] * 3


@needs_linux
def test_thirty_two_stalled_readers_block_nobody_and_stay_within_the_limit(start_server):
    server = start_server("--memory-limit=1GiB", "--threads=2")
    slow, spark = server.session(), server.session()
    streams = [Operation(wide_rows(slow, 10**6)).execute() for _ in range(32)]
    for stream in streams:
        next(response for response in stream if response.HasField("arrow_batch"))
    groups = spark.range(12_000_000).groupBy(F.lpad(F.col("id").cast("string"), 40, "x")).count()
    assert soon(groups.count) == 12_000_000
    assert peak_mib(server.process.pid) <= 1024


def test_a_query_that_waits_in_line_can_be_interrupted(server):
    busy, spark = server.session(), server.session()
    _streams = start([spilling(busy)])
    waiting = in_background(spilling(spark).collect)
    wait_until(spark.interruptAll)
    assert waiting.exception(PATIENCE_SECONDS).getCondition() == "OPERATION_CANCELED"


def test_a_profile_counts_a_query_once_whether_its_trial_succeeds_or_not(start_server, tmp_path):
    report = tmp_path / "report.json"
    server = start_server(f"--memory-limit={LIMIT_MIB}MiB", f"--report={report}")
    busy, spark = server.session(), server.session()
    _streams = start([endless(busy)])
    assert len(spark.range(2_000_000).groupBy(F.col("id") % 3).count().collect()) == 3
    # Its result is more than a trial may hold.
    assert spark.range(1_000_000).toArrow().num_rows == 1_000_000
    server.close()
    queries = json.loads(report.read_text())["queries"]
    read = [query["summary"]["rows_read"] for query in queries if query["status"] == "succeeded"]
    assert read == [2_000_000, 1_000_000]
