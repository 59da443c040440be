"""Errors of the runner, and the way of a user's exception from a worker to the client.

A pipeline fails with an exception of the class that its code raised, as on Beam's own runners. Only
text crosses the engine, so the client never unpickles an error and imports nothing for it.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator


class UnsupportedError(NotImplementedError):
    """The pipeline needs something that keyfold does not have. Nothing has run."""

    def __init__(self, what: str, hint: str) -> None:
        super().__init__(f"keyfold does not support {what}.\nHint: {hint}")


class StepError(Exception):
    """In a worker: one line that gives the class and the message of a step's exception."""

    def __init__(self, error: BaseException, label: str) -> None:
        message = f"{error} [while running '{label}']"
        super().__init__(json.dumps([_full_name(type(error)), message]))


class WorkerTraceback(Exception):
    """On the client: the cause of a step's exception, which shows where in the worker it arose."""


_STEP_ERROR = re.compile(rf"^{re.escape(__name__)}\.StepError: (\[.*\])$", re.MULTILINE)
_CHAINED = "\nThe above exception was the direct cause of the following exception:"


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _descendants(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _descendants(child)


def users_error(failure: Exception) -> Exception | None:
    """The exception behind the engine's report of a failed task, if a step raised one."""
    report = str(failure)
    found = list(_STEP_ERROR.finditer(report))
    if not found:
        return None
    name, message = json.loads(found[-1][1])
    error: Exception = RuntimeError(f"{name}: {message}")
    # A class that a function defines anew on each call has namesakes. The last is the live one.
    for kind in _descendants(Exception):
        if _full_name(kind) == name:
            # Some classes need more than a message.
            with contextlib.suppress(Exception):
                error = kind(message)
    error.__cause__ = WorkerTraceback("\n" + report.rpartition(_CHAINED)[0].strip())
    return error
