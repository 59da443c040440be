"""A worker's life: one task after another, until the server lets go of it or a task fails."""

from __future__ import annotations

import json
import pickle
import sys
import time
from collections.abc import Callable
from typing import Any

from pyspark.errors import PySparkRuntimeError
from pyspark.sql.types import ArrayType

from keyfold import _insight
from keyfold._worker import aggregate, combine, context, grouped, scalar, wire
from keyfold._worker.channel import Call, Channel

_SHAPES: dict[str, Callable[[Channel], None]] = {
    "partitions": grouped.map_partition,
    "groups": grouped.map_groups,
    "rows": scalar.compute,
    "aggregate": aggregate.aggregate,
    "window": aggregate.over_frames,
    "combine": combine.fold,
}


def serve(connection: wire.Wire) -> None:
    while True:
        task = json.loads(connection.receive()[1])
        start = time.process_time_ns()
        try:
            channel = _run(connection, task)
        finally:
            for stream in (sys.stdout, sys.stderr):
                if not getattr(stream, "closed", True):
                    stream.flush()
            for report in _insight.take_reports():
                connection.send(wire.REPORT, report.encode())
        connection.send(wire.DONE, b"%d" % (time.process_time_ns() - start))
        channel.skip_the_rest()
        del channel


def _run(connection: wire.Wire, task: dict[str, Any]) -> Channel:
    if task["protocol"] != wire.PROTOCOL:
        raise RuntimeError(
            f"The keyfold of {sys.executable} is not that of the server.\n"
            "Hint: Install the same version in both."
        )
    context.enter(task)
    calls = [_load(call, connection.receive()[1]) for call in task["calls"]]
    channel = Channel(connection, task, calls)
    _SHAPES[task["shape"]](channel)
    for finish in (channel.flush, *channel.at_end, *context.at_end):
        finish()
    # It refers to the channel, and that cycle would keep the functions until a collection.
    del channel.flush
    return channel


def _load(call: dict[str, Any], pickled: bytes) -> Call:
    version = "{}.{}".format(*sys.version_info)
    if call["version"] != version:
        raise PySparkRuntimeError(
            f"[PYTHON_VERSION_MISMATCH] The job runs Python {call['version']}, but the worker "
            f"({sys.executable}) runs Python {version}.\n"
            "Hint: Name an interpreter of the job's version in the setting spark.pyspark.python."
        )
    function = pickle.loads(pickled)
    if call["table_type"] is None:
        function, return_type = function
    else:
        return_type = ArrayType.fromJson(json.loads(call["table_type"]))
    return Call(function, call["eval_type"], return_type, call["columns"], call["names"])
