"""SIGTERM stops the queries, tells their clients why, and leaves nothing behind."""

import subprocess
import sys

import psutil

from tests.server.operations import calls, gated, in_background, spilling, wait_for_states
from tests.waiting import PATIENCE_SECONDS, wait_until


def test_sigterm_ends_a_busy_server_and_leaves_no_file_or_process(start_server, tmp_path):
    spill, data = tmp_path / "spill", tmp_path / "data"
    server = start_server("--memory-limit=256MiB", f"--spill-dir={spill}")
    spark = server.session()
    (tmp_path / "added.txt").write_text("text")
    spark.addArtifact(str(tmp_path / "added.txt"), file=True)
    spark.range(5).write.parquet(str(data / "out"))
    before = sorted(data.rglob("*"))
    writer = gated(spark, tmp_path).write.mode("overwrite")
    queries = [in_background(lambda: writer.parquet(str(data / "out")))]
    wait_until(lambda: calls(tmp_path))
    queries.append(in_background(spilling(spark).collect))
    wait_for_states(spark, "SUCCEEDED", "RUNNING", "RUNNING")
    workers = psutil.Process(server.process.pid).children(recursive=True)

    server.process.terminate()
    assert server.process.wait(PATIENCE_SECONDS) == 0
    assert all("shutting down" in str(query.exception(PATIENCE_SECONDS)) for query in queries)
    assert sorted(data.rglob("*")) == before
    assert not list(spill.iterdir())
    assert workers and not psutil.wait_procs(workers, PATIENCE_SECONDS)[1]


JOB = """
import sys
from pyspark.sql import SparkSession
spark = SparkSession.builder.remote(sys.argv[1]).create()
spark.registerProgressHandler(lambda **_: print(flush=True))
try:
    spark.range(10**15).selectExpr("max(id % 7)").collect()
except Exception as error:
    print("shutting down" in str(error), spark.is_stopped, flush=True)
"""


def test_a_stock_client_hears_of_it_and_does_not_retry_for_ten_minutes(start_server, tmp_path):
    server = start_server()
    (tmp_path / "job.py").write_text(JOB)
    command = [sys.executable, tmp_path / "job.py", server.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
        try:
            assert client.stdout.readline() == "\n"
            server.process.terminate()
            said = in_background(lambda: next(filter(str.strip, client.stdout)))
            assert said.result(PATIENCE_SECONDS) == "True True\n"
        finally:
            client.kill()
