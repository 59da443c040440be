"""The processes that run Python: how they start, fail and end, and what they find around them."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psutil
import pyarrow as pa
import pytest
from pyspark import cloudpickle
from pyspark.errors import PySparkException, PythonException
from pyspark.sql import functions as F
from pyspark.sql.types import CharType

from tests.waiting import has_ended, wait_until

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def one(spark, function, kind="string"):
    """What a function of no arguments gives in a worker."""
    return spark.range(1).select(F.udf(function, kind)()).collect()[0][0]


def start_hanging(spark, folder):
    """Runs a function that starts a child and never returns. Gives both pids, and the errors."""
    note, errors = folder / "pids", []

    def hang():
        child = subprocess.Popen(["sleep", "600"])
        note.with_suffix(".new").write_text(f"{os.getpid()} {child.pid}")
        note.with_suffix(".new").rename(note)
        time.sleep(600)

    def query():
        try:
            one(spark, hang)
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=query, daemon=True)
    thread.start()
    wait_until(note.exists)
    return list(map(int, note.read_text().split())), thread, errors


def test_a_worker_is_reused_within_its_session_only(shared_server):
    first, second = shared_server().session(), shared_server().session()
    assert one(first, os.getpid) == one(first, os.getpid) != one(second, os.getpid)


def test_an_exception_comes_with_the_users_frames(spark):
    def inner():
        raise KeyError("x" * 5000 + " the end")

    with pytest.raises(PythonException) as raised:
        one(spark, lambda: inner())
    text = str(raised.value)
    assert "in inner" in text and "KeyError" in text and "the end" in text
    assert "keyfold/_worker/" not in text


@pytest.mark.parametrize(
    ("crash", "told"),
    [
        (lambda: os._exit(3), "exited with status 3"),
        (lambda: os.kill(os.getpid(), signal.SIGSEGV), "died of SIGSEGV"),
        (lambda: sys.exit(4), "SystemExit: 4"),
    ],
)
def test_a_crash_ends_only_its_query(spark, crash, told):
    with pytest.raises(PySparkException, match=told):
        one(spark, crash)
    assert one(spark, lambda: "well") == "well"


def test_workers_and_parents_that_died_while_idle_are_replaced(start_server):
    spark = start_server().session()
    for find in (os.getpid, os.getppid):
        worker, victim = int(one(spark, os.getpid)), int(one(spark, find))
        os.kill(victim, signal.SIGKILL)
        wait_until(lambda: has_ended(victim) and has_ended(worker))  # noqa: B023
        assert int(one(spark, find)) != victim


def test_cancelling_kills_the_worker_and_what_it_started(spark, tmp_path):
    pids, thread, errors = start_hanging(spark, tmp_path)
    spark.interruptAll()
    thread.join(60)
    assert "OPERATION_CANCELED" in str(errors[0])
    wait_until(lambda: all(map(has_ended, pids)))
    assert one(spark, lambda: "well") == "well"


def test_no_worker_outlives_a_killed_server(start_server, tmp_path):
    server = start_server()
    spark = server.session()
    pids, thread, _ = start_hanging(spark, tmp_path)
    pids += [child.pid for child in psutil.Process(server.process.pid).children(recursive=True)]
    server.process.kill()
    wait_until(lambda: all(map(has_ended, pids)))
    thread.join(60)


def test_a_silent_worker_is_ended_if_the_job_asks(spark):
    spark.conf.set("spark.sql.execution.pyspark.udf.idleTimeoutSeconds", "200ms")
    spark.conf.set("spark.sql.execution.pyspark.udf.killOnIdleTimeout", "true")
    with pytest.raises(PySparkException, match="idle timeout"):
        one(spark, lambda: time.sleep(600))


def test_another_python_version_is_refused_with_both(spark):
    call = F.udf(lambda: 1)()
    call._expr._function._python_ver = "3.4"
    here = "{}.{}".format(*sys.version_info)
    with pytest.raises(PythonException, match=rf"PYTHON_VERSION_MISMATCH.* 3\.4.* {here}"):
        spark.range(1).select(call).collect()


@pytest.mark.parametrize("interpreter", ["/no/such/python", "false"])
def test_an_interpreter_that_does_not_start_is_an_error(spark, interpreter):
    spark.conf.set("spark.pyspark.python", interpreter)
    with pytest.raises(PySparkException, match=r"spark\.pyspark\.python"):
        one(spark, lambda: 1)


def test_workers_get_the_variables_of_the_session(spark):
    spark.conf.set("spark.executorEnv.FLAVOUR", "plum")
    assert one(spark, lambda: os.environ["FLAVOUR"] + os.environ["PYTHONHASHSEED"]) == "plum0"


def test_workers_draw_different_random_numbers(shared_server):
    def draw():
        import numpy as np

        return np.random.random()

    assert one(shared_server().session(), draw) != one(shared_server().session(), draw)


def test_a_job_prints_and_imports_what_is_beside_it(keyfold_binary, tmp_path):
    (tmp_path / "late").mkdir()
    (tmp_path / "beside.py").write_text("def shout(n):\n    print('saw', n)\n    return n + 1\n")
    (tmp_path / "late" / "later.py").write_text("def twice(n):\n    return n * 2\n")
    script = f"""
        import sys
        from pyspark.sql import SparkSession, functions as F
        import beside
        spark = SparkSession.builder.getOrCreate()
        rows = spark.range(20, 21).select(F.udf(beside.shout, "long")("id").alias("n"))
        rows.collect()
        sys.path.append({str(tmp_path / "late")!r})
        import later
        print(rows.select(F.udf(later.twice, "long")("n")).first()[0])
    """
    (tmp_path / "job.py").write_text(textwrap.dedent(script))
    job = [keyfold_binary, "run", tmp_path / "job.py"]
    done = subprocess.run(job, capture_output=True, text=True, cwd="/", timeout=120)
    assert (done.stdout, done.stderr.count("saw 20\n")) == ("42\n", 2), done.stderr


def test_artifacts_reach_the_functions_of_their_session(spark, shared_server, tmp_path):
    (tmp_path / "lone.py").write_text("WORD = 'a'")
    (tmp_path / "notes.txt").write_text("c" * 100_000)
    with zipfile.ZipFile(tmp_path / "pack.zip", "w") as archive:
        archive.writestr("packed/__init__.py", "WORD = 'b'")
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("weights", "d")
    spark.addArtifacts(str(tmp_path / "lone.py"), str(tmp_path / "pack.zip"), pyfile=True)
    spark.addArtifact(str(tmp_path / "notes.txt"), file=True)
    spark.addArtifact(f"{tmp_path / 'model.zip'}#model", archive=True)

    def read():
        import lone
        import packed

        with open("notes.txt") as notes, open("model/weights") as weights:
            return lone.WORD + packed.WORD + notes.read()[-1] + weights.read()

    assert one(spark, read) == "abcd"
    with pytest.raises(PythonException, match="No module named 'lone'"):
        one(shared_server().session(), read)
    (tmp_path / "lone.py").write_text("WORD = 'z'")
    with pytest.raises(PySparkException, match="ARTIFACT_ALREADY_EXISTS"):
        spark.addArtifact(str(tmp_path / "lone.py"), pyfile=True)


@pytest.mark.parametrize("name", ["files/../out", "files/..", "files//tmp/x", "archives/a.zip#.."])
def test_an_artifact_cannot_leave_its_folder(spark, name):
    from pyspark.sql.connect.client.artifact import Artifact, InMemory

    manager = spark.client._artifact_manager
    with pytest.raises(Exception, match="INVALID_ARTIFACT_PATH"):
        manager._request_add_artifacts(manager._add_artifacts([Artifact(name, InMemory(b"x"))]))


def test_batches_are_bounded_in_bytes(spark):
    def sizes(batches):
        for batch in batches:
            yield pa.record_batch({"bytes": [batch.nbytes], "rows": [batch.num_rows]})

    wide = spark.range(300).select(F.repeat(F.col("id").cast("string"), 50_000))
    seen = wide.mapInArrow(sizes, "bytes long, rows long").collect()
    assert sum(row.rows for row in seen) == 300
    assert max(row.bytes for row in seen) < 3 << 20


def test_a_function_may_stop_reading(spark):
    def first(batches):
        yield next(batches).slice(0, 1)

    assert spark.range(10**12, numPartitions=2).mapInArrow(first, "id long").count() == 2


def test_chained_functions_of_overlapping_queries_do_not_deadlock(start_server):
    spark = start_server("--threads=1").session()

    @F.pandas_udf("long")
    def reads_all_first(parts: Iterator[pd.Series]) -> Iterator[pd.Series]:
        yield from [part + 1 for part in parts]

    rows = spark.range(200_000).withColumn("n", F.col("id"))
    for _ in range(2):
        rows = rows.withColumn("n", reads_all_first("n")).mapInArrow(
            lambda parts: parts, "id long, n long"
        )
    gaps = rows.groupBy(rows.n - rows.id).count()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: gaps.collect(), range(3))) == [[(2, 200_000)]] * 3


def test_nested_calls_share_a_worker(spark):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    mark = F.udf(lambda pids: [*pids, os.getpid()], "array<int>")
    [pids] = spark.range(1).select(mark(mark(mark(F.array())))).first()
    assert len(pids) == 3 and len(set(pids)) == 1

    later = F.pandas_udf(lambda times: times + pd.Timedelta(hours=1), "timestamp")
    moved = later(later(F.timestamp_seconds("id")))
    assert spark.range(1).select(F.unix_seconds(moved)).first() == (7200,)


@pytest.mark.parametrize(
    ("row", "told"), [(7, "INVALID_OUTPUT_ROW_TYPE"), ({"n": 1, "m": 2}, "RETURN_SCHEMA_MISMATCH")]
)
def test_a_table_function_without_arrow_must_give_whole_rows(spark, row, told):
    class Table:
        def eval(self):
            yield row

    with pytest.raises(PythonException, match=told):
        F.udtf(Table, returnType="n int", useArrow=False)().collect()


def test_text_of_a_fixed_length_is_no_null(spark):
    assert (
        spark.range(1).select(F.udf(lambda: "ab", CharType(2), useArrow=False)()).first()[0] == "ab"
    )


def test_foreach_sees_every_row(spark, tmp_path):
    rows = spark.range(3)
    rows.foreach(lambda row: (tmp_path / f"row{row.id}").touch())
    rows.foreachPartition(lambda part: [(tmp_path / f"part{row.id}").touch() for row in part])
    assert len(list(tmp_path.iterdir())) == 6


def test_registering_again_replaces_a_function_in_caches_too(spark):
    answers = []
    for step in (1, 2):
        spark.udf.register("moved", lambda n, step=step: n + step, "long")
        answers += spark.sql("SELECT moved(id) FROM range(1)").cache().collect()
    assert answers == [(1,), (2,)]
    assert spark.catalog.functionExists("moved")


def test_nondeterministic_calls_are_not_shared_or_repeated(spark):
    draw = F.udf(lambda _: os.urandom(8).hex()).asNondeterministic()
    rows = spark.range(1).select(draw("id").alias("a"), draw("id").alias("b"))
    a, b, again = rows.select("a", "b", F.lower("a")).first()
    assert a == again != b


@pytest.mark.parametrize(
    ("column", "told"), [([1.5], "TYPES_MISMATCH"), (pa.nulls(1, pa.int64()), "not nullable")]
)
def test_rows_that_do_not_fit_their_schema_are_refused(spark, column, told):
    rows = spark.range(1).mapInArrow(lambda _: [pa.record_batch({"n": column})], "n long not null")
    with pytest.raises(PySparkException, match=told):
        rows.collect()
