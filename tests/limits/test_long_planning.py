"""Planning that nobody waits for any more comes to an end."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.resident import needs_linux
from tests.waiting import PATIENCE_SECONDS, wait_until


def ticks(pid):
    """The processor time of a process, in hundredths of a second."""
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))


def is_idle(pid):
    before = ticks(pid)
    time.sleep(0.5)
    return ticks(pid) - before <= 1


@needs_linux
def test_an_interrupt_ends_planning(start_server):
    server = start_server()
    spark, pid = server.session(), server.process.pid
    # Constants are computed while planning, and these would take most of an hour.
    slow = ", ".join(["sha2(repeat('ab', 50000000), 512)"] * 10_000)
    with ThreadPoolExecutor() as pool:
        query = pool.submit(spark.range(1).selectExpr(f"array({slow})").collect)
        wait_until(lambda: ticks(pid) > 100 and spark.interruptAll(), "planning is under way")
        assert query.exception(PATIENCE_SECONDS).getCondition() == "OPERATION_CANCELED"
    wait_until(lambda: is_idle(pid), "planning has ended")
