"""Writers take a task's records and emit them as chunks, and hold a bounded amount meanwhile."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import numpy as np

from keyfold._insight import ShuffleMeter
from keyfold._shuffle.chunks import Keyed
from keyfold._shuffle.route import Numbers, Route, by_target, objects
from keyfold._shuffle.sizes import PIECE_BYTES, TABLE_BYTES, mean_weight, piece_length, pieces
from keyfold._shuffle.task import Task

Pair = tuple[Any, Any]

# A task with at most this many keys says in which order it met them.
_RANKED_KEYS = 2048
# How many values tell the profile what one would take in the shuffle.
_WEIGHED_VALUES = 100
# A table with fewer pairs than this for each key has not repaid its cache misses.
_USEFUL_PAIRS_PER_KEY = 1.15
# After such a one, this many tables are smaller by this factor, but not below so much for a bucket.
_SMALL_TABLES, _SHRINKING, _BUCKET_BYTES = 31, 4, 32 << 10


class Writer(ABC):
    """Takes records by the piece with `write`, or one by one with `add`. It must be closed.

    A task with several writers divides `TABLE_BYTES` among their budgets.
    """

    # If it is set, it tells the profile of the pairs that came and the keyed chunks that left.
    meter: ShuffleMeter | None = None
    # Whether its records are pairs. Spark unpacks each at once, so a job may refill one list.
    _takes_pairs = False

    def __init__(self, task: Task, route: Route, budget: int = TABLE_BYTES) -> None:
        self._task, self._route, self._budget = task, route, budget
        self._whole_budget, self._small_tables = budget, 0
        self._added: list[Any] = []
        self._room = 1
        self._unweighed = _WEIGHED_VALUES

    def add(self, record: Any) -> None:
        added = self._added
        added.append(record)
        if len(added) >= self._room:
            self._room = min(8 * self._room, piece_length(mean_weight(added)))
            self._write_added()

    def write_all(self, records: Iterable[Any]) -> Iterator[None]:
        """Yields after each piece."""
        for piece in pieces(records, self._draw):
            self.write(piece)
            yield

    def _draw(self, records: Iterator[Any]) -> list[Any]:
        piece = list(islice(records, 1))
        if self._takes_pairs and piece and not isinstance(piece[0], tuple):
            return [(key, value) for key, value in chain(piece, records)]
        piece += records
        return piece

    def write(self, piece: list[Any]) -> None:
        """Takes a list of bounded weight, such as one of `pieces`."""
        self._write_added()
        if piece:
            self._take(piece)
            if self.meter:
                self._measure(self.meter, piece)

    def close(self) -> None:
        self._write_added()
        self._flush()
        if self.meter:
            self.meter.close()

    def _measure(self, meter: ShuffleMeter, piece: list[Any]) -> None:
        meter.saw(piece, _key_if_known)
        if self._unweighed > 0:
            pairs = piece[: self._unweighed]
            self._unweighed -= len(pairs)
            # Values that are combined here need never be encoded, so some cannot be.
            with contextlib.suppress(Exception):
                meter.weighed(len(pairs), len(self._route.codec.encode(unzip(pairs)[1])))

    def _write_added(self) -> None:
        if self._added:
            added, self._added = self._added, []
            self.write(added)

    def _size_next_table(self, pairs: int, keys: int) -> None:
        """By what the last held. Where keys seldom repeat, one that fits the cache is faster."""
        if pairs >= _USEFUL_PAIRS_PER_KEY * keys:
            self._small_tables = 0
        else:
            self._small_tables = (self._small_tables + 1) % (_SMALL_TABLES + 1)
        whole, least = (
            self._whole_budget,
            self._route.partitions * self._route.buckets * _BUCKET_BYTES,
        )
        self._budget = min(whole, max(whole // _SHRINKING, least)) if self._small_tables else whole

    @abstractmethod
    def _take(self, piece: list[Any]) -> None: ...

    def _flush(self) -> None:  # noqa: B027
        """Emits what it holds."""

    def _emit(self, partition: int, records: list[Any], bucket: int = 0) -> None:
        """Emits one chunk. Those of a lower tag, or bucket, are read first."""
        task, route = self._task, self._route
        chunk = route.codec.encode(records)
        order = task.next_order(route.tag + bucket)
        task.emit(route.output, partition, order, chunk, len(records))

    def _emit_keyed(
        self, keys: Sequence[Any], values: Sequence[Any], weight: int, *, grouped: bool = False
    ) -> None:
        """Emits a chunk or more for each bucket. If `grouped`, each of `values` is a list."""
        task, route = self._task, self._route
        for target, chunk in divide(keys, values, route.targets(keys), weight, grouped=grouped):
            partition, bucket = divmod(target, route.buckets)
            data = chunk._replace(tag=route.tag).encode(route.codec)
            task.emit(route.output, partition, task.next_order(bucket), data, len(chunk.values))
            if self.meter:
                self.meter.shipped(len(chunk.values), len(data))


def _key_if_known(pair: Any) -> Any:
    return pair[0] if isinstance(pair, (tuple, list)) else None


def divide(
    keys: Sequence[Any], values: Sequence[Any], targets: Numbers, weight: int, *, grouped: bool
) -> Iterator[tuple[int, Keyed]]:
    """Chunks of bounded weight for each target. A key's values stay in order."""
    length = max(1, PIECE_BYTES // weight)
    all_keys, all_values = objects(keys), objects(values)
    for target, positions in by_target(targets):
        for start in range(0, len(positions), length):
            part = positions[start : start + length]
            ranks = part.tolist() if len(keys) <= _RANKED_KEYS else None
            chunk = Keyed(
                all_keys[part].tolist(), None, all_values[part].tolist(), 0, weight, ranks
            )
            if grouped:
                yield from ((target, flat) for flat in _flattened(chunk, length))
            else:
                yield target, chunk


def _flattened(lists: Keyed, length: int) -> Iterator[Keyed]:
    """Lays the lists of values end to end, and cuts them every `length` values."""
    counts = list(map(len, lists.values))
    values = list(chain.from_iterable(lists.values))
    if len(values) <= length:
        yield lists._replace(counts=counts, values=values)
        return
    ends = np.cumsum(counts)
    starts = ends - counts
    for start in range(0, len(values), length):
        end = start + length
        # A key with no values here belongs to the cut that ends at or after its place.
        first = int(np.searchsorted(ends, start, "right")) if start else 0
        last = int(np.searchsorted(starts, end, "right"))
        inside = np.minimum(ends[first:last], end) - np.maximum(starts[first:last], start)
        yield Keyed(lists.keys[first:last], inside.tolist(), values[start:end], 0, lists.weight)


def as_tuples(pairs: list[Pair]) -> list[Pair]:
    """A record that is no pair fails as unpacking it would."""
    if set(map(type, pairs)) == {tuple} and set(map(len, pairs)) == {2}:
        return pairs
    return [(key, value) for key, value in pairs]


def unzip(pairs: list[Pair]) -> tuple[list[Any], list[Any]]:
    """The keys and the values."""
    pairs = as_tuples(pairs)
    return list(map(itemgetter(0), pairs)), list(map(itemgetter(1), pairs))


class ChunkWriter(Writer):
    """Records of any kind, in order. Read each of `task.chunks()` with the route's codec.

    All go to `partition`. Without one they are dealt out evenly.
    """

    def __init__(self, task: Task, route: Route, partition: int | None = None) -> None:
        super().__init__(task, route)
        self._partition = partition
        self._next = task.index

    def _take(self, piece: list[Any]) -> None:
        if self._partition is not None:
            self._emit(self._partition, piece)
            return
        partitions = self._route.partitions
        for offset in range(min(partitions, len(piece))):
            self._emit((self._next + offset) % partitions, piece[offset::partitions])
        self._next += len(piece)


class PairWriter(Writer):
    """Pairs, each to its key's partition, in order and not grouped. Read as a `ChunkWriter`'s."""

    _takes_pairs = True

    def __init__(self, task: Task, route: Route, budget: int = TABLE_BYTES) -> None:
        super().__init__(task, route, budget)
        self._pairs: list[Pair] = []
        self._weight = 0

    def _take(self, piece: list[Pair]) -> None:
        self._pairs += [(key, value) for key, value in piece]
        self._weight += len(piece) * mean_weight(piece)
        if self._weight >= min(self._budget, self._route.partitions * PIECE_BYTES):
            self._flush()

    def _flush(self) -> None:
        pairs, self._pairs, self._weight = objects(self._pairs), [], 0
        targets = self._route.partitions_of(list(map(itemgetter(0), pairs)))
        for partition, positions in by_target(targets):
            mine = pairs[positions].tolist()
            length = max(1, PIECE_BYTES // mean_weight(mine))
            for start in range(0, len(mine), length):
                self._emit(partition, mine[start : start + length])
