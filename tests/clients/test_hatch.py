"""Rows that pass through the memory that a job shares with its private server."""

import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyarrow as pa
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

import keyfold
from keyfold._hatch import Hatch, hatch_of
from tests.resident import needs_linux, open_file_sizes
from tests.server.operations import states, wait_for_states
from tests.waiting import wait_until

pytestmark = needs_linux

ROWS = 600_000


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    spill = tmp_path_factory.mktemp("spill")
    before = set(psutil.Process().children())
    with keyfold.session(threads=2, memory_limit="384MiB", spill_dir=spill, ui_port="off") as spark:
        [server] = set(psutil.Process().children()) - before
        yield spark, server, spill


@pytest.fixture
def spark(private):
    with private[0].newSession() as session:
        yield session


@pytest.fixture
def passed(monkeypatch):
    """The name of each method of the hatch that has moved a batch."""
    names = []

    def watch(name):
        method = getattr(Hatch, name)

        def watched(*arguments):
            if (result := method(*arguments)) is not None:
                names.append(name)
            return result

        monkeypatch.setattr(Hatch, name, watched)

    watch("send")
    watch("fetch")
    return names


def numbers(start=0, rows=ROWS):
    values = np.arange(start, start + rows)
    texts = pa.array(values * 1001, mask=values % 7 == 0).cast(pa.string())
    return pa.table({"n": values, "text": texts})


def test_rows_go_in_and_come_out_whole_and_in_order(spark, passed):
    given = numbers()
    frame = spark.createDataFrame(given)
    assert frame.toArrow() == given
    assert frame.toPandas().equals(given.to_pandas())
    assert [row.n for row in frame.select("n").toLocalIterator()] == list(range(ROWS))
    assert passed.count("send") > 1 and passed.count("fetch") > 3


def test_rows_too_large_for_a_slot_keep_their_place_among_the_others(spark, passed):
    lengths = [1 << 20, 7 << 20, 5, 9 << 20, 1 << 20, 3 << 20, 5]
    given = pa.table({"text": [str(n) * length for n, length in enumerate(lengths)]})
    assert spark.createDataFrame(given).toArrow() == given
    assert set(passed) == {"send", "fetch"}


def test_more_threads_than_slots_each_get_their_own_rows(spark):
    def returns(start):
        given = numbers(start, 300_000)
        return spark.createDataFrame(given).toArrow() == given

    with ThreadPoolExecutor(7) as threads:
        assert all(threads.map(returns, range(7)))


def test_frames_that_share_rows_can_be_used_in_any_order_and_in_a_clone(spark):
    same = pa.table({"n": np.ones(2_000_000, np.int64)})
    first, second = spark.createDataFrame(same), spark.createDataFrame(same)
    longer = spark.createDataFrame(pa.concat_tables([same, same]))
    longer.createOrReplaceTempView("longer")
    totals = [frame.agg(F.sum("n")).first()[0] for frame in (second, longer, first, second)]
    assert totals == [2_000_000, 4_000_000, 2_000_000, 2_000_000]
    with spark.cloneSession() as clone:
        assert clone.table("longer").count() == 4_000_000


def test_the_same_rows_are_kept_once_and_go_with_their_session(private):
    owner, server, spill = private
    wait_until(lambda: not open_file_sizes(server.pid, spill))
    given = pa.table({"x": np.random.default_rng(1).random(2_000_000)})
    with owner.newSession() as spark:
        unused = [spark.createDataFrame(given) for _ in range(8)]
        assert {frame.count() for frame in unused} == {given.num_rows}
        assert {spark.createDataFrame(given).count() for _ in range(8)} == {given.num_rows}
        assert sum(open_file_sizes(server.pid, spill)) <= 2 * given.nbytes
    wait_until(lambda: not open_file_sizes(server.pid, spill))


