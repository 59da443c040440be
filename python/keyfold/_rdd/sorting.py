"""Sorting by Python's own comparisons. It is stable, and holds a bounded part of a partition.

A sample of the keys cuts them into ranges that fit in memory. Each partition has a run of these as
its buckets, so the engine brings them in order and a reader sorts one at a time.
"""

from __future__ import annotations

import heapq
import pickle
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, chain, groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from keyfold._rdd.lineage import Kept, Node, Read, Staged
from keyfold._shuffle import (
    PICKLE,
    ChunkWriter,
    Route,
    Spool,
    SpooledValues,
    Task,
    exchange,
    pieces,
)
from keyfold._shuffle.sizes import PIECE_BYTES, TABLE_BYTES, mean_weight, piece_length
from keyfold._shuffle.task import BUCKET_BYTES
from keyfold._shuffle.writer import Pair, Writer, as_tuples

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# A merge holds a chunk of each run.
_FAN_IN = TABLE_BYTES // PIECE_BYTES
# Keys sampled for each partition of the result, unless they outweigh a piece for each task.
_SAMPLES = 2000
# With fewer than this to a range, the largest would be many times the mean.
_SAMPLES_PER_RANGE = 8
# A range of this weight is sorted within the processor's cache.
_RANGE_BYTES = 4 * PIECE_BYTES
# More would make the chunks of a flush tiny.
_MOST_RANGES = 1024
# A writer holds this much for each range. Pairs that have left the cache are slow to pickle.
_HELD_BYTES = 16 << 10


class Order(NamedTuple):
    """Of pairs, by their keys or by a function of them."""

    keyfunc: Callable[[Any], Any] | None
    ascending: bool

    def of_key(self, key: Any) -> Any:
        return self.keyfunc(key) if self.keyfunc else key

    def sort(self, pairs: Iterable[Pair]) -> Iterable[Pair]:
        return self._sort_pieces(pieces(pairs))

    def _sort_pieces(self, parts: Iterable[list[Pair]]) -> Iterable[Pair]:
        keyfunc = self.keyfunc
        key = (lambda pair: keyfunc(pair[0])) if keyfunc else itemgetter(0)
        merge = partial(heapq.merge, key=key, reverse=not self.ascending)
        runs: list[SpooledValues] = []
        spool, weight = None, 0
        held: list[Pair] = []
        for piece in parts:
            held += piece
            weight += len(piece) * mean_weight(piece)
            if weight > TABLE_BYTES:
                held.sort(key=key, reverse=not self.ascending)
                spool = spool or Spool()
                runs.append(_run(held, spool))
                held, weight = [], 0
        held.sort(key=key, reverse=not self.ascending)
        while len(runs) > _FAN_IN:
            spool, starts = Spool(), range(0, len(runs), _FAN_IN)
            runs = [_run(merge(*runs[start : start + _FAN_IN]), spool) for start in starts]
        return merge(*runs, held) if runs else held

    def read(self, task: Task) -> Iterable[Pair]:
        ranges = groupby(task.ordered_chunks(), lambda row: row[0][:BUCKET_BYTES])
        lists = ((pickle.loads(chunk) for _, chunk in rows) for _, rows in ranges)
        # `map` would take a `StopIteration` from `keyfunc` for the end of the ranges.
        return chain.from_iterable(self._sort_pieces(parts) for parts in lists)


def _run(records: Iterable[Any], spool: Spool) -> SpooledValues:
    run = SpooledValues(PICKLE, spool)
    for piece in pieces(records):
        run.extend(piece)
    return run


class _Sample(NamedTuple):
    """Every `stride`th key of a partition."""

    keys: list[Any]
    stride: int
    # That of all its pairs.
    weight: int


