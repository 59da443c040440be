"""Starts a worker and watches it. Nothing that it starts outlives it."""

import contextlib
import json
import os
import signal
import subprocess
import time
from dataclasses import asdict
from pathlib import Path

import psutil

from benchmark.suites import SUITES
from benchmark.worker import Job, Measurement

# An engine that takes this many times the memory it was told to use has not kept to it.
TOLERATED_EXCESS = 3


def run_job(job: Job, python: Path, folder: Path, timeout: float) -> dict[str, Measurement]:
    """Measures each of the job's queries, whose answer is then in `folder / query`."""
    folder.mkdir()
    (folder / "job.json").write_text(json.dumps(asdict(job)))
    limit = None if job.reference else SUITES[job.suite].memory_limit
    most = limit * TOLERATED_EXCESS if limit else psutil.virtual_memory().total * 9 // 10
    with (folder / "log").open("w") as log:
        worker = subprocess.Popen(
            [python, "-m", "benchmark.worker", folder],
            cwd=Path(__file__).parents[1],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        stopped = _watch(worker, most, timeout, interval=0.1 if limit else 0.5)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()
    last_words = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
    unfinished = stopped or Measurement(
        problem="failed", detail=f"exit status {worker.returncode}: {last_words}"
    )
    paths = {query: folder / f"{query}.json" for query in job.queries}
    return {
        query: Measurement(**json.loads(path.read_text())) if path.exists() else unfinished
        for query, path in paths.items()
    }


def _watch(
    worker: subprocess.Popen[bytes], most_bytes: int, timeout: float, interval: float
) -> Measurement | None:
    """Waits for the worker to end, or returns why it must be stopped."""
    deadline = time.monotonic() + timeout
    root = psutil.Process(worker.pid)
    while worker.poll() is None:
        with contextlib.suppress(psutil.Error):
            tree = [root, *root.children(recursive=True)]
            if sum(process.memory_info().rss for process in tree) > most_bytes:
                return Measurement(problem="killed", detail=f"passed {most_bytes >> 20} MiB")
        if time.monotonic() > deadline:
            return Measurement(problem="timeout", detail=f"no answer in {timeout:g} s")
        time.sleep(interval)
    return None
