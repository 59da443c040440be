"""What a client held is freed when it dies, falls silent, cancels or stays away."""

import subprocess
import sys

import psutil
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from tests.resident import needs_linux
from tests.server.clock import NO_PINGS
from tests.server.holdings import Holdings
from tests.server.operations import Operation, calls, gated, in_background, spilling, wide_rows
from tests.waiting import PATIENCE_SECONDS, wait_until

pytestmark = needs_linux


class Watched:
    """A server that spills soon, with what it held when it began."""

    def __init__(self, start_server, folder, *flags, env=None):
        self.spill = folder / "spill"
        flags = ["--memory-limit=256MiB", f"--spill-dir={self.spill}", *flags]
        self.server = start_server(*flags, env=env)
        self.start = self.holds()

    def holds(self):
        return Holdings.of(self.server.process.pid, self.spill)

    def wait_for_spill(self):
        wait_until(lambda: self.holds().spill_files, "it spills")

    def wait_until_freed(self):
        def is_freed():
            now = self.holds()
            return now.spill_files == 0 and now.heap_mib <= self.start.heap_mib + 32

        wait_until(is_freed, "its memory and files are freed")


@pytest.fixture
def watch(start_server, tmp_path):
    return lambda *flags, env=None: Watched(start_server, tmp_path, *flags, env=env)


JOB = """
import sys
from pyspark.sql import SparkSession, functions as F
spark = SparkSession.builder.remote(sys.argv[1]).create()
rows = spark.range(4_000_000).select(F.lpad(F.xxhash64("id").cast("string"), 40, "x").alias("n"))
iterator = rows.orderBy("n").toLocalIterator()
next(iterator)
spark.conf.set("spark.connect.progress.reportInterval", "100ms")
spark.registerProgressHandler(lambda **_: print(flush=True))
spark.range(10**15).groupBy(F.xxhash64("id")).count().collect()
"""


def test_a_killed_client_loses_its_running_and_its_half_read_query(watch, tmp_path):
    watched = watch("--reconnect-timeout=1s")
    (tmp_path / "job.py").write_text(JOB)
    command = [sys.executable, tmp_path / "job.py", watched.server.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as client:
        try:
            assert client.stdout.readline(), "the second query did not begin"
            watched.wait_for_spill()
        finally:
            client.kill()
    watched.wait_until_freed()


def test_a_client_that_falls_silent_loses_its_query(watch, through_relay):
    watched = watch("--reconnect-timeout=1s")
    relay, spark = through_relay(watched.server)
    _stream = Operation(spilling(spark)).execute()
    watched.wait_for_spill()
    relay.fall_silent()
    watched.wait_until_freed()
    relay.cut()


def test_a_cancelled_query_frees_its_memory_and_files(watch):
    watched = watch()
    spark = watched.server.session()
    query = in_background(spilling(spark).collect)
    watched.wait_for_spill()
    spark.interruptAll()
    assert query.exception(PATIENCE_SECONDS).getCondition() == "OPERATION_CANCELED"
    watched.wait_until_freed()


def test_an_iterator_that_is_left_frees_its_memory_and_files(watch):
    watched = watch()
    rows = wide_rows(watched.server.session(), 200).orderBy(F.desc("id")).toLocalIterator()
    assert next(rows).id == 200 * 1024 - 1
    assert watched.holds().spill_files > 0
    rows.close()
    watched.wait_until_freed()


def test_an_idle_session_expires_with_its_caches_views_artifacts_and_workers(
    watch, clock, tmp_path
):
    watched = watch("--session-timeout=1h", NO_PINGS, env=clock.env)
    spark = watched.server.session()
    (tmp_path / "added.py").write_text("")
    spark.addArtifact(str(tmp_path / "added.py"), pyfile=True)
    cached = spark.range(8_000_000).select(F.xxhash64("id")).cache()
    cached.createTempView("numbers")
    assert spark.table("numbers").count() == 8_000_000
    assert spark.range(1).select(F.udf(lambda: 1, "int")()).first() == (1,)
    held = watched.holds()
    assert held.spill_files >= 2 and held.workers >= 2

    clock.advance_until(lambda: watched.holds().spill_files == 0, hours=2)
    watched.wait_until_freed()
    # The process that workers are forked from stays a little longer. The soak sees it go.
    wait_until(lambda: watched.holds().workers <= 1, "its workers end")
    with pytest.raises(PySparkException, match=r"SESSION_CLOSED[^$]*new SparkSession"):
        spark.table("numbers").count()
    assert watched.server.session().range(3).count() == 3


def test_a_client_that_is_only_slow_keeps_its_session_and_its_queries(
    start_server, clock, tmp_path
):
    server = start_server("--session-timeout=10min", "--reconnect-timeout=10min", env=clock.env)
    sentinel, spark = clock.sentinel(server), server.session()
    spark.conf.set("spark.connect.progress.reportInterval", "0")
    rows = wide_rows(spark, 30).toLocalIterator()
    next(rows)
    counted = in_background(gated(spark, tmp_path).count)
    wait_until(lambda: calls(tmp_path))
    clock.advance(minutes=20)
    sentinel.wait_until_expired()
    (tmp_path / "go").touch()
    assert counted.result(PATIENCE_SECONDS) == 1
    assert sum(1 for _ in rows) == 30 * 1024 - 1


def test_by_default_a_session_outlasts_its_connection_by_an_hour(
    start_server, through_relay, clock
):
    server = start_server(NO_PINGS, env=clock.env)

    def leave():
        relay, spark = through_relay(server)
        left = clock.mark(spark)
        process = psutil.Process(server.process.pid)
        connections = len(process.net_connections())
        relay.cut()
        wait_until(lambda: len(process.net_connections()) < connections, "the server notices")
        return left

    connected, early = clock.sentinel(server), leave()
    clock.advance(minutes=10)
    late = leave()
    clock.advance(minutes=55)
    early.wait_until_expired()
    assert connected.is_open(server) and late.is_open(server)


def test_by_default_a_connected_session_may_idle_for_a_day(start_server, clock):
    server = start_server(NO_PINGS, env=clock.env)
    early = clock.sentinel(server)
    clock.advance(minutes=10)
    late = clock.sentinel(server)
    clock.advance(hours=23, minutes=55)
    early.wait_until_expired()
    assert late.is_open(server) and not early.is_open(server)


def test_a_collect_long_after_another_gets_the_real_error_for_its_size(start_server, clock):
    spark = start_server(NO_PINGS, env=clock.env).session()
    spark.conf.set("spark.driver.maxResultSize", "1m")
    assert len(spark.range(3).collect()) == 3
    clock.advance(seconds=11)
    with pytest.raises(PySparkException) as refusal:
        wide_rows(spark, 10).collect()
    assert refusal.value.getCondition() == "RESULT_TOO_LARGE"
