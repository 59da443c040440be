"""A shuffle that gives each key's values in order.

A writer sorts what it holds and cuts that run into chunks. The engine sorts the chunks of all runs
by key and by first value. So when a reader meets a chunk, no later one has anything before that
chunk's first value, and the reader holds only about a chunk of each run. A task's later runs have
shorter chunks, which keeps that small however many runs there are.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby
from typing import Any

from keyfold._shuffle import Codec, Route, Spool, SpooledValues, Task, Writer, unzip
from keyfold._shuffle.sizes import GROUP_BYTES, PIECE_BYTES, mean_weight, piece_length, sample
from keyfold.beam._order import order_bytes

SortKey = Callable[[Any], Any] | None

# The first chunks of all tasks' runs take at most this part of one run's memory.
_CHUNKS_PER_TASK = 16
_LENGTH_BYTES = 4


class SortWriter(Writer):
    """Takes pairs whose keys are bytes."""

    def __init__(self, task: Task, route: Route, budget: int, key: SortKey) -> None:
        super().__init__(task, route, budget)
        self._key = key
        self._groups: defaultdict[bytes, list[Any]] = defaultdict(list)
        self._weight = self._count = self._runs = 0

    def _take(self, piece: list[tuple[bytes, Any]]) -> None:
        groups = self._groups
        known = len(groups)
        for code, value in piece:
            groups[code].append(value)
        codes, values = unzip(list(sample(piece)))
        weight = mean_weight(values)
        if self._key:
            weight += mean_weight([self._key(value) for value in values[:1]])
        self._weight += len(piece) * weight
        self._weight += (len(groups) - known) * (mean_weight(codes) + GROUP_BYTES)
        self._count += len(piece)
        if self._weight >= self._budget:
            self._flush()

    def _flush(self) -> None:
        task, route, key = self._task, self._route, self._key
        self._runs += 1
        capacity = self._budget * self._count // max(self._weight, 1)
        length = max(1, capacity // (_CHUNKS_PER_TASK * max(route.partitions, 2) * self._runs))
        groups, self._groups, self._weight, self._count = self._groups, defaultdict(list), 0, 0
        partitions = route.partitions_of(list(groups)).tolist()
        for (code, values), partition in zip(groups.items(), partitions, strict=True):
            values.sort(key=key)
            prefix = len(code).to_bytes(_LENGTH_BYTES) + code
            for start in range(0, len(values), length):
                chunk = values[start : start + length]
                order = prefix + order_bytes(key(chunk[0]) if key else chunk[0])
                data = route.codec.encode(chunk)
                task.emit(route.output, partition, order, data, len(chunk))
                if self.meter:
                    self.meter.shipped(len(chunk), len(order) + len(data))


def read_sorted(
    task: Task, codec: Codec, key: SortKey
) -> Iterator[tuple[bytes, Iterator[list[Any]]]]:
    """Each key, with its values in order and in pieces. Read them before the next key."""
    for code, rows in groupby(task.ordered_chunks(), _code):
        yield code, _merged((codec.decode(chunk) for _, chunk in rows), key)


def _code(row: tuple[bytes, bytes]) -> bytes:
    order = row[0]
    return order[_LENGTH_BYTES : _LENGTH_BYTES + int.from_bytes(order[:_LENGTH_BYTES])]


def _merged(chunks: Iterator[list[Any]], key: SortKey) -> Iterator[list[Any]]:
    pending, enough, in_order = next(chunks), 0, True
    for chunk in chunks:
        if len(pending) > enough:
            pending.sort(key=key)
            settled = bisect_right(pending, key(chunk[0]) if key else chunk[0], key=key)
            if settled:
                yield pending[:settled]
                del pending[:settled]
            # What is left is sorted again, so wait until that is the lesser part.
            enough = 4 * len(pending) + piece_length(mean_weight(chunk))
        pending += chunk
        in_order = False
    if not in_order:
        pending.sort(key=key)
    yield pending


class Gatherer:
    """Makes a group of values that come in pieces: a list, or a spool if they are many."""

    # A group of up to this weight is a list.
    _LIST_BYTES = 4 * PIECE_BYTES

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self._values: list[Any] = []
        self._spooled: SpooledValues | None = None
        self._unweighed = 1

    def extend(self, values: Iterable[Any]) -> None:
        held = self._values
        held += values
        if len(held) > self._unweighed:
            self._unweighed = 2 * len(held)
            if len(held) * mean_weight(held) > self._LIST_BYTES:
                if self._spooled is None:
                    self._spooled = SpooledValues(self._codec, Spool())
                self._spooled.extend(held)
                self._values, self._unweighed = [], len(held) // 2

    def group(self) -> Collection[Any]:
        if self._spooled is None:
            return self._values
        self._spooled.extend(self._values)
        return self._spooled
