"""Accumulators. A task's additions come home in its report, so a retried task counts once."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from contextvars import ContextVar
from functools import partial
from itertools import count
from typing import Any, NamedTuple, TypeVar

from pyspark import accumulators

from keyfold._rdd import additions
from keyfold._shuffle import Report, Task, Work
from keyfold._shuffle.broadcast import check_sendable
from keyfold._shuffle.chunks import dumps_portably
from keyfold._worker import context

T = TypeVar("T")

# The accumulators that the function being pickled refers to.
_met: ContextVar[dict[int, Accumulator[Any]]] = ContextVar("met")
# In a worker, the running task's own copies.
_copies: dict[int, Accumulator[Any]] = {}
_ids = count()


class Accumulator(accumulators.Accumulator[T]):
    def __init__(self, value: T, param: accumulators.AccumulatorParam[T] | None = None) -> None:
        self.aid, self._value, self._deserialized = next(_ids), value, False
        self.accum_param = param or _adding(value)

    def __reduce__(self) -> Any:
        if not self._deserialized:
            additions.expect(self)
        _met.get({})[self.aid] = self
        return _copy, (self.aid, self.accum_param.zero(self._value), self.accum_param)


def _adding(value: Any) -> accumulators.AccumulatorParam[Any]:
    for kind in (int, float, complex):
        if isinstance(value, kind):
            return accumulators.AddingAccumulatorParam(kind())
    raise TypeError(
        f"There is no default way to accumulate a {type(value).__name__}.\n"
        "Hint: Pass an AccumulatorParam as the second argument."
    )


def _copy(aid: int, zero: T, param: accumulators.AccumulatorParam[T]) -> Accumulator[T]:
    if aid not in _copies:
        copy = _copies[aid] = Accumulator(zero, param)
        copy.aid, copy._deserialized = aid, True
        context.at_end.add(_report_the_rest)
    return _copies[aid]


def _take_additions() -> dict[int, Any]:
    by_id = {aid: copy._value for aid, copy in _copies.items()}
    _copies.clear()
    return by_id


def _report_the_rest() -> None:
    """Those of a DataFrame's function, whose task has no `Report`."""
    if _copies:
        additions.report(_take_additions())


class Additions(NamedTuple):
    by_id: dict[int, Any]


class Shipment:
    """A stage's `work`, pickled so that each task starts with its accumulators at zero."""

    def __init__(self, work: Work) -> None:
        self.accumulators: dict[int, Accumulator[Any]] = {}
        token = _met.set(self.accumulators)
        try:
            pickled = dumps_portably(work)
        finally:
            _met.reset(token)
        self.work: Work = partial(_unpack, check_sendable(pickled, "A function with its data"))

    def settle(self, report: Report) -> None:
        for note in report.notes:
            if isinstance(note, Additions):
                additions.settle(note.by_id)


def has_accumulators(value: Any) -> bool:
    return bool(Shipment(value).accumulators)


def _unpack(pickled: bytes, task: Task) -> Iterator[None]:
    yield from pickle.loads(pickled)(task) or ()
    if _copies:
        task.note(Additions(_take_additions()))
