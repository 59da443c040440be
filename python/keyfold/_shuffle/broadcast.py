"""A value that every task of a stage can read. It travels with the stage's function."""

from __future__ import annotations

import pickle
import uuid
from collections import OrderedDict
from typing import Any, Generic, TypeVar

from keyfold._shuffle.chunks import dumps_portably

T = TypeVar("T")

# Workers are reused, and keep the values that they last read, up to this size as pickles.
_KEPT_BYTES = 16 << 20
_kept: OrderedDict[str, tuple[Any, int]] = OrderedDict()

# A request to the server holds 128 MiB, with the rest of its plan.
_MOST_BYTES = 120 << 20


def check_sendable(pickled: bytes, what: str) -> bytes:
    if len(pickled) > _MOST_BYTES:
        raise ValueError(
            f"{what} takes {len(pickled) >> 20} MiB, and the limit is {_MOST_BYTES >> 20} MiB.\n"
            "Hint: Join with this data, or have the function read it from a file."
        )
    return pickled


class Broadcast(Generic[T]):
    """Pickled once, when it is made, and unpickled by a worker when a task first reads it."""

    def __init__(self, value: T) -> None:
        self._id = uuid.uuid4().hex
        self._pickled = check_sendable(dumps_portably(value), "A value to broadcast")
        self._value = value

    @property
    def value(self) -> T:
        try:
            return self._value
        except AttributeError:
            self._value = self._load()
            return self._value

    def _load(self) -> T:
        entry = _kept.pop(self._id, None) or (pickle.loads(self._pickled), len(self._pickled))
        while _kept and entry[1] + sum(size for _, size in _kept.values()) > _KEPT_BYTES:
            _kept.popitem(last=False)
        _kept[self._id] = entry
        value: T = entry[0]
        return value

    def __getstate__(self) -> dict[str, Any]:
        return {"_id": self._id, "_pickled": self._pickled}