def test_rows_beyond_the_memory_limit_wait_on_disk(private, spark):
    _, server, spill = private
    values = np.random.default_rng(1).integers(1 << 40, size=12_000_000)
    frame = spark.createDataFrame(pa.table({"n": values}))
    assert sum(open_file_sizes(server.pid, spill)) > values.nbytes // 4
    assert frame.agg(F.bit_xor("n")).first()[0] == np.bitwise_xor.reduce(values)


def test_a_result_past_the_limit_is_refused_but_can_be_iterated(spark):
    spark.conf.set("spark.driver.maxResultSize", "2m")
    frame = spark.range(ROWS)
    for whole in (frame.collect, frame.toArrow, frame.toPandas):
        with pytest.raises(PySparkException, match="maxResultSize"):
            whole()
    assert sum(1 for _ in frame.toLocalIterator()) == ROWS


def test_an_error_after_some_rows_is_raised(spark):
    frame = spark.range(0, 2 * ROWS, 1, 1).selectExpr(f"1 div (id - {ROWS})")
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        frame.toArrow()


def test_a_query_that_is_stopped_before_its_rows_are_fetched_says_so(spark, monkeypatch):
    fetch = Hatch.fetch

    def late(*arguments):
        spark.interruptAll()
        wait_for_states(spark, "CANCELLED")
        return fetch(*arguments)

    monkeypatch.setattr(Hatch, "fetch", late)
    spark.conf.set("spark.driver.maxResultSize", "0")
    with pytest.raises(PySparkException, match="OPERATION_CANCELED"):
        spark.range(1 << 40).toArrow()


def test_ctrl_c_during_a_fetch_stops_the_query_and_spoils_no_other(spark, monkeypatch):
    def interrupted(*_, **__):
        patch.undo()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fetch = Hatch.fetch

        def fetch_until_the_call(hatch, client, *rest):
            patch.setattr(client, "_retrying", interrupted)
            return fetch(hatch, client, *rest)

        patch.setattr(Hatch, "fetch", fetch_until_the_call)
        spark.range(1 << 40).toArrow()
    wait_until(lambda: "RUNNING" not in states(spark).values())
    assert spark.range(ROWS).toArrow()["id"] == numbers()["n"]


def test_uploads_that_fail_leave_no_memory_behind(spark, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    hatch = hatch_of(spark.client)
    before = os.fstat(hatch.descriptor).st_blocks
    monkeypatch.setattr(spark.client._artifact_manager, "_retrieve_responses", interrupted)
    for _ in range(8):
        with pytest.raises(KeyboardInterrupt):
            hatch.send(spark.client, numbers().slice(0, 100_000), 100_000)
    assert os.fstat(hatch.descriptor).st_blocks <= before


def test_an_iterator_that_is_dropped_stops_its_query(spark):
    rows = spark.range(1 << 40).toLocalIterator()
    assert next(rows).id == 0
    rows.close()
    wait_until(lambda: "RUNNING" not in states(spark).values())


@pytest.mark.parametrize("place", ["0:99999999", f"{1 << 63}:1", "-1:1", "", "0"])
def test_a_place_outside_the_memory_is_refused(spark, place):
    manager = spark.client._artifact_manager
    request = next(manager._add_batched_artifacts([]))
    request.batch.artifacts.add(name=f"hatch/{place}")
    with pytest.raises(Exception, match="a slot outside"):
        manager._retrieve_responses(iter([request]))


def test_only_the_job_and_its_server_hold_the_memory(private, spark):
    worker = spark.range(1).select(F.udf(lambda _: os.getpid(), "int")("id")).first()[0]
    held = [len(open_file_sizes(pid, "/memfd:keyfold")) for pid in (private[1].pid, worker)]
    assert held == [1, 0]
    assert stat.S_IMODE(os.fstat(hatch_of(spark.client).descriptor).st_mode) == 0o600


def test_rows_pass_through_grpc_where_files_are_limited():
    script = """
import resource, keyfold
from keyfold._hatch import hatch_of
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
with keyfold.session(ui_port="off") as spark:
    print(hatch_of(spark.client), spark.range(1_000_000).toArrow().num_rows)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "None 1000000\n"
