"""Runs one engine, in a process of its own: `python -m benchmark.worker FOLDER`.

The folder holds the job. For each query the worker adds a folder with the answer, and then a JSON
file with the measurement, so that what was done outlives a kill.
"""

import contextlib
import importlib
import json
import os
import re
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmark.engines import Engine, Resources
from benchmark.environments import CONTENDERS
from benchmark.query import Query, Suite
from benchmark.suites import SUITES


@dataclass(frozen=True)
class Job:
    """Queries that read one table."""

    engine: str
    suite: str
    queries: list[str]
    table_folder: str
    threads: int
    # Only the answers are wanted, and the suite's memory limit does not hold.
    reference: bool = False


@dataclass
class Measurement:
    seconds: float | None = None
    peak_bytes: int | None = None
    version: str | None = None
    # Why there is no time: "failed", "killed" or "timeout". Or "wrong", if the time does not count.
    problem: str | None = None
    detail: str | None = None
    shuffled_bytes: int | None = None


def main(folder: Path) -> None:
    job = Job(**json.loads((folder / "job.json").read_text()))
    suite = SUITES[job.suite]
    if hasattr(os, "sched_setaffinity"):
        # Engines start more threads than they are told to, for reading and writing.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: job.threads])
    spill_dir = folder / "spill"
    spill_dir.mkdir()
    module, name = suite.engines.get(job.engine, CONTENDERS[job.engine].engine).split(":")
    start = getattr(importlib.import_module(f"benchmark.engines.{module}"), name)
    engine = start(Resources(job.threads, None if job.reference else suite.memory_limit, spill_dir))
    engine.open(Path(job.table_folder), suite.loaded)
    for query in (query for query in suite.queries if query.name in job.queries):
        answer = folder / query.name
        answer.mkdir()
        try:
            measurement = _measure(engine, suite, query, answer, job.reference)
        except Exception as error:
            measurement = Measurement(problem="failed", detail=f"{type(error).__name__}: {error}")
        measurement.version = engine.version
        answer.with_suffix(".json").write_text(json.dumps(asdict(measurement)))


def _measure(engine: Engine, suite: Suite, query: Query, answer: Path, once: bool) -> Measurement:
    ways = engine.ways(query)
    if suite.memory_limit or once:
        seconds = _time(lambda: ways[0].write(answer))
        return Measurement(seconds, _peak_bytes(engine))
    timed = []
    for way in ways:
        _reset_peak(engine)
        timed.append((_best_time(way.run, suite), _peak_bytes(engine), way))
    seconds, peak_bytes, fastest = min(timed, key=lambda entry: entry[0])
    shuffled_bytes = engine.shuffled_bytes()
    fastest.write(answer)
    return Measurement(seconds, peak_bytes, shuffled_bytes=shuffled_bytes)


def _best_time(run: Callable[[], object], suite: Suite) -> float:
    times: list[float] = []
    while len(times) < suite.runs and sum(times) < suite.enough_seconds:
        times.append(_time(run))
    return min(times)


def _time(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _peak_bytes(engine: Engine) -> int | None:
    """The kernel's own high-water mark, which misses no spike. Only Linux has it."""
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{engine.pid or 'self'}/status").read_text()
        if found := re.search(r"VmHWM:\s*(\d+) kB", status):
            return int(found[1]) << 10
    return None


def _reset_peak(engine: Engine) -> None:
    with contextlib.suppress(OSError):
        Path(f"/proc/{engine.pid or 'self'}/clear_refs").write_text("5")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    # An engine's threads may hold up a normal exit. The harness ends any server that is left.
    os._exit(0)
