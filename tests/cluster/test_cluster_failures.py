"""Nodes die, and queries are cancelled: results stay exact, and nothing is left behind."""

import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from tests.resident import cpu_ticks
from tests.waiting import wait_until

ROWS, KEYS = 12_000_000, 1_000_000
SUM = ROWS * (ROWS - 1) // 2


@pytest.fixture
def spark(cluster):
    session = cluster.server().session()
    session.conf.set("spark.sql.leafNodeDefaultParallelism", 24)
    session.conf.set("spark.sql.shuffle.partitions", 12)
    return session


def groups(spark):
    keyed = spark.range(ROWS).groupBy((F.col("id") % KEYS).alias("key"))
    return keyed.agg(F.count("*").alias("n"), F.sum("id").alias("total"))


def summary(groups):
    return tuple(groups.select(F.count("*"), F.min("n"), F.max("n"), F.sum("total")).first())


EXACT = (KEYS, ROWS // KEYS, ROWS // KEYS, SUM)


def endless(spark):
    return spark.range(10**13).select(F.sum(F.hash("id")))


def interrupted(work, when, mishap):
    """The outcome of `work`, in the middle of which `mishap` happens.

    A run proves nothing if it ends before `when` is seen to hold, so then there is another.
    """
    with ThreadPoolExecutor() as pool:
        for _ in range(10):
            running = pool.submit(work)
            wait_until(lambda run=running: when() or run.done(), "the query is under way")
            if not running.done():
                mishap()
                return running.result()
            running.result()
    pytest.fail("every run ended too soon")


def is_staging(folder):
    """Whether some files of a write to `folder / "out"` are there, and not yet published."""
    staged = (names for path, _, names in os.walk(folder) if path != str(folder / "out"))
    return sum(map(len, staged)) > 3


def finished_tasks(node, stage):
    """A task writes its index last."""
    folders = os.walk(node.folder)
    return sum(len(names) >= 2 and path.split("/")[-2] == stage for path, _, names in folders)


def all_busy(cluster):
    before = {node.process.pid: cpu_ticks(node.process.pid) for node in cluster.executors}
    return lambda: all(cpu_ticks(pid) > ticks + 20 for pid, ticks in before.items())


# The victim writes about twelve tasks' files before the exchange, and then some after it.
@pytest.mark.parametrize("stage", ["1", "2"], ids=["before_the_exchange", "after_it"])
def test_an_executor_killed_during_an_aggregation_costs_no_rows(cluster, spark, stage):
    victim = cluster.executors[0]
    has_written = partial(finished_tasks, victim, stage)
    # It keeps every group, and makes the stage after the exchange last long enough to interrupt.
    slowed = groups(spark).where("length(sha2(repeat(string(total), 50), 512)) = 128")
    assert interrupted(lambda: summary(slowed), has_written, victim.kill) == EXACT


def test_rows_that_were_dealt_in_turn_are_not_lost_or_doubled(cluster, spark):
    victim = cluster.executors[0]
    dealt = groups(spark).repartition(16)
    assert interrupted(lambda: summary(dealt), victim.shuffle_files, victim.kill) == EXACT


@pytest.mark.parametrize("grouped", [False, True], ids=["scan", "groups"])
def test_a_write_commits_each_row_once_though_an_executor_is_killed(cluster, spark, grouped):
    folder = cluster.folder / "tables"
    rows = groups(spark) if grouped else spark.range(0, ROWS, 1, 24).toDF("total")
    write = partial(rows.write.parquet, f"{folder}/out", mode="overwrite")
    interrupted(write, partial(is_staging, folder), cluster.executors[0].kill)
    written = pq.read_table(folder / "out")
    assert written.num_rows == (KEYS if grouped else ROWS)
    assert pc.sum(written["total"]).as_py() == SUM
    assert os.listdir(folder) == ["out"]


def test_an_executor_that_goes_silent_in_a_write_adds_nothing_when_it_wakes(cluster, spark):
    folder, sleeper = cluster.folder / "tables", cluster.executors[0]
    write = partial(spark.range(0, ROWS, 1, 24).write.parquet, f"{folder}/out", mode="overwrite")
    silence = partial(sleeper.process.send_signal, signal.SIGSTOP)
    interrupted(write, partial(is_staging, folder), silence)
    # The write may have needed no more of it. This ends only when it has been given up.
    assert len(spark.range(0, 24, 1, 24).collect()) == 24
    sleeper.process.send_signal(signal.SIGCONT)
    assert sleeper.next_address()
    ids = pq.read_table(folder / "out")["id"]
    assert (len(ids), pc.sum(ids).as_py()) == (ROWS, SUM)
    assert os.listdir(folder) == ["out"]
    wait_until(lambda: not cluster.shuffle_files(), "the files are removed")


def test_what_python_drew_is_counted_once_though_an_executor_is_killed(cluster, spark):
    """A task that runs again draws other keys, so its two runs must never be mixed."""

    gate = cluster.folder / "gate"

    def drawn(batches):
        for batch in batches:
            keys = random.SystemRandom().choices(range(50), k=len(batch))
            yield batch.append_column("key", pa.array(keys))

    def drawn_again(batches):
        from pyspark import TaskContext

        while TaskContext.get().partitionId() >= 6 and not gate.exists():
            time.sleep(0.01)
        return drawn(batch.select(["id"]) for batch in batches)

    def finishers():
        return [node for node in cluster.executors if finished_tasks(node, stage="2")]

    def kill_one():
        finishers()[0].kill()
        gate.touch()

    rows = 24_000
    keyed = spark.range(0, rows, 1, 8).mapInArrow(drawn, "id long, key long").repartition(12, "key")
    counts = keyed.mapInArrow(drawn_again, keyed.schema).select(F.count("*"), F.sum("id"))
    assert interrupted(counts.first, finishers, kill_one) == (rows, sum(range(rows)))


def test_rows_that_are_read_as_they_come_are_read_once(cluster, spark):
    batches = (
        spark.range(240_000).withColumn("padding", F.repeat(F.lit("p"), 400)).toLocalIterator()
    )
    ids = [next(batches).id]
    cluster.executors[0].kill()
    assert ids + [row.id for row in batches] == list(range(240_000))


def test_a_lost_scheduler_is_an_error_and_the_cluster_forms_again(cluster, spark):
    with pytest.raises(PySparkException, match=r"scheduler at .* was lost") as failure:
        interrupted(endless(spark).collect, all_busy(cluster), cluster.scheduler.kill)
    assert failure.value.getCondition() == "SCHEDULER_UNREACHABLE"
    with pytest.raises(PySparkException, match="cannot be reached"):
        spark.range(10).count()

    cluster.start_scheduler(f"--port={cluster.scheduler.address.rpartition(':')[2]}")
    assert all(node.next_address() for node in cluster.executors)
    assert spark.range(10).count() == 10


def test_cancelling_frees_the_executors(cluster, spark):
    with pytest.raises(PySparkException, match="OPERATION_CANCELED"):
        interrupted(endless(spark).collect, all_busy(cluster), spark.interruptAll)
    # Each executor has one thread, so this could not run beside the endless tasks.
    assert spark.range(1000).count() == 1000


def test_a_driver_that_is_killed_leaves_no_work_and_no_files(cluster, tmp_path):
    doomed = cluster.server()
    script = tmp_path / "job.py"
    script.write_text(
        "from pyspark.sql import SparkSession\n"
        f"spark = SparkSession.builder.remote({doomed.address!r}).create()\n"
        "spark.range(0, 1000, 1, 4).cache().count()\n"
        "spark.range(10**13).selectExpr('sum(hash(id))').collect()\n"
    )
    with subprocess.Popen([sys.executable, script]) as client:
        try:
            wait_until(all_busy(cluster), "the query is under way")
            assert cluster.shuffle_files()
            doomed.process.kill()
        finally:
            client.kill()
    assert cluster.server().session().range(10**6).count() == 10**6
    wait_until(lambda: not cluster.shuffle_files(), "the files are removed")


def test_files_go_with_their_query_and_their_cache(cluster, spark):
    cached = spark.range(10_000).groupBy(F.col("id") % 100).count().cache()
    assert cached.count() == 100
    assert cluster.shuffle_files()
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        cached.select(F.col("count") / (F.col("count") - 100)).collect()
    cached.unpersist()
    wait_until(lambda: not cluster.shuffle_files(), "the files are removed")


def test_a_stopped_executor_removes_its_folder(cluster, spark):
    spark.range(0, 1000, 1, 4).cache().count()
    for node in cluster.executors:
        node.process.terminate()
        node.process.communicate()
        assert (node.process.returncode, os.listdir(node.folder)) == (0, [])
