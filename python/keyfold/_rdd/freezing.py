"""Fixes the values that functions refer to, at the moment when PySpark would pickle them.

That is when a shuffle, a union or a cache is defined. Jobs rely on it in loops such as

    for year in years:
        result = result.union(read(year).map(lambda record: (year, record)))

where every function would otherwise see the last year.
"""

from __future__ import annotations

import io
import pickle
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from pyspark.cloudpickle import CloudPickler

from keyfold._rdd.accumulators import Accumulator
from keyfold._shuffle import Broadcast

T = TypeVar("T")

# Those of the value that is being unpickled.
_shared: ContextVar[list[Any]] = ContextVar("shared")


def frozen(value: T) -> T:
    """What a worker unpickles as `value` is now. In the client it can only be pickled."""
    return cast("T", _Frozen(value))


class _Frozen:
    def __init__(self, value: Any) -> None:
        file = io.BytesIO()
        pickler = _Pickler(file, pickle.HIGHEST_PROTOCOL)  # type: ignore[no-untyped-call]
        pickler.shared = []
        pickler.dump(value)  # type: ignore[no-untyped-call]
        self._pickled, self._shared = file.getvalue(), pickler.shared

    def __reduce__(self) -> tuple[Any, ...]:
        return _thawed, (self._pickled, self._shared)


class _Pickler(CloudPickler):
    """Leaves out broadcasts, which are large, and accumulators, which each stage must know of."""

    shared: list[Any]

    def reducer_override(self, value: Any) -> Any:
        if issubclass(type(value), (Accumulator, Broadcast)):
            self.shared.append(value)
            return _shared_value, (len(self.shared) - 1,)
        return super().reducer_override(value)  # type: ignore[no-untyped-call]


def _thawed(pickled: bytes, shared: list[Any]) -> Any:
    token = _shared.set(shared)
    try:
        return pickle.loads(pickled)
    finally:
        _shared.reset(token)


def _shared_value(number: int) -> Any:
    return _shared.get()[number]
