"""Table functions. To the engine, one gives an array of rows for each row of its input."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
from collections.abc import Callable, Sized
from typing import Any

from keyfold._worker import checks, kinds
from keyfold._worker.channel import Channel, Pace


def generate(channel: Channel) -> None:
    """The rows of `terminate` join those of the partition's last row, as in Spark."""
    (call,), (field,) = channel.calls, channel.result_schema
    handler, dialect, pace = call.function(), kinds.dialect(channel, call), Pace()
    evaluate = dataclasses.replace(call, function=handler.eval).positional()
    shaped = functools.partial(_shaped, len(field.type.value_type), call.eval_type)
    pending: list[list[Any]] = []

    def send(results: list[list[Any]]) -> None:
        result = channel.result([dialect.from_column(results, call.return_type, field)])
        pace.learn(result)
        channel.send(result)

    try:
        for batch in channel.batches():
            columns = [dialect.column(batch.column(column), "") for column in call.columns]
            rows = zip(*columns, strict=True) if columns else itertools.repeat((), len(batch))
            for row in rows:
                if len(pending) >= pace.rows:
                    send(pending)
                    pending = []
                pending.append(_rows("eval", evaluate, row, shaped))
        if hasattr(handler, "terminate"):
            pending[-1] += _rows("terminate", handler.terminate, (), shaped)
        send(pending)
    finally:
        if hasattr(handler, "cleanup"):
            handler.cleanup()


def _rows(
    name: str, method: Callable[..., Any], arguments: Any, shaped: Callable[[str, Any], Any]
) -> list[Any]:
    try:
        rows = method(*arguments)
        if hasattr(rows, "__iter__"):
            # A generator may change a row to make the next.
            rows = [row if isinstance(row, tuple) else copy.copy(row) for row in rows]
    except Exception as error:
        raise checks.failure("UDTF_EXEC_ERROR", method_name=name, error=error) from error
    if rows is None:
        return []
    if not isinstance(rows, list):
        raise checks.failure("UDTF_RETURN_NOT_ITERABLE", type=type(rows).__name__, func=name)
    return [shaped(name, row) for row in rows]


def _shaped(width: int, eval_type: int, name: str, row: Any) -> Any:
    """With Arrow, what is not a tuple is the value of a lone column. Without, it is a row."""
    if type(row) is tuple and len(row) == width:
        return row
    if row is None:
        return (None,) * width
    is_pickled = eval_type == kinds.PICKLED_TABLE
    if width == 1 and not is_pickled and not isinstance(row, tuple):
        return (row,)
    if isinstance(row, Sized if is_pickled else tuple | list) and len(row) != width:
        problem = "UDTF_RETURN_SCHEMA_MISMATCH"
        raise checks.failure(problem, expected=width, actual=len(row), func=name)
    if is_pickled and not (isinstance(row, tuple | list | dict) or hasattr(row, "__dict__")):
        raise checks.failure("UDTF_INVALID_OUTPUT_ROW_TYPE", type=type(row).__name__, func=name)
    return tuple(row) if isinstance(row, list) else row
