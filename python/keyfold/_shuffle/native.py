"""States that the engine's own fold merges: integers of 64 bits, and the floats of `min` and `max`.

A sum of floats would depend on the order in which the engine's threads met them. Keys must be
bytes. Each flush is checked. Any other state travels as a chunk, and meets the engine's result for
its key in the reader, so the answer is always Python's.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa

from keyfold._shuffle.chunks import Codec, Keyed
from keyfold._shuffle.route import Route, objects
from keyfold._shuffle.sizes import PIECE_BYTES, mean_weight
from keyfold._shuffle.task import SCHEMA, Task, order_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# A state is a number, but for "mean" a tuple of two, the sum and the count. A count is a "sum".
Native = Literal["sum", "min", "max", "mean"]

# A key has one state a flush, and 2^23 of these add up without overflow. Past that the engine
# reports the overflow.
_SUMMAND_LIMIT = 1 << 40
_INTEGER_LIMIT = 1 << 63
# The last byte of a row's `order` says which its `number` stands for.
_INTEGER, _FLOAT = 0, 1


def _flipped(bits: Any) -> Any:
    """Turns the bits of floats into integers of the same order, and back."""
    return bits ^ (bits >> 63 & _INTEGER_LIMIT - 1)


def emit_natively(
    task: Task, route: Route, native: Native, keys: list[Any], states: list[Any]
) -> bool:
    """Emits a row for each state, or nothing if one of them does not qualify."""
    columns, kind = {"number": states}, _INTEGER
    if native in ("min", "max") and set(map(type, states)) == {float}:
        floats = np.array(states)
        # Python keeps the first of two zeros, and a NaN only if that is first.
        if np.isnan(floats).any() or np.signbit(floats[floats == 0]).any():
            return False
        columns, kind = {"number": _flipped(floats.view(np.int64)).tolist()}, _FLOAT
    elif native == "mean":
        if set(map(type, states)) != {tuple} or set(map(len, states)) != {2}:
            return False
        columns = {"number": [total for total, _ in states], "weight": [n for _, n in states]}
    limit = _INTEGER_LIMIT if native in ("min", "max") else _SUMMAND_LIMIT
    if set(map(type, keys)) != {bytes} or not all(
        set(map(type, column)) == {int} and -limit <= min(column) and max(column) < limit
        for column in columns.values()
    ):
        return False

    partitions, buckets = np.divmod(route.targets(keys), route.buckets)
    orders = objects([order_of(bucket, 0, kind) for bucket in range(route.buckets)])
    rows: dict[str, Any] = {"partition": partitions, "order": orders[buckets], "chunk": keys}
    rows.update(columns)
    length = max(1, PIECE_BYTES // mean_weight(keys))
    for start in range(0, len(keys), length):
        part = {name: column[start : start + length] for name, column in rows.items()}
        task.emit_columns(route.output, **part)
    return True


def merge_natively(rows: DataFrame, native: Native) -> DataFrame:
    """The rows of `CombineWriter`s, with each key's native states merged into one."""
    from pyspark.sql.connect import functions

    number = functions.col("number")
    merge = {"min": functions.min, "max": functions.max}.get(native, functions.sum)
    groups = rows.where(number.isNotNull()).groupBy(*SCHEMA.names[:4])
    merged = groups.agg(merge(number).alias("number"), functions.sum("weight").alias("weight"))
    return merged.union(rows.where(number.isNull()))


def merged_states(batch: pa.RecordBatch, codec: Codec) -> Iterator[tuple[bytes, Keyed]]:
    """The rows of a batch that has native states. Those of one bucket make one chunk."""
    orders, chunks, numbers, weights = (batch.column(name).to_pylist() for name in SCHEMA.names[2:])
    start = 0
    # A chunk of the first task may have the `order` that marks floats.
    for (order, _), same in groupby(zip(orders, (n is None for n in numbers), strict=True)):
        end = start + len(list(same))
        if numbers[start] is None:
            yield from ((order, Keyed.decode(chunk, codec)) for chunk in chunks[start:end])
        else:
            states = numbers[start:end]
            if order[-1] == _FLOAT:
                states = _flipped(np.array(states, np.int64)).view(np.float64).tolist()
            elif weights[start] is not None:
                states = list(zip(states, weights[start:end], strict=True))
            yield order, Keyed(chunks[start:end], None, states)
        start = end
