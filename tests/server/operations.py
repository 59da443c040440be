"""Queries whose course a test controls, and what the server says of their state."""

import threading
import uuid
from concurrent.futures import Future

import grpc
import pyarrow as pa
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F
from pyspark.sql.connect import proto

from tests.waiting import wait_until

UI_LINK = "spark.keyfold.uiWebUrl"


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


def condition_of(action):
    with pytest.raises(PySparkException) as failure:
        action()
    return failure.value.getCondition()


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
    wait_until(lambda: sorted(states(spark).values()) == sorted(wanted), f"the states are {wanted}")


def spilling(spark):
    """Never ends, and has a new group for each row."""
    return spark.range(10**15).groupBy(F.xxhash64("id")).count().agg(F.max("count"))


def gated(spark, folder, rows=1):
    """Rows that wait in Python until `folder` has a file `go`. Each call leaves a file there."""

    def wait(batches):
        import os
        import tempfile
        import time

        os.close(tempfile.mkstemp(dir=folder, prefix="call-")[0])
        while not os.path.exists(os.path.join(folder, "go")):
            time.sleep(0.02)
        yield from batches

    return spark.range(rows, numPartitions=1).mapInArrow(wait, "id long")


def calls(folder):
    return len(list(folder.glob("call-*")))


def in_background(work):
    """A future of `work`. It does not keep the tests from ending, as one of a pool would."""
    future = Future()

    def run():
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
