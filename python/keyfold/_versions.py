"""What differs between the versions of PySpark 4, in the private parts that keyfold calls."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def call_with_known(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Leaves out the options that this version lacks, so the function does what it did then."""
    known = _parameters(function)
    return function(*arguments, **{name: options[name] for name in options.keys() & known})


@functools.cache
def _parameters(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)


def repartition_by_id(frame: DataFrame, partitions: int, column: str) -> DataFrame:
    """4.0 lacks `repartitionById`, so it says the same with a call that the server knows."""
    from pyspark.sql.connect.functions import call_function

    if hasattr(type(frame), "repartitionById"):
        return frame.repartitionById(partitions, column)
    return frame.repartition(partitions, call_function("direct_shuffle_partition_id", column))


@functools.cache
def close_clients_once() -> None:
    """Before 4.2, closing a client shuts down threads that all clients share. A stopped session
    closes its client again when it is collected, which can deadlock a call of another session."""
    from pyspark.sql.connect.client.core import SparkConnectClient
    from pyspark.sql.connect.client.reattach import ExecutePlanResponseReattachableIterator

    close = SparkConnectClient.close

    @functools.wraps(close)
    def close_once(client: SparkConnectClient) -> None:
        if not client.is_closed:
            close(client)

    if hasattr(ExecutePlanResponseReattachableIterator, "shutdown"):
        SparkConnectClient.close = close_once  # type: ignore[method-assign, assignment]
