"""`groupByKey().mapValues(f)` for `sum`, `len`, `min` and `max`, combined before the shuffle.

That gives the same result only for some values: floats round differently when they are added in
another grouping, and a NaN makes `min` depend on where it stands. So a task checks every value, and
from the first unsuitable one on it groups them as usual. A state is then one more value of its
group, in the place of those that it stands for.

That changes no `min` or `max`. A sum that has met a float rounds once for such a run of integers,
and not for each. So a task keeps a copy of its pairs while they are few, from which they are
grouped after all. It also spares the job's functions a second run for another use of the groups.
"""

from __future__ import annotations

import datetime
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from keyfold._insight import ShuffleMeter
from keyfold._rdd.keyed import Grouped, Pairwise
from keyfold._rdd.lineage import Kept, Node, Read, Staged
from keyfold._shuffle import (
    PICKLE,
    CombineWriter,
    GroupWriter,
    Route,
    Task,
    read_combined,
    read_groups,
)
from keyfold._shuffle.writer import Pair, Writer, as_tuples

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# The output that holds a task's copy of its pairs, and the most that this may take. A copy of more
# would cost much of what combining saves.
_COPY, _COPY_BYTES = 1, 4 << 20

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
    """The kinds of values that a task combined, and `None` if it grouped any."""

    met: frozenset[Hashable]
    is_copied: bool


class _Choosing(Writer):
    """Combines while the values are of one suitable kind, and then groups."""

    _takes_pairs = True

    def __init__(self, route: Route, lift: Lift, task: Task) -> None:
        super().__init__(task, route)
        self._lift = lift
        self._chosen: Writer | None = None
        self._kinds: set[Hashable] = set()
        self._copy: list[bytes] | None = []
        self._copy_bytes = 0

    def _keep(self, copy: list[bytes], piece: list[Pair]) -> None:
        try:
            copy.append(PICKLE.encode(piece))
        except Exception:
            # Values that are only counted need not pickle.
            self._copy = None
            return
        self._copy_bytes += len(copy[-1])
        if self._copy_bytes > _COPY_BYTES:
            self._copy = None

    def _take(self, piece: list[Pair]) -> None:
        piece = as_tuples(piece)
        if self._copy is not None:
            self._keep(self._copy, piece)
        if None not in self._kinds:
            kind_of = self._lift.kind_of
            kind = kind_of(list(map(operator.itemgetter(1), piece))) if kind_of else "any"
            if kind not in self._kinds:
                self._choose(None if self._kinds else kind)
        assert self._chosen
        self._chosen.write(piece)

    def _choose(self, kind: Hashable) -> None:
        if self._chosen:
            self._chosen.close()
        self._kinds.add(kind)
        combining = partial(CombineWriter, combiner=self._lift.combiner)
        self._chosen = (combining if kind else GroupWriter)(self._task, self._route)
        self._chosen.meter = ShuffleMeter("rdd", "groupByKey", combines=bool(kind))

    def _flush(self) -> None:
        if self._chosen:
            self._chosen.close()
        task = self._task
        for chunk in self._copy or ():
            task.emit(_COPY, task.index, task.next_order(), chunk, 0)
        task.note(_Kinds(frozenset(self._kinds), self._copy is not None))


class Lifted(Staged):
    def __init__(self, grouped: Grouped, function: Callable[[Any], Any], lift: Lift) -> None:
        super().__init__(grouped.name, grouped.parents, grouped.partitions())
        self._grouped, self._function, self._lift = grouped, function, lift

    def _stages(self) -> tuple[DataFrame, Read]:
        grouped = self._grouped
        plainly = partial(_read_reduced, self._function)
        if grouped.waiting and not grouped.is_kept:
            written = grouped.stored(partial(_Choosing, grouped.route, self._lift))
            tasks = written.notes(_Kinds)
            if is_copied := all(task.is_copied for task in tasks):
                grouped.count(written)
                grouped.parents = [Node(Kept("kept pairs", written.stored, _COPY))]
            kinds = set[Hashable]().union(*(task.met for task in tasks))
            if len(kinds) <= 1 and None not in kinds:
                combined = partial(read_combined, combiner=self._lift.combiner)
                return grouped.exchanged(written), combined
            if len(kinds) == 1 or not is_copied:
                return grouped.exchanged(written), plainly
        grouped.run()
        return grouped.open()[0], plainly


def _read_reduced(function: Callable[[Any], Any], task: Task) -> Iterator[Pair]:
    return ((key, function(values)) for key, values in read_groups(task))
