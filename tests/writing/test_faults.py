"""A write is killed or failed at each of its steps, and a reader finds one whole result."""

import errno
import itertools
import mmap
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="faults.c is for Linux")

NOTHING, KILL, FAIL_ONCE, FILL_DISK = range(4)

# Rows of (id, key). The new ones share the folder key=1 with the old, and add key=2.
OLD = [(100, 0), (101, 1)]
NEW = [(1, 1), (2, 2)]
RESULTS = {
    "create": NEW,
    "overwrite": NEW,
    "append": NEW + OLD,
    "dynamic": [*NEW, (100, 0)],
}


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("faults") / "faults.so"
    source = Path(__file__).with_name("faults.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", built, source, "-ldl"], check=True)
    return built


class Trial:
    """A server with `faults.c` in it, and a target to write again and again."""

    def __init__(self, start_server, library, folder, kind, renameat2):
        self.kind, self.target, self.server = kind, folder / "data" / "out", None
        (folder / "control").write_bytes(bytes(8))
        with (folder / "control").open("r+b") as file:
            self.control = mmap.mmap(file.fileno(), 8)
        env = {
            "LD_PRELOAD": str(library),
            "FAULT_CONTROL": str(folder / "control"),
            "FAULT_RENAMEAT2": str(renameat2),
        }
        self.start = lambda: start_server("--threads=1", env=env)

    def write(self, fault, step):
        """The error if there was one, and whether the write got as far as the fault."""
        if self.server is None:
            self.server = self.start()
            self.spark = self.server.session()
            self.spark.client.set_retry_policies([])
        shutil.rmtree(self.target.parent, ignore_errors=True)
        self.target.parent.mkdir()
        for number, key in self.old():
            (self.target / f"key={key}").mkdir(parents=True)
            pq.write_table(pa.table({"id": [number]}), self.target / f"key={key}" / "old.parquet")
            (self.target / "_SUCCESS").touch()
        writer = self.spark.range(1, 3).selectExpr("id", "id as key").write.partitionBy("key")
        if self.kind == "dynamic":
            writer = writer.option("partitionOverwriteMode", "dynamic")
        mode = {"create": "error", "dynamic": "overwrite"}.get(self.kind, self.kind)
        error, self.control[:] = None, struct.pack("ii", step, fault)
        try:
            writer.parquet(str(self.target), mode=mode)
        except PySparkException as raised:
            error = raised
        left, _ = struct.unpack("ii", self.control)
        self.control[:] = struct.pack("ii", 0, NOTHING)
        if fault == KILL and left <= 0:
            assert self.server.process.wait(30) == -9
            self.server.close()
            self.server = None
        return error, left <= 0

    def old(self):
        return [] if self.kind == "create" else OLD

    def rows(self):
        """As another program reads them."""
        rows = pq.read_table(self.target).to_pylist() if self.target.exists() else []
        return sorted((row["id"], row["key"]) for row in rows)

    def litter(self):
        return list(self.target.parent.rglob(".keyfold-*"))


@pytest.fixture
def trial(start_server, library, tmp_path):
    return lambda kind, renameat2=0: Trial(start_server, library, tmp_path, kind, renameat2)


@pytest.mark.parametrize("kind", RESULTS)
def test_a_killed_write_leaves_the_old_result_or_the_new(trial, spark, kind):
    trial, found = trial(kind), []
    for step in itertools.count(1):
        if not trial.write(KILL, step)[1]:
            break
        found.append(trial.rows())
        assert found[-1] in (trial.old(), RESULTS[kind]), step
        assert not found[-1] or (trial.target / "_SUCCESS").exists()
        # Any later write beside it clears up.
        spark.range(1).write.parquet(str(trial.target.with_name("other")))
        assert (trial.rows(), trial.litter()) == (found[-1], []), step
    assert (found[0], found[-1]) == (trial.old(), RESULTS[kind])


@pytest.mark.parametrize("kind", ["overwrite", "dynamic"])
def test_without_an_exchange_keyfold_finishes_a_killed_write(trial, spark, kind):
    trial, torn = trial(kind, errno.EINVAL), 0
    for step in itertools.count(1):
        if not trial.write(KILL, step)[1]:
            break
        if trial.rows() not in (OLD, RESULTS[kind]):
            torn += 1
            assert not (trial.target / "_SUCCESS").exists()
        if step % 2:
            spark.range(1).write.parquet(str(trial.target.with_name("other")))
        read = sorted(spark.read.parquet(str(trial.target)).collect())
        assert read in (OLD, RESULTS[kind]), step
        assert trial.rows() == read
    assert torn > 0


@pytest.mark.parametrize("renameat2", [0, errno.EINVAL], ids=["exchange", "no exchange"])
@pytest.mark.parametrize("fault", [FAIL_ONCE, FILL_DISK], ids=["error", "full disk"])
@pytest.mark.parametrize("kind", RESULTS)
def test_a_write_that_reports_a_failure_has_changed_nothing(trial, kind, fault, renameat2):
    trial, failures = trial(kind, renameat2), 0
    for step in itertools.count(1):
        error, reached = trial.write(fault, step)
        assert trial.rows() == (trial.old() if error else RESULTS[kind]), step
        if error:
            failures += 1
            assert error.getCondition() == "TASK_WRITE_FAILED"
            assert os.strerror(errno.ENOSPC if fault == FILL_DISK else errno.EIO) in str(error)
            assert trial.litter() == [], step
        if not reached:
            break
    assert failures > 8


@pytest.mark.parametrize("kind", RESULTS)
def test_a_failed_swap_changes_nothing(trial, kind):
    trial = trial(kind, errno.EIO)
    error, _ = trial.write(NOTHING, 1)
    assert error.getCondition() == "TASK_WRITE_FAILED"
    assert (trial.rows(), trial.litter()) == (trial.old(), [])
