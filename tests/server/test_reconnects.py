"""A query outlasts its streams and its connection, and a write is never done twice."""

import time

import pyarrow.parquet as pq
import pytest
from pyspark.sql.connect import proto
from pyspark.sql.connect.client.core import RpcDeadlines

from tests.conftest import new_session
from tests.resident import needs_linux
from tests.server.clock import NO_PINGS
from tests.server.operations import (
    Operation,
    assert_fails,
    calls,
    gated,
    ids_in,
    in_background,
    wait_for_states,
)
from tests.waiting import PATIENCE_SECONDS, wait_until

LONGEST_STREAM = "spark.connect.execute.reattachable.senderMaxStreamDuration"
TOKEN = {"SPARK_CONNECT_AUTHENTICATE_TOKEN": "secret"}


def start_append(spark, folder):
    """Appends three rows to `folder / "out"`, once there is a file `go`."""
    spark.conf.set("spark.connect.progress.reportInterval", "0")
    writer = gated(spark, folder, rows=3).write.mode("append")
    write = in_background(lambda: writer.parquet(str(folder / "out")))
    wait_until(lambda: calls(folder), "the write begins")
    return write


def assert_done_once(write, folder):
    write.result(PATIENCE_SECONDS)
    assert (calls(folder), pq.read_table(folder / "out").num_rows) == (1, 3)


def test_a_write_outlasts_many_of_the_clients_deadlines(spark, tmp_path):
    spark.client._rpc_deadlines = RpcDeadlines(reattachable_execute_plan=0.1, reattach_execute=0.1)
    write = start_append(spark, tmp_path)
    time.sleep(0.6)
    (tmp_path / "go").touch()
    assert_done_once(write, tmp_path)


def test_a_quiet_stream_ends_and_its_query_goes_on(spark, tmp_path):
    """The client gives up after an hour of deadlines, so the server ends each stream before one."""
    spark.conf.set("spark.connect.progress.reportInterval", "0")
    spark.conf.set(LONGEST_STREAM, "100ms")
    operation = Operation(gated(spark, tmp_path, rows=3))
    assert list(operation.execute()) == list(operation.reattach()) == []
    (tmp_path / "go").touch()
    assert wait_until(lambda: ids_in(operation.reattach())) == [0, 1, 2]
    assert calls(tmp_path) == 1


@needs_linux
def test_by_default_a_stream_ends_within_ten_minutes_and_its_query_outlasts_them(
    start_server, clock, tmp_path
):
    spark = start_server(NO_PINGS, env=clock.env).session()
    spark.conf.set("spark.connect.progress.reportInterval", "0")
    operation = Operation(gated(spark, tmp_path, rows=3))
    stream = operation.execute()
    stream.initial_metadata()
    wait_until(lambda: calls(tmp_path), "the query begins")
    clock.advance(minutes=9)
    assert list(stream) == []
    clock.advance(minutes=9)
    (tmp_path / "go").touch()
    assert wait_until(lambda: ids_in(operation.reattach())) == [0, 1, 2]
    assert calls(tmp_path) == 1


def test_a_write_goes_on_while_its_client_reconnects(shared_server, through_relay, tmp_path):
    relay, spark = through_relay(shared_server())
    write = start_append(spark, tmp_path)
    relay.cut()
    relay.mend()
    (tmp_path / "go").touch()
    assert_done_once(write, tmp_path)


@needs_linux
def test_a_client_that_comes_back_late_hears_that_its_write_was_done(
    start_server, through_relay, clock, tmp_path
):
    server = start_server("--reconnect-timeout=10min", "--session-timeout=20min", env=clock.env)
    sentinel = clock.sentinel(server)
    clock.advance(minutes=6)
    relay, spark = through_relay(server)
    write = start_append(spark, tmp_path)
    relay.cut()
    (tmp_path / "go").touch()
    same = new_session(f"{server.address};session_id={spark.session_id}")
    wait_for_states(same, "SUCCEEDED")
    clock.advance(minutes=15)
    sentinel.wait_until_expired()
    relay.mend()
    assert_done_once(write, tmp_path)
    same.stop()


def test_a_write_that_was_given_up_is_not_begun_again(start_server, through_relay, tmp_path):
    relay, spark = through_relay(start_server("--reconnect-timeout=1s"))
    write = start_append(spark, tmp_path)
    relay.cut()
    wait_until(lambda: len(list(tmp_path.iterdir())) == 1, "only the call's own file is left")
    relay.mend()
    assert "OPERATION_ABANDONED" in str(write.exception(PATIENCE_SECONDS))
    assert [path.name[:5] for path in tmp_path.iterdir()] == ["call-"]


def test_a_write_is_not_repeated_on_a_restarted_server(start_server, through_relay, tmp_path):
    first, second = start_server(env=TOKEN), start_server(env=TOKEN)
    first.address += "/;token=secret"
    relay, spark = through_relay(first)
    write = start_append(spark, tmp_path)
    relay.lead_to(second.address)
    relay.cut()
    relay.mend()
    assert "SESSION_CHANGED" in str(write.exception(PATIENCE_SECONDS))
    assert calls(tmp_path) == 1


@pytest.mark.parametrize("writes", [True, False])
def test_a_first_call_that_an_earlier_server_may_have_had_is_repeated_only_if_it_reads(
    spark, tmp_path, writes
):
    """Its client has not yet learnt the server's name, so it cannot tell of the restart."""
    operation = Operation(spark.range(3))
    operation.names["session_id"] = operation.request.session_id = operation.id
    if writes:
        write = proto.WriteOperation(input=operation.request.plan.root, path=str(tmp_path / "out"))
        operation.request.plan.CopyFrom(proto.Plan(command={"write_operation": write}))
    assert_fails(operation.reattach(), "OPERATION_NOT_FOUND")
    if writes:
        assert_fails(operation.execute(), "may have done it before")
        assert not list(tmp_path.iterdir())
    else:
        assert list(operation.execute())[-1].HasField("result_complete")
