"""How additions to accumulators come home from a DataFrame's functions.

A worker reports them at the end of a task, and the server sends them after a query's last rows.
"""

from __future__ import annotations

import base64
import functools
import pickle
import threading
import weakref
from typing import Any

from keyfold import _insight
from keyfold._shuffle.chunks import dumps

# The name under which they come, among a response's observed metrics.
_METRIC = "keyfold.accumulators"

# In the client, the accumulators that have been sent.
_originals: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_settling = threading.Lock()


def report(by_id: dict[int, Any]) -> None:
    _insight.report_additions(base64.b64encode(dumps(by_id)).decode())


def expect(accumulator: Any) -> None:
    """From now on, what tasks add to their copies is added to `accumulator`."""
    with _settling:
        _originals[accumulator.aid] = accumulator
        _watch_responses()


def settle(by_id: dict[int, Any]) -> None:
    with _settling:
        for aid, value in by_id.items():
            if (accumulator := _originals.get(aid)) is not None:
                accumulator.add(value)


@functools.cache
def _watch_responses() -> None:
    """The client checks each response once, whichever of its calls asked for it."""
    from pyspark.sql.connect.client import SparkConnectClient

    verify = SparkConnectClient._verify_response_integrity

    @functools.wraps(verify)
    def watch(client: Any, response: Any) -> None:
        verify(client, response)
        metrics = getattr(response, "observed_metrics", None)
        if metrics and metrics[0].name == _METRIC:
            settle(pickle.loads(base64.b64decode(metrics.pop(0).values[0].string)))

    SparkConnectClient._verify_response_integrity = watch  # type: ignore[method-assign, assignment]
