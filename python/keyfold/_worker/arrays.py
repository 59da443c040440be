"""The dialect of functions that take and give Arrow. The other dialects change what they must."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql.types import DataType

from keyfold._worker import checks
from keyfold._worker.channel import Channel

# Gives the rows from one position up to another.
Cut = Callable[[int, int], Any]


class Arrays:
    # What a function gives for a whole group, and what an iterator gives at a time.
    table_kind: type = pa.Table
    batch_kind: type = pa.RecordBatch

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._gathered: list[pa.RecordBatch] = []

    def column(self, array: pa.Array, name: str) -> Any:
        """An argument of a scalar function."""
        return array

    def cutter(self, array: pa.Array | pa.ChunkedArray, name: str, overlap: bool = False) -> Cut:
        """Cuts an argument of an aggregate. With `overlap`, a row may be in several slices."""
        whole = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        return lambda start, end: whole.slice(start, end - start)

    def table_cutter(self, rows: Any, columns: list[int], names: list[Any], kind: type) -> Cut:
        """Cuts some columns of `rows` into a `table_kind` or a `batch_kind`."""
        chosen = rows.select(columns)
        if columns:
            chosen = chosen.rename_columns(names)
        if not isinstance(chosen, kind):
            chosen = pa.Table.from_batches([chosen])
        return lambda start, end: chosen.slice(start, end - start)

    def key_reader(self, array: pa.Array | pa.ChunkedArray) -> Callable[[int], Any]:
        return array.__getitem__  # type: ignore[no-any-return]

    def from_column(self, result: Any, declared: DataType, field: pa.Field) -> Any:
        """The result of a scalar function."""
        if not hasattr(result, "__len__"):
            raise checks.wrong_kind("pyarrow.Array", type(result).__name__)
        is_arrow = isinstance(result, pa.Array | pa.ChunkedArray)
        return _cast(result if is_arrow else pa.array(result), field)

    def from_scalars(self, results: list[Any], declared: DataType, field: pa.Field) -> Any:
        """The results of an aggregate."""
        return by_kind(results, lambda alike: _cast(pa.array(alike), field))

    def gather(self, result: Any, is_group: bool) -> None:
        """Takes rows that a function gave for a group, or for a partition."""
        schema = self.channel.result_schema
        if not result.num_rows and not result.num_columns:
            return
        if not result.schema.equals(schema):
            if is_group:
                places = checks.places(result.schema.names, schema.names, is_exact=True)
                result = result.select(places)
                _check_types(result.schema, schema)
            checks.same_width(result.num_columns, len(schema))
            result = type(result).from_arrays(
                list(map(_cast, result.columns, schema)), schema=schema
            )
        self._gathered += result.to_batches() if isinstance(result, pa.Table) else [result]

    def take(self) -> pa.Table | pa.RecordBatch:
        """All that has been gathered."""
        batches, self._gathered = self._gathered, []
        if len(batches) == 1:
            return batches[0]
        return pa.Table.from_batches(batches, self.channel.result_schema).combine_chunks()


def by_kind(results: list[Any], convert: Callable[[list[Any]], Any]) -> Any:
    """Converts values of one type together, so that no group's result changes another's."""
    if len(set(map(type, results))) == 1:
        return convert(results)
    rows: dict[type, list[int]] = {}
    for row, result in enumerate(results):
        rows.setdefault(type(result), []).append(row)
    parts = [convert([results[row] for row in alike]) for alike in rows.values()]
    order = [row for alike in rows.values() for row in alike]
    return joined(parts).take(sorted(range(len(order)), key=order.__getitem__))


def joined(parts: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Array:
    chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
    if not chunks:
        return pa.nulls(0, parts[0].type)
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def _cast(array: Any, field: pa.Field) -> Any:
    try:
        return array if array.type == field.type else array.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise _mismatch([(field, array.type)]) from error


def _check_types(given: pa.Schema, declared: pa.Schema) -> None:
    pairs = zip(declared, given.types, strict=True)
    if wrong := [pair for pair in pairs if _essence(pair[0].type) != _essence(pair[1])]:
        raise _mismatch(wrong)


def _essence(kind: pa.DataType) -> object:
    """A type without what only tells how it is stored, or whether it may be null."""
    if kind in (pa.large_string(), pa.string_view()):
        return "string"
    if kind in (pa.large_binary(), pa.binary_view()):
        return "binary"
    if pa.types.is_timestamp(kind):
        return kind.unit, kind.tz is None
    if pa.types.is_map(kind):
        return "map", _essence(kind.key_type), _essence(kind.item_type)
    if pa.types.is_struct(kind):
        return [(field.name, _essence(field.type)) for field in kind]
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return "list", _essence(kind.value_type)
    return str(kind)


def _mismatch(wrong: list[tuple[pa.Field, pa.DataType]]) -> Exception:
    texts = (f"column '{one.name}' (expected {one.type}, actual {kind})" for one, kind in wrong)
    return checks.failure("RESULT_COLUMN_TYPES_MISMATCH", mismatch=", ".join(texts))
