"""`groupByKey().mapValues(f)` for `sum`, `len`, `min` and `max`, combined before the shuffle.

That gives the same result only for some values: floats round differently when they are added in
another grouping, and a NaN makes `min` depend on where it stands. So tasks check every value. One
that starts with unsuitable values groups them as usual. If tasks turn out to disagree, the stage's
rows are dropped, and it runs again without combining.
"""

from __future__ import annotations

import datetime
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from keyfold._insight import ShuffleMeter
from keyfold._rdd.keyed import Grouped, Pairwise
from keyfold._rdd.lineage import Read, Staged
from keyfold._shuffle import CombineWriter, GroupWriter, Route, Task, read_combined, read_groups
from keyfold._shuffle.writer import Pair, Writer, unzip

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_INTEGERS = frozenset({int, bool})
_ORDERED = frozenset({str, bytes, datetime.date})


def _integers(values: Sequence[Any]) -> Hashable:
    return "integer" if set(map(type, values)) <= _INTEGERS else None


def _total_order(values: Sequence[Any]) -> Hashable:
    """Names an order in which any two of these values can be compared, if there is one."""
    kinds = set(map(type, values))
    if kinds <= {int, bool, float}:
        has_nan = float in kinds and any(map(operator.ne, values, values))
        return None if has_nan else "number"
    if len(kinds) == 1 and kinds <= _ORDERED:
        return kinds.pop().__name__
    if kinds == {datetime.datetime} and all(value.tzinfo is None for value in values):
        return "datetime"
    if kinds == {tuple} and len(set(map(len, values))) == 1:
        orders = tuple(map(_total_order, zip(*values, strict=True)))
        return None if None in orders else orders
    return None


class Lift(NamedTuple):
    combiner: Pairwise
    # What kind these values are, or `None` if they cannot be combined. All must be of one kind.
    kind_of: Callable[[Sequence[Any]], Hashable] | None


def _one(value: Any) -> int:
    return 1


def _one_more(count: int, value: Any) -> int:
    return count + 1


def _lesser(first: Any, second: Any) -> Any:
    return second if second < first else first


def _greater(first: Any, second: Any) -> Any:
    return second if second > first else first


_LIFTS: list[tuple[Callable[..., Any], Lift]] = [
    (len, Lift(Pairwise(_one, _one_more, operator.add), None)),
    (sum, Lift(Pairwise(int, operator.add, operator.add), _integers)),
    (min, Lift(Pairwise(None, _lesser, _lesser), _total_order)),
    (max, Lift(Pairwise(None, _greater, _greater), _total_order)),
]


def lift_of(function: Callable[[Any], Any]) -> Lift | None:
    return next((lift for builtin, lift in _LIFTS if function is builtin), None)


class _Kinds(NamedTuple):
    """The kinds of values that a task met. It grouped them if the only one is `None`."""

    met: frozenset[Hashable]


class _Choosing(Writer):
    """Combines or groups, as its first piece allows."""

    def __init__(self, route: Route, lift: Lift, task: Task) -> None:
        super().__init__(task, route)
        self._lift = lift
        self._chosen: Writer | None = None
        self._kinds: set[Hashable] = set()

    def _take(self, piece: list[Pair]) -> None:
        if not isinstance(self._chosen, GroupWriter):
            kind: Hashable = "any"
            if self._lift.kind_of:
                keys, values = unzip(piece)
                kind, piece = self._lift.kind_of(values), list(zip(keys, values, strict=True))
            self._kinds.add(kind)
        if not self._chosen:
            combines = None not in self._kinds
            combining = partial(CombineWriter, combiner=self._lift.combiner)
            self._chosen = (combining if combines else GroupWriter)(self._task, self._route)
            self._chosen.meter = ShuffleMeter("rdd", "groupByKey", combines=combines)
        if len(self._kinds) == 1:
            self._chosen.write(piece)

    def _flush(self) -> None:
        if self._chosen and len(self._kinds) == 1:
            self._chosen.close()
        self._task.note(_Kinds(frozenset(self._kinds)))


class Lifted(Staged):
    def __init__(self, grouped: Grouped, function: Callable[[Any], Any], lift: Lift) -> None:
        super().__init__(grouped.name, grouped.parents, grouped.partitions())
        self._grouped, self._function, self._lift = grouped, function, lift

    def _stages(self) -> tuple[DataFrame, Read]:
        grouped = self._grouped
        plainly = partial(_read_reduced, self._function)
        if grouped.waiting and not grouped.is_kept:
            written = grouped.stored(partial(_Choosing, grouped.route, self._lift))
            notes = (note for report in written.stored.reports for note in report.notes)
            kinds = set[Hashable]().union(*(n.met for n in notes if isinstance(n, _Kinds)))
            if len(kinds) <= 1:
                combined = partial(read_combined, combiner=self._lift.combiner)
                return grouped.exchanged(written), plainly if None in kinds else combined
        grouped.run()
        return grouped.open()[0], plainly


def _read_reduced(function: Callable[[Any], Any], task: Task) -> Iterator[Pair]:
    return ((key, function(values)) for key, values in read_groups(task))
