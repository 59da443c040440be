"""Plans that each fit the memory limit share it when they come at once."""

import pytest

from tests.limits.shapes import ID, wide
from tests.resident import needs_linux, peak_mib
from tests.server.operations import Operation, calls, gated, ids_in, in_background, states
from tests.waiting import PATIENCE_SECONDS, wait_until

LIMIT_MIB = 256
AT_ONCE = 14


@pytest.fixture
def server(start_server):
    return start_server(f"--memory-limit={LIMIT_MIB}MiB")


def listed(rows, count):
    return rows.where(ID.isin(list(range(2, count))))


def through_a_view(spark):
    sums = ", ".join(f"sum(c{n}) AS s{n}" for n in range(5000))
    wide(spark, 5000).createTempView("wide")
    spark.sql(f"CREATE TEMP VIEW sums AS SELECT {sums} FROM wide")
    return spark.table("sums").selectExpr("s1 - 1 AS id")


SHAPES = {
    "values": lambda spark: listed(spark.range(3), 50_000),
    "text": lambda spark: spark.range(3).where(f"id IN {tuple(range(2, 60_000))}"),
    "view": through_a_view,
}


@needs_linux
@pytest.mark.parametrize("shape", SHAPES)
def test_large_plans_that_come_at_once_keep_to_the_limit(server, shape):
    operation = Operation(SHAPES[shape](server.session()), reattachable=False)
    operation.request.ClearField("operation_id")
    streams = [operation.execute() for _ in range(AT_ONCE)]
    assert [ids_in(stream) for stream in streams] == [[2]] * AT_ONCE
    assert peak_mib(server.process.pid) < LIMIT_MIB


def test_a_running_large_plan_holds_up_no_plan_that_fits_beside_it(server, tmp_path):
    spark = server.session()
    held = in_background(listed(gated(spark, tmp_path, rows=3), 10_000).collect)
    wait_until(lambda: calls(tmp_path))
    assert listed(spark.range(5), 10_000).count() == 3
    (tmp_path / "go").touch()
    assert held.result(PATIENCE_SECONDS) == [(2,)]


def test_a_plan_that_waits_for_room_holds_up_no_small_one_and_can_be_interrupted(server, tmp_path):
    spark, other = server.session(), server.session()
    held = in_background(listed(gated(spark, tmp_path, rows=3), 60_000).collect)
    wait_until(lambda: calls(tmp_path))
    waiting = in_background(listed(other.range(3), 60_000).collect)
    wait_until(lambda: states(other))
    assert spark.range(5).count() == 5
    other.interruptAll()
    assert waiting.exception(PATIENCE_SECONDS).getCondition() == "OPERATION_CANCELED"
    (tmp_path / "go").touch()
    assert held.result(PATIENCE_SECONDS) == [(2,)]
    assert listed(other.range(3), 60_000).collect() == [(2,)]


def test_a_plan_that_does_not_fit_beside_a_stalled_one_is_refused_on_a_busy_server(
    server, tmp_path
):
    def trickle(batches):
        import time

        for batch in batches:
            time.sleep(0.1)
            yield batch

    spark, other, busy = server.session(), server.session(), server.session()
    # The cache's own small plan is made first, and must not stand for the whole.
    held = in_background(listed(gated(spark, tmp_path, rows=3).cache(), 60_000).collect)
    wait_until(lambda: calls(tmp_path))
    in_background(busy.range(10**15, numPartitions=1).mapInArrow(trickle, "id long").count)
    wait_until(lambda: states(busy))
    waiting = in_background(listed(other.range(3), 60_000).collect)
    assert waiting.exception(PATIENCE_SECONDS).getCondition() == "QUERY_TOO_LARGE.MEMORY"
    busy.interruptAll()
    (tmp_path / "go").touch()
    assert held.result(PATIENCE_SECONDS) == [(2,)]
