"""How objects become the bytes of a row."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple


def dumps_portably(value: Any) -> bytes:
    """Pickles the job's own classes and functions by value, since no other process has them."""
    from pyspark import cloudpickle

    data: bytes = cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL)  # type: ignore[no-untyped-call]
    return data


def dumps(value: Any) -> bytes:
    """For workers, where the plain pickler refuses what it cannot name. It is the faster."""
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        return dumps_portably(value)


class Codec(NamedTuple):
    """Turns a list of values into bytes and back. Both functions can be pickled."""

    encode: Callable[[list[Any]], bytes]
    decode: Callable[[bytes], list[Any]]


def _dumps_list(values: list[Any]) -> bytes:
    """A class's `__pack__` may give what unpickles as a list of its instances, in less time."""
    pack = getattr(type(values[0]), "__pack__", None) if values else None
    return dumps(pack(values) if pack and len(set(map(type, values))) == 1 else values)


PICKLE = Codec(_dumps_list, pickle.loads)


class Keyed(NamedTuple):
    """A chunk of values with their keys."""

    keys: list[Any]
    # How many of `values` each key has, or `None` for one each.
    counts: list[int] | None
    values: list[Any]
    # Which input of a cogroup this is from.
    tag: int = 0
    # The memory of one value, with its share of the keys.
    weight: int = 64
    # Where a small task met each key, so that a small result can keep that order.
    ranks: list[int] | None = None

    def encode(self, codec: Codec) -> bytes:
        return dumps((self.keys, self.counts, codec.encode(self.values), *self[3:]))

    @classmethod
    def decode(cls, chunk: bytes, codec: Codec) -> Keyed:
        keys, counts, values, *rest = pickle.loads(chunk)
        return cls(keys, counts, codec.decode(values), *rest)