class _Sampler(ChunkWriter):
    """Stores a partition as it is, and reports a sample of its keys."""

    def __init__(self, size: int, task: Task) -> None:
        super().__init__(task, Route(1), task.index)
        self._size, self._seen, self._stride, self._weight = size, 0, 1, 0
        self._keys: list[Any] = []

    def _take(self, piece: list[Any]) -> None:
        super()._take(piece)
        self._keys += map(itemgetter(0), piece[-self._seen % self._stride :: self._stride])
        self._seen += len(piece)
        self._weight += len(piece) * mean_weight(piece)
        most = min(2 * self._size, max(2, PIECE_BYTES // mean_weight(self._keys)))
        while len(self._keys) > most:
            self._keys, self._stride = self._keys[::2], 2 * self._stride

    def _flush(self) -> None:
        self._task.note(_Sample(self._keys, self._stride, self._weight))


class Sorted(Staged):
    """Each partition has one range of the keys. The parent is computed once."""

    def __init__(self, node: Node, order: Order, partitions: int) -> None:
        super().__init__("sortByKey", [node], partitions)
        self._order = order

    def _stages(self) -> tuple[DataFrame, Read]:
        [node], count = self.parents, self.partitions()
        size = max(_SAMPLES * count // node.partitions(), _SAMPLES_PER_RANGE**2)
        sampled = node.store(partial(_Sampler, size), self.name)
        stored, samples = sampled.stored, sampled.notes(_Sample)
        wanted = sum(sample.weight for sample in samples) // _RANGE_BYTES
        known = sum(len(sample.keys) for sample in samples) // _SAMPLES_PER_RANGE
        buckets = max(1, min(wanted, known, _MOST_RANGES) // count)
        if count * buckets > 1:
            bounds = self._bounds(samples, count * buckets)
            write = partial(_RangeWriter, self._order, bounds, Route(count), buckets)
            stored = Node(Kept("sample", stored)).store(write, self.name).settled()
        sampled.settled()
        return exchange([stored.rows()], count), self._order.read

    def _bounds(self, samples: list[_Sample], ranges: int) -> list[Any]:
        """The last key of each range but the last, in ascending order."""
        weighted = [(key, sample.stride) for sample in samples for key in sample.keys]
        weighted.sort(key=lambda entry: self._order.of_key(entry[0]))
        ranks = list(accumulate(stride for _, stride in weighted))
        cuts = range(1, ranges if weighted else 0)
        return [weighted[bisect_left(ranks, ranks[-1] * at / ranges)][0] for at in cuts]


class _RangeWriter(Writer):
    """Sends each pair to its range, of which a partition has `buckets`."""

    def __init__(
        self, order: Order, bounds: list[Any], route: Route, buckets: int, task: Task
    ) -> None:
        wanted = max(_RANGE_BYTES, route.partitions * buckets * _HELD_BYTES)
        super().__init__(task, route, min(wanted, TABLE_BYTES))
        self._order, self._buckets = order, buckets
        self._place = partial(bisect_left, list(map(order.of_key, bounds)))
        self._held: list[list[Pair]] = [[] for _ in range(route.partitions * buckets)]
        self._weight = self._count = 0

    def _take(self, piece: list[Pair]) -> None:
        # Spark leaves the records of a single partition as they are, whatever their length.
        pairs = as_tuples(piece) if self._route.partitions > 1 else piece
        keyfunc = self._order.keyfunc
        keys = [keyfunc(pair[0]) for pair in pairs] if keyfunc else map(itemgetter(0), pairs)
        held = self._held if self._order.ascending else self._held[::-1]
        for at, pair in zip(map(self._place, keys), pairs, strict=True):
            held[at].append(pair)
        self._count += len(pairs)
        self._weight += len(pairs) * mean_weight(pairs)
        if self._weight >= self._budget:
            self._flush()

    def _flush(self) -> None:
        length = piece_length(self._weight // max(self._count, 1) + 1)
        self._weight = self._count = 0
        for at, pairs in enumerate(self._held):
            partition, bucket = divmod(at, self._buckets)
            for start in range(0, len(pairs), length):
                self._emit(partition, pairs[start : start + length], bucket)
            pairs.clear()
