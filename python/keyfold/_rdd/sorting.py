"""Sorting by Python's own comparisons. It is stable, and holds a bounded part of a partition."""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from keyfold._rdd.lineage import Node, Read, Staged, read_records
from keyfold._shuffle import (
    PICKLE,
    ChunkWriter,
    PairWriter,
    Route,
    Spool,
    SpooledValues,
    Task,
    exchange,
    pieces,
)
from keyfold._shuffle.sizes import PIECE_BYTES, TABLE_BYTES, mean_weight

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# A merge holds a chunk of each run.
_FAN_IN = TABLE_BYTES // PIECE_BYTES
# Keys sampled for each partition of the result, which then differ in size by about a tenth.
_SAMPLES = 100


class Order(NamedTuple):
    """Of pairs, by their keys or by a function of them."""

    keyfunc: Callable[[Any], Any] | None
    ascending: bool

    def of_key(self, key: Any) -> Any:
        return self.keyfunc(key) if self.keyfunc else key

    def sort(self, pairs: Iterable[tuple[Any, Any]]) -> Iterable[tuple[Any, Any]]:
        keyfunc = self.keyfunc
        key = (lambda pair: keyfunc(pair[0])) if keyfunc else (lambda pair: pair[0])
        merge = partial(heapq.merge, key=key, reverse=not self.ascending)
        runs: list[SpooledValues] = []
        spool, weight = None, 0
        held: list[tuple[Any, Any]] = []
        for piece in pieces(pairs):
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

    def read(self, task: Task) -> Iterable[tuple[Any, Any]]:
        return self.sort(read_records(task))


def _run(records: Iterable[Any], spool: Spool) -> SpooledValues:
    run = SpooledValues(PICKLE, spool)
    for piece in pieces(records):
        run.extend(piece)
    return run


class _Sample(NamedTuple):
    """Every `stride`th key of a partition."""

    keys: list[Any]
    stride: int


class _Sampler(ChunkWriter):
    """Stores a partition as it is, and reports a sample of its keys."""

    def __init__(self, size: int, task: Task) -> None:
        super().__init__(task, Route(1), task.index)
        self._size, self._seen, self._stride = size, 0, 1
        self._keys: list[Any] = []

    def _take(self, piece: list[Any]) -> None:
        super()._take(piece)
        self._keys += [key for key, _ in piece[-self._seen % self._stride :: self._stride]]
        self._seen += len(piece)
        while len(self._keys) > 2 * self._size:
            self._keys, self._stride = self._keys[::2], 2 * self._stride

    def _flush(self) -> None:
        self._task.note(_Sample(self._keys, self._stride))


class _Stored(Staged):
    def __init__(self, frame: DataFrame, partitions: int) -> None:
        super().__init__("sample", (), partitions)
        self._frame = frame

    def _stages(self) -> tuple[DataFrame, Read]:
        return self._frame, read_records


class Sorted(Staged):
    """Each partition has one range of the keys. The parent is computed once."""

    def __init__(self, node: Node, order: Order, partitions: int) -> None:
        super().__init__("sortByKey", [node], partitions)
        self._order = order

    def _stages(self) -> tuple[DataFrame, Read]:
        [node], count = self.parents, self.partitions()
        size = max(_SAMPLES * count // node.partitions(), _SAMPLES)
        sampled = node.store(partial(_Sampler, size), self.name)
        stored = sampled.stored
        if count > 1:
            notes = (note for report in stored.reports for note in report.notes)
            bounds = self._bounds([note for note in notes if isinstance(note, _Sample)])
            write = partial(_ranged, self._order, bounds, count)
            again = Node(_Stored(stored.rows(), node.partitions()))
            stored = again.store(write, self.name).settled()
        sampled.settled()
        return exchange([stored.rows()], count), self._order.read

    def _bounds(self, samples: list[_Sample]) -> list[Any]:
        """The last key of each range but the last, in ascending order."""
        weighted = [(key, sample.stride) for sample in samples for key in sample.keys]
        weighted.sort(key=lambda entry: self._order.of_key(entry[0]))
        ranks = list(accumulate(stride for _, stride in weighted))
        count = self.partitions() if weighted else 0
        return [weighted[bisect_left(ranks, ranks[-1] * at / count)][0] for at in range(1, count)]


def _ranged(order: Order, bounds: list[Any], count: int, task: Task) -> PairWriter:
    place = partial(bisect_left, list(map(order.of_key, bounds)))

    def partition_of(key: Any) -> int:
        at = place(order.of_key(key))
        return at if order.ascending else count - 1 - at

    return PairWriter(task, Route(count, partition_of=partition_of))
