"""Picks the few of a list's rows that decide the schema which PySpark infers for it."""

from __future__ import annotations

import datetime
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any

# The types that alone decide a value's Spark type.
_ATOMS = {NoneType, bool, int, float, Decimal, str, bytes, datetime.date, datetime.timedelta}


def telling_rows(rows: list[Any]) -> list[Any]:
    """The first row, and of the rest the first with each shape of each column, if all are plain."""
    kinds = set(map(type, rows))
    kind = kinds.pop()
    if kinds or not (kind in (dict, list) or issubclass(kind, tuple)):
        return rows
    if len(set(map(len, rows))) > 1 or not _have_same_names(rows):
        return rows
    positions = {0}
    for column in zip(*(map(dict.values, rows) if kind is dict else rows), strict=True):
        shapes = _shapes(column)
        if shapes is None:
            return rows
        positions.update(shapes.index(shape, 1) for shape in set(shapes[1:]))
    return [rows[position] for position in sorted(positions)]


def _have_same_names(rows: list[Any]) -> bool:
    if type(rows[0]) is dict:
        return len(set(map(tuple, rows))) == 1
    if not hasattr(rows[0], "__dict__"):
        return True
    # A `Row` has its names to itself, or none.
    own = list(map(vars, rows))
    return own.count(own[0]) == len(own)


def _shapes(column: Any) -> list[Any] | None:
    """Equal for values of one Spark type. `None` unless those merge in any order and number."""
    shapes: list[Any] = list(map(type, column))
    kinds = set(shapes) - {NoneType}
    if len(kinds) > 1:
        return None
    if kinds == {datetime.datetime}:
        return [value and value.tzinfo is None for value in column]
    if kinds == {list}:
        elements = set(map(type, chain.from_iterable(filter(None, column))))
        if len(elements) > 1 or not elements <= _ATOMS:
            return None
        return [None if value is None else bool(value) for value in column]
    return shapes if kinds <= _ATOMS else None
