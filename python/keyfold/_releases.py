"""Has the client release a dropped checkpoint only where that cannot crash the interpreter.

PySpark sends the release from a destructor, which may run deep within those of a long plan or
lineage. There CPython puts off freeing objects, and protobuf hands out again a message that waits
to be freed, which is then freed twice. Such a release waits for the next one, or for a command.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from keyfold._client import extend

# A release frees nothing that nests nearly as deeply.
_DEPTH = 20

_waiting: deque[Callable[[], None]] = deque()


@functools.cache
def release_safely() -> None:
    from pyspark.sql.connect.client.core import SparkConnectClient
    from pyspark.sql.connect.plan import CachedRemoteRelation

    extend(CachedRemoteRelation, "__del__", _release)
    extend(SparkConnectClient, "execute_command", _command)


def _release(method: Any, checkpoint: Any) -> None:
    _waiting.append(functools.partial(method, checkpoint))
    if _frees_at_once():
        _send_waiting()


def _command(method: Any, *args: Any, **kwargs: Any) -> Any:
    _send_waiting()
    return method(*args, **kwargs)


def _frees_at_once() -> bool:
    nest: Any = set()
    innermost = weakref.ref(nest)
    for _ in range(_DEPTH):
        nest = [nest]
    del nest
    return innermost() is None


def _send_waiting() -> None:
    # Another thread may take the last.
    with contextlib.suppress(IndexError):
        while _waiting:
            _waiting.popleft()()
