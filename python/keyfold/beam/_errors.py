"""Errors of the runner, and the way of a user's exception from a worker to the client.

A pipeline fails with an exception of the class that its code raised, as on Beam's own runners. Only
text crosses the engine, so the client never unpickles an error and imports nothing for it.
"""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Iterator

# A worker sends only the two ends of a long traceback, and the last must hold the whole line, in
# which an escape takes up to ten letters. The traceback has more of the message.
_LETTERS = 2000
# The types whose `repr` is always a literal.
_PLAIN = (str, bytes, int, bool, type(None))


class UnsupportedError(NotImplementedError):
    """The pipeline needs something that keyfold does not have. Nothing has run."""

    def __init__(self, what: str, hint: str) -> None:
        super().__init__(f"keyfold does not support {what}.\nHint: {hint}")


class StepError(Exception):
    """In a worker: one line that gives the class and the arguments of a step's exception."""

    def __init__(self, error: BaseException, label: str) -> None:
        message, *others = error.args or [type(error).__name__]
        are_plain = isinstance(message, str) and all(type(other) in _PLAIN for other in others)
        if not are_plain or len(ascii(others)) > _LETTERS:
            message, others = str(error), []
        if len(message) > _LETTERS:
            message = f"{message[: _LETTERS // 2]} ... {message[-_LETTERS // 2 :]}"
        message = f"{message} [while running '{label}']"
        super().__init__(repr([_full_name(type(error)), message, *others]))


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
    name, message, *others = ast.literal_eval(found[-1][1])
    error: Exception = RuntimeError(f"{name.removeprefix('builtins.')}: {message}")
    # A class that a function defines anew on each call has namesakes. The last is the live one.
    for kind in _descendants(Exception):
        if _full_name(kind) == name:
            # Some classes need other arguments than those that they keep.
            with contextlib.suppress(Exception):
                error = kind(message, *others)
    error.__cause__ = WorkerTraceback("\n" + report.rpartition(_CHAINED)[0].strip())
    return error
