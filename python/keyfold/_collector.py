"""Keeps Python's cycle collector from looking again and again at objects that are all in use.

At its default thresholds it spends longer on many new rows or modules than making them takes.
"""

import contextlib
import gc
from collections.abc import Iterator

_SELDOM = (200_000, 50, 100)


@contextlib.contextmanager
def seldom() -> Iterator[None]:
    """For users' code, which may leave cycles."""
    before = gc.get_threshold()
    gc.set_threshold(*_SELDOM)
    try:
        yield
    finally:
        # Another thread may have been here first, and then that one puts them back.
        if before != _SELDOM:
            gc.set_threshold(*before)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
