"""Arrow columns as the Python values that PySpark makes of them, a column at a time.

PySpark converts each time, date, decimal and struct in Python, at up to a hundred times the cost of
a number. The values here equal its own, type for type. Whatever is unusual is left to it.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable
from decimal import Decimal
from itertools import pairwise, repeat
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.conversion import ArrowTableToRowsConversion
from pyspark.sql.types import DataType, Row

from keyfold._versions import call_with_known

# NumPy gives a number for a time that Python cannot hold. An offset must not carry one that far.
_FIRST_DAY, _LAST_DAY = np.datetime64("0001-01-03"), np.datetime64("9999-12-29")
# A zone that has one offset at both ends of a span this long has it throughout, as `zdump` assumes.
_SPAN_SECONDS = 12 * 3600
_MICROS = 1_000_000

# Newer versions have a faster way with nested columns.
_to_list = getattr(ArrowTableToRowsConversion, "_to_pylist", methodcaller("to_pylist"))


def rows_of(names: list[str], columns: Iterable[list[Any]]) -> list[Row]:
    """There must be a column. The rows share one `__dict__`, which is larger than most rows."""
    rows = list(map(tuple.__new__, repeat(Row), zip(*columns, strict=True)))
    deque(map(_set_attributes, rows, repeat({"__fields__": names})), maxlen=0)
    return rows


def _rename(row: Row, key: str, value: Any) -> None:
    """`Row.__setattr__`, for rows that may share their `__dict__`."""
    if key != "__fields__":
        _stock_rename(row, key, value)
    _set_attributes(row, {**row.__dict__, key: value})


_set_attributes, _stock_rename = vars(Row)["__dict__"].__set__, Row.__setattr__
Row.__setattr__ = _rename  # type: ignore[method-assign, assignment]


def values_of(column: pa.Array | pa.ChunkedArray, kind: DataType, as_bytes: bool) -> list[Any]:
    """`as_bytes` is the setting `spark.sql.execution.pyspark.binaryAsBytes`."""
    if isinstance(column, pa.ChunkedArray):
        values: list[Any] = []
        for chunk in column.chunks:
            values += values_of(chunk, kind, as_bytes)
        return values
    if len(column) and (quick := _quickly(column, kind, as_bytes)) is not None:
        return quick
    convert = call_with_known(
        ArrowTableToRowsConversion._create_converter,
        kind,
        none_on_identity=True,
        binary_as_bytes=as_bytes,
    )
    values = _to_list(column)
    return list(map(convert, values)) if convert else values


def _quickly(array: pa.Array, kind: DataType, as_bytes: bool) -> list[Any] | None:
    match kind:
        case types.IntegralType() | types.DoubleType() | types.FloatType() if not array.null_count:
            numbers: list[Any] = array.to_numpy().tolist()
            return numbers
        case types.DateType() | types.TimestampNTZType() | types.TimestampType():
            return _times(array, is_local=isinstance(kind, types.TimestampType))
        case types.DayTimeIntervalType() if array.type == pa.duration("us"):
            spans = array.to_numpy(zero_copy_only=False)
            # NumPy takes the least one for a null.
            return spans.tolist() if np.isnat(spans).sum() == array.null_count else None
        case types.DecimalType():
            return [text and Decimal(text) for text in array.cast(pa.string()).to_pylist()]
        case types.StructType() if kind.fields:
            fields = zip(array.flatten(), kind.fields, strict=True)
            columns = [values_of(values, field.dataType, as_bytes) for values, field in fields]
            return _with_nulls(array, rows_of(kind.names, columns))
        case types.ArrayType() if _is_slow(kind.elementType):
            [elements], spans = _inner(array, [(array.values, kind.elementType)], as_bytes)
            return _with_nulls(array, [elements[start:end] for start, end in spans])
        case types.MapType():
            parts = [(array.keys, kind.keyType), (array.items, kind.valueType)]
            sides, spans = _inner(array, parts, as_bytes)
            entries = list(zip(*sides, strict=True))
            return _with_nulls(array, [dict(entries[start:end]) for start, end in spans])
    return None


def _is_slow(kind: DataType) -> bool:
    plain = (types.IntegralType, types.DoubleType, types.FloatType, types.StringType)
    return not isinstance(kind, (*plain, types.BooleanType))


def _inner(
    array: pa.Array, parts: list[tuple[pa.Array, DataType]], as_bytes: bool
) -> tuple[list[list[Any]], Iterable[tuple[int, int]]]:
    """The values within lists or maps, and where those of each row start and end."""
    offsets = array.offsets.to_numpy()
    first, last = int(offsets[0]), int(offsets[-1])
    values = [values_of(part[first:last], kind, as_bytes) for part, kind in parts]
    return values, pairwise((offsets - first).tolist())


def _with_nulls(array: pa.Array, values: list[Any]) -> list[Any]:
    if array.null_count:
        for position in np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False)).tolist():
            values[position] = None
    return values


def _times(array: pa.Array, is_local: bool) -> list[Any] | None:
    times = array.to_numpy(zero_copy_only=False)
    is_known = ~np.isnat(times)
    known = times[is_known]
    if (
        times.dtype not in ("datetime64[us]", "datetime64[D]")
        or len(known) + array.null_count != len(array)
        or not ((known >= _FIRST_DAY) & (known <= _LAST_DAY)).all()
    ):
        return None
    if is_local:
        times = times.copy()
        times[is_known] += _offsets(known.view(np.int64) // _MICROS).astype("timedelta64[s]")
    values: list[Any] = times.tolist()
    return values


def _offsets(seconds: Any) -> Any:
    """Those of this process's zone at these instants. It is asked once for many close ones."""

    def asked(instants: Any) -> Any:
        return np.array([time.localtime(at).tm_gmtoff for at in instants.tolist()], np.int64)

    spans, places = np.unique(seconds // _SPAN_SECONDS, return_inverse=True)
    before, after = asked(spans * _SPAN_SECONDS), asked((spans + 1) * _SPAN_SECONDS)
    offsets, changes = before[places], (before != after)[places]
    offsets[changes] = asked(seconds[changes])
    return offsets
