"""Table functions. To the engine, one gives an array of rows for each row of its input."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

from keyfold._worker import checks, kinds
from keyfold._worker.channel import Channel, Pace


def generate(channel: Channel) -> None:
    """The rows of `terminate` join those of the partition's last row, as in Spark."""
    (call,), (field,) = channel.calls, channel.result_schema
    handler, dialect, pace = call.function(), kinds.dialect(channel, call), Pace()
    evaluate = dataclasses.replace(call, function=handler.eval).positional()
    width = len(field.type.value_type)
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
                pending.append(_rows("eval", evaluate, row, width))
        if hasattr(handler, "terminate"):
            pending[-1] += _rows("terminate", handler.terminate, (), width)
        send(pending)
    finally:
        if hasattr(handler, "cleanup"):
            handler.cleanup()


def _rows(name: str, method: Callable[..., Any], arguments: Any, width: int) -> list[Any]:
    try:
        result = method(*arguments)
        rows = [_copied(row) for row in result] if hasattr(result, "__iter__") else result
    except Exception as error:
        raise checks.failure("UDTF_EXEC_ERROR", method_name=name, error=error) from error
    if rows is None:
        return []
    if not isinstance(rows, list):
        raise checks.failure("UDTF_RETURN_NOT_ITERABLE", type=type(rows).__name__, func=name)
    for number, row in enumerate(rows):
        if type(row) is tuple and len(row) == width:
            continue
        if width == 1 and not isinstance(row, tuple):
            row = (row,)
        elif row is None:
            row = (None,) * width
        if isinstance(row, tuple | list) and len(row) != width:
            problem = "UDTF_RETURN_SCHEMA_MISMATCH"
            raise checks.failure(problem, expected=width, actual=len(row), func=name)
        rows[number] = tuple(row) if isinstance(row, list) else row
    return rows


def _copied(row: Any) -> Any:
    """A generator may fill the same list or dictionary again for its next row."""
    return row.copy() if type(row) in (list, dict) else row
