"""Results in flight: batches, reattaching, releasing, interrupting, and the size limit."""

import itertools
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
import pyarrow as pa
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F
from pyspark.sql.connect import proto
from pyspark.sql.connect.client.core import RpcDeadlines

MIB = 1 << 20


class Operation:
    """One execution, driven call by call where the client would do it all at once."""

    def __init__(self, frame, reattachable=True):
        client = frame.sparkSession.client
        self.stub, self.id = client._stub, str(uuid.uuid4())
        self.names = {"session_id": client._session_id, "operation_id": self.id}
        self.names["user_context"] = proto.UserContext(user_id=client._user_id)
        self.request = proto.ExecutePlanRequest(plan=frame._plan.to_proto(client), **self.names)
        self.request.request_options.add().reattach_options.reattachable = reattachable

    def execute(self):
        return self.stub.ExecutePlan(self.request, timeout=60)

    def reattach(self, after=None):
        last = after and after.response_id
        request = proto.ReattachExecuteRequest(last_response_id=last, **self.names)
        return self.stub.ReattachExecute(request, timeout=60)

    def release(self, until=None):
        what = (
            {"release_until": {"response_id": until.response_id}} if until else {"release_all": {}}
        )
        self.stub.ReleaseExecute(proto.ReleaseExecuteRequest(**what, **self.names))


def ids_in(responses):
    batches = [r.arrow_batch.data for r in responses if r.HasField("arrow_batch")]
    return [i for data in batches for i in pa.ipc.open_stream(data).read_all()["id"].to_pylist()]


def assert_fails(responses, condition):
    with pytest.raises(grpc.RpcError, match=condition):
        list(responses)


def wide_rows(spark, mebibytes):
    """Rows of 1 KiB each."""
    return spark.range(mebibytes * 1024).select("id", F.rpad(F.col("id").cast("string"), 1012, "x"))


def endless(spark):
    return spark.range(10**15).selectExpr("max(id % 7)")


def states(spark):
    statuses = spark.client._get_operation_statuses().operation_statuses
    name = proto.GetStatusResponse.OperationStatus.OperationState.Name
    return {s.operation_id: name(s.state).removeprefix("OPERATION_STATE_") for s in statuses}


def wait_for_states(spark, *wanted):
    deadline = time.monotonic() + 30
    while sorted(states(spark).values()) != sorted(wanted):
        assert time.monotonic() < deadline, states(spark)
        time.sleep(0.01)


def test_a_small_result_is_one_batch_with_its_schema_and_then_the_end(spark):
    batch, end = Operation(spark.range(1000, numPartitions=8)).execute()
    assert batch.schema.struct.fields[0].name == "id"
    assert sorted(ids_in([batch])) == list(range(1000))
    assert end.HasField("result_complete")


def test_a_large_result_comes_in_batches_of_a_few_mebibytes(spark):
    *batches, _ = Operation(wide_rows(spark, 30), reattachable=False).execute()
    sizes = [len(batch.arrow_batch.data) for batch in batches]
    assert max(sizes) < 5 * MIB
    assert len(sizes) <= 30
    assert sorted(ids_in(batches)) == list(range(30 * 1024))


def test_a_row_larger_than_the_clients_message_limit_arrives_in_chunks(spark):
    (row,) = (
        spark.range(1).select(F.repeat(F.lit("ab"), (F.col("id") + 65 * MIB).cast("int"))).collect()
    )
    assert row[0] == "ab" * (65 * MIB)


def test_reattaching_replays_what_was_not_acknowledged(spark):
    operation = Operation(wide_rows(spark, 10))
    first, *rest = operation.execute()
    assert list(operation.reattach()) == [first, *rest]
    assert list(operation.reattach(after=first)) == rest
    assert_fails(operation.reattach(), "POSITION_NOT_AVAILABLE")


def test_a_query_outlives_its_streams_and_loses_no_row(spark):
    operation = Operation(wide_rows(spark, 40))
    stream, received = operation.execute(), []
    while not (response := next(stream)).HasField("result_complete"):
        received.append(response)
        stream.cancel()
        stream = operation.reattach(after=response)
    assert sorted(ids_in(received)) == list(range(40 * 1024))


