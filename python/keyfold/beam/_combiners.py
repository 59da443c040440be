"""A `CombineFn` as the shuffle's `Combiner`.

`sum`, `min`, `max`, `Count` and `Mean` are known by identity, and run as plain loops with plain
states. The engine merges those that it can merge exactly, and Python the rest.
"""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Iterable
from itertools import islice, repeat
from typing import Any

from apache_beam.transforms import combiners, core

from keyfold._shuffle import Native
from keyfold._shuffle.combine import FAN_IN

Pairs = Iterable[tuple[Any, Any]]


class FnCombiner:
    """Any `CombineFn`."""

    native: Native | None = None

    def __init__(self, fn: core.CombineFn) -> None:
        self.fn = fn

    def fold(self, states: dict[Any, Any], pairs: Pairs) -> None:
        create, add = self.fn.create_accumulator, self.fn.add_input
        for key, value in pairs:
            states[key] = add(states[key] if key in states else create(), value)

    def merge(self, states: dict[Any, Any], keys: list[Any], others: list[Any]) -> None:
        merge = self._merge_two
        for key, other in zip(keys, others, strict=True):
            states[key] = merge(states[key], other) if key in states else other

    def _merge_two(self, first: Any, second: Any) -> Any:
        return self.fn.merge_accumulators([first, second])

    def compact(self, states: list[Any]) -> list[Any]:
        return [self.fn.compact(state) for state in states]

    def finish(self, state: Any) -> Any:
        # Beam's runners merge even a lone accumulator, and a `CombineFn` may count on that.
        return self.fn.extract_output(self.fn.merge_accumulators([state]))

    def folded(self, values: Iterable[Any]) -> Any:
        """The state of at least one value."""
        states: dict[None, Any] = {}
        self.fold(states, zip(repeat(None), values))
        return states[None]

    def merged(self, states: Iterable[Any]) -> Any:
        """At least one state, as one."""
        states = iter(states)
        total = next(states)
        while some := list(islice(states, FAN_IN - 1)):
            total = self.fn.merge_accumulators([total, *some])
        return total


class _Known(FnCombiner):
    def compact(self, states: list[Any]) -> list[Any]:
        return states

    def finish(self, state: Any) -> Any:
        return state

    def merged(self, states: Iterable[Any]) -> Any:
        return functools.reduce(self._merge_two, states)


class _Sum(_Known):
    native = "sum"

    def _merge_two(self, first: Any, second: Any) -> Any:
        return first + second

    def fold(self, states: dict[Any, Any], pairs: Pairs) -> None:
        get = states.get
        for key, value in pairs:
            states[key] = get(key, 0) + value


class _Count(_Sum):
    def fold(self, states: dict[Any, Any], pairs: Pairs) -> None:
        super().fold(states, Counter(map(operator.itemgetter(0), pairs)).items())


class _Min(_Known):
    native = "min"

    def _merge_two(self, first: Any, second: Any) -> Any:
        return min(first, second)

    def fold(self, states: dict[Any, Any], pairs: Pairs) -> None:
        for key, value in pairs:
            if key not in states or value < states[key]:
                states[key] = value


class _Max(_Known):
    native = "max"

    def _merge_two(self, first: Any, second: Any) -> Any:
        return max(first, second)

    def fold(self, states: dict[Any, Any], pairs: Pairs) -> None:
        for key, value in pairs:
            if key not in states or value > states[key]:
                states[key] = value


class _Mean(_Known):
    native = "mean"

    def fold(self, states: dict[Any, Any], pairs: Pairs) -> None:
        get = states.get
        for key, value in pairs:
            total, count = get(key, (0, 0))
            states[key] = (total + value, count + 1)

    def _merge_two(self, first: Any, second: Any) -> Any:
        return (first[0] + second[0], first[1] + second[1])

    def finish(self, state: Any) -> Any:
        return self.fn.extract_output(state)


_WRAPPERS = (core.CallableWrapperCombineFn, core.NoSideInputsCallableWrapperCombineFn)
_KNOWN: list[tuple[Any, type[_Known]]] = [
    (sum, _Sum),
    (min, _Min),
    (max, _Max),
    (combiners.CountCombineFn, _Count),
    (combiners.MeanCombineFn, _Mean),
]


def combiner_for(fn: core.CombineFn) -> FnCombiner:
    identity = fn._fn if type(fn) in _WRAPPERS else type(fn)
    return next((kind for known, kind in _KNOWN if known is identity), FnCombiner)(fn)
