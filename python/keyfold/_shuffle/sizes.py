"""Estimates of the memory that Python objects take, by which every buffer here is bounded.

An estimate looks at a few elements of each container, so it costs the same for any size.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")

# What one table of keys may hold. With its copy on the way out, the interpreter and its
# libraries, a worker stays under 256 MiB.
TABLE_BYTES = 32 << 20
# What a piece of a stream, or a chunk, holds: enough to hide the cost of handling it.
PIECE_BYTES = 1 << 20
# A longer piece of small records would leave the processor's cache before it is used.
_PIECE_RECORDS = 4096
# A dictionary's slot and index, with the room that it keeps for growth.
ENTRY_BYTES = 64
# Such an entry with a short list.
GROUP_BYTES = ENTRY_BYTES + 88

_FLAT = frozenset({int, float, str, bytes, bool, type(None)})
_DEPTH = 5
_SAMPLES = 6
# A tuple or an object with up to this many fields is a record: any one may hold all its weight.
_FIELDS = 64


def weigh(value: Any, depth: int = _DEPTH) -> int:
    """Roughly the bytes that `value` keeps alive."""
    size = sys.getsizeof(value, 64)
    if type(value) in _FLAT or depth == 0:
        return size
    if isinstance(value, tuple) and len(value) <= _FIELDS:
        return size + sum(weigh(field, depth - 1) for field in value)
    if isinstance(value, (list, tuple)):
        return size + len(value) * mean_weight(value, depth - 1)
    if isinstance(value, dict):
        some = _FIELDS if len(value) <= _FIELDS else _SAMPLES
        entries = [weigh(k, 0) + weigh(v, depth - 1) for k, v in islice(value.items(), some)]
        return size + len(value) * sum(entries) // max(len(entries), 1)
    if isinstance(value, (set, frozenset, deque)):
        return size + len(value) * mean_weight(list(islice(value, _SAMPLES)), depth - 1)
    if isinstance(value, type) or callable(value):
        return size
    if isinstance(fields := getattr(value, "__dict__", None), dict):
        size += weigh(fields, depth - 1)
    slots = getattr(type(value), "__slots__", ())
    return size + sum(weigh(getattr(value, slot, None), depth - 1) for slot in slots)


def sample(values: Sequence[T]) -> Sequence[T]:
    """A few of `values`, evenly spaced."""
    return values[:: len(values) // _SAMPLES + 1]


def mean_weight(values: Sequence[Any], depth: int = _DEPTH) -> int:
    """What one of `values` weighs, with its place in a list."""
    some = sample(values)
    return 8 + sum(weigh(value, depth) for value in some) // max(len(some), 1)


def piece_length(weight: int) -> int:
    """How many records of this weight make a piece."""
    return max(1, min(_PIECE_RECORDS, PIECE_BYTES // weight))


def pieces(
    records: Iterable[T], draw: Callable[[Iterator[T]], list[T]] = list
) -> Iterator[list[T]]:
    """The records in lists of bounded weight, none of them empty."""
    source, length = iter(records), 1
    while piece := draw(islice(source, length)):
        length = min(8 * length, piece_length(mean_weight(piece)))
        yield piece
