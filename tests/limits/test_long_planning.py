"""Planning that nobody waits for any more comes to an end."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.resident import cpu_ticks, needs_linux
from tests.waiting import PATIENCE_SECONDS, wait_until


def is_idle(pid):
    before = cpu_ticks(pid)
    time.sleep(0.5)
    return cpu_ticks(pid) - before <= 1


@needs_linux
def test_an_interrupt_ends_planning(start_server):
    server = start_server()
    spark, pid = server.session(), server.process.pid
    # Constants are computed while planning, and these would take most of an hour.
    slow = ", ".join(["sha2(repeat('ab', 50000000), 512)"] * 10_000)
    with ThreadPoolExecutor() as pool:
        query = pool.submit(spark.range(1).selectExpr(f"array({slow})").collect)
        wait_until(lambda: cpu_ticks(pid) > 100 and spark.interruptAll(), "planning is under way")
        assert query.exception(PATIENCE_SECONDS).getCondition() == "OPERATION_CANCELED"
    wait_until(lambda: is_idle(pid), "planning has ended")
