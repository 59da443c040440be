"""A query whose reader is slow runs ahead to disk, and so gives its memory back."""

import contextlib
import itertools
import json
import shutil
import time

import pytest
from pyspark.errors import PythonException
from pyspark.sql import functions as F

from tests.insight.watched import fetch
from tests.resident import needs_linux, open_file_sizes
from tests.server.clock import NO_PINGS
from tests.server.operations import UI_LINK, Operation, endless, wait_for_states, wide_rows
from tests.waiting import wait_until

pytestmark = needs_linux

MIB = 1 << 20
# It is sorted in memory, and is several times what a reader is sent ahead.
RESULT_MIB = 100
DESCENDING = range(RESULT_MIB * 1024 - 1, -1, -1)


class Shared:
    """A server with room for one large query, and the session of a slow reader."""

    def __init__(self, start_server, folder, env=None):
        self.spill = folder / "spill"
        flags = ["--memory-limit=700MiB", "--threads=2", f"--spill-dir={self.spill}", NO_PINGS]
        self.server = start_server(*flags, env=env)
        self.spark = self.server.session()
        self.sorted = wide_rows(self.spark, RESULT_MIB).orderBy(F.desc("id"))

    def stall(self, frame):
        """The ids of the rows, of which the first has been read."""
        ids = (row.id for row in frame.toLocalIterator())
        return itertools.chain([next(ids)], ids)

    @contextlib.contextmanager
    def crowded(self):
        """Meanwhile a large query runs."""
        with self.server.session() as other:
            _stream = Operation(endless(other)).execute()
            wait_for_states(other, "RUNNING")
            yield

    def held(self):
        """The state of the reader's query."""
        link = self.spark.conf.get(UI_LINK).replace("/?", "/api/queries?")
        (query,) = json.loads(fetch(link)[2])["queries"]
        assert query["status"] == "running"
        return query["summary"]["state"]

    def disk(self):
        return sum(open_file_sizes(self.server.process.pid, self.spill))


@pytest.fixture
def shared(start_server, tmp_path):
    return Shared(start_server, tmp_path)


def test_a_stalled_query_gives_up_its_state_beside_a_large_one_and_loses_no_row(shared):
    ids = shared.stall(shared.sorted)
    with shared.crowded():
        wait_until(lambda: shared.held() == 0, "its state is freed")
    assert shared.disk() > RESULT_MIB / 2 * MIB
    assert list(ids) == list(DESCENDING)
    wait_until(lambda: shared.disk() == 0, "its files are gone")


def test_a_lone_stalled_query_gives_up_its_state_after_a_while(start_server, clock, tmp_path):
    shared = Shared(start_server, tmp_path, clock.env)
    _ids = shared.stall(shared.sorted)
    clock.advance_until(lambda: shared.held() == 0, seconds=1)
    assert shared.disk() > 0
    shared.spark.interruptAll()
    wait_until(lambda: shared.disk() == 0, "its files are gone")


def test_an_error_comes_after_the_rows_before_it(shared):
    def fail_at_the_end(batches):
        yield from batches
        raise ValueError("the end")

    failing = shared.sorted.coalesce(1).mapInArrow(fail_at_the_end, shared.sorted.schema)
    ids, seen = shared.stall(failing), []
    with shared.crowded():
        wait_until(lambda: shared.held() == 0, "its state is freed")
    with pytest.raises(PythonException, match="the end"):
        for number in ids:
            seen.append(number)
    assert len(seen) > 0.8 * len(DESCENDING) and seen == list(DESCENDING[: len(seen)])


def test_a_result_without_end_takes_a_bounded_disk(shared):
    keys = shared.spark.range(6000).select(F.col("id").alias("key"), F.lpad("id", 1000, "x"))
    joined = wide_rows(shared.spark, 10**9).join(keys, F.col("id") % 6000 == F.col("key"))
    _ids = shared.stall(joined)
    allowance = max(32 * shared.held(), 256 * MIB)
    with shared.crowded():
        wait_until(lambda: shared.disk() > allowance - 16 * MIB, "it has run ahead")
    # Time to go further, were it going to.
    time.sleep(1)
    assert shared.disk() <= 1.2 * allowance


def test_a_query_that_cannot_use_the_disk_waits_for_its_reader(start_server, clock, tmp_path):
    shared = Shared(start_server, tmp_path, clock.env)
    shutil.rmtree(shared.spill)
    ids = []
    for number in shared.stall(shared.sorted):
        ids.append(number)
        if number % 10_000 == 0:
            clock.advance(seconds=20)
    assert ids == list(DESCENDING)
