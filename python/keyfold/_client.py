"""Makes PySpark's client quicker at what it does for each row, with the same results.

Each replacement takes the large and regular inputs, and leaves the rest to the method that it
replaces.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from keyfold._collector import paused

# glibc learns nothing from a block of over 32 MiB.
_REUSED_BYTES = 31 << 20


def extend(owner: object, name: str, extension: Callable[..., Any]) -> None:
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
    from pyspark.sql.connect.client.core import SparkConnectClient
    from pyspark.sql.connect.client.reattach import ExecutePlanResponseReattachableIterator
    from pyspark.sql.connect.session import SparkSession
    from pyspark.sql.conversion import ArrowTableToRowsConversion, LocalDataToArrowConversion
    from pyspark.sql.pandas import conversion

    from keyfold import _hatch, _upload

    extend(ArrowTableToRowsConversion, "convert", _rows)
    extend(SparkSession, "_inferSchemaFromList", _upload.schema_of)
    extend(LocalDataToArrowConversion, "convert", _upload.table_of)
    extend(conversion, "create_arrow_array_from_pandas", _upload.array_of)
    extend(SparkSession, "_cache_local_relation", _upload.send)
    extend(ArtifactManager, "_add_batched_artifacts", _upload.batched)
    extend(SparkConnectClient, "_execute_and_fetch_as_iterator", _hatch.responses)
    extend(ExecutePlanResponseReattachableIterator, "_release_until", _hatch.release)
    ArtifactManager.CHUNK_SIZE = _upload.CHUNK_BYTES
    _reuse_buffers()


def _reuse_buffers() -> None:
    """The client copies each message several times. glibc would return each copy's memory to the
    system and fault it in again, which takes longer than all the rest. Once it has seen a block
    freed, it keeps up to twice that size for reuse: see `M_MMAP_THRESHOLD` in mallopt(3)."""
    bytes(_REUSED_BYTES)


def _rows(method: Any, table: Any, schema: Any, **options: Any) -> Any:
    """For `collect` and `toLocalIterator`."""
    from pyspark.sql.types import YearMonthIntervalType, _has_type

    from keyfold._upload import MANY_ROWS

    if (
        table.num_rows < MANY_ROWS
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