def test_the_client_reattaches_by_itself_when_its_streams_time_out(spark):
    spark.client._rpc_deadlines = RpcDeadlines(reattachable_execute_plan=0.3, reattach_execute=0.3)
    total = 0
    for number, row in enumerate(wide_rows(spark, 24).toLocalIterator()):
        total += row.id
        if number % 8192 == 0:
            time.sleep(0.4)
    assert total == sum(range(24 * 1024))


def test_a_query_waits_for_a_client_that_acknowledges_nothing(spark):
    operation = Operation(wide_rows(spark, 10**6))
    responses = list(operation.execute())
    assert sum(response.ByteSize() for response in responses) < 20 * MIB
    assert states(spark) == {operation.id: "RUNNING"}
    assert next(operation.reattach(after=responses[-1])).HasField("arrow_batch")


def test_an_operation_never_runs_twice(spark):
    operation = Operation(spark.range(3))
    assert_fails(operation.reattach(), "OPERATION_NOT_FOUND")
    list(operation.execute())
    assert_fails(operation.execute(), "OPERATION_ALREADY_EXISTS")
    operation.release()
    assert_fails(operation.execute(), "OPERATION_ALREADY_EXISTS")
    # "Not found" would make the client submit it again.
    assert_fails(operation.reattach(), "OPERATION_ABANDONED")


def test_a_new_stream_takes_over_from_the_old_one(spark):
    operation = Operation(endless(spark))
    old = operation.execute()
    wait_for_states(spark, "RUNNING")
    new = operation.reattach()
    assert_fails(old, "INVALID_CURSOR.DISCONNECTED")
    assert spark.interruptOperation(operation.id) == [operation.id]
    assert_fails(new, "OPERATION_CANCELED")


def test_a_query_that_cannot_be_reattached_ends_with_its_stream(spark):
    stream = Operation(endless(spark), reattachable=False).execute()
    wait_for_states(spark, "RUNNING")
    stream.cancel()
    wait_for_states(spark, "CANCELLED")


def test_leaving_an_iterator_stops_its_query(spark):
    rows = spark.range(10**15).toLocalIterator()
    assert len(list(itertools.islice(rows, 3))) == 3
    rows.close()
    wait_for_states(spark, "CANCELLED")


def test_interrupts_choose_by_tag_and_leave_the_session_usable(spark):
    def tagged(tag):
        spark.clearTags()
        spark.addTag(tag)
        return endless(spark).collect()

    with ThreadPoolExecutor() as pool:
        try:
            red, blue = pool.submit(tagged, "red"), pool.submit(tagged, "blue")
            wait_for_states(spark, "RUNNING", "RUNNING")
            assert spark.interruptTag("green") == []
            assert len(spark.interruptTag("red")) == 1
            assert red.exception(30).getCondition() == "OPERATION_CANCELED"
            assert not blue.done()
        finally:
            interrupted = spark.interruptAll()
        assert len(interrupted) == 1
        assert blue.exception(30).getCondition() == "OPERATION_CANCELED"
    assert spark.range(3).count() == 3


def test_stopping_a_session_ends_its_queries(spark):
    stream = Operation(endless(spark)).execute()
    wait_for_states(spark, "RUNNING")
    spark.client.release_session()
    assert_fails(stream, "OPERATION_ABANDONED")


@pytest.mark.parametrize("action", ["collect", "toPandas", "toArrow"])
@pytest.mark.parametrize("iterated_before", [False, True])
def test_a_result_past_the_limit_is_refused_with_a_hint(spark, action, iterated_before):
    spark.conf.set("spark.driver.maxResultSize", "6m")
    if iterated_before:
        assert len(list(spark.range(3).toLocalIterator())) == 3
    with pytest.raises(
        PySparkException, match=r"spark\.driver\.maxResultSize.*\s.*toLocalIterator"
    ):
        getattr(wide_rows(spark, 10**6), action)()
    assert len(getattr(wide_rows(spark, 5), action)()) == 5 * 1024


def test_an_iterator_streams_past_the_limit(spark):
    spark.conf.set("spark.driver.maxResultSize", "1m")
    assert sum(1 for _ in wide_rows(spark, 10).toLocalIterator()) == 10 * 1024


def test_a_limit_of_zero_is_no_limit(spark):
    spark.conf.set("spark.driver.maxResultSize", "0")
    assert wide_rows(spark, 2).toArrow().num_rows == 2048
