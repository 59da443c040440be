"""Grouping: every value crosses the exchange, and no key's values need to fit in memory.

A small group is a list, and a large one is `SpooledValues`. Either has a length, can be walked
any number of times, and stays valid after the next group is read. Values keep the order of the
tasks that wrote them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any

from keyfold._shuffle.buckets import MAX_SPLITS, buckets, lists_of, split
from keyfold._shuffle.chunks import PICKLE, Codec, Keyed
from keyfold._shuffle.route import Route
from keyfold._shuffle.sizes import GROUP_BYTES, PIECE_BYTES, TABLE_BYTES, mean_weight, sample
from keyfold._shuffle.spool import Place, Spool
from keyfold._shuffle.task import Task
from keyfold._shuffle.writer import Pair, Writer, unzip

Table = defaultdict[Any, list[Any]]
Cogroup = tuple[Any, tuple[Collection[Any], ...]]

# After this many keys, a writer goes on grouping only if they had two values each or more.
_TRIAL_KEYS = 16384
# A reader spools the groups that have at least this share of the values that it holds.
_LARGE_SHARE = 256


class GroupWriter(Writer):
    """Takes pairs. Keys that repeat are grouped here, so that each travels once."""

    _takes_pairs = True

    def __init__(self, task: Task, route: Route, budget: int = TABLE_BYTES) -> None:
        super().__init__(task, route, budget)
        self._reset()

    def _reset(self) -> None:
        self._groups: Table = defaultdict(list)
        self._grouped = 0
        # The pairs that came after grouping had proved useless.
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._weight = 0

    def _take(self, piece: list[Pair]) -> None:
        groups = self._groups
        known = len(groups)
        if known < _TRIAL_KEYS or self._grouped >= 2 * known:
            for key, value in piece:
                groups[key].append(value)
            self._grouped += len(piece)
            keys, values = unzip([pair for pair in sample(piece) if isinstance(pair, Collection)])
            self._weight += (len(groups) - known) * (mean_weight(keys) + GROUP_BYTES)
        else:
            keys, values = unzip(piece)
            self._keys += keys
            self._values += values
            self._weight += len(piece) * mean_weight(keys)
        self._weight += len(piece) * mean_weight(values)
        if self._weight >= self._budget:
            self._flush()

    def _flush(self) -> None:
        groups, keys, values = self._groups, self._keys, self._values
        weight = self._weight // max(self._grouped + len(values), 1) + 1
        self._size_next_table(self._grouped + len(values), len(groups) + len(keys))
        self._reset()
        encode = self._route.encode_keys
        self._emit_keyed(encode(groups), list(groups.values()), weight, grouped=True)
        self._emit_keyed(encode(keys), values, weight)


class SpooledValues:
    """A large group. Walking it holds one chunk at a time."""

    def __init__(self, codec: Codec, spool: Spool) -> None:
        self._codec, self._spool = codec, spool
        self._places: list[Place] = []
        self._length = 0

    def extend(self, values: list[Any]) -> None:
        length = max(1, PIECE_BYTES // mean_weight(values))
        for start in range(0, len(values), length):
            chunk = self._codec.encode(values[start : start + length])
            self._places.append(self._spool.keep(chunk))
        self._length += len(values)

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(map(self._codec.decode, map(self._spool.read, self._places)))

    def __len__(self) -> int:
        return self._length

    def __contains__(self, value: object) -> bool:
        return value in iter(self)

    def __repr__(self) -> str:
        return f"<{self._length} values on disk>"

    def __sizeof__(self) -> int:
        """What it takes once it is pickled, which decides how many go in a chunk."""
        return sum(length for _, length in self._places)

    def __reduce__(self) -> tuple[Any, ...]:
        return _respool, (self._codec, list(map(self._spool.read, self._places)), self._length)


def _respool(codec: Codec, chunks: list[bytes], length: int) -> SpooledValues:
    values = SpooledValues(codec, Spool())
    values._places, values._length = list(map(values._spool.keep, chunks)), length
    return values


def read_groups(task: Task, codec: Codec = PICKLE) -> Iterator[tuple[Any, Collection[Any]]]:
    """Each key that `GroupWriter`s sent to this partition, with its values."""
    return chain.from_iterable(tables[0].items() for tables in _tables(task, 1, codec))


def read_cogroups(task: Task, tags: int, codec: Codec = PICKLE) -> Iterator[Cogroup]:
    """Each key with its values from each tag. Of equal keys, that of the lowest tag is given."""
    return chain.from_iterable(map(_side_by_side, _tables(task, tags, codec)))


def _side_by_side(tables: list[dict[Any, Any]]) -> Iterator[Cogroup]:
    return chain.from_iterable(_first_met_in(tag, tables) for tag in range(len(tables)))


def _first_met_in(tag: int, tables: list[dict[Any, Any]]) -> Iterator[Cogroup]:
    """The keys of one table. They are taken out of the later ones, so that none comes twice."""
    own = tables[tag]
    empty: Iterator[list[Any]] = iter(list, None)
    later = (map(table.pop, own, empty) for table in tables[tag + 1 :])
    return zip(own, zip(*[empty] * tag, own.values(), *later, strict=False), strict=True)


def _tables(task: Task, tags: int, codec: Codec) -> Iterator[list[dict[Any, Any]]]:
    for bucket in buckets(task, codec):
        yield from _Bucket(tags, codec).read(bucket, 0)


class _Bucket:
    """Gathers one bucket's groups. The starts of the large ones move to disk as it fills."""

    def __init__(self, tags: int, codec: Codec) -> None:
        self._codec = codec
        self._spooled: list[dict[Any, SpooledValues]] = [{} for _ in range(tags)]
        self._spool: Spool | None = None

    def read(self, chunks: Iterator[Keyed], level: int) -> Iterator[list[dict[Any, Any]]]:
        tables: list[Table] = [defaultdict(list) for _ in self._spooled]
        weight = 0
        for chunk in chunks:
            _absorb(tables[chunk.tag], chunk)
            weight += chunk.weight * len(chunk.values)
            if weight + sum(map(len, tables)) * GROUP_BYTES <= TABLE_BYTES:
                continue
            weight = sum(map(self._spool_large, tables, self._spooled))
            if weight + sum(map(len, tables)) * GROUP_BYTES > TABLE_BYTES // 2:
                if level < MAX_SPLITS:
                    for part in split(chain(_drained(tables), chunks), self._codec, level):
                        yield from self.read(part, level + 1)
                    return
                weight = -sum(map(len, tables)) * GROUP_BYTES
        yield list(map(self._completed, tables, self._spooled))

    def _spool_large(self, table: Table, spooled: dict[Any, SpooledValues]) -> int:
        """Gives the weight of the values that stay."""
        large = max(sum(map(len, table.values())) // _LARGE_SHARE, 1)
        for key, values in table.items():
            if len(values) >= large:
                if key not in spooled:
                    self._spool = self._spool or Spool()
                    spooled[key] = SpooledValues(self._codec, self._spool)
                spooled[key].extend(values)
                values.clear()
        staying = list(chain.from_iterable(table.values()))
        return len(staying) * mean_weight(staying)

    @staticmethod
    def _completed(table: dict[Any, Any], spooled: dict[Any, SpooledValues]) -> dict[Any, Any]:
        for key in [key for key in spooled if key in table]:
            values = spooled.pop(key)
            values.extend(table[key])
            table[key] = values
        return table


def _absorb(table: Table, chunk: Keyed) -> None:
    if chunk.counts is None:
        for key, value in zip(chunk.keys, chunk.values, strict=True):
            table[key].append(value)
    else:
        for key, values in zip(chunk.keys, lists_of(chunk), strict=True):
            table[key] += values


def _drained(tables: list[Table]) -> Iterable[Keyed]:
    for tag, table in enumerate(tables):
        keys, counts = list(table), list(map(len, table.values()))
        values = list(chain.from_iterable(table.values()))
        table.clear()
        yield Keyed(keys, counts, values, tag, mean_weight(values) + mean_weight(keys))
