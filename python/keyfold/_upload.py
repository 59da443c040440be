"""What `createDataFrame` does with many rows: infers their schema, makes a table, and sends it.

Each function extends one of the client's, and leaves every error for that one to raise.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import types

from keyfold._collector import paused
from keyfold._hatch import hatch_of
from keyfold._inference import telling_rows

# Fewer rows do not repay the look at their columns.
MANY_ROWS = 64
# For a chunk and for a message. One of the client's, of 32 KiB, costs more than its bytes do.
CHUNK_BYTES = 4 << 20
# The server stores batches of about this many rows, and need not join them first.
_BATCH_ROWS = 1 << 15
# More threads would only wait for the interpreter's lock.
_MOST_SENDERS = 4
# The client hands values of these types to Arrow as they are.
_UNCONVERTED = (
    types.IntegralType,
    types.FloatType,
    types.DoubleType,
    types.BooleanType,
    types.DateType,
)


def schema_of(method: Any, session: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    """The client infers a schema for every row, and merges them. Few rows can change that."""
    if isinstance(data, list) and len(data) >= MANY_ROWS:
        with paused():
            data = telling_rows(data)
    return method(session, data, *args, **kwargs)


def table_of(method: Any, rows: list[Any], schema: types.StructType, *args: Any) -> Any:
    """Arrow reads plain tuples itself, where the client goes through them once for each column."""
    with paused():
        with contextlib.suppress(Exception):
            if len(rows) >= MANY_ROWS and _are_plain(rows, schema):
                fields = method(rows[:1], schema, *args).schema
                columns = pa.array(rows, pa.struct(fields)).flatten()
                return pa.Table.from_arrays(columns, schema=fields)
        return method(rows, schema, *args)


def array_of(method: Any, series: Any, declared: Any, **options: Any) -> Any:
    """Arrow finds the nulls among NumPy's numbers far sooner than it reads the client's mask."""
    if declared is None and isinstance(series.dtype, np.dtype) and series.dtype.char in "bhilqfd":
        with contextlib.suppress(Exception):
            return pa.Array.from_pandas(series)
    return method(series, declared, **options)


def _are_plain(rows: list[Any], schema: types.StructType) -> bool:
    if set(map(type, rows)) != {tuple} or set(map(len, rows)) != {len(schema)}:
        return False

    def is_plain(place: int, field: types.StructField) -> bool:
        if isinstance(field.dataType, types.StringType):
            return set(map(type, map(itemgetter(place), rows))) <= {str, NoneType}
        return isinstance(field.dataType, _UNCONVERTED)

    fields = enumerate(schema.fields)
    return bool(schema.fields) and all(f.nullable and is_plain(place, f) for place, f in fields)


def send(method: Any, session: Any, relation: Any, *limits: int) -> Any:
    """The client writes all chunks, then hashes them, then sends them. Here those overlap."""
    # Before 4.1 there are no chunks. Since 4.2 a limit on their sum comes first, if a job sets one.
    if not limits or any(total < sys.maxsize for total in limits[:-3]):
        return method(session, relation, *limits)
    from pyspark.sql.connect.plan import ChunkedCachedLocalRelation

    parts = _parts(relation._table, min(CHUNK_BYTES, *limits[-2:]))
    client, schema = session.client, relation._schema
    senders = ThreadPoolExecutor(min(_MOST_SENDERS, os.cpu_count() or 1))
    try:
        hashes = list(senders.map(functools.partial(_send_part, client), parts))
    finally:
        senders.shutdown(cancel_futures=True)
    return ChunkedCachedLocalRelation(hashes, schema and client.cache_artifact(schema.encode()))


def batched(method: Any, manager: Any, artifacts: Any) -> Iterator[Any]:
    """The client copies the bytes into four messages, each within the next. Here one gets them."""
    request = next(method(manager, []))
    for artifact in artifacts:
        with artifact.storage.stream() as stream:
            data = stream.read()
        chunk = request.batch.artifacts.add(name=artifact.path).data
        chunk.data, chunk.crc = data, zlib.crc32(data)
    yield request


def _parts(table: pa.Table, most_bytes: int) -> Iterator[pa.Table]:
    """Slices of at most so many bytes, or of one row."""
    rows = max(1, table.num_rows * most_bytes * 3 // 4 // max(table.nbytes, 1))
    pending = [table.slice(start, rows) for start in reversed(range(0, table.num_rows, rows))]
    while pending:
        part = pending.pop()
        if part.nbytes > most_bytes and part.num_rows > 1:
            pending += [part.slice(part.num_rows // 2), part.slice(0, part.num_rows // 2)]
        else:
            yield part


def _send_part(client: Any, part: pa.Table) -> Any:
    if (hatch := hatch_of(client)) and (name := hatch.send(client, part, _BATCH_ROWS)):
        return name
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, part.schema) as writer:
        writer.write_table(part, max_chunksize=_BATCH_ROWS)
    return client.cache_artifact(sink.getvalue().to_pybytes())
