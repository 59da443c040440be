"""Actions. Each partition is reduced in its worker, and the client merges the results in order."""

from __future__ import annotations

import copy
import functools
import heapq
import random
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from keyfold._rdd.keyed import Pairwise
from keyfold._rdd.pairs import Binary, Pairs, Unary
from keyfold._shuffle import pieces
from keyfold._shuffle.combine import FAN_IN
from keyfold._shuffle.stage import will_iterate

T = TypeVar("T")

# `take` tries one partition, and then this many times more than it has tried.
_TAKE_GROWTH = 4
# Spark's limit, which is about the longest list that there could be.
_MAX_SAMPLE = sys.maxsize // 2


def _reduced(f: Binary, records: Iterator[Any]) -> Iterator[Any]:
    for first in records:
        yield functools.reduce(f, records, first)


def _count(records: Iterator[Any]) -> list[int]:
    return [sum(1 for _ in records)]


class Actions(Pairs[T]):
    def collect(self) -> list[T]:
        return self._fetch("collect")

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[T]:
        lists = self._node.fetch("toLocalIterator")

        def lazily() -> Iterator[list[T]]:
            will_iterate(self.ctx._session)
            yield from lists

        return chain.from_iterable(lazily())

    def collectAsMap(self) -> dict[Any, Any]:
        pairs: list[Any] = self._fetch("collectAsMap")
        return dict(pairs)

    def count(self) -> int:
        return sum(self._gather("count", _count))

    def take(self, num: int) -> list[T]:
        taken: list[T] = []
        tried = 0
        while len(taken) < num and (tried == 0 or tried < self.getNumPartitions()):
            missing, batch = num - len(taken), range(tried, 1 + tried * _TAKE_GROWTH)
            first = self._then("take", functools.partial(_first, missing))
            taken += first._fetch("take", batch)[:missing]
            tried = batch.stop
        return taken

    def first(self) -> T:
        for record in self.take(1):
            return record
        raise ValueError("RDD is empty")

    def isEmpty(self) -> bool:
        return not self.take(1)

    def top(self, num: int, key: Unary | None = None) -> list[T]:
        best: Any = functools.partial(heapq.nlargest, num, key=key)
        return list(best(self._gather("top", best)))

    def takeOrdered(self, num: int, key: Unary | None = None) -> list[T]:
        if num < 0:
            raise ValueError(f"The first {num} records cannot be taken.\nHint: Pass 0 or more.")
        best: Any = functools.partial(heapq.nsmallest, num, key=key)
        return list(best(self._gather("takeOrdered", best)))

    def takeSample(self, withReplacement: bool, num: int, seed: int | None = None) -> list[T]:
        """Draws positions in the client, so every record is as likely as any other."""
        if num < 0:
            raise ValueError("Sample size cannot be negative.")
        if num > _MAX_SAMPLE:
            raise ValueError(f"Sample size cannot be greater than {_MAX_SAMPLE}.")
        numbered = self.zipWithIndex().cache()
        positions, chance = range(numbered.count()), random.Random(seed)
        if withReplacement and positions:
            drawn = chance.choices(positions, k=num)
        else:
            drawn = chance.sample(positions, min(num, len(positions)))
        wanted = set(drawn)
        found = dict(
            numbered._gather("takeSample", lambda pairs: ((n, r) for r, n in pairs if n in wanted))
        )
        return [found[position] for position in drawn]

    def foreach(self, f: Callable[[T], Any]) -> None:
        self.map(f)._gather("foreach", _count)

    def foreachPartition(self, f: Callable[[Iterator[T]], Any]) -> None:
        def visit(records: Iterator[T]) -> list[int]:
            result = f(records)
            # A generator does its work only when it is walked.
            return _count(result) if isinstance(result, Iterator) else []

        self._gather("foreachPartition", visit)

    def reduce(self, f: Binary) -> Any:
        for result in _reduced(f, iter(self._gather("reduce", functools.partial(_reduced, f)))):
            return result
        raise ValueError("Can not reduce() empty RDD")

    def fold(self, zeroValue: Any, op: Binary) -> Any:
        return self.aggregate(zeroValue, op, op)

    def aggregate(self, zeroValue: Any, seqOp: Binary, combOp: Binary) -> Any:
        parts = self._gather("aggregate", functools.partial(_folded, zeroValue, seqOp))
        return functools.reduce(combOp, parts, copy.deepcopy(zeroValue))

    def treeReduce(self, f: Binary, depth: int = 2) -> Any:
        """The tree is as deep as the number of partitions needs, if `depth` allows one."""
        if depth < 1:
            raise ValueError(f"A tree's depth cannot be {depth}.\nHint: Pass 1 or more.")
        level: Actions[Any] = self
        while depth > 1 and (count := level.getNumPartitions()) > FAN_IN:
            level = level._then("reduce", functools.partial(_reduced, f))
            level = level.coalesce(-(-count // FAN_IN))
        return level.reduce(f)

    def treeAggregate(self, zeroValue: Any, seqOp: Binary, combOp: Binary, depth: int = 2) -> Any:
        parts = self._then("aggregate", functools.partial(_folded, zeroValue, seqOp))
        return parts.treeReduce(combOp, depth)

    def sum(self) -> Any:
        return sum(self._gather("sum", lambda numbers: [sum(numbers)]))  # type: ignore[arg-type]

    def min(self, key: Unary | None = None) -> Any:
        return self.reduce(functools.partial(min, key=key) if key else min)

    def max(self, key: Unary | None = None) -> Any:
        return self.reduce(functools.partial(max, key=key) if key else max)

    def countByValue(self) -> dict[T, int]:
        counts: defaultdict[T, int] = defaultdict(int)
        for value, count in self._gather("countByValue", lambda values: Counter(values).items()):
            counts[value] += count
        return counts

    def countByKey(self) -> dict[Any, int]:
        return self.keys().countByValue()

    def countApproxDistinct(self, relativeSD: float = 0.05) -> int:
        """It is exact."""
        return self.distinct().count()

    def reduceByKeyLocally(self, func: Binary) -> dict[Any, Any]:
        def reduced(pairs: Iterator[Any]) -> Iterator[Any]:
            states: dict[Any, Any] = {}
            fold = functools.partial(Pairwise(None, func, func).fold, states)
            deque(pieces(pairs, fold), maxlen=0)
            yield from states.items()

        return dict(reduced(iter(self._gather("reduceByKeyLocally", reduced))))

    def lookup(self, key: Any) -> list[Any]:
        only = None
        if to := self.partitioner:
            # Workers agree on the hash of a string, but the client's differs from theirs.
            only = _Holder(to.function, to.partitions, key)
        values = self._then("lookup", lambda pairs: (p[1] for p in pairs if p[0] == key))
        return values._fetch("lookup", only)


class _Holder:
    """Contains the one partition that holds a key."""

    def __init__(self, function: Unary, partitions: int, key: Any) -> None:
        self._function, self._partitions, self._key = function, partitions, key

    def __contains__(self, partition: object) -> bool:
        return bool(self._function(self._key) % self._partitions == partition)


def _first(count: int, records: Iterator[T]) -> Iterator[T]:
    return islice(records, count)


def _folded(zero: Any, add: Binary, records: Iterator[Any]) -> list[Any]:
    return [functools.reduce(add, records, copy.deepcopy(zero))]
