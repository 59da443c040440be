"""Makes the `Row`s of `df.rdd`, which is where PySpark spends most of such a job's time.

Each schema gets a subclass of `Row` whose fields are found as a named tuple's are, and rows are
made with no Python call. A function that only picks fields gets only those.
"""

from __future__ import annotations

import functools
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

from pyspark.sql.types import DataType, Row, YearMonthIntervalType, _has_type

from keyfold._rdd.fields import fields_read
from keyfold._refusal import months_in_python
from keyfold._shuffle import Task
from keyfold._values import values_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from keyfold._rdd.lineage import Read


@functools.lru_cache(maxsize=256)
def _row_class(names: tuple[str, ...]) -> type[Row]:
    # Of columns with one name, the first is found.
    positions = {name: at for at, name in reversed(list(enumerate(names)))}
    item = tuple.__getitem__

    def __getitem__(row: Row, key: Any) -> Any:
        kind = type(key)
        if kind is str and key in positions:
            return item(row, positions[key])
        return item(row, key) if kind is int else Row.__getitem__(row, key)

    def __reduce__(row: Row) -> tuple[Any, ...]:
        if row.__fields__ is not fields:
            return tuple(Row.__reduce__(row))
        return _row, (names, tuple(row))

    def __pack__(rows: list[Row]) -> Any:
        is_renamed = any(row.__fields__ is not fields for row in rows)
        return rows if is_renamed or not names else _Packed(names, list(zip(*rows, strict=True)))

    fields = list(names)
    getters = namedtuple("getters", [f"f{at}" for at in range(len(names))])  # type: ignore[misc]
    members = {
        name: getattr(getters, f"f{at}") for name, at in positions.items() if _is_attribute(name)
    }
    members.update(__fields__=fields, __getitem__=__getitem__, __reduce__=__reduce__)
    members.update(__pack__=__pack__)
    return type("Row", (Row,), {"__module__": Row.__module__, **members})


def _is_attribute(name: str) -> bool:
    """A field named as a method, such as `count`, is hidden by it."""
    return not name.startswith("__") and not hasattr(Row, name)


def _row(names: tuple[str, ...], values: tuple[Any, ...]) -> Row:
    return tuple.__new__(_row_class(names), values)


def _rows(names: tuple[str, ...], tuples: Iterable[tuple[Any, ...]]) -> Iterator[Row]:
    return map(tuple.__new__, repeat(_row_class(names)), tuples)


@dataclass
class _Packed:
    """Rows by column. They unpickle as a list of rows."""

    names: tuple[str, ...]
    columns: list[tuple[Any, ...]]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self.names, self.columns)


def _unpacked(names: tuple[str, ...], columns: list[tuple[Any, ...]]) -> list[Row]:
    return list(_rows(names, zip(*columns, strict=True)))


def reading(frame: DataFrame, readers: list[Callable[[Any], Any]] | None) -> tuple[DataFrame, Read]:
    """The columns that `readers` need, and what makes their rows of them."""
    fields = frame.schema.fields
    names = [field.name for field in fields]
    each = list(map(fields_read, readers or ()))
    uses = [] if None in each else [use for found in each for use in found or ()]
    wanted, by_position = list(range(len(names))), False
    if uses and all(type(key) is int and 0 <= key < len(names) for _, key in uses):
        wanted, by_position = sorted({key for _, key in uses}), True
    elif uses and all(key in names and (how == "item" or _is_attribute(key)) for how, key in uses):
        wanted = sorted({names.index(key) for _, key in uses})

    if any(_has_type(fields[at].dataType, YearMonthIntervalType) for at in wanted):
        raise months_in_python()
    setting = frame.sparkSession.conf.get("spark.sql.execution.pyspark.binaryAsBytes", None)
    as_bytes = (setting or "true").strip().lower() == "true"
    # Plain names, since a DataFrame's may repeat or hold dots.
    frame = frame.toDF(*(f"c{at}" for at in range(len(names)))).select([f"c{at}" for at in wanted])
    columns = functools.partial(_columns, [fields[at].dataType for at in wanted], as_bytes)
    if by_position:
        return frame, functools.partial(_read_tuples, columns, wanted)
    return frame, functools.partial(_read_rows, columns, tuple(names[at] for at in wanted))


Columns = Callable[[Task], Iterator[tuple[int, list[list[Any]]]]]


def _columns(
    types: Sequence[DataType], as_bytes: bool, task: Task
) -> Iterator[tuple[int, list[list[Any]]]]:
    """The length and the columns of each batch, with values as `collect` gives them."""
    for batch in task.batches:
        yield len(batch), list(map(values_of, batch.columns, types, repeat(as_bytes)))


def _read_rows(columns: Columns, names: tuple[str, ...], task: Task) -> Iterator[Row]:
    tuples = (zip(*lists, strict=True) if lists else [()] * rows for rows, lists in columns(task))
    return _rows(names, chain.from_iterable(tuples))


def _read_tuples(columns: Columns, positions: list[int], task: Task) -> Iterator[tuple[Any, ...]]:
    """Plain tuples, with `None` in the places that are not read."""

    def spaced(lists: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
        known = dict(zip(positions, lists, strict=True))
        return zip(*(known.get(at, repeat(None)) for at in range(positions[-1] + 1)), strict=False)

    return chain.from_iterable(spaced(lists) for _, lists in columns(task))
