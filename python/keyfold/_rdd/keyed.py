"""Shuffles by key: those that combine before the exchange, and those that group after it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, tee
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from pyspark import resultiterable

from keyfold._insight import ShuffleMeter
from keyfold._rdd.accumulators import has_accumulators
from keyfold._rdd.freezing import frozen
from keyfold._rdd.lineage import Node, Partitioner, Read, Shuffle, Staged, Written
from keyfold._shuffle import (
    CombineWriter,
    GroupWriter,
    Route,
    Task,
    exchange,
    merge_in_tree,
    portable_hash,
    read_cogroups,
    read_combined,
    read_groups,
)
from keyfold._shuffle.combine import FAN_IN
from keyfold._shuffle.groups import Cogroup
from keyfold._shuffle.sizes import mean_weight, piece_length, sample
from keyfold._shuffle.writer import Pair

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# As many as an estimate of weight looks at.
_WEIGHED_PAIRS = 5


def route_of(partitioner: Partitioner) -> Route:
    count, function = partitioner
    return Route(count, partition_of=None if function is portable_hash else frozen(function))


class ResultIterable(resultiterable.ResultIterable[Any]):
    """A key's values, which can be counted and walked any number of times."""

    index = 0

    def __init__(self, data: Collection[Any]) -> None:
        self.data = data

    @property
    def maxindex(self) -> int:  # type: ignore[override]
        return len(self.data)


@dataclass(frozen=True)
class Pairwise:
    """A combiner of Spark's three functions. Without `create`, a value is its own state."""

    create: Callable[[Any], Any] | None
    add: Callable[[Any, Any], Any]
    combine: Callable[[Any, Any], Any]

    def fold(self, states: dict[Any, Any], pairs: Iterable[Pair]) -> list[Any]:
        """Gives the key of each pair."""
        create, add, keys = self.create, self.add, []
        for key, value in pairs:
            if key in states:
                states[key] = add(states[key], value)
            else:
                states[key] = create(value) if create else value
            keys.append(key)
        return keys

    def merge(self, states: dict[Any, Any], keys: list[Any], others: list[Any]) -> None:
        combine = self.combine
        for key, other in zip(keys, others, strict=True):
            states[key] = combine(states[key], other) if key in states else other

    def compact(self, states: list[Any]) -> list[Any]:
        return states


class Combined(Staged):
    def __init__(self, name: str, node: Node, combiner: Pairwise, to: Partitioner) -> None:
        super().__init__(name, [node], to.partitions)
        self._combiner, self._route = frozen(combiner), route_of(to)

    def _stages(self) -> tuple[DataFrame, Read]:
        [node], route, combiner = self.parents, self._route, self._combiner
        stored = node.store(partial(_combining, self.name, route, combiner), self.name).settled()
        rows = stored.rows()
        if node.partitions() > FAN_IN and not has_accumulators(combiner):
            rows = merge_in_tree(stored, route, combiner)
        return exchange([rows], route.partitions), partial(read_combined, combiner=combiner)


class _PromptWriter(CombineWriter):
    """As in Spark, a pair is folded before the next is made, so a job may reuse its objects."""

    _combiner: Pairwise

    def write_all(self, records: Iterable[Pair]) -> Iterator[None]:
        """Only the first few pairs of a piece are kept, to be weighed."""
        source, length, fold = iter(records), 1, self._combiner.fold
        while True:
            first, again = tee(islice(source, min(length, _WEIGHED_PAIRS)))
            if not (keys := fold(self._states, first)):
                return
            pairs = list(again)
            length = min(8 * length, piece_length(mean_weight(pairs)))
            others = fold(self._states, islice(source, length - min(length, len(pairs))))
            if self.meter:
                self._measure(self.meter, pairs)
                self.meter.saw(others, lambda key: key)
            self._taken += len(keys) + len(others)
            self._bound([*sample(others or keys)])
            yield


def _combining(name: str, route: Route, combiner: Pairwise, task: Task) -> CombineWriter:
    writer = _PromptWriter(task, route, combiner)
    writer.meter = ShuffleMeter("rdd", name, combines=True)
    return writer


class _SideWriter(GroupWriter):
    """For a side of a join. As in Spark, only the first two fields of a longer record count."""

    def _draw(self, records: Iterator[Any]) -> list[Pair]:
        return list(map(itemgetter(0, 1), records))


def _grouping(
    kind: type[GroupWriter], name: str, route: Route, reduced_by: str | None, task: Task
) -> GroupWriter:
    writer = kind(task, route)
    writer.meter = ShuffleMeter("rdd", name, combines=False, reduced_by=reduced_by)
    return writer


class Grouped(Staged):
    """`groupByKey`."""

    def __init__(self, node: Node, to: Partitioner) -> None:
        super().__init__("groupByKey", [node], to.partitions)
        self.route = route_of(to)
        # What the job is known to do with each group, for the profile's advice.
        self.reduced_by: str | None = None
        # Whether the job has asked for the groups to be computed only once.
        self.is_kept = False
        self._counted = False

    def stored(self, write: Callable[[Task], Any] | None = None) -> Written:
        write = write or partial(_grouping, GroupWriter, self.name, self.route, self.reduced_by)
        return self.parents[0].store(write, self.name)

    def count(self, written: Written) -> None:
        """Spark runs this stage once for all who read the groups, so only one run here counts."""
        if not self._counted:
            self._counted = True
            written.settled()

    def exchanged(self, written: Written) -> DataFrame:
        self.count(written)
        return exchange([written.stored.rows()], self.partitions())

    def _stages(self) -> tuple[DataFrame, Read]:
        return self.exchanged(self.stored()), _read_grouped


def _read_grouped(task: Task) -> Iterator[Pair]:
    return ((key, ResultIterable(values)) for key, values in read_groups(task))


def cogrouped(
    name: str,
    nodes: Sequence[Node],
    to: Partitioner,
    finish: Callable[[Iterator[Cogroup]], Iterator[Any]],
) -> Node:
    """`finish` makes the records of a partition's keys, each with its values from every node."""
    route, tags = route_of(to), len(nodes)
    inputs = [
        (node, partial(_grouping, _SideWriter, name, replace(route, tag=tag), None))
        for tag, node in enumerate(nodes)
    ]
    shuffle = Shuffle(name, inputs, to.partitions, lambda task: finish(read_cogroups(task, tags)))
    return Node(shuffle, partitioner=to)
