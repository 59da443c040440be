"""The classes that the user's script defines, in a worker, whose `__main__` is not that script.

Beam's coders pickle an element's class by name, so the name must lead to the class there too.
"""

from __future__ import annotations

import base64
import bz2
import contextlib
import pickle
import sys
import types
from collections import deque
from typing import Any

import apache_beam as beam
from apache_beam.coders import coder_impl
from apache_beam.internal import cloudpickle_pickler, pickler
from apache_beam.options.pipeline_options import PipelineOptions

# Their instances travel inside the transforms, and are never elements.
_CODE = (beam.DoFn, beam.PTransform, beam.CombineFn, PipelineOptions)


class ScriptClasses:
    """Made on the client. A worker unpickles a class only when something asks for it."""

    def __init__(self) -> None:
        self._pickled: dict[str, bytes] = {}
        self._loaded: dict[str, type] = {}
        seen = set()
        pending = deque(vars(sys.modules["__main__"]).values())
        while pending:
            value = pending.popleft()
            if isinstance(value, type) and value.__module__ == "__main__" and value not in seen:
                seen.add(value)
                # A nested class loses its qualified name on the way, and goes by its own.
                pending += vars(value).values()
                # One that cannot be pickled matters only if it is used, and fails then.
                with contextlib.suppress(Exception):
                    if not issubclass(value, _CODE) and value.__name__ not in self._pickled:
                        self._pickled[value.__name__] = pickler.dumps(value)

    def install(self) -> None:
        vars(sys.modules["__main__"])["__getattr__"] = self._find
        coder_impl.cloudpickle_pickler = types.SimpleNamespace(
            dumps=_dump_key_class, loads=cloudpickle_pickler.loads
        )

    def _find(self, name: str) -> type:
        if name not in self._pickled:
            raise AttributeError(f"module '__main__' has no attribute {name!r}")
        if name not in self._loaded:
            self._loaded[name] = pickler.loads(self._pickled[name])
        return self._loaded[name]


def _dump_key_class(kind: type, **options: Any) -> bytes:
    """A key's code includes its class. Beam would write out a script's class whole, in bytes that
    depend on how each worker came by it, and then equal keys might not meet."""
    try:
        return base64.b64encode(bz2.compress(pickle.dumps(kind)))
    except (pickle.PicklingError, AttributeError):
        return bytes(cloudpickle_pickler.dumps(kind, **options))
