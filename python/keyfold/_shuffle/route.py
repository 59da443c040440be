"""Where a key goes: to a partition, and within it to a bucket.

The engine sorts a partition's chunks by bucket, so that a reader needs one bucket in memory at a
time. Keys that Python holds equal, such as `1`, `1.0` and `True`, always share both.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keyfold._shuffle.chunks import PICKLE, Codec

Numbers = NDArray[np.int64]

# Spark's constants, so that every key lands in the partition where Spark puts it.
_TUPLE_SEED, _TUPLE_FACTOR = 0x345678, 1000003
# The hashes of these are the same in all workers, which have one PYTHONHASHSEED.
_PLAIN = frozenset({int, float, bool, str, bytes})

# A flush makes a chunk for each bucket of each partition. More would make the chunks tiny.
_BUCKETS_IN_ALL = 256
_LEAST_BUCKETS = 8
# 2^64 over the golden ratio, which spreads consecutive integers.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def portable_hash(x: Any) -> int:
    """`hash`, but the same in every process where Python's would be an address."""
    if type(x) in _PLAIN:
        return hash(x)
    if x is None:
        return 0
    if isinstance(x, tuple):
        state = _TUPLE_SEED
        for field in x:
            state = (state ^ portable_hash(field)) * _TUPLE_FACTOR & sys.maxsize
        return state ^ len(x)
    if isinstance(x, frozenset):
        return hash(frozenset(map(portable_hash, x)))
    if isinstance(x, type):
        return hash(x.__name__)
    kind: Any = type(x)
    if (names := _hashed_fields(kind)) is not None:
        return portable_hash(tuple(getattr(x, name) for name in names))
    return hash(x)


@functools.lru_cache(maxsize=256)
def _hashed_fields(kind: Any) -> list[str] | None:
    """The fields of a dataclass whose `__hash__` was generated, and so is that of their tuple."""
    code = getattr(kind.__hash__, "__code__", None)
    if not (code and code.co_filename == "<string>"):
        return None
    owner: Any = next(base for base in kind.__mro__ if "__hash__" in vars(base))
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    return [f.name for f in fields if (f.compare if f.hash is None else f.hash)] or None


def hashes_of(keys: Sequence[Any]) -> Numbers:
    """The `portable_hash` of each key, with no Python call for each where their types allow."""
    kinds = set(map(type, keys))
    if kinds <= _PLAIN:
        return np.fromiter(map(hash, keys), np.int64, len(keys))
    if kinds == {tuple} and len(set(map(len, keys))) == 1:
        states = np.full(len(keys), _TUPLE_SEED, np.int64)
        for field in range(len(keys[0])):
            states ^= hashes_of(list(map(operator.itemgetter(field), keys)))
            states = states * _TUPLE_FACTOR & sys.maxsize
        return states ^ len(keys[0])
    return np.fromiter(map(portable_hash, keys), np.int64, len(keys))


def spread(hashes: Numbers, buckets: int, level: int = 0) -> Numbers:
    """A bucket for each hash. Those of one level tell nothing of the next."""
    mixed = hashes.view(np.uint64)
    for _ in range(level + 1):
        mixed = (mixed ^ mixed >> np.uint64(32)) * _MIXER
    return ((mixed >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)).astype(np.int64)


def by_target(targets: Numbers) -> Iterator[tuple[int, Numbers]]:
    """Each target that occurs, with the positions that have it, in order."""
    if len(targets):
        # Integers of 16 bits are sorted by radix.
        order = np.argsort(targets.astype(np.min_scalar_type(int(targets.max()))), kind="stable")
        ordered = targets[order]
        edges = (np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist()
        for start, end in pairwise([0, *edges, len(order)]):
            yield int(ordered[start]), order[start:end]


def objects(values: Sequence[Any]) -> NDArray[np.object_]:
    """The same objects in an array, from which many can be picked at once."""
    return np.fromiter(values, object, len(values))


@dataclasses.dataclass(frozen=True)
class Route:
    """How a writer's records reach their readers."""

    partitions: int
    # Which of the stage's outputs they are.
    output: int = 0
    # Which input of a cogroup they are.
    tag: int = 0
    # For values and states. Keys are pickled.
    codec: Codec = PICKLE
    # Gives a key's partition, modulo their number. The default is `portable_hash`.
    partition_of: Callable[[Any], int] | None = None
    # Gives the keys of a full table as they should travel, so that a hot one is coded once.
    encode_keys: Callable[[Iterable[Any]], list[Any]] = list

    @property
    def buckets(self) -> int:
        return max(_LEAST_BUCKETS, _BUCKETS_IN_ALL // self.partitions)

    def partitions_of(self, keys: Sequence[Any], hashes: Numbers | None = None) -> Numbers:
        if self.partition_of:
            chosen = [operator.index(self.partition_of(key)) % self.partitions for key in keys]
            return np.array(chosen, np.int64)
        return (hashes_of(keys) if hashes is None else hashes) % self.partitions

    def targets(self, keys: Sequence[Any]) -> Numbers:
        """For each key, its partition times `buckets`, plus its bucket."""
        hashes = hashes_of(keys)
        return self.partitions_of(keys, hashes) * self.buckets + spread(hashes, self.buckets)
