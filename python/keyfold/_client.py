"""Makes PySpark's client quicker at what it does for each row, with the same results.

Each replacement takes the large and regular inputs, and leaves the rest to the method that it
replaces.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from keyfold._collector import paused
from keyfold._inference import telling_rows

# Fewer rows do not repay the look at their columns.
_MANY_ROWS = 64
# The client uploads 32 KiB a message, and spends longer on the message than on its bytes.
_UPLOAD_BYTES = 1 << 20


def extend(owner: type, name: str, extension: Callable[..., Any]) -> None:
    """Has `extension` called in place of a method, with that first. Older clients lack some."""
    if not hasattr(owner, name):
        return
    method = getattr(owner, name)

    @functools.wraps(method)
    def extended(*args: Any, **kwargs: Any) -> Any:
        return extension(method, *args, **kwargs)

    is_static = isinstance(vars(owner).get(name), staticmethod)
    setattr(owner, name, staticmethod(extended) if is_static else extended)


@functools.cache
def quicken() -> None:
    from pyspark.sql.connect.client.artifact import ArtifactManager
    from pyspark.sql.connect.plan import LocalRelation
    from pyspark.sql.connect.session import SparkSession
    from pyspark.sql.conversion import ArrowTableToRowsConversion

    extend(ArrowTableToRowsConversion, "convert", _rows)
    extend(SparkSession, "_inferSchemaFromList", _infer_schema)
    extend(LocalRelation, "_serialize_table_chunks", _upload_chunks)
    ArtifactManager.CHUNK_SIZE = _UPLOAD_BYTES


def _rows(method: Any, table: Any, schema: Any, **options: Any) -> Any:
    """For `collect` and `toLocalIterator`."""
    from pyspark.sql.types import YearMonthIntervalType, _has_type

    if (
        table.num_rows < _MANY_ROWS
        or not schema.fields
        or options.keys() - {"binary_as_bytes"}
        or _has_type(schema, YearMonthIntervalType)
    ):
        return method(table, schema, **options)
    from keyfold._values import rows_of, values_of

    as_bytes = options.get("binary_as_bytes", True)
    with paused():
        fields = zip(table.columns, schema.fields, strict=True)
        columns = [values_of(column, field.dataType, as_bytes) for column, field in fields]
        return rows_of(schema.fieldNames(), columns)


def _infer_schema(method: Any, session: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    """The client infers a schema for every row, and merges them. Few rows can change that."""
    if isinstance(data, list) and len(data) >= _MANY_ROWS:
        with paused():
            data = telling_rows(data)
    return method(session, data, *args, **kwargs)


def _upload_chunks(method: Any, relation: Any, most_rows: int, most_bytes: int) -> Iterator[bytes]:
    """The client cuts a table into batches of 1,024 rows, and weighs and writes each in Python."""
    import pyarrow as pa

    table = relation._table
    rows = max(1, table.num_rows * min(most_bytes, 4 * _UPLOAD_BYTES) // max(table.nbytes, 1))
    pending = [table.slice(start, rows) for start in reversed(range(0, table.num_rows, rows))]
    while pending:
        part = pending.pop()
        if part.nbytes > most_bytes and part.num_rows > 1:
            pending += [part.slice(part.num_rows // 2), part.slice(0, part.num_rows // 2)]
            continue
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, part.schema) as writer:
            writer.write_table(part, max_chunksize=most_rows)
        yield sink.getvalue().to_pybytes()
