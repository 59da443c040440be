"""Keeps the outputs of a step that changes an element after it has yielded it.

Beam forbids that, but its local runners pass each element on before they ask for the next, so such
code works there. Here elements wait in chunks and tables, and those of such a step must be copies.
"""

from __future__ import annotations

import copy
import dis
import inspect
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.windowed_value import WindowedValue

# Outputs that say more than their value.
DIRECTED = (TaggedOutput, TimestampedValue, WindowedValue)

_WATCHED_OUTPUTS = 64
_WATCH_SECONDS = 0.02
# A longer or deeper container is a table that many elements share, and no part of a record.
_RECORD_LENGTH = 64
_RECORD_DEPTH = 8

_FLAT = frozenset({str, int, float, bytes, bool, type(None)})
_STORES = frozenset({"STORE_SUBSCR", "STORE_ATTR", "DELETE_SUBSCR"})
# A class with one of these has its own idea of what its instances are made of.
_HOOKS = ("__new__", "__slots__", "__del__", "__getstate__", "__reduce__", "__reduce_ex__")
_MUTATORS = frozenset({"add", "append", "clear", "extend", "pop", "setattr", "update"})


def may_reuse(function: Callable[..., Any]) -> bool:
    """Whether it is a user's generator that changes something in place, and can yield twice."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or (function.__module__ or "").startswith("apache_beam."):
        return False
    names = [instruction.opname for instruction in dis.get_instructions(code)]
    yields = names.count("YIELD_VALUE")
    repeats = yields > 1 or (yields == 1 and any("BACKWARD" in name for name in names))
    return repeats and not (_STORES.isdisjoint(names) and _MUTATORS.isdisjoint(code.co_names))


def _snapshot(value: Any, depth: int, whole: bool) -> Any:
    """A copy of the built-in containers in a value. Of a long one it copies the top level if
    `whole`, and otherwise nothing."""
    kind = type(value)
    if kind not in (tuple, list, dict, set) or not depth:
        return value
    if len(value) > _RECORD_LENGTH:
        return kind(value) if whole else value
    if kind is set or _FLAT.issuperset(map(type, value.values() if kind is dict else value)):
        return kind(value)
    if kind is dict:
        return {key: _snapshot(item, depth - 1, whole) for key, item in value.items()}
    return kind([_snapshot(item, depth - 1, whole) for item in value])


def _record_copy(value: Any) -> Any:
    """Also copies an instance of a plain class, alone or in a tuple."""
    kind = type(value)
    if kind is tuple and len(value) <= _RECORD_LENGTH:
        return value if _FLAT.issuperset(map(type, value)) else tuple(map(_record_copy, value))
    if kind in _FLAT or not _is_plain_instance(value):
        return _snapshot(value, _RECORD_DEPTH, whole=False)
    twin = object.__new__(kind)
    vars(twin).update(_snapshot(vars(value), _RECORD_DEPTH, whole=False))
    return twin


def _is_plain_instance(value: Any) -> bool:
    """Whether its `__dict__` is all there is to it."""
    kind = type(value)
    return bool(getattr(value, "__dict__", None)) and all(
        getattr(kind, name, None) is getattr(object, name, None) for name in _HOOKS
    )


class ReuseGuard:
    """Copies and watches a step's first outputs, and if one changes, copies all.

    A step that is `suspected` may start to reuse at any element, so its records are always copied.
    """

    def __init__(self, suspected: bool = False) -> None:
        # Whether `keep` has anything to do.
        self.watching = True
        self._suspected = suspected
        self._reused = False
        self._seen = 0
        self._seconds = 0.0
        self._last: tuple[Any, Any] = (None, None)

    def keep(self, output: Any) -> Any:
        if isinstance(output, DIRECTED):
            output = copy.copy(output)
            output.value = self.keep(output.value)
            return output
        if self._reused:
            output = _snapshot(output, _RECORD_DEPTH, whole=True)
        elif self._seen < _WATCHED_OUTPUTS:
            output = self._watch(output)
        return _record_copy(output) if self._suspected else output

    def _watch(self, output: Any) -> Any:
        started = time.thread_time()
        self._seen += 1
        try:
            original, before = self._last
            self._reused = original is not before and original != before
        except (RecursionError, ValueError):
            # It contains itself, or an array was put in the place of another.
            self._seen = _WATCHED_OUTPUTS
        self._last = (output, _snapshot(output, _RECORD_DEPTH, whole=True))
        output = _snapshot(output, _RECORD_DEPTH, whole=True)
        self._seconds += time.thread_time() - started
        if self._seen >= _WATCHED_OUTPUTS or (self._seen > 1 and self._seconds > _WATCH_SECONDS):
            self._seen, self._last = _WATCHED_OUTPUTS, (None, None)
            self.watching = self._reused or self._suspected
        return output

    def over(self, values: Iterable[Any]) -> Iterable[Any]:
        if not self.watching:
            return values
        values = iter(values)
        return chain(self._watched(values), values)

    def _watched(self, values: Iterator[Any]) -> Iterator[Any]:
        for value in values:
            yield self.keep(value)
            if not self.watching:
                return
