"""Lets PySpark's client build plans and expressions as deep as the server takes them.

Left alone, it stops at about 1,000 chained calls, which is Python's recursion limit, and at about
50 nested operators, which is protobuf's.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import resource
import sys
import threading
from typing import Any

# What a Python frame may take of the C stack, with the protobuf messages that it builds.
_FRAME_BYTES = 2048
# Room for more frames than the server allows levels.
_STACK_BYTES = 96 << 20


@functools.cache
def allow_deep_plans() -> None:
    """The limit rises only as far as the stacks hold, so endless recursion still ends cleanly."""
    threading.stack_size(max(threading.stack_size(), _STACK_BYTES))
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _main_stack_bytes() // _FRAME_BYTES))


def _main_stack_bytes() -> int:
    """Linux grows the main thread's stack up to the current limit. Elsewhere its size is fixed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    if soft == resource.RLIM_INFINITY or soft >= _STACK_BYTES:
        return _STACK_BYTES
    if sys.platform == "linux":
        soft = _STACK_BYTES if hard == resource.RLIM_INFINITY else min(hard, _STACK_BYTES)
        resource.setrlimit(resource.RLIMIT_STACK, (soft, hard))
    return soft


@functools.cache
def allow_deep_messages() -> None:
    """PySpark adds an expression to a message by encoding it and parsing it again."""
    from pyspark.sql.connect.expressions import UnresolvedFunction

    # Only protobuf's usual, compiled form has this switch.
    with contextlib.suppress(ImportError):
        importlib.import_module("google._upb._message").SetAllowOversizeProtos(True)
    UnresolvedFunction.to_plan = _call_to_plan  # type: ignore[method-assign, assignment]


def _call_to_plan(call: Any, session: Any) -> Any:
    """The message that PySpark would make. Its own way copies all of a chain at each link."""
    message = call._create_proto_expression()
    _write_call(call, message, session)
    return message


def _write_call(call: Any, message: Any, session: Any) -> None:
    function = message.unresolved_function
    function.function_name, function.is_distinct = call._name, call._is_distinct
    for argument in call._args:
        place = function.arguments.add()
        if type(argument).to_plan is _call_to_plan:
            place.CopyFrom(argument._create_proto_expression())
            _write_call(argument, place, session)
        else:
            place.CopyFrom(argument.to_plan(session))
