"""A write that is being published cannot be stopped, so what its client hears is what happened.

The commit is held at the request that completes its first upload.
"""

import itertools
import signal
import subprocess

import pytest

import keyfold
from tests.cluster_nodes import Cluster
from tests.insight.watched import fetch
from tests.server.operations import (
    UI_LINK,
    Operation,
    assert_fails,
    endless,
    in_background,
    states,
    wait_for_states,
)
from tests.waiting import PATIENCE_SECONDS, wait_until


class Gate:
    def __init__(self, s3, folder):
        self._s3, self._folder, self._bucket = s3, folder, s3.new_bucket()
        self.target = f"s3a://{self._bucket}/out"

    def close(self, pattern="POST .*uploadId"):
        self._s3.interfere(pattern, times=1, gate=str(self._folder))

    def wait(self):
        wait_until((self._folder / "held").exists, "the request is held")

    def open(self):
        (self._folder / "go").touch()

    def stored(self):
        return self._s3.keys(self._bucket)


@pytest.fixture
def gate(s3, tmp_path):
    gate = Gate(s3, tmp_path)
    yield gate
    gate.open()
    s3.interfere()


@pytest.fixture
def s3_env(s3, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=["alone", "on a cluster"])
def server(request, s3_env, start_server, tmp_path):
    if request.param == "alone":
        yield start_server()
    else:
        with Cluster(tmp_path / "cluster", executors=1) as cluster:
            yield cluster.server()


def start_write(spark, gate, *pattern):
    gate.close(*pattern)
    write = in_background(lambda: spark.range(3, numPartitions=1).write.parquet(gate.target))
    gate.wait()
    return write


def assert_succeeds(write, gate):
    gate.open()
    write.result(PATIENCE_SECONDS)
    assert len(gate.stored()) == 2 and "out/_SUCCESS" in gate.stored()


def test_an_interrupt_before_the_commit_publishes_nothing(server, gate):
    spark = server.session()
    write = start_write(spark, gate, "list-type")
    assert len(spark.interruptAll()) == 1
    gate.open()
    assert write.exception(PATIENCE_SECONDS).getCondition() == "OPERATION_CANCELED"
    server.close()
    assert gate.stored() == []


def test_an_interrupt_or_the_web_uis_button_comes_too_late(server, gate):
    spark = server.session()
    write = start_write(spark, gate)
    assert spark.interruptAll() == []
    link = spark.conf.get(UI_LINK)
    assert fetch(link.replace("/?", "/queries/1/cancel?"), "POST")[0] == 200
    assert_succeeds(write, gate)
    assert '"status": "succeeded"' in fetch(link.replace("/?", "/api/queries/1?"))[2]


def test_a_write_that_its_client_gave_up_is_remembered_as_done(server, gate):
    """As after Ctrl-C."""
    spark = server.session()
    write = start_write(spark, gate)
    operation = Operation(spark.range(1))
    (operation.names["operation_id"],) = states(spark)
    operation.release()
    gate.open()
    write.exception(PATIENCE_SECONDS)
    wait_for_states(spark, "SUCCEEDED")
    assert len(gate.stored()) == 2


def test_a_session_that_is_stopped_hears_of_its_write(server, gate):
    spark = server.session()
    write = start_write(spark, gate)
    spark.client.release_session()
    assert_succeeds(write, gate)


def test_sigterm_waits_for_the_commit(server, gate):
    spark, other = server.session(), server.session()
    write = start_write(spark, gate)
    stream = Operation(endless(other)).execute()
    wait_for_states(other, "RUNNING")
    server.process.terminate()
    assert_fails(stream, "shutting down")
    assert_succeeds(write, gate)
    assert server.process.wait(PATIENCE_SECONDS) == 0


def test_a_private_server_may_take_any_time_to_commit(s3_env, gate, monkeypatch, capsys):
    spark = keyfold.session()
    start_write(spark, gate)
    # Each look at the clock finds it an hour later, so a wait with a timeout would end at once.
    monkeypatch.setattr(subprocess, "_time", itertools.count(step=3600).__next__)
    stopped = in_background(spark.stop)
    wait_until(lambda: stopped.done() or "once a write has published" in capsys.readouterr().err)
    assert not stopped.done()
    gate.open()
    stopped.result(PATIENCE_SECONDS)
    assert len(gate.stored()) == 2 and "out/_SUCCESS" in gate.stored()


def test_the_sql_command_ends_well_if_it_is_stopped_too_late(keyfold_binary, s3_env, gate):
    gate.close()
    command = [keyfold_binary, "sql", "select 1", "--output", f"{gate.target}.csv"]
    with subprocess.Popen(command) as process:
        try:
            gate.wait()
            process.send_signal(signal.SIGINT)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
        finally:
            gate.open()
        assert process.wait(PATIENCE_SECONDS) == 0
    assert gate.stored() == ["out.csv"]
